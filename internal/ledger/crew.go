package ledger

import (
	"context"
	"sync"

	"github.com/quiremq/quire/internal/ledger/internal/fifo"
)

// crew runs tasks in order of arrival on a bounded number of goroutines, so
// that a task's time-outs start only with its turn. A chain has at most one
// task, which bounds the queue.
type crew struct {
	client *Client
	size   int

	mu      sync.Mutex
	waiting fifo.Queue[func(context.Context)]
	working int
}

// spawn is like Client.spawn: a task that it takes runs before Close returns.
func (w *crew) spawn(task func(context.Context)) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.working == w.size {
		w.waiting.Push(task)
		return true
	}
	started := w.client.spawn(func(ctx context.Context) {
		for ; task != nil; task = w.next() {
			task(ctx)
		}
	})
	if started {
		w.working++
	}
	return started
}

// next returns nil when the goroutine is to end.
func (w *crew) next() func(context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting.Len() > 0 {
		return w.waiting.Pop()
	}
	w.working--
	return nil
}
