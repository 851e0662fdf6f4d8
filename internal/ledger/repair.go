package ledger

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/placement"
	"github.com/quiremq/quire/internal/ledger/internal/repair"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
)

const (
	// Closes are many so that they share Raft's syncs. They do not wait for copies.
	concurrentCloses = 64
	concurrentMends  = 16
	// A ledger is left alone after an attempt, for twice as long after each failure.
	shortestRetry = 500 * time.Millisecond
	longestRetry  = time.Minute
	// complaintInterval keeps an outage from logging a line for every ledger.
	complaintInterval = time.Minute
)

// repairer restores the copies of the chains that this broker owns. A scanner
// finds the work, workers that exist only while there is some do it, and an
// auditor goes slowly round all ledgers. None keeps anything that the next
// owner could not find out again.
//
// An open ledger is repaired by closing it, and a closed one by a mending.
type repairer struct {
	*Client
	policy func(*metapb.Topic) Policy // nil if repair is off
	rate   *pace.Limiter

	poked atomic.Bool
	// era counts the changes in what the bookies are fit for.
	era atomic.Uint64
	// scanned is the bookies as the scanner last saw them. It is stored before era moves.
	scanned atomic.Pointer[placement.Cluster]
	// restarted tells the auditor that a bookie has started again.
	restarted chan struct{}

	// mu may be taken under a chain's lock.
	mu            sync.Mutex
	cases         map[uint64]repairCase
	closes, mends workQueue
	complainedAt  time.Time
}

// repairCase is what is remembered of a ledger that is not known to be well.
type repairCase struct {
	// tried is how things stood at the last attempt. Until they change, another is of no use.
	tried circumstances
	// again asks for an attempt at notBefore all the same.
	again     bool
	notBefore time.Time
	failures  int
	// missed says that a member has failed an add since the ledger's close was
	// proposed. It is kept until an attempt finds the ledger closed.
	missed bool
	// busy is set during an attempt, and checkingMissed if that began with missed.
	busy, checkingMissed bool
	trouble              string
	// served are the bookies that the last attempt had nothing more for.
	served []entry.BookieID
}

type circumstances struct {
	changedAt, era uint64
	writeQuorum    int
}

type workQueue struct {
	ledgers        []uint64
	workers, limit int
	// closing makes the work on an open ledger its close, rather than an audit.
	closing bool
}

func newRepairer(c *Client, cfg Config) *repairer {
	return &repairer{
		Client: c, policy: cfg.Policy, rate: pace.Following(cfg.RepairBytesPerSecond), restarted: make(chan struct{}, 1),
		cases: map[uint64]repairCase{}, closes: workQueue{limit: concurrentCloses, closing: true}, mends: workQueue{limit: concurrentMends},
	}
}

// suspect has a ledger looked at soon. With missed, a member is known to have failed an add.
func (r *repairer) suspect(ledger uint64, missed bool) {
	if r.policy == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	k := r.cases[ledger]
	if !k.again {
		r.poke()
	}
	k.again, k.missed = true, k.missed || missed
	r.cases[ledger] = k
}

// poke asks for a scan although neither metadata nor bookies have changed.
func (r *repairer) poke() { r.poked.Store(true) }

// forgive forgets a ledger's trouble, and has its copies made up.
func (r *repairer) forgive(ledger uint64) {
	r.mu.Lock()
	if k, known := r.cases[ledger]; known {
		k.trouble = ""
		r.cases[ledger] = k
	}
	r.mu.Unlock()
	r.suspect(ledger, false)
}

// troubled returns the ledgers of which repair has found some entry unreadable.
func (r *repairer) troubled() map[uint64]bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	ledgers := map[uint64]bool{}
	for id, k := range r.cases {
		if k.trouble != "" {
			ledgers[id] = true
		}
	}
	return ledgers
}

// assign replaces a queue's work.
func (r *repairer) assign(q *workQueue, ledgers []uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	q.ledgers = ledgers
	for q.workers < min(q.limit, len(ledgers)) && r.spawn(func(ctx context.Context) { r.work(ctx, q) }) {
		q.workers++
	}
}

