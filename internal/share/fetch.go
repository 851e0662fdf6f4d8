package share

import (
	"context"
	"errors"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/share/internal/window"
)

const (
	// partitionBytes is the most that one partition adds to a reply, beside its first batch.
	partitionBytes = 4 << 20
	// readPatience bounds one pass over a fetch's partitions.
	readPatience = 5 * time.Second
	// A client sends no acknowledgement while its fetch is parked. So if records wait for its
	// acknowledgements, the fetch returns after this part of the time that it has had its last records.
	blockedWaitShare = 16
	shortestWait     = 2 * time.Millisecond
)

// fetch is the second half of a request.
type fetch struct {
	*Manager
	req     *Request
	reply   *Reply
	session *session
	wake    chan struct{}

	records int64
	bytes   int
	failed  bool
	// blocked is set by a pass that finds records waiting for the member's own acknowledgements.
	blocked bool
}

// source is a partition that a fetch reads.
type source struct {
	id         partition.ID
	dispatcher *dispatcher
	unwatch    func()
	contents   partition.Contents
	// visible is what the group may see of contents. Both are valid only with readable.
	visible             ledger.Snapshot
	readable, committed bool
}

func (f *fetch) run(ctx context.Context, partitions []partition.ID) {
	sources := make([]source, len(partitions))
	for i, id := range partitions {
		sources[i] = source{id: id, unwatch: func() {}}
	}
	defer func() {
		for i := range sources {
			sources[i].unwatch()
		}
	}()
	for deadline := time.Now().Add(f.req.MaxWait); ; {
		select {
		case <-f.wake:
		default:
		}
		waits := time.Now().Before(deadline)
		missing := f.pass(ctx, sources, waits)
		if f.records > 0 {
			f.mu.Lock()
			f.session.deliveredAt = time.Now()
			f.mu.Unlock()
		}
		if f.records > 0 || f.failed || !waits {
			return
		}
		if soon := time.Now().Add(f.blockedWait()); f.blocked && soon.Before(deadline) {
			deadline = soon
		}
		f.reply.startStoring()
		if !f.park(ctx, sources, missing, deadline) {
			return
		}
	}
}

func (f *fetch) blockedWait() time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	return max(time.Since(f.session.deliveredAt)/blockedWaitShare, shortestWait)
}

// pass acquires what there is, and otherwise returns how many more bytes are worth waking for.
func (f *fetch) pass(ctx context.Context, sources []source, waits bool) (missing int) {
	ctx, cancel := context.WithTimeout(ctx, readPatience)
	defer cancel()
	f.blocked, missing = false, f.req.MinBytes
	committed := f.Settings(f.req.Member.Group).ReadCommitted
	for i := range sources {
		s := &sources[i]
		f.fail(s, f.open(ctx, s, committed))
		if s.readable && missing > 1 {
			missing -= s.dispatcher.bytesOnOffer(&s.visible, missing)
		}
	}
	if missing > 1 && waits && !f.failed {
		return missing
	}
	f.takeFromEach(ctx, sources)
	return 1
}

// takeFromEach waits for the object store as long as a Fetch does, for all partitions together.
func (f *fetch) takeFromEach(ctx context.Context, sources []source) {
	began, patience := time.Now(), f.cfg.Settings.Values().Offload.FetchWait
	late := map[*source]error{}
	for i := 0; i < len(sources) && f.records < f.req.Records && f.bytes < f.req.MaxBytes; i++ {
		s, until := &sources[i], began.Add(patience)
		if !s.readable {
			continue
		}
		if f.records == 0 {
			until = until.Add(patience)
		}
		s.contents.Hurry(until)
		s.visible.Hurry(until)
		if err := f.take(ctx, s); errors.Is(err, ledger.ErrPending) {
			late[s] = err
		} else {
			f.fail(s, err)
		}
	}
	// A client that gets other records comes back at once, and needs no error to make it.
	if f.records == 0 {
		for s, err := range late {
			f.fail(s, err)
		}
	}
}

func (f *fetch) fail(s *source, err error) {
	if err == nil {
		return
	}
	switch s.readable = false; {
	case errors.Is(err, errLoading): // It wakes the fetch when it has loaded.
	case errors.Is(err, errStale):
		pace.Nudge(f.wake)
	default:
		f.reply.outcome(s.id).Err, f.failed = err, true
	}
}

// open finds a source's dispatcher and records as they are now.
func (f *fetch) open(ctx context.Context, s *source, committed bool) (err error) {
	if s.dispatcher != nil {
		if err := s.dispatcher.failure(); err != nil && !errors.Is(err, errStale) {
			return err
		}
	}
	d, err := f.dispatcherFor(f.req, s.id)
	if err != nil {
		return err
	}
	if d != s.dispatcher {
		s.unwatch()
		s.dispatcher, s.unwatch = d, d.watch(f.req.Member.ID, f.wake)
	}
	if s.contents, err = d.partition.Following(ctx); err != nil {
		return err
	}
	if s.visible, s.committed = s.contents.Snapshot, committed; committed {
		s.visible = s.visible.Before(s.contents.Stable())
	}
	s.readable = true
	return d.change(func(w *window.Window) {
		if w.SkipTo(s.visible.Start()) {
			pace.Nudge(d.due)
		}
	})
}

func (f *fetch) demand() window.Demand {
	return window.Demand{Member: f.req.Member.ID, Records: f.req.Records - f.records, Strict: f.req.Strict, LotSize: f.req.LotSize}
}

// take adds a partition's records to the reply.
func (f *fetch) take(ctx context.Context, s *source) error {
	o := f.reply.byPartition[s.id]
	if o != nil && o.acknowledged && o.dispatcher != s.dispatcher {
		return nil // An outcome waits for one dispatcher.
	}
	r := reading{source: s, demand: f.demand(), first: f.bytes == 0, room: min(f.req.MaxBytes-f.bytes, partitionBytes)}
	reserved := r.room
	if !f.cfg.Budget.TryTake(f.reply.namespace, int64(reserved)) {
		reserved, r.room = 0, 0
	}
	err := s.dispatcher.deliver(ctx, &r)
	size := payloadBytes(r.batches)
	f.cfg.Budget.Add(f.reply.namespace, int64(min(size, reserved)-reserved))
	f.reply.budgeted += min(size, reserved)
	f.blocked = f.blocked || r.blocked
	if len(r.grants) == 0 {
		return err
	}
	o = f.reply.outcome(s.id)
	o.dispatcher, o.Grants, o.Batches, o.asked = s.dispatcher, r.grants, r.batches, 0
	for _, g := range r.grants {
		f.records += g.Last - g.First + 1
	}
	f.bytes += size
	return nil
}

func payloadBytes(batches []entry.Entry) (size int) {
	for i := range batches {
		size += len(batches[i].Payload)
	}
	return size
}

// park reports false if the fetch must end without another pass.
func (f *fetch) park(ctx context.Context, sources []source, missing int, deadline time.Time) bool {
	grown := ledger.NewWatcher(missing)
	defer grown.Stop()
	for i := range sources {
		switch s := &sources[i]; {
		case !s.readable:
		case s.committed:
			s.contents.WatchStable(grown)
		default:
			grown.Watch(&s.visible)
		}
		// Each pins a view of the metadata.
		sources[i].contents, sources[i].visible = partition.Contents{}, ledger.Snapshot{}
	}
	select {
	case <-f.wake:
	case <-grown.Ready():
	case <-time.After(time.Until(deadline)):
	case <-f.session.ended:
		return false
	case <-ctx.Done():
		return false
	}
	return true
}
