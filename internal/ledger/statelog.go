package ledger

import (
	"context"
	"math"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/fifo"
	"github.com/quiremq/quire/internal/metapb"
)

const (
	// maxStateAppendBytes bounds one Append, and what may wait before one more is refused.
	maxStateAppendBytes = 32 << 20
	// stateEntryBytes is the size up to which waiting appends share an entry.
	stateEntryBytes = 1 << 20
	// A state log rolls over at twice the size of its snapshot, but no sooner than this.
	minStateLedgerBytes = 1 << 20
)

// StateMachine is the state that a StateLog's records build. Its methods may
// take the lock under which Append is called.
type StateMachine interface {
	// Apply is called in order, at replay and after each acknowledgement. The
	// record is valid during the call.
	Apply(record []byte) error
	// Snapshot emits records that rebuild the applied state.
	Snapshot(emit func(record []byte))
}

// StateLog is a chain of records that are applied after they are acknowledged.
// Its checkpoints are snapshots, so every ledger but the last can be deleted.
//
// One entry is in flight at a time and carries every append that was waiting.
// So whenever the chain takes a checkpoint, all that it holds has been applied.
type StateLog struct {
	chain   *Chain
	machine *stateMachine
	// trimmedTo is the ledger whose elders were last deleted. The writing goroutine owns it.
	trimmedTo uint64
	trimming  atomic.Bool

	mu           sync.Mutex
	waiting      fifo.Queue[stateAppend]
	waitingBytes int
	// writing is closed when the goroutine that empties waiting ends, and nil if there is none.
	writing chan struct{}
	dead    error
}

type stateAppend struct {
	records [][]byte
	size    int
	done    func(error)
}

// OpenStateLog takes over a chain that this broker owns, and replays it into m,
// which must be empty.
func (c *Client) OpenStateLog(ctx context.Context, id metapb.ChainID, m StateMachine) (*StateLog, error) {
	view := c.meta.View()
	record := view.Chain(id)
	if record == nil {
		return nil, ErrNotOwner
	}
	machine := &stateMachine{StateMachine: m}
	chain := c.NewChain(id, record.Epoch, machine)
	l := &StateLog{chain: chain, machine: machine}
	// If it is refused, the log is dead or has writes enough.
	chain.forStateLog, chain.appendNothing = true, func() { _ = l.Append(nil, func(error) {}) }

	// Loading on the caller's goroutine leaves m untouched once this has returned.
	chain.mu.Lock()
	defer chain.mu.Unlock()
	chain.working = true
	err := chain.loadLocked(ctx)
	chain.working = false
	if err != nil {
		chain.closeLocked()
		return nil, err
	}
	chain.broadcastLocked()
	return l, nil
}

// Append stores all of the records or none, and keeps them until done is
// called. It never blocks. If it returns an error nothing is written and done is
// not called. Otherwise done runs on another goroutine, in order, after the
// records have been applied.
//
// An error given to done leaves the outcome unknown and the log dead: drop the
// state, close the log, and open it again.
func (l *StateLog) Append(records [][]byte, done func(error)) error {
	a := stateAppend{records: records, size: framedSize(records), done: done}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.dead != nil:
		return l.dead
	case a.size > maxStateAppendBytes:
		return ErrTooLarge
	case l.waitingBytes > maxStateAppendBytes || l.waiting.Len() >= maxQueuedWrites:
		return ErrBusy
	}
	if l.writing == nil {
		if !l.chain.client.spawn(l.writeWaiting) {
			return ErrNotOwner
		}
		l.writing = make(chan struct{})
	}
	l.waiting.Push(a)
	l.waitingBytes += a.size
	return nil
}

// CheckOwnership returns nil only if no other owner had written to the log when it was
// called. Do not hold a lock that the state machine takes.
func (l *StateLog) CheckOwnership(ctx context.Context) error { return l.chain.CheckOwnership(ctx) }

// Close writes what is waiting, unless ctx ends first, and closes the chain.
// Every done has run when it returns, so do not call it from one, or from Apply.
func (l *StateLog) Close(ctx context.Context) error {
	l.mu.Lock()
	if l.dead == nil {
		l.dead = ErrNotOwner
	}
	writing := l.writing
	l.mu.Unlock()

	if writing != nil {
		defer func() { <-writing }()
		select {
		case <-writing:
		case <-ctx.Done():
		}
	}
	return l.chain.Close(ctx)
}

