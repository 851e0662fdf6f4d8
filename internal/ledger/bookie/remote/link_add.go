package remote

import (
	"errors"
	"fmt"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/fifo"
)

var errQueueFull = fmt.Errorf("%w: too many bytes are queued for it", entry.ErrUnavailable)

type sentAdd struct {
	waiter entry.AddWaiter // nil once answered
	id     int64
	cost   int64
}

func (l *link) add(add *entry.Add, waiter entry.AddWaiter) error {
	var scratch [maxRequestHeadBytes]byte
	head := appendAdd(scratch[:0], add)
	cost := int64(len(add.Entry.Payload) + addOverhead)
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.ended(); err != nil {
		return err
	}
	// The add that crosses the bound is taken, so that no entry is too large for it.
	if l.queuedBytes >= l.peer.pool.config.QueueBytes {
		l.overflowed.Store(true)
		return errQueueFull
	}
	l.queuedBytes += cost
	l.adds.out.put(kindAdd, l.firstAdd+uint64(l.unanswered.Len()), head, nil, add.Entry)
	l.unanswered.Push(sentAdd{waiter: waiter, id: add.Entry.ID, cost: cost})
	return nil
}

func (l *link) addAnswered(f frame, _ *frameReader) error {
	var outcome error
	switch {
	case f.kind == kindFailed:
		outcome = decodeError(f.head)
	case len(f.head) > 0 || f.payloadBytes > 0:
		return fmt.Errorf("%w: the answer to an add has contents", errBadFrame)
	}
	add := l.takeAdd(f.tag)
	if add.waiter == nil {
		return fmt.Errorf("%w: no add waits for tag %d", errBadFrame, f.tag)
	}
	if errors.Is(outcome, entry.ErrFull) {
		l.peer.hasRoom.Store(false) // The waiter is about to look for a bookie with room.
	}
	add.waiter.Added(add.id, outcome)
	return nil
}

func (l *link) takeAdd(tag uint64) sentAdd {
	l.mu.Lock()
	defer l.mu.Unlock()
	index := tag - l.firstAdd
	if index >= uint64(l.unanswered.Len()) {
		return sentAdd{}
	}
	slot := l.unanswered.At(int(index))
	add := *slot
	*slot = sentAdd{}
	l.queuedBytes -= add.cost
	for l.unanswered.Len() > 0 && l.unanswered.At(0).waiter == nil {
		l.unanswered.Pop()
		l.firstAdd++
	}
	return add
}

func (l *link) oldestAdd() (tag uint64, cost int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unanswered.Len() > 0 {
		cost = l.unanswered.At(0).cost
	}
	return l.firstAdd, cost
}

func (l *link) failAdds(failure error) {
	l.mu.Lock()
	unanswered := l.unanswered
	l.unanswered = fifo.Queue[sentAdd]{}
	l.mu.Unlock()
	for unanswered.Len() > 0 {
		if add := unanswered.Pop(); add.waiter != nil {
			add.waiter.Added(add.id, failure)
		}
	}
}
