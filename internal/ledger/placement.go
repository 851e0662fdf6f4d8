package ledger

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/placement"
	"github.com/quiremq/quire/internal/ledger/internal/replication"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// fitnessOf rates a bookie, which may be nil, on its own word alone.
func fitnessOf(bookie entry.Bookie) placement.Fitness {
	switch {
	case bookie == nil:
		return placement.Unwritable
	case bookie.HasRoom():
		return placement.Fit
	case bookie.FreeBytes() == entry.DiskFailed:
		return placement.Unwritable
	default:
		return placement.Full
	}
}

// registered rates the bookies of a view.
func (c *Client) registered(view *raftmeta.View) placement.Cluster {
	var cluster placement.Cluster
	for node := range view.Nodes() {
		if node.Bookie == 0 {
			continue
		}
		bookie := c.bookies(node.Bookie)
		b := placement.Bookie{ID: node.Bookie, Rack: node.Rack, Fitness: fitnessOf(bookie)}
		if bookie != nil {
			b.FreeBytes = bookie.FreeBytes()
		}
		if node.Down || node.Stopping || node.Draining {
			b.Fitness = max(b.Fitness, placement.Shunned)
		}
		b.Leaving = node.Decommissioning || b.FreeBytes == entry.DiskFailed ||
			node.Down && time.Since(time.UnixMilli(node.DownSinceMs)) >= c.grace
		cluster = append(cluster, b)
	}
	return cluster
}

// checkWritable returns an error unless every write set has an ack quorum of
// bookies with room. Writes that may use the reserve find none full.
func (c *Client) checkWritable(q replication.Quorums, ensemble []entry.BookieID, reserved bool) error {
	var roomy, writable replication.Slots
	for i, id := range ensemble {
		if fitness := fitnessOf(c.bookies(id)); fitness != placement.Unwritable {
			writable |= replication.Slot(i)
			if reserved || fitness != placement.Full {
				roomy |= replication.Slot(i)
			}
		}
	}
	switch {
	case q.CanWrite(roomy):
		return nil
	case q.CanWrite(writable):
		return ErrNoSpace
	default:
		return fmt.Errorf("%w: fewer than %d bookies of a write set can be reached", ErrUnavailable, q.Ack)
	}
}

// place picks the quorums and the ensemble of a new ledger.
func (c *Client) place(p Policy, reserved bool) (*metapb.NewLedger, error) {
	view := c.meta.View()
	cluster := c.registered(view)
	write, ack := p.quorums(view)
	if most := min(len(cluster), replication.MaxEnsemble); write > most {
		return nil, fmt.Errorf("%w: a write quorum of %d needs more than %d bookies", ErrUnavailable, write, most)
	}
	ensemble := cluster.Ensemble(min(p.EnsembleSize, replication.MaxEnsemble), write, rand.Float64)
	if err := c.checkWritable(replication.Quorums{Ensemble: len(ensemble), Write: write, Ack: ack}, ensemble, reserved); err != nil {
		return nil, err
	}
	return &metapb.NewLedger{Token: rand.Uint64() | 1, WriteQuorum: int32(write), AckQuorum: int32(ack), Ensemble: ensemble}, nil
}

// Cramped reports whether too few bookies have room for new records under a policy.
func (c *Client) Cramped(p Policy) bool {
	_, err := c.place(p, false)
	return errors.Is(err, ErrNoSpace)
}

// Room returns the least that any bookie has free, of those that take new records and have said how much.
func (c *Client) Room() (bytes int64) {
	for _, b := range c.registered(c.meta.View()) {
		if b.Fitness == placement.Fit && b.FreeBytes > 0 && (bytes == 0 || b.FreeBytes < bytes) {
			bytes = b.FreeBytes
		}
	}
	return bytes
}

// spare picks a bookie to join the members that still work.
func (c *Client) spare(working, exclude []entry.BookieID, worst placement.Fitness) (entry.BookieID, bool) {
	return c.registered(c.meta.View()).Pick(placement.Wanted{Peers: working, Exclude: exclude, Worst: worst}, rand.Float64)
}
