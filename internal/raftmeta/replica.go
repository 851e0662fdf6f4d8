package raftmeta

import (
	"context"
	"errors"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// replica drives the state machine for Raft, which calls it from one goroutine.
type replica struct {
	state     *state
	published atomic.Pointer[publication]
	// halted is why nothing more may be applied. fail is told of it.
	halted error
	fail   context.CancelCauseFunc
}

// publication is a view, and a channel that is closed once there is a newer one.
type publication struct {
	view       *View
	superseded chan struct{}
}

// outcome is the replica's answer to one command.
type outcome struct {
	result Result
	err    error
}

func newReplica(fail context.CancelCauseFunc) *replica {
	r := &replica{state: newState(), fail: fail}
	r.publish()
	return r
}

func (r *replica) publish() *View {
	next := &publication{view: r.state.freeze(), superseded: make(chan struct{})}
	if previous := r.published.Swap(next); previous != nil {
		close(previous.superseded)
	}
	return next.view
}

func (r *replica) halt(cause error) {
	r.halted = cause
	r.fail(cause)
}

// Apply implements raft.FSM.
func (r *replica) Apply(log *raft.Log) any { return r.ApplyBatch([]*raft.Log{log})[0] }

// ApplyBatch implements raft.BatchingFSM. Raft hands out the answers only
// after it returns, so a proposer always finds its command in the newest view.
func (r *replica) ApplyBatch(logs []*raft.Log) []any {
	outcomes := make([]outcome, len(logs))
	for i, log := range logs {
		if log.Type == raft.LogCommand {
			outcomes[i] = r.applyCommand(log)
		}
	}
	view := r.published.Load().view
	if view.index != r.state.index {
		view = r.publish()
	}
	answers := make([]any, len(logs))
	for i := range outcomes {
		outcomes[i].result.View = view
		answers[i] = &outcomes[i]
	}
	return answers
}

func (r *replica) applyCommand(log *raft.Log) outcome {
	if r.halted != nil {
		return outcome{err: r.halted}
	}
	answer, err := r.state.replay(log)
	if err != nil {
		r.halt(err)
		return outcome{err: err}
	}
	return answer
}

// Snapshot implements raft.FSM. A halted replica takes none: Raft would count
// the commands that were skipped as part of it, and drop them from the log.
func (r *replica) Snapshot() (raft.FSMSnapshot, error) {
	if r.halted != nil {
		return nil, r.halted
	}
	return viewSnapshot{r.published.Load().view}, nil
}

// Restore implements raft.FSM. After damage, Raft goes on to an older snapshot.
func (r *replica) Restore(from io.ReadCloser) error {
	if r.halted != nil {
		return r.halted
	}
	restored, err := readSnapshot(from)
	if err != nil {
		if errors.Is(err, ErrNewerFormat) {
			r.halt(err)
		}
		return err
	}
	r.state = restored
	r.publish()
	return nil
}

// viewSnapshot is written on a goroutine of its own while commands go on.
type viewSnapshot struct{ view *View }

func (s viewSnapshot) Persist(sink raft.SnapshotSink) error { return writeSnapshot(sink, s.view) }
func (viewSnapshot) Release()                               {}
