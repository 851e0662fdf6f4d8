package share

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/share/internal/window"
	"github.com/quiremq/quire/internal/subpb"
	"github.com/quiremq/quire/internal/subscription"
)

// A call to the coordinator is repeated for up to giveUpAfter, with a time-out and a pause that both double.
const (
	giveUpAfter   = 30 * time.Second
	shortestCall  = time.Second
	shortestPause = 10 * time.Millisecond
	longestPause  = 250 * time.Millisecond
)

// requestStore has everything so far stored, and returns what to give to awaitStored.
func (d *dispatcher) requestStore() uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.asked++
	pace.Nudge(d.due)
	return d.asked
}

// awaitStored returns nil once the coordinator has stored what came before a requestStore, under a claim that held after it.
func (d *dispatcher) awaitStored(ctx context.Context, asked uint64) error {
	for {
		d.mu.Lock()
		vouched, answered := d.vouched >= asked, d.answered
		d.mu.Unlock()
		if vouched {
			return nil
		}
		if err := d.failure(); err != nil {
			return err
		}
		select {
		case <-answered:
		case <-d.life.Done():
		case <-ctx.Done():
			return ErrUnconfirmed
		}
	}
}

// store sends the window's changes, if any, to the coordinator. Its answer vouches for all requests before.
func (d *dispatcher) store(serial uint64, helpers *sync.WaitGroup) error {
	d.mu.Lock()
	asked, req := d.asked, &subpb.StoreRequest{
		Group: subscription.GroupOf(d.key.group), Partition: subpb.PartitionOf(d.key.partition),
		Token: d.token, Serial: serial, Change: d.window.TakeChanges(),
	}
	var letters []window.DeadLetters
	if !d.burying {
		letters = d.window.NextDeadLetters(deadLetterRuns)
	}
	d.mu.Unlock()

	var stored *subpb.StoreResponse
	err := d.retry(func(ctx context.Context) (err error) {
		stored, err = d.m.cfg.Cluster.StoreProgress(ctx, req)
		return err
	})
	if err != nil {
		return err
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	close(d.answered)
	d.vouched, d.answered, d.assigned = asked, make(chan struct{}), int(stored.Members)
	if d.window.SkipTo(stored.Start) {
		d.wakeLocked()
	}
	// Only records whose fate is stored are announced.
	if len(letters) > 0 {
		d.burying = true
		helpers.Go(func() { d.bury(letters) })
	}
	return nil
}

// retry repeats a call until it succeeds or is refused.
func (d *dispatcher) retry(call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(d.life, giveUpAfter)
	defer cancel()
	for patience, pause := shortestCall, shortestPause; ; pause = min(2*pause, longestPause) {
		attempt, cancel := context.WithTimeout(ctx, patience)
		err := call(attempt)
		if attempt.Err() != nil {
			patience *= 2
		}
		if cancel(); err == nil || subscription.IsRefusal(err) {
			return err
		}
		if !pace.Sleep(ctx, pause) {
			return fmt.Errorf("%w: %w", ErrUnconfirmed, err)
		}
	}
}
