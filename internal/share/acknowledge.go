package share

import (
	"context"
	"errors"

	"github.com/quiremq/quire/internal/share/internal/window"
)

// acknowledge changes the windows. What a fetch then acquires is stored in the same write.
func (m *Manager) acknowledge(ctx context.Context, req *Request, reply *Reply) {
	if len(req.Acks) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, confirmPatience)
	defer cancel()
	highest := window.Reject
	if req.Renews {
		highest = window.Renew
	}
	for _, acks := range req.Acks {
		o := reply.outcome(acks.Partition)
		if o.dispatcher != nil || o.AckErr != nil {
			o.AckErr, o.acknowledged = ErrMalformed, false // The partition is named twice.
		} else if o.AckErr = window.Check(acks.List, highest); o.AckErr == nil {
			o.dispatcher, o.AckErr = m.dispatcherFor(req, acks.Partition)
		}
		if d := o.dispatcher; o.AckErr == nil {
			o.AckErr = d.acknowledge(ctx, req.Member.ID, acks.List)
			o.acknowledged = o.AckErr == nil
		}
	}
}

func (d *dispatcher) acknowledge(ctx context.Context, member string, acks []Acknowledgement) (refusal error) {
	select {
	case <-d.loaded:
	case <-d.life.Done():
	case <-ctx.Done():
	}
	err := d.change(func(w *window.Window) {
		if refusal = w.Acknowledge(d.env(), member, acks); refusal == nil {
			d.wakeLocked()
		}
	})
	if errors.Is(err, errLoading) {
		return ErrUnconfirmed
	}
	return errors.Join(err, refusal)
}
