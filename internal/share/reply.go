package share

import (
	"context"
	"errors"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/share/internal/window"
)

// Outcome is a request's for one partition.
type Outcome struct {
	Partition   partition.ID
	AckErr, Err error
	Grants      []Grant
	// Batches hold the granted records, and perhaps others.
	Batches []entry.Entry

	dispatcher *dispatcher
	// acknowledged is set while AckErr awaits the coordinator's word, and asked once that has been asked for.
	acknowledged bool
	asked        uint64
}

// Reply has an outcome for each partition that there is something to say of. Call Release when it has been sent.
type Reply struct {
	Outcomes []*Outcome

	m           *Manager
	byPartition map[partition.ID]*Outcome
	budgeted    int
	namespace   string
}

func (r *Reply) outcome(id partition.ID) *Outcome {
	o := r.byPartition[id]
	if o == nil {
		o = &Outcome{Partition: id}
		r.Outcomes, r.byPartition[id] = append(r.Outcomes, o), o
	}
	return o
}

// Release gives up the reply's batches.
func (r *Reply) Release() {
	for _, o := range r.Outcomes {
		entry.Release(o.Batches)
	}
	r.m.cfg.Budget.Add(r.namespace, -int64(r.budgeted))
}

// startStoring has the dispatchers store what the request has changed so far. It does not wait.
func (r *Reply) startStoring() {
	for _, o := range r.Outcomes {
		if o.asked == 0 && (o.acknowledged || len(o.Grants) > 0) {
			o.asked = o.dispatcher.requestStore()
		}
	}
}

// confirm waits for the coordinators, and withholds whatever they have not vouched for.
func (r *Reply) confirm(ctx context.Context, member string) {
	r.startStoring()
	waiting, cancel := context.WithTimeout(ctx, confirmPatience)
	defer cancel()
	for _, o := range r.Outcomes {
		if o.asked == 0 {
			continue
		}
		err := o.dispatcher.awaitStored(waiting, o.asked)
		if o.acknowledged {
			o.AckErr = err
		}
		if len(o.Grants) == 0 || err == nil && ctx.Err() == nil {
			continue
		}
		// A dispatcher that has ended has no locks.
		_ = o.dispatcher.change(func(w *window.Window) {
			w.TakeBack(member, o.Grants)
			o.dispatcher.wakeLocked()
			pace.Nudge(o.dispatcher.due)
		})
		entry.Release(o.Batches)
		o.Grants, o.Batches = nil, nil
		if !errors.Is(err, errStale) {
			o.Err = err
		}
	}
}
