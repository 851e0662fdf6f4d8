package ledger

import (
	"slices"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
)

// Written is what only its writer knows of an open ledger.
type Written struct {
	// End and Bytes are those of the confirmed entries.
	End, Bytes int64
	OpenedAt   time.Time
	// Missed are the bookies that are known to lack entries.
	Missed []uint64
}

// Writing reports whether this broker is writing a ledger, and how far it has come. It loads no chain.
func (c *Client) Writing(l *metapb.Ledger) (Written, bool) {
	chain := c.held.chain(l.Chain())
	if chain == nil {
		return Written{}, false
	}
	state, open := chain.writing(l.Id)
	return Written{
		End: max(state.confirmed.End, l.FirstPosition()), Bytes: state.confirmed.Bytes, OpenedAt: state.openedAt, Missed: slices.Clone(state.missed),
	}, open
}

// OpenBytes returns the confirmed bytes of each ledger that this broker is
// writing, by id. The metadata learns a ledger's size only when it closes.
func (c *Client) OpenBytes() map[uint64]int64 {
	view, sizes := c.meta.View(), map[uint64]int64{}
	for _, chain := range c.held.all() {
		if record := view.Chain(chain.id); record != nil {
			if state, open := chain.writing(record.LastLedger()); open {
				sizes[state.record.Id] = state.confirmed.Bytes
			}
		}
	}
	return sizes
}

// writerState is a chain's open ledger at one moment.
type writerState struct {
	ledger    *openLedger
	record    *metapb.Ledger
	confirmed entry.Header
	missed    []entry.BookieID
	openedAt  time.Time
	// working is set, even without an open ledger, while the chain loads or rolls over.
	working bool
}

// writing reports whether the chain is the writer of a ledger.
func (c *Chain) writing(ledger uint64) (writerState, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l := c.open
	if l == nil || l.record.Id != ledger {
		return writerState{working: c.working}, false
	}
	return writerState{
		ledger: l, record: l.record, confirmed: l.writer.LastConfirmed(), missed: l.missed, openedAt: l.openedAt, working: c.working,
	}, true
}
