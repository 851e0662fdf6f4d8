package ledger

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/ledger/internal/replication"
)

// Policy says how a chain's ledgers are replicated and when they roll over.
type Policy struct {
	// WriteQuorum is Qw, or 0 for the cluster's default.
	WriteQuorum int
	// MinAcks is Qa, brought to between a majority of Qw and Qw.
	MinAcks int
	// EnsembleSize is E, brought to between Qw and the number of bookies.
	EnsembleSize int
	// A ledger that holds data takes no write that brings it above RollBytes,
	// and none once it is older than RollAfter.
	RollBytes int64
	RollAfter time.Duration
}

// fitness ranks a bookie as a place for new entries.
type fitness uint8

const (
	fit fitness = iota
	full
	unreachable
)

// fitnessOf rates a bookie. Writes that may use the reserve find none full.
func (c *Client) fitnessOf(id entry.BookieID, reserved bool) fitness {
	switch bookie := c.bookies(id); {
	case bookie == nil:
		return unreachable
	case !reserved && !bookie.HasRoom():
		return full
	default:
		return fit
	}
}

// checkWritable returns an error unless every write set has an ack quorum of fit bookies.
func (c *Client) checkWritable(q replication.Quorums, ensemble []entry.BookieID, reserved bool) error {
	var fitting, reachable replication.Slots
	for i, id := range ensemble {
		switch c.fitnessOf(id, reserved) {
		case fit:
			fitting |= replication.Slot(i)
		case full:
			reachable |= replication.Slot(i)
		case unreachable:
		}
	}
	switch {
	case q.CanWrite(fitting):
		return nil
	case q.CanWrite(fitting | reachable):
		return ErrNoSpace
	default:
		return fmt.Errorf("%w: fewer than %d bookies of a write set can be reached", ErrUnavailable, q.Ack)
	}
}

// candidates returns the registered bookies, the fittest first and otherwise in random order.
func (c *Client) candidates(reserved bool) []entry.BookieID {
	ids := slices.Clone(c.meta.View().Bookies())
	rand.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	slices.SortStableFunc(ids, func(a, b entry.BookieID) int {
		return cmp.Compare(c.fitnessOf(a, reserved), c.fitnessOf(b, reserved))
	})
	return ids
}

// place picks the quorums and the ensemble of a new ledger. Unfit bookies make
// up the numbers, or three nodes would stop when one dies.
func (c *Client) place(p Policy, reserved bool) (*metapb.NewLedger, error) {
	ids := c.candidates(reserved)
	write := cmp.Or(p.WriteQuorum, int(c.meta.View().DefaultWriteQuorum()))
	most := min(len(ids), replication.MaxEnsemble)
	if write > most {
		return nil, fmt.Errorf("%w: a write quorum of %d needs more than %d bookies", ErrUnavailable, write, most)
	}
	q := replication.Quorums{
		Write:    write,
		Ack:      min(max(p.MinAcks, replication.Majority(write)), write),
		Ensemble: min(max(p.EnsembleSize, write), most),
	}
	// Striping is worth less than writing at all.
	for q.Ensemble > write && c.fitnessOf(ids[q.Ensemble-1], reserved) != fit {
		q.Ensemble--
	}
	ensemble := ids[:q.Ensemble]
	if err := c.checkWritable(q, ensemble, reserved); err != nil {
		return nil, err
	}
	return &metapb.NewLedger{
		Token: rand.Uint64() | 1, WriteQuorum: int32(q.Write), AckQuorum: int32(q.Ack), Ensemble: ensemble,
	}, nil
}

// spare picks a fit bookie that is not excluded.
func (c *Client) spare(exclude []entry.BookieID, reserved bool) (entry.BookieID, bool) {
	for _, id := range c.candidates(reserved) {
		if !slices.Contains(exclude, id) && c.fitnessOf(id, reserved) == fit {
			return id, true
		}
	}
	return 0, false
}
