package replication

import (
	"slices"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/fifo"
)

// Sender is the part of a driver that stores entries on bookies.
type Sender interface {
	// Send starts an add, whose outcome is later fed to Added, or refuses at
	// once, as it does for a bookie that is down or too far behind.
	Send(to entry.BookieID, e *entry.Entry) error
	// Spare picks a bookie that is not among those given.
	Spare(exclude []entry.BookieID) (entry.BookieID, bool)
}

// copies tracks which members of an ensemble hold each of a run of entries.
type copies struct {
	Quorums
	sender   Sender
	ensemble []entry.BookieID
	// used lists every member so far. Never going back to one bounds the changes.
	used    []entry.BookieID
	entries fifo.Queue[tracked]
}

type tracked struct {
	entry.Entry
	acked, failed Slots
}

func newCopies(q Quorums, ensemble []entry.BookieID, sender Sender) copies {
	return copies{Quorums: q, sender: sender, ensemble: ensemble, used: slices.Clip(ensemble)}
}

// send sends an entry to those of its write set that are in to. It reports
// refusals to refused.
func (c *copies) send(t *tracked, to Slots, refused func(Slots, error)) {
	for i := range (to & c.writeSet(t.ID)).all() {
		if err := c.sender.Send(c.ensemble[i], &t.Entry); err != nil {
			t.failed |= Slot(i)
			refused(Slot(i), err)
		}
	}
}

// record notes a reply, and returns the entry if it is still tracked. A reply
// from a bookie that has been replaced counts for nothing.
func (c *copies) record(from entry.BookieID, id int64, err error) *tracked {
	if c.entries.Len() == 0 {
		return nil
	}
	i := id - c.entries.At(0).ID
	if i < 0 || i >= int64(c.entries.Len()) {
		return nil
	}
	t := c.entries.At(int(i))
	if slot := slotOf(c.ensemble, from) & c.writeSet(id); err == nil {
		t.acked |= slot
	} else {
		t.failed |= slot
	}
	return t
}

// withSpares returns the ensemble with a spare in as many of the given places
// as there are spares for, or nil if there is none.
func (c *copies) withSpares(failed Slots) []entry.BookieID {
	var changed []entry.BookieID
	for i := range failed.all() {
		spare, ok := c.sender.Spare(c.used)
		if !ok {
			break
		}
		if changed == nil {
			changed = slices.Clone(c.ensemble)
		}
		changed[i] = spare
		c.used = append(c.used, spare)
	}
	return changed
}

// adopt switches ensembles, forgets what the members that left had answered,
// and returns their places.
func (c *copies) adopt(ensemble []entry.BookieID) (replaced Slots) {
	for i := range ensemble {
		if ensemble[i] != c.ensemble[i] {
			replaced |= Slot(i)
		}
	}
	c.ensemble = ensemble
	for i := range c.entries.Len() {
		t := c.entries.At(i)
		t.acked &^= replaced
		t.failed &^= replaced
	}
	return replaced
}

func (c *copies) sendAll(to Slots, refused func(Slots, error)) {
	for i := range c.entries.Len() {
		c.send(c.entries.At(i), to, refused)
	}
}

// blockers returns the failed members that keep some entry from its ack quorum.
func (c *copies) blockers() Slots {
	var blocking Slots
	for i := range c.entries.Len() {
		if t := c.entries.At(i); c.blocked(t) {
			blocking |= t.failed &^ t.acked
		}
	}
	return blocking
}

func (c *copies) blocked(t *tracked) bool { return (t.failed &^ t.acked).count() >= c.veto() }
