package simulation

import (
	"errors"
	"math"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/replication"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// recoverer drives one real Recovery.
type recoverer struct {
	*owner
	ledger   *metapb.Ledger
	recovery *replication.Recovery
	done     func(error)
}

func (o *owner) recoverLedger(id uint64, done func(error)) {
	begin := &metapb.BeginRecovery{Claim: o.claim(), Ledger: id}
	o.w.meta.propose(o.process, &metapb.Command{Kind: &metapb.Command_BeginRecovery{BeginRecovery: begin}}, func(begun raftmeta.Result, err error) {
		if err != nil || begun.Ledger.GetState() != metapb.Ledger_IN_RECOVERY {
			done(err)
			return
		}
		h := o.w.history(id)
		h.fenced = begun.Ledger
		if h.recoverers++; h.recoverers > 1 {
			o.w.tally[recoverersRaced]++
		}
		r := &recoverer{owner: o, ledger: begun.Ledger, done: func(err error) { h.recoverers--; done(err) }}
		r.recovery = replication.StartRecovery(begun.Ledger, r)
	})
}

// step feeds one input to the recovery, and commits its outcome once it has one.
func (r *recoverer) step(input func()) {
	if r.recovery.Ended() {
		return
	}
	if input(); !r.recovery.Ended() {
		return
	}
	outcome, err := r.recovery.Result()
	if err != nil {
		r.w.tally[recoveryUndecided]++
		r.done(err)
		return
	}
	r.w.logf(r.process, "finds that L%d ends at %d", r.ledger.Id, outcome.Last.ID)
	if outcome.Replacement != nil {
		r.w.tally[wroteBackToSpare]++
	}
	finish := &metapb.FinishRecovery{
		Claim: r.claim(), Ledger: r.ledger.Id, End: replication.EndAt(outcome.Last, 0), Replacement: outcome.Replacement,
	}
	r.w.meta.propose(r.process, &metapb.Command{Kind: &metapb.Command_FinishRecovery{FinishRecovery: finish}},
		func(_ raftmeta.Result, err error) { r.done(err) })
}

func (r *recoverer) Fence(on entry.BookieID) {
	ask(r.broker, on, r.ledger, request{fencing, r.ledger.Id, entry.None},
		func(to *bookie, target entry.Target, reply func(int64, error)) { to.fence(target, r.ledger.Id, reply) },
		func(lac int64, err error) { r.step(func() { r.recovery.Fenced(on, lac, err) }) })
}

func (r *recoverer) Read(from entry.BookieID, id int64) {
	read := entry.Read{Key: id, Last: math.MaxInt64, Fence: r.w.sabotage != readsDoNotFence}
	r.read(from, r.ledger, read, func(found []entry.Entry, err error) {
		if r.w.sabotage == timeoutCountsAsAbsent && errors.Is(err, errTimeout) {
			err = entry.ErrNoSuchEntry
		}
		r.step(func() { r.recovery.ReadDone(from, id, found, err) })
	})
}

func (r *recoverer) Send(to entry.BookieID, e *entry.Entry) error {
	id := e.ID
	return r.add(to, r.ledger, entry.Add{Entry: *e, Recovery: true, Reserved: true}, func(err error) {
		r.step(func() { r.recovery.Added(to, id, err) })
	})
}
