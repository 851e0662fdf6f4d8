// Package placement picks the bookies for new ledgers, spares and repairs. It
// has no clock or I/O, and takes its chance from its caller.
//
// Fitness counts first, then a rack that the other copies are not in, and then
// chance, in proportion to free space.
package placement

import (
	"cmp"
	"math"
	"slices"

	"github.com/quiremq/quire/internal/entry"
)

// Fitness ranks a bookie as a place for new entries, best first.
type Fitness uint8

const (
	// Fit has nothing against it.
	Fit Fitness = iota
	// Shunned takes entries, but its node is draining, stopping or thought to be down.
	Shunned
	// Full takes only the entries that may use its reserve.
	Full
	// Unwritable cannot be reached, or its disk has failed.
	Unwritable
)

// Bookie is a registered bookie as one broker sees it.
type Bookie struct {
	ID      entry.BookieID
	Rack    string
	Fitness Fitness
	// Leaving says that its copies are to move elsewhere.
	Leaving bool
	// FreeBytes is 0 or less if unknown.
	FreeBytes int64
}

// Cluster is the registered bookies at one moment.
type Cluster []Bookie

// Chance returns a number from 0 up to 1.
type Chance func() float64

// Find returns a bookie. One that is not registered is gone, which is to say unwritable and leaving.
func (c Cluster) Find(id entry.BookieID) Bookie {
	for _, b := range c {
		if b.ID == id {
			return b
		}
	}
	return Bookie{ID: id, Fitness: Unwritable, Leaving: true}
}

// Count returns how many bookies pass a test.
func (c Cluster) Count(passes func(Bookie) bool) (n int) {
	for _, b := range c {
		if passes(b) {
			n++
		}
	}
	return n
}

// HasSpare reports whether a fit bookie is outside the ensemble.
func (c Cluster) HasSpare(ensemble []entry.BookieID) bool {
	return slices.ContainsFunc(c, func(b Bookie) bool { return b.Fitness == Fit && !slices.Contains(ensemble, b.ID) })
}

// InRack returns how many of the peers are in a rack.
func (c Cluster) InRack(rack string, peers []entry.BookieID) int {
	return c.Count(func(b Bookie) bool { return b.Rack == rack && slices.Contains(peers, b.ID) })
}

// Wanted describes the bookie to pick.
type Wanted struct {
	// Peers hold the other copies of its entries.
	Peers   []entry.BookieID
	Exclude []entry.BookieID
	// Favoured are taken before others that are as fit.
	Favoured []entry.BookieID
	Worst    Fitness
}

// Pick returns the best bookie, if any will do.
func (c Cluster) Pick(w Wanted, chance Chance) (entry.BookieID, bool) {
	type score struct {
		fitness          Fitness
		stranger, inRack int
		draw             float64
	}
	var best score
	var picked entry.BookieID
	for _, b := range c {
		if b.Fitness > w.Worst || slices.Contains(w.Exclude, b.ID) {
			continue
		}
		// The least of exponential draws falls to each in proportion to its rate.
		s := score{fitness: b.Fitness, stranger: 1, inRack: c.InRack(b.Rack, w.Peers), draw: -math.Log(1-chance()) / c.weight(b)}
		if slices.Contains(w.Favoured, b.ID) {
			s.stranger = 0
		}
		if picked == 0 || cmp.Or(cmp.Compare(s.fitness, best.fitness), cmp.Compare(s.stranger, best.stranger),
			cmp.Compare(s.inRack, best.inRack), cmp.Compare(s.draw, best.draw)) < 0 {
			best, picked = s, b.ID
		}
	}
	return picked, picked != 0
}

// weight gives a bookie that has not yet told its free space the most that any has, as it is likely new.
func (c Cluster) weight(b Bookie) float64 {
	if b.FreeBytes > 0 {
		return float64(b.FreeBytes)
	}
	most := int64(1)
	for _, other := range c {
		most = max(most, other.FreeBytes)
	}
	return float64(most)
}

// Peers returns the members that share a write set with a place in an ensemble.
func Peers(ensemble []entry.BookieID, place, writeQuorum int) (peers []entry.BookieID) {
	for i, id := range ensemble {
		apart := max(i-place, place-i)
		if i != place && min(apart, len(ensemble)-apart) < writeQuorum {
			peers = append(peers, id)
		}
	}
	return peers
}

// Ensemble picks from writeQuorum to size bookies, of which the cluster must
// have the former. Unfit bookies make up a write quorum, or three nodes would
// stop when one dies; but striping is not worth one.
func (c Cluster) Ensemble(size, writeQuorum int, chance Chance) []entry.BookieID {
	fit := c.Count(func(b Bookie) bool { return b.Fitness == Fit })
	ensemble := make([]entry.BookieID, max(writeQuorum, min(size, fit)))
	for i := range ensemble {
		ensemble[i], _ = c.Pick(Wanted{Peers: Peers(ensemble, i, writeQuorum), Exclude: ensemble, Worst: Unwritable}, chance)
	}
	return ensemble
}
