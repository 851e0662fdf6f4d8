package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sort"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
)

const (
	// readPatience is how long a read waits for one member before it asks the next as well.
	readPatience = 300 * time.Millisecond
	// walkBytes is how much a walk through a ledger reads at a time.
	walkBytes = 1 << 20
)

// errHole says that a bookie answered from beyond entries that it lacks.
var errHole = errors.New("the bookie lacks the entry")

// reader reads a ledger's confirmed entries. A bookie may have holes, so each
// answer is checked, and one that fails sends the reader to the next member.
type reader struct {
	client *Client
	ledger *metapb.Ledger
	last   int64 // the LAC, or a closed ledger's stored end
	// silent are members to ask last.
	silent []entry.BookieID
	// hurriedTo, if set, is when to stop waiting for the object store.
	hurriedTo time.Time
}

func (c *Client) newReader(l *metapb.Ledger, last int64) reader {
	return reader{client: c, ledger: l, last: last}
}

func (r reader) striped() bool {
	return len(r.ledger.Fragments[0].Ensemble) > int(r.ledger.WriteQuorum)
}

// refreshed returns the reader for a newer record of its ledger, which repair or offloading may have moved.
func (r reader) refreshed() (reader, bool) {
	newer := r.client.meta.View().Ledger(r.ledger.Id)
	if newer.GetChangedAt() <= r.ledger.ChangedAt {
		return r, false
	}
	r.ledger = newer
	return r, true
}

// lastBefore returns the last entry before the first gap that lies ahead.
func (r reader) lastBefore(ahead func(*metapb.Gap) bool) int64 {
	if i := slices.IndexFunc(r.ledger.Lost, ahead); i >= 0 {
		return min(r.last, r.ledger.Lost[i].FirstEntry-1)
	}
	return r.last
}

// skipLost returns id, or if that has been given up the entry after its gap.
func (r reader) skipLost(id int64) int64 {
	for _, gap := range r.ledger.Lost {
		if gap.FirstEntry <= id && id <= gap.LastEntry {
			return gap.LastEntry + 1
		}
	}
	return id
}

// fromID returns consecutive entries from the given one on.
func (r reader) fromID(ctx context.Context, id int64, maxBytes int) ([]entry.Entry, error) {
	read := entry.Read{Seek: entry.ByID, Key: id, MaxBytes: maxBytes}
	read.Last = r.lastBefore(func(gap *metapb.Gap) bool { return gap.FirstEntry > id })
	found, err := r.fromEitherTier(ctx, read, func() []entry.BookieID { return r.holdersOf(id) }, func(first *entry.Entry) bool { return first.ID == id })
	if err != nil {
		if newer, ok := r.refreshed(); ok {
			return newer.fromID(ctx, id, maxBytes)
		}
	}
	return found, err
}

// fromEitherTier prefers the bookies. Every entry that is served, replayed or uploaded passes through it.
func (r reader) fromEitherTier(ctx context.Context, read entry.Read, members func() []entry.BookieID, check func(*entry.Entry) bool) (found []entry.Entry, err error) {
	if !r.ledger.Evicted() {
		found, err = r.ask(ctx, members(), read, check)
	}
	if r.ledger.Evicted() || err != nil && r.ledger.Offload != nil {
		found, err = r.fromObject(ctx, read, check)
	}
	if unknown := entry.CheckKinds(found); unknown != nil {
		entry.Release(found)
		found, err = nil, unavailable(unknown)
	}
	if errors.Is(err, entry.ErrNewerFormat) {
		r.client.newerFormat.Do(func() { r.client.log.Error("a ledger cannot be read by this release", zap.Error(err)) })
	}
	return found, err
}

// each visits the entries from the given one to the last, without those given up.
func (r reader) each(ctx context.Context, id int64, visit func(*entry.Entry) error) error {
	for id = r.skipLost(id); id <= r.last; id = r.skipLost(id) {
		entries, err := r.fromID(ctx, id, walkBytes)
		if err != nil {
			return err
		}
		for i := 0; i < len(entries) && err == nil; i++ {
			err = visit(&entries[i])
		}
		if entry.Release(entries); err != nil {
			return unavailable(fmt.Errorf("replay ledger %d from entry %d: %w", r.ledger.Id, id, err))
		}
		id += int64(len(entries))
	}
	return nil
}

// fromPosition returns consecutive entries from the one that covers position on.
func (r reader) fromPosition(ctx context.Context, position int64, maxBytes int) ([]entry.Entry, error) {
	fragments := r.ledger.Fragments
	fragment := sort.Search(len(fragments), func(i int) bool { return fragments[i].FirstPosition > position }) - 1
	read := entry.Read{Seek: entry.ByPosition, Key: position, MaxBytes: maxBytes}
	read.Last = r.lastBefore(func(gap *metapb.Gap) bool { return gap.FirstPosition > position })
	likely := entry.None
	if r.striped() {
		likely = r.client.reads.entryAt(r.ledger.Id, position)
	}
	found, err := r.fromEitherTier(ctx, read, func() []entry.BookieID { return r.membersOf(fragment, likely) }, func(first *entry.Entry) bool {
		return first.First <= position && position < first.End
	})
	if err != nil {
		if newer, ok := r.refreshed(); ok {
			return newer.fromPosition(ctx, position, maxBytes)
		}
	} else if r.striped() {
		r.client.reads.noteEntries(found)
	}
	return found, err
}

