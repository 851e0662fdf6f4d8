package tier

import (
	"context"
	"errors"
	"io"
	"time"
)

var errStalled = errors.New("the transfer has stalled")

// Watchdog ends a transfer that makes no progress, however long one that does may take.
type Watchdog struct {
	timer   *time.Timer
	timeout time.Duration
	cancel  context.CancelCauseFunc
}

// Watch returns the context for the transfer.
func Watch(ctx context.Context, timeout time.Duration) (context.Context, *Watchdog) {
	ctx, cancel := context.WithCancelCause(ctx)
	return ctx, &Watchdog{time.AfterFunc(timeout, func() { cancel(errStalled) }), timeout, cancel}
}

// Progress starts the time anew.
func (w *Watchdog) Progress() { w.timer.Reset(w.timeout) }

// Pause stops the time until the next Progress.
func (w *Watchdog) Pause() { w.timer.Stop() }

// Stop ends the context.
func (w *Watchdog) Stop() {
	w.Pause()
	w.cancel(nil)
}

type watchedReader struct {
	io.Reader
	watchdog *Watchdog
}

func (r watchedReader) Read(to []byte) (int, error) {
	defer r.watchdog.Progress()
	return r.Reader.Read(to)
}
