package groupcoord

import (
	"context"
	"sync"
	"time"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/shard"
)

// fakeStorage stands in for the ledger client, and fails on request.
type fakeStorage struct {
	mu      sync.Mutex
	records map[metapb.ChainID][][]byte
	opens   []time.Time
	open    int
	faults  faults
}

type faults struct {
	open, append, confirm error
	// lostAck stores an append, then reports this.
	lostAck error
	// Opening, and writing, wait for these to be closed.
	openGate, writeGate chan struct{}
}

func (s *fakeStorage) set(f faults) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = f
}

func (s *fakeStorage) get() faults {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.faults
}

func (s *fakeStorage) counts() (opens []time.Time, open int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.opens, s.open
}

func pass(ctx context.Context, gate chan struct{}) error {
	if gate == nil {
		return nil
	}
	select {
	case <-gate:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *fakeStorage) openLog(ctx context.Context, id metapb.ChainID, m ledger.StateMachine) (shard.Log, error) {
	s.mu.Lock()
	s.opens = append(s.opens, time.Now())
	f, records := s.faults, s.records[id]
	s.mu.Unlock()
	if f.open != nil {
		return nil, f.open
	}
	if err := pass(ctx, f.openGate); err != nil {
		return nil, err
	}
	for _, record := range records {
		if err := m.Apply(record); err != nil {
			return nil, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open++
	l := &fakeLog{storage: s, id: id, machine: m, written: make(chan struct{})}
	l.ctx, l.abort = context.WithCancel(context.Background())
	close(l.written)
	return l, nil
}

type fakeLog struct {
	storage *fakeStorage
	id      metapb.ChainID
	machine ledger.StateMachine
	ctx     context.Context
	abort   context.CancelFunc
	written chan struct{} // closed when the latest append is done; guarded by storage.mu
}

func (l *fakeLog) Append(records [][]byte, done func(error)) error {
	s := l.storage
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.faults
	if f.append != nil {
		return f.append
	}
	previous, written := l.written, make(chan struct{})
	l.written = written
	go func() {
		defer close(written)
		<-previous
		done(l.write(records, f))
	}()
	return nil
}

func (l *fakeLog) write(records [][]byte, f faults) error {
	if err := pass(l.ctx, f.writeGate); err != nil {
		return err
	}
	l.storage.mu.Lock()
	l.storage.records[l.id] = append(l.storage.records[l.id], records...)
	l.storage.mu.Unlock()
	err := f.lostAck
	for i := 0; i < len(records) && err == nil; i++ {
		err = l.machine.Apply(records[i])
	}
	return err
}

func (l *fakeLog) CheckOwnership(context.Context) error { return l.storage.get().confirm }

func (l *fakeLog) Close(ctx context.Context) error {
	l.storage.mu.Lock()
	written := l.written
	l.storage.open--
	l.storage.mu.Unlock()
	err := pass(ctx, written)
	l.abort()
	<-written
	return err
}
