package logstore

import (
	"errors"
	"io/fs"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"go.uber.org/zap"
)

var errNoRoom error = &fs.PathError{Op: "write", Path: "raft.db", Err: syscall.ENOSPC}

// faulty fails the writes of entries and of a vote's candidate.
type faulty struct {
	*raft.InmemStore
	fault atomic.Pointer[error]
}

func (f *faulty) unless(write func() error) error {
	if fault := f.fault.Load(); fault != nil {
		return *fault
	}
	return write()
}

func (f *faulty) Close() error { return nil }

func (f *faulty) StoreLogs(logs []*raft.Log) error {
	return f.unless(func() error { return f.InmemStore.StoreLogs(logs) })
}

func (f *faulty) DeleteRange(first, last uint64) error {
	return f.unless(func() error { return f.InmemStore.DeleteRange(first, last) })
}

func (f *faulty) Set(key, value []byte) error {
	return f.unless(func() error { return f.InmemStore.Set(key, value) })
}

func newStore(t *testing.T) (_ *Store, _ *faulty, failure *error) {
	backend, failure := &faulty{InmemStore: raft.NewInmemStore()}, new(error)
	s := New(backend, t.Context().Done(), func(err error) { *failure = err }, zap.NewNop())
	if err := s.StoreLogs([]*raft.Log{{Index: 1}, {Index: 2}, {Index: 3}}); err != nil {
		t.Fatal(err)
	}
	return s, backend, failure
}

func TestACompactionThatFindsNoRoomRefusesNoProposal(t *testing.T) {
	s, backend, failure := newStore(t)
	backend.fault.Store(&errNoRoom)
	if err := s.DeleteRange(1, 2); err == nil || s.Full() || *failure != nil {
		t.Fatalf("it returns %v, is full: %t, and has ended with %v", err, s.Full(), *failure)
	}
}

func TestTheEntriesThatReplaceTheLastOnesWaitForRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, backend, _ := newStore(t)
		err := s.DeleteRange(2, 3)
		backend.fault.Store(&errNoRoom)
		time.AfterFunc(time.Minute, func() { backend.fault.Store(nil) })
		if err := errors.Join(err, s.StoreLog(&raft.Log{Index: 2})); err != nil {
			t.Fatal(err)
		}
		backend.fault.Store(&errNoRoom)
		if err := s.StoreLog(&raft.Log{Index: 3}); !errors.Is(err, ErrFull) {
			t.Fatalf("the next write returns %v", err)
		}
	})
}

func TestASyncThatFindsNoRoomEndsWriting(t *testing.T) {
	s, backend, failure := newStore(t)
	backend.fault.Store(new(error(syscall.ENOSPC)))
	first := s.StoreLog(&raft.Log{Index: 4})
	backend.fault.Store(nil)
	if again := s.StoreLog(&raft.Log{Index: 4}); first == nil || again == nil || *failure == nil {
		t.Fatalf("it returns %v and then %v, and has ended with %v", first, again, *failure)
	}
}

func TestHalfAVoteIsForNobody(t *testing.T) {
	s, _, _ := newStore(t)
	if err := errors.Join(s.SetUint64([]byte(voteTermKey), 1), s.Set([]byte(candidateKey), []byte("a")), s.SetUint64([]byte(voteTermKey), 2)); err != nil {
		t.Fatal(err)
	}
	if candidate, _ := s.Get([]byte(candidateKey)); string(candidate) == "a" {
		t.Fatal("the candidate of term 1 has the vote of term 2")
	}
}
