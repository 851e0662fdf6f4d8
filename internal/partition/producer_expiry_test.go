package partition

import (
	"testing"

	"github.com/quiremq/quire/internal/fair"
	"github.com/quiremq/quire/internal/ledger"
)

func TestNewProducerWaitsUntilAnotherHasBeenSilentForLong(t *testing.T) {
	for name, c := range map[string]struct {
		room *fair.Pool
		most int64
	}{"in a partition": {nil, maxProducers}, "in a namespace": {fair.NewPool(3 * producerBytes), 3}} {
		t.Run(name, func(t *testing.T) {
			var l stagingLog
			l.producers.room = c.room.Claim("acme/prod")
			for id := range c.most {
				l.expect(t, header(id, 0, 0, 1), id, nil)
			}
			l.expect(t, header(c.most, 0, 0, 1), 0, ledger.ErrBusy)
			l.expect(t, header(0, 0, 0, 1), 0, nil) // a retry is still known for one
			l.expect(t, header(0, 0, 1, 1), c.most, nil)

			l.producers.byID[1].lastWriteMs -= crowdedExpiry.Milliseconds() + 1
			l.producers.sweptAtMs -= sweepPause.Milliseconds()
			l.expect(t, header(c.most, 0, 1, 1), 0, ErrOutOfOrder) // it must not overtake the batch that was refused
			l.expect(t, header(c.most, 0, 0, 1), c.most+1, nil)
			if l.producers.byID[1] != nil || len(l.producers.byID) != int(c.most) {
				t.Errorf("%d producers are kept, or the silent one among them", len(l.producers.byID))
			}
		})
	}
}
