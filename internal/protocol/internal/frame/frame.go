// Package frame reads length-prefixed frames from clients that cannot be
// trusted to send what they announce.
//
// Invariants:
//   - A frame takes neither a buffer nor budget until it is whole or its first
//     16 KiB have arrived.
//   - Room beyond twice what has arrived is only lent, and is taken back from
//     a sender that does not fill it promptly.
//   - Frames together exceed the budget by at most a third and one frame, and
//     those that keep arriving all complete. No party can hold all of it.
//
// A Reader belongs to one goroutine. A Frame belongs to whoever holds it.
package frame

import "github.com/quiremq/quire/internal/buffer"

// Frame is the bytes after a length prefix, and the budget that they take. The
// zero Frame holds nothing.
type Frame struct {
	Buffer *buffer.Buffer

	// A small frame has the first two, a large one the third.
	small      *buffer.Budget
	smallBytes int
	large      *share
}

// ReturnBudget stops counting the frame, but keeps its bytes.
func (f *Frame) ReturnBudget() {
	if f.small != nil {
		f.small.Release(f.smallBytes)
	}
	if f.large != nil {
		f.large.release()
	}
	*f = Frame{Buffer: f.Buffer}
}

// Release gives up whatever the frame still holds.
func (f *Frame) Release() {
	f.Buffer.Release()
	f.Buffer = nil
	f.ReturnBudget()
}