func (r *repairer) work(ctx context.Context, q *workQueue) {
	for {
		r.mu.Lock()
		if len(q.ledgers) == 0 || ctx.Err() != nil {
			q.ledgers = nil
			q.workers--
			r.mu.Unlock()
			return
		}
		id := q.ledgers[0]
		q.ledgers = q.ledgers[1:]
		r.mu.Unlock()
		r.attend(ctx, id, q.closing)
	}
}

// attend makes one attempt on a ledger, unless another is under way, and remembers how it went.
func (r *repairer) attend(ctx context.Context, id uint64, closing bool) {
	r.mu.Lock()
	before := r.cases[id]
	if before.busy {
		// The other may be an audit that finds nothing to add, and then no scan would bring this work back.
		r.poke()
		r.mu.Unlock()
		return
	}
	r.cases[id] = repairCase{busy: true, checkingMissed: before.missed, trouble: before.trouble, served: before.served}
	r.mu.Unlock()

	after, err := r.attempt(ctx, id, closing, before)
	if err != nil && !errors.Is(err, ErrNotOwner) && ctx.Err() == nil {
		after.again, after.missed, after.failures = true, before.missed, before.failures+1
		r.log.Debug("repair of a ledger is put off", zap.Uint64("ledger", id), zap.Error(err))
	}
	after.notBefore = time.Now().Add(min(shortestRetry<<min(after.failures, 10), longestRetry))

	r.mu.Lock()
	defer r.mu.Unlock()
	if after.trouble != "" && before.trouble == "" && time.Since(r.complainedAt) >= complaintInterval {
		r.complainedAt = time.Now()
		r.log.Warn(`part of a ledger cannot be read; "quire cluster status" lists all such`, zap.String("reason", after.trouble))
	}
	meanwhile := r.cases[id]
	after.again, after.missed = after.again || meanwhile.again, after.missed || meanwhile.missed
	if after.again || after.missed || after.tried != (circumstances{}) {
		r.cases[id] = after
		r.poke()
	} else {
		delete(r.cases, id)
	}
}

// attempt returns the zero case for a ledger that needs nothing more.
func (r *repairer) attempt(ctx context.Context, id uint64, closing bool, before repairCase) (repairCase, error) {
	era, view := r.era.Load(), r.meta.View()
	l := view.Ledger(id)
	if l == nil || l.Evicted() || !view.Owns(r.session, view.Chain(l.Chain())) {
		return repairCase{}, nil
	}
	chain := r.held.chain(l.Chain())
	if l.State != metapb.Ledger_CLOSED {
		switch {
		case chain == nil:
			return repairCase{}, nil // Whoever loads the chain recovers the ledger.
		case closing:
			return repairCase{again: before.again, missed: before.missed}, chain.retire(ctx, id)
		default:
			return repairCase{missed: before.missed}, r.auditOpen(ctx, chain, id)
		}
	}
	if closing {
		return repairCase{again: before.again, missed: before.missed}, nil
	}

	writeQuorum, _ := r.policy(view.Topic(l.Chain().Topic)).quorums(view)
	m := &mending{Client: r.Client, claim: l.Chain().Claim(view.Chain(l.Chain()).Epoch), ledger: l}
	err := m.run(ctx, writeQuorum, before.missed)
	// A ledger that was trimmed, compacted away or evicted meanwhile looks as if it had lost all its copies.
	if now := r.meta.View().Ledger(id); ctx.Err() != nil || errors.Is(err, ErrNotOwner) || now == nil || now.Evicted() {
		return repairCase{}, nil
	}
	after := repairCase{trouble: m.trouble(), served: m.served}
	if after.trouble != "" && chain != nil {
		chain.rewriteState()
	}
	if err != nil || after.trouble != "" || repair.Due(m.ledger, writeQuorum, r.registered(r.meta.View())) {
		after.tried = circumstances{changedAt: m.ledger.ChangedAt, era: era, writeQuorum: writeQuorum}
		after.again = r.metUnseenOutage(m)
	}
	return after, err
}

// metUnseenOutage reports whether an attempt found a bookie in a worse state than
// the scanner has. That may pass between two ticks, and then no new era would follow.
func (r *repairer) metUnseenOutage(m *mending) bool {
	scanned := r.scanned.Load()
	return scanned == nil || slices.ContainsFunc(m.cluster, func(b placement.Bookie) bool {
		if m.failures[b.ID] != nil {
			b.Fitness = placement.Unwritable
		}
		return b.Fitness > scanned.Find(b.ID).Fitness
	})
}
