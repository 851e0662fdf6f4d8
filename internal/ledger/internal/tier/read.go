package tier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
)

const (
	// A reader gets twice as much ahead of it with each block, up to this and its share of the cache.
	maxAheadBytes = 32 << 20
	// rangeBytes is the most that one request downloads. More are made side by side.
	rangeBytes = 8 << 20
	// streamPeriod is about how long a ledger counts as being read.
	streamPeriod = 2 * time.Second
	// roomInterval is how often a reader looks for room while downloads fill the cache.
	roomInterval = 10 * time.Millisecond
)

// ErrPending says that what was asked for has not arrived yet.
var ErrPending = errors.New("the object store has not delivered yet")

var errNoRoom = fmt.Errorf("%w, and the memory for downloads is used up", ErrPending)

// index is a ledger's, with what its readers have done. The cache's lock guards that.
type index struct {
	ledger *metapb.Ledger
	rows   []row
	// streaks has, for each block, how many were read one after the other up to it.
	streaks []uint8
	period  int64
}

func (x *index) key(block int) pieceKey {
	return pieceKey{x.ledger.Offload.Object, x.rows[block].offset}
}

// streamCount estimates how many ledgers are being read, by counting them in each period.
type streamCount struct {
	period      int64
	now, before int
}

func (s *streamCount) note(x *index) int {
	if period := time.Now().UnixNano() / int64(streamPeriod); period != s.period {
		if s.before = 0; period == s.period+1 {
			s.before = s.now
		}
		s.period, s.now = period, 0
	}
	if x.period != s.period {
		x.period, s.now = s.period, s.now+1
	}
	return max(s.now, s.before)
}

// Read answers as a bookie would that held the ledger, with the entries of one
// block. It gives up once the store has delivered nothing for so long.
func (c *Cache) Read(ctx context.Context, l *metapb.Ledger, read entry.Read, patience time.Duration) ([]entry.Entry, error) {
	a := attempt{ledger: l, read: &read}
	for deadline := time.Now().Add(patience); ; {
		c.mu.Lock()
		found, awaited, err := c.tryLocked(&a)
		if c.failing {
			patience = min(patience, time.Until(deadline)/10)
		}
		wait := min(time.Until(deadline), time.Until(c.quietSince.Add(patience)))
		c.mu.Unlock()
		if errors.Is(err, errNoRoom) && wait > 0 && pace.Sleep(ctx, min(wait, roomInterval)) {
			continue
		}
		if awaited == nil {
			return detach(found), err
		}
		select {
		case <-awaited.done:
			a.index = cmp.Or(a.index, awaited.index)
		case <-time.After(wait):
			return nil, ErrPending
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// attempt is one Read. It keeps its index, since in a full cache that and its block would push each other out for ever.
type attempt struct {
	ledger *metapb.Ledger
	read   *entry.Read
	index  *index
}

// tryLocked returns entries, each with a hold, or a piece to wait for, or an error.
func (c *Cache) tryLocked(a *attempt) (found []entry.Entry, awaited *piece, err error) {
	var p *piece
	if a.index == nil {
		if p = c.indexLocked(a.ledger, a.read, true); p != nil {
			c.touchLocked(p)
			a.index = p.index
		}
	}
	if x := a.index; x != nil {
		block := blockOf(x.rows, a.read)
		if block == len(x.rows) {
			return nil, nil, entry.ErrNoSuchEntry
		}
		ahead := c.aheadLocked(x, block, a.read.MaxBytes)
		if p = c.findLocked(x.key(block)); p != nil {
			defer c.fetchLocked(x, block, ahead, true) // Only then, or what it makes room for could push this block out.
		} else {
			c.fetchLocked(x, block, ahead, true)
			p = c.pieces[x.key(block)]
		}
	}
	if p == nil {
		return nil, nil, errNoRoom
	}
	if c.touchLocked(p); p.place == nil {
		return nil, p, nil
	} else if p.err != nil {
		return nil, nil, p.err
	}
	chosen := choose(p.entries, a.read)
	if len(chosen) == 0 {
		return nil, nil, entry.ErrNoSuchEntry
	}
	found = slices.Clone(chosen)
	for i := range found {
		p.buffer.Retain()
		found[i].Buffer = p.buffer
	}
	return found, nil, nil
}

// Prefetch starts to download about so many bytes from a position on, if there is room.
func (c *Cache) Prefetch(l *metapb.Ledger, position int64, bytes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	read := &entry.Read{Seek: entry.ByPosition, Key: position, MaxBytes: bytes}
	if p := c.indexLocked(l, read, false); p != nil && p.index != nil {
		c.prefetchLocked(p.index, read)
	}
}

func (c *Cache) prefetchLocked(x *index, read *entry.Read) {
	if block := blockOf(x.rows, read); block < len(x.rows) {
		c.fetchLocked(x, block, min(int64(read.MaxBytes), c.shareLocked(x)), false)
	}
}

func (c *Cache) shareLocked(x *index) int64 {
	return min(maxAheadBytes, c.cfg.Bytes/2/int64(c.streams.note(x)))
}

// aheadLocked returns how much should be there, or on its way, from a block on that is being read. A look-up wants no more.
func (c *Cache) aheadLocked(x *index, block, maxBytes int) int64 {
	if maxBytes == 0 {
		return 0
	}
	const longestStreak = 6
	if x.streaks[block] = 1; block > 0 {
		x.streaks[block] = min(x.streaks[block-1]+1, longestStreak)
	}
	return min(max(int64(maxBytes), blockBytes<<x.streaks[block]), c.shareLocked(x))
}

// fetchLocked downloads the missing blocks among the first and those that start within
// so many bytes of it. It waits until half of them are missing, so that ranges are long.
func (c *Cache) fetchLocked(x *index, first int, bytes int64, awaited bool) {
	var run []*piece
	from, started := first, false
	flush := func() {
		if len(run) > 0 {
			c.startBlocksLocked(x, from, run)
		}
		run = nil
	}
	defer flush()
	for i := first; i < len(x.rows); i++ {
		r := x.rows[i]
		distance := r.offset - x.rows[first].offset
		if i > first && (distance >= bytes || !started && distance > bytes/2) {
			return
		}
		if c.findLocked(x.key(i)) != nil {
			flush()
			continue
		}
		if len(run) > 0 && r.offset+int64(r.size)-x.rows[from].offset > rangeBytes {
			flush()
		}
		p := c.admitLocked(x.key(i), int64(r.size), awaited && i == first)
		if p == nil {
			return
		}
		if len(run) == 0 {
			from = i
		}
		run, started = append(run, p), true
	}
}

// detach copies entries that are a small part of their block, or a slow consumer would pin far more than it is charged.
func detach(entries []entry.Entry) []entry.Entry {
	if len(entries) == 0 || entry.PayloadBytes(entries) >= len(entries[0].Buffer.Bytes)/4 {
		return entries
	}
	own := entry.CopyPayloads(entries)
	defer own.Release()
	for i := range entries {
		entries[i].Buffer.Release()
		own.Retain()
		entries[i].Buffer = own
	}
	return entries
}