// seekTime returns the position of the first entry with a timestamp at or
// after t, which the ledger must hold or have lost.
func (r reader) seekTime(ctx context.Context, t int64) (position int64, err error) {
	switch {
	case len(r.ledger.Lost) > 0:
		return r.searchTime(ctx, t)
	case r.ledger.Evicted():
		position, err = r.seekTimeInObject(ctx, t)
	default:
		if position, err = r.seekTimeOnBookies(ctx, t); err != nil && r.ledger.Offload != nil {
			position, err = r.seekTimeInObject(ctx, t)
		}
	}
	if newer, ok := r.refreshed(); err != nil && ok {
		return newer.seekTime(ctx, t)
	}
	return position, err
}

func (r reader) seekTimeOnBookies(ctx context.Context, t int64) (position int64, err error) {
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
		read := entry.Read{Seek: entry.ByTime, Key: t, Last: r.last}
		if found, err = r.ask(ctx, r.membersOf(fragment, entry.None), read, isFirst); err == nil {
			position = found[0].First
			entry.Release(found)
			break
		}
	}
	return position, err
}

// searchTime bisects by id, since a bookie vouches for no match that follows damage.
func (r reader) searchTime(ctx context.Context, t int64) (int64, error) {
	position := r.ledger.End.Position
	for low, high := int64(0), r.last+1; low < high; {
		middle := low + (high-low)/2
		id := r.skipLost(middle)
		if id >= high {
			high = middle
			continue
		}
		found, err := r.fromID(ctx, id, 0)
		if err != nil {
			return 0, err
		}
		if found[0].MaxTime >= t {
			position, high = found[0].First, middle
		} else {
			low = id + 1
		}
		entry.Release(found)
	}
	return position, nil
}

type readAnswer struct {
	from  entry.BookieID
	found []entry.Entry
	err   error
}

// ask tries members in turn until one answers with a first entry that passes
// check. One that is slow may still win, but no longer holds up the others.
func (r reader) ask(ctx context.Context, members []entry.BookieID, read entry.Read, check func(*entry.Entry) bool) ([]entry.Entry, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan readAnswer)
	var failures error
	for asked, awaited := 0, 0; asked < len(members) || awaited > 0; {
		var a readAnswer
		if awaited == 0 && asked == len(members)-1 {
			a, asked = r.askOne(ctx, members[asked], read), asked+1
		} else {
			var patience <-chan time.Time
			if asked < len(members) {
				if !r.askAside(ctx, members[asked], read, answers) {
					return nil, ErrNotOwner
				}
				asked, awaited, patience = asked+1, awaited+1, time.After(readPatience)
			}
			select {
			case a = <-answers:
				awaited--
			case <-patience:
				r.client.reads.noteSlow(members[asked-1])
				continue
			case <-ctx.Done():
				return nil, unavailable(ctx.Err())
			}
		}
		if a.err == nil && len(a.found) > 0 && check(&a.found[0]) {
			return consecutive(a.found), nil
		}
		entry.Release(a.found)
		failures = errors.Join(failures, r.failure(a, read.Seek))
	}
	return nil, unavailable(fmt.Errorf("read ledger %d: %w", r.ledger.Id, failures))
}

func (r reader) askOne(ctx context.Context, member entry.BookieID, read entry.Read) readAnswer {
	found, err := r.client.read(ctx, member, r.ledger, read)
	return readAnswer{from: member, found: found, err: err}
}

func (r reader) askAside(ctx context.Context, member entry.BookieID, read entry.Read, answers chan<- readAnswer) bool {
	return r.client.spawn(func(running context.Context) {
		call, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(running, cancel)()
		a := r.askOne(call, member, read)
		select {
		case answers <- a:
		case <-ctx.Done():
			entry.Release(a.found)
		}
	})
}

// failure returns why an answer is of no use, and tells repair if it shows a bad copy.
func (r reader) failure(a readAnswer, seek entry.Seek) error {
	if a.err == nil {
		a.err = errHole
	}
	shouldHold := seek == entry.ByID || seek == entry.ByPosition && !r.striped()
	lacks := errors.Is(a.err, errHole) || errors.Is(a.err, entry.ErrNoSuchEntry)
	if errors.Is(a.err, entry.ErrDamaged) || shouldHold && lacks {
		r.client.repairs.suspect(r.ledger.Id, false)
	}
	return a.err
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
