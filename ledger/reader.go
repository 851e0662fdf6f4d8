package ledger

import (
	"context"
	"errors"
	"fmt"
	"sort"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/ledger/internal/replication"
)

// errHole says that a bookie answered from beyond entries that it lacks.
var errHole = errors.New("the bookie lacks the entry")

// reader reads a ledger's confirmed entries. A bookie may have holes, so each
// answer is checked, and one that fails sends the reader to the next member.
type reader struct {
	client *Client
	ledger *metapb.Ledger
	last   int64 // the LAC, or a closed ledger's stored end
}

func (c *Client) readable(l *metapb.Ledger, last int64) reader {
	return reader{client: c, ledger: l, last: last}
}

// read sends one read to one bookie.
func (c *Client) read(ctx context.Context, from entry.BookieID, l *metapb.Ledger, read entry.Read) ([]entry.Entry, error) {
	bookie, target, err := c.reach(from, l)
	if err != nil {
		return nil, err
	}
	read.Target, read.Ledger = target, l.Id
	return bookie.Read(ctx, read)
}

// fromID returns consecutive entries from the given one on.
func (r reader) fromID(ctx context.Context, id int64, maxBytes int) ([]entry.Entry, error) {
	read := entry.Read{Seek: entry.ByID, Key: id, MaxBytes: maxBytes}
	return r.ask(ctx, replication.FragmentOf(r.ledger, id), read, func(first *entry.Entry) bool {
		return first.ID == id
	})
}

// fromPosition returns consecutive entries from the one that covers position on.
func (r reader) fromPosition(ctx context.Context, position int64, maxBytes int) ([]entry.Entry, error) {
	fragments := r.ledger.Fragments
	fragment := sort.Search(len(fragments), func(i int) bool { return fragments[i].FirstPosition > position }) - 1
	read := entry.Read{Seek: entry.ByPosition, Key: position, MaxBytes: maxBytes}
	return r.ask(ctx, fragment, read, func(first *entry.Entry) bool {
		return first.First <= position && position < first.End
	})
}

// seekTime returns the position of the first entry with a timestamp at or
// after t, which the ledger must hold.
func (r reader) seekTime(ctx context.Context, t int64) (position int64, err error) {
	isFirst := func(found *entry.Entry) bool {
		if found.ID == 0 {
			return true
		}
		before, readErr := r.fromID(ctx, found.ID-1, 0)
		defer entry.Release(before)
		return readErr == nil && before[0].MaxTime < t
	}
	for fragment := range r.ledger.Fragments {
		var found []entry.Entry
		if found, err = r.ask(ctx, fragment, entry.Read{Seek: entry.ByTime, Key: t}, isFirst); err == nil {
			position = found[0].First
			entry.Release(found)
			break
		}
	}
	return position, err
}

// ask tries a fragment's members until one answers with a first entry that passes check.
func (r reader) ask(ctx context.Context, fragment int, read entry.Read, check func(*entry.Entry) bool) ([]entry.Entry, error) {
	read.Last = r.last
	var failures error
	for _, member := range r.ledger.Fragments[fragment].Ensemble {
		found, err := r.client.read(ctx, member, r.ledger, read)
		if err == nil && len(found) > 0 && check(&found[0]) {
			return consecutive(found), nil
		}
		if entry.Release(found); err == nil {
			err = errHole
		}
		failures = errors.Join(failures, err)
	}
	return nil, unavailable(fmt.Errorf("read ledger %d: %w", r.ledger.Id, failures))
}

// consecutive cuts entries off at their first hole.
func consecutive(entries []entry.Entry) []entry.Entry {
	n := 1
	for n < len(entries) && entries[n].ID == entries[n-1].ID+1 {
		n++
	}
	entry.Release(entries[n:])
	return entries[:n]
}