func (l *StateLog) writeWaiting(ctx context.Context) {
	var err error
	for batch := l.takeWaiting(); len(batch) > 0; batch = l.takeWaiting() {
		if err == nil {
			err = l.write(ctx, batch)
		}
		for _, a := range batch {
			for i := 0; i < len(a.records) && err == nil; i++ {
				err = l.machine.Apply(a.records[i])
			}
			if err != nil {
				l.die(err)
			}
			a.done(err)
		}
		if err == nil {
			l.trimIfRolled(ctx)
		}
	}
}

// takeWaiting returns the appends for one entry. Returning none ends the writing.
func (l *StateLog) takeWaiting() (batch []stateAppend) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for size := 0; l.waiting.Len() > 0 && size < stateEntryBytes; {
		a := l.waiting.Pop()
		batch, size = append(batch, a), size+a.size
		l.waitingBytes -= a.size
	}
	if len(batch) == 0 {
		close(l.writing)
		l.writing = nil
	}
	return batch
}

func (l *StateLog) die(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dead = cause
}

func (l *StateLog) write(ctx context.Context, batch []stateAppend) error {
	w := &singleWrite{record: Record{MaxTime: entry.NoTime}, done: make(chan error, 1)}
	size := 0
	for _, a := range batch {
		size += a.size
	}
	w.record.Payload = newRecordList(size)
	for _, a := range batch {
		for _, record := range a.records {
			w.record.Payload = appendRecord(w.record.Payload, record)
			w.record.Positions++
		}
	}
	l.chain.Submit(w)
	return w.wait(ctx)
}

// trimIfRolled deletes the ledgers that the open one's snapshot has replaced.
// It does so aside, because appends must not wait for Raft.
func (l *StateLog) trimIfRolled(ctx context.Context) {
	s, err := l.chain.Snapshot(ctx)
	if err != nil {
		return
	}
	newest, ok := s.newestCheckpoint()
	if !ok || len(s.record.Ledgers) == 1 || newest.ledger.Id == l.trimmedTo || !l.trimming.CompareAndSwap(false, true) {
		return
	}
	l.trimmedTo = newest.ledger.Id
	l.chain.client.spawn(func(ctx context.Context) {
		defer l.trimming.Store(false)
		if err := l.chain.Trim(ctx, newest.First); err != nil {
			l.chain.client.log.Debug("old ledgers of a state log stay until its next rollover",
				zap.Stringer("chain", l.chain.id), zap.Error(err))
		}
	})
}

// stateMachine presents a StateMachine as a chain's State.
type stateMachine struct {
	StateMachine
	snapshotBytes atomic.Int64
}

func (m *stateMachine) Restore(checkpoint []byte) error {
	if len(checkpoint) == 0 {
		return nil
	}
	return eachRecord(checkpoint, m.Apply)
}

func (m *stateMachine) Replay(e *entry.Entry) error { return eachRecord(e.Payload, m.Apply) }

func (m *stateMachine) Checkpoint(int64) []byte {
	list := newRecordList(int(m.snapshotBytes.Load()))
	m.Snapshot(func(record []byte) { list = appendRecord(list, record) })
	m.snapshotBytes.Store(int64(len(list)))
	return list
}

func (m *stateMachine) Policy() Policy {
	return Policy{RollBytes: max(minStateLedgerBytes, 2*m.snapshotBytes.Load()), RollAfter: math.MaxInt64}
}

// rewriteState has a state log that is still loaded write a new snapshot, which
// makes the ledgers that can no longer be read needless.
func (c *Chain) rewriteState() {
	c.mu.Lock()
	rewrite := c.appendNothing
	if !c.loaded {
		rewrite = nil
	}
	c.mu.Unlock()
	if rewrite == nil {
		return
	}
	// A write that fails would end the log, and with it the last copy of the state.
	if _, err := c.client.place(c.state.Policy(), true); err == nil {
		rewrite()
	}
}
