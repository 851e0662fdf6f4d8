package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/tier"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
)

const (
	// uploadStall ends an upload that gets no further. It covers the sending of a whole part.
	uploadStall = 2 * time.Minute
	// A ledger that cannot be read is tried again after unreadPause, and then twice as long each time.
	unreadPause, longestUnreadPause = 10 * time.Second, 10 * time.Minute
	// entryOverhead is about what an object adds to each entry.
	entryOverhead = 24
	// paceBytes are paid for at a time.
	paceBytes = 64 << 10
)

var errNothingRead = errors.New("none of the ledgers could be read")

type retry struct {
	at    time.Time
	pause time.Duration
}

func (o *offloader) startUploads(ctx context.Context, p *offloadPlan) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(p.uploads)+len(p.evictions)+len(o.uploads) == 0 {
		o.failure = nil // Nothing is left that it held up, or that could show it to be over.
	}
	most := o.uploaders
	if o.failure != nil {
		most, p.stats.Failure = 1, o.failure.Error()
	}
	if len(o.uploads) >= most || p.now.Before(o.notBefore) {
		return
	}
	maps.DeleteFunc(o.unread, func(_ uint64, r retry) bool { return p.now.Sub(r.at) > longestUnreadPause })
	view := o.meta.View() // An upload may have ended since the plan's.
	waiting := slices.DeleteFunc(p.uploads, func(c tier.Candidate) bool {
		now := view.Ledger(c.Ledger.Id)
		return o.busy[c.Ledger.Id] || p.now.Before(o.unread[c.Ledger.Id].at) || now == nil || now.Offload != c.Ledger.Offload
	})
	packs := tier.Pack(waiting, p.now.Add(-p.limits.Gather).UnixMilli())
	for _, pack := range packs[:min(len(packs), most-len(o.uploads))] {
		u := &upload{offloader: o, token: rand.Uint64() | 1, pack: pack}
		o.uploads[u.token] = true
		for _, c := range pack {
			o.busy[c.Ledger.Id] = true
		}
		o.tasks.Go(func() {
			o.noteOutcome(ctx, u.run(ctx))
			u.finish()
		})
	}
}

// upload makes one object. After a failure it undoes nothing, as its commit may yet take
// effect. The collector abandons the object by a command, and only then deletes it.
type upload struct {
	*offloader
	token    uint64
	pack     []tier.Candidate
	watchdog *tier.Watchdog
	unpaid   int
	commit   metapb.CommitObject
}

func (u *upload) finish() {
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.uploads, u.token)
	for _, c := range u.pack {
		delete(u.busy, c.Ledger.Id)
	}
	pace.Nudge(u.nudged)
}

func (u *upload) run(ctx context.Context) error {
	if err := u.begin(ctx); err != nil {
		return err
	}
	if err := u.transfer(ctx); err != nil {
		return fmt.Errorf("upload %s: %w", u.keys.Object(u.commit.Object), err)
	}
	// A directory that was unmounted meanwhile would have taken the object too.
	if _, err := u.identify(ctx); err != nil {
		return err
	}
	if _, err := u.propose(ctx, &metapb.Command{Kind: &metapb.Command_CommitObject{CommitObject: &u.commit}}); err != nil {
		return err
	}
	u.log.Debug("object uploaded", zap.Uint64("object", u.commit.Object), zap.Int("ledgers", len(u.commit.Placements)), zap.Int64("bytes", u.commit.Bytes))
	return nil
}

// begin has the metadata give out the object's id, unless the store does not even answer.
func (u *upload) begin(ctx context.Context) error {
	store, err := u.identify(ctx)
	if err != nil {
		return err
	}
	result, err := u.propose(ctx, &metapb.Command{Kind: &metapb.Command_BeginObject{BeginObject: &metapb.BeginObject{
		Store: store, Writer: u.session.Token, Token: u.token,
	}}})
	if err != nil {
		return err
	}
	for object := range result.View.Uploads() {
		if object.Token == u.token {
			u.commit.Object = object.Id
			return nil
		}
	}
	return errors.New("the upload was abandoned, as this node was taken to be down")
}

// transfer writes the object, and reads all of it back.
func (u *upload) transfer(ctx context.Context) (err error) {
	ctx, u.watchdog = tier.Watch(ctx, uploadStall)
	defer u.watchdog.Stop()
	var aboutBytes int64
	for _, c := range u.pack {
		aboutBytes += c.Ledger.End.Bytes + entryOverhead*(c.Ledger.End.LastEntry+16)
	}
	var sum tier.Sum
	key := u.keys.Object(u.commit.Object)
	err = u.store.Put(ctx, key, aboutBytes, func(to io.Writer) (err error) {
		sum, err = u.write(ctx, tier.NewWriter(to, u.commit.Object))
		return err
	})
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	u.commit.Bytes = sum.Bytes
	u.watchdog.Progress()
	stored, err := u.store.Get(ctx, key, 0, sum.Bytes)
	if err != nil {
		return err
	}
	defer stored.Close()
	// Reading costs the store less than writing does.
	return sum.Verify(stored, func(bytes int) error { return u.pay(ctx, bytes/4) })
}

// write leaves out a ledger that cannot be read, so that it does not hold up the others.
func (u *upload) write(ctx context.Context, w *tier.Writer) (tier.Sum, error) {
	u.commit.Placements = nil
	for _, c := range u.pack {
		l := c.Ledger
		place, err := w.Add(l, func(add func(*entry.Entry) error) error {
			return u.newReader(l, l.End.LastEntry).each(ctx, 0, func(e *entry.Entry) error {
				return cmp.Or(add(e), u.pay(ctx, len(e.Payload)+entryOverhead))
			})
		})
		switch {
		case w.Err() != nil || ctx.Err() != nil:
			return tier.Sum{}, cmp.Or(w.Err(), ctx.Err())
		case err != nil:
			u.putOff(l, err)
		default:
			u.commit.Placements = append(u.commit.Placements, &metapb.CommitObject_Placement{Ledger: l.Id, Replaces: l.Offload.GetObject(), Offload: place})
		}
		u.watchdog.Progress()
	}
	if len(u.commit.Placements) == 0 {
		return tier.Sum{}, errNothingRead
	}
	return w.Finish()
}

// putOff warns at the second failure. The first is most often a ledger that has just been deleted.
func (u *upload) putOff(l *metapb.Ledger, cause error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	pause := min(max(2*u.unread[l.Id].pause, unreadPause), longestUnreadPause)
	if u.unread[l.Id] = (retry{time.Now().Add(pause), pause}); pause == 2*unreadPause {
		u.log.Warn("a ledger cannot be read, and so is not uploaded", zap.Uint64("ledger", l.Id), zap.Error(cause))
	}
}

// pay holds the upload to the rate, which is no stall.
func (u *upload) pay(ctx context.Context, bytes int) error {
	if u.unpaid += bytes; u.unpaid < paceBytes {
		return nil
	}
	u.watchdog.Pause()
	defer u.watchdog.Progress()
	bytes, u.unpaid = u.unpaid, 0
	return u.limiter.Wait(ctx, int64(bytes))
}
