package simulation

import (
	"maps"
	"slices"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/repair"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

// repairer drives one real Plan.
type repairer struct {
	*owner
	ledger *metapb.Ledger
	plan   *repair.Plan
}

// tendCopies repairs one closed ledger at a time. Like a recovery, a repair outlives its owner's epoch.
func (o *owner) tendCopies() {
	if o.deposed {
		return
	}
	cluster, quorum := o.cluster(), o.quorums().Write
	var due []*metapb.Ledger
	for _, id := range o.view.Chain(o.chain).Ledgers {
		if l := o.view.Ledger(id); l.End != nil && repair.Due(l, quorum, cluster) {
			due = append(due, l)
		}
	}
	if len(due) == 0 {
		o.tendCopiesLater()
		return
	}
	r := &repairer{owner: o, ledger: oneOf(o.w, due...)}
	r.survey(func(s repair.Survey) {
		r.plan = repair.NewPlan(r.ledger, quorum, cluster, s, o.w.random.Float64)
		change, needed := r.plan.Begin(s, false)
		r.commit(change, needed, func() { r.survey(r.copyAndFinish) })
	})
}

func (o *owner) tendCopiesLater() { o.w.after(o.process, o.w.upTo(8*time.Millisecond), o.tendCopies) }

// countdown returns a function whose nth call calls done.
func countdown(n int, done func()) func() {
	if n == 0 {
		done()
	}
	return func() {
		if n--; n == 0 {
			done()
		}
	}
}

func (r *repairer) survey(done func(repair.Survey)) {
	l, s := r.ledger, repair.Survey{}
	named := repair.Named(l)
	answered := countdown(len(named), func() { done(s) })
	for _, id := range named {
		ask(r.broker, id, l, request{surveying, l.Id, entry.None},
			func(to *bookie, target entry.Target, reply func([]entry.Span, error)) {
				to.holdings(target, l.Id, reply)
			},
			func(held []entry.Span, err error) {
				if err == nil {
					s[id] = held
				}
				answered()
			})
	}
}

// commit goes on to next only if the change, if any is needed, is known to be committed.
func (r *repairer) commit(change repair.Change, needed bool, next func()) {
	if !needed {
		next()
		return
	}
	command := &metapb.RepairLedger{
		Claim: r.claim(), Ledger: r.ledger.Id, ChangedAt: r.ledger.ChangedAt,
		Targets: change.Targets, Short: change.Short, Layout: change.Layout,
	}
	r.w.meta.propose(r.process, &metapb.Command{Kind: &metapb.Command_RepairLedger{RepairLedger: command}}, func(result raftmeta.Result, err error) {
		if r.ledger = result.Ledger; err != nil || r.ledger == nil {
			r.tendCopiesLater()
			return
		}
		if change.Layout != nil {
			r.w.tally[layoutSwapped]++
		}
		next()
	})
}

func (r *repairer) copyAndFinish(s repair.Survey) {
	copies := r.plan.Copies(s)
	copied := countdown(len(copies), func() {
		r.survey(func(s repair.Survey) {
			change, needed := r.plan.Finish(r.ledger, s)
			r.commit(change, needed, r.tendCopiesLater)
		})
	})
	for _, to := range slices.Sorted(maps.Keys(copies)) {
		r.copy(to, copies[to], s, copied)
	}
}

// copy sends a bookie the entries that it lacks, and gives up at the first that cannot be read.
func (r *repairer) copy(to entry.BookieID, spans repair.Spans, s repair.Survey, done func()) {
	if len(spans) == 0 {
		done()
		return
	}
	first := spans[0].First
	r.read(oneOf(r.w, s.Holders(first)...), r.ledger, entry.Read{Key: first, Last: spans[0].Last}, func(found []entry.Entry, err error) {
		if err != nil {
			done()
			return
		}
		rest := spans.Without(repair.Spans{{First: first, Last: found[len(found)-1].ID}})
		added := countdown(len(found), func() { r.copy(to, rest, s, done) })
		for _, e := range found {
			r.w.tally[entryCopied]++
			if r.add(to, r.ledger, entry.Add{Entry: e, Recovery: true}, func(error) { added() }) != nil {
				added()
			}
		}
	})
}
