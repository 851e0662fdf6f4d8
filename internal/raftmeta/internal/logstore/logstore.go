// Package logstore stands between Raft and its disk, and decides what a bad
// write means.
//
// Invariants:
//   - A full disk fails the write and nothing else. Raft steps down and keeps
//     calling elections, and the first write that fits ends the episode.
//   - Any other error, or a write that hangs, ends writing for good.
//   - Raft is never told that saving its term failed, as it would panic, nor that
//     the entries which replace its last ones found no room, as it would go on counting those.
//
// Each write runs on a goroutine of its own, which only a hung disk keeps alive.
package logstore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/raft"
	"go.uber.org/zap"
)

const (
	// A write has hung after this many ticks. Counting ticks, not reading the
	// clock, keeps a paused process or a sleeping laptop from looking like one.
	hangTicks = 30
	tick      = time.Second

	fullRetryDelay = 100 * time.Millisecond

	// Raft's keys.
	termKey      = "CurrentTerm"
	voteTermKey  = "LastVoteTerm"
	candidateKey = "LastVoteCand"
)

var (
	// ErrFull fails a write that found no room.
	ErrFull = errors.New("the disk that holds the metadata log is full: free some space on it")
	// ErrHung ends a store whose disk stopped answering.
	ErrHung = errors.New("a write to the metadata log has hung: check the disk, then start again")
)

// Backend holds Raft's log, term and vote.
type Backend interface {
	raft.LogStore
	raft.StableStore
	io.Closer
}

// Store is a Backend whose writes are watched.
type Store struct {
	Backend
	stopping <-chan struct{}
	fail     func(error)
	log      *zap.Logger

	// truncated is set from the deletion of the log's end until entries follow.
	truncated atomic.Bool

	mu      sync.Mutex
	ended   error
	full    bool
	filled  chan struct{}
	pending int // Writes under way, those that hung included.
}

// New wraps backend. It calls fail when writing ends for good, and stops
// waiting for room once stopping is closed.
func New(backend Backend, stopping <-chan struct{}, fail func(error), log *zap.Logger) *Store {
	return &Store{Backend: backend, stopping: stopping, fail: fail, log: log, filled: make(chan struct{})}
}

// Full reports whether the last write found no room.
func (s *Store) Full() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.full
}

// Filled returns a channel that is closed when a write next finds no room.
func (s *Store) Filled() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.filled
}

// StoreLog implements raft.LogStore.
func (s *Store) StoreLog(log *raft.Log) error { return s.StoreLogs([]*raft.Log{log}) }

// StoreLogs implements raft.LogStore.
func (s *Store) StoreLogs(logs []*raft.Log) error {
	store := func() error { return s.Backend.StoreLogs(logs) }
	if s.truncated.Swap(false) {
		return s.writeOnceThereIsRoom(store)
	}
	return s.write(store)
}

// DeleteRange implements raft.LogStore. To find no room begins no episode, as Raft would not end that by trying again.
func (s *Store) DeleteRange(first, last uint64) error {
	end, err := s.LastIndex()
	if err != nil {
		return err
	}
	switch err := s.watch(func() error { return s.Backend.DeleteRange(first, last) }); {
	case err == nil && end != 0 && last >= end:
		s.truncated.Store(true)
	case err != nil:
		return err
	}
	return nil
}

// Set implements raft.StableStore.
func (s *Store) Set(key, value []byte) error {
	return s.write(func() error { return s.Backend.Set(key, value) })
}

// SetUint64 implements raft.StableStore. A new term waits for room. If it
// cannot be saved, writing ends and Raft is told that it was: with no vote or
// entry stored from then on, the server can promise nothing in that term.
func (s *Store) SetUint64(key []byte, value uint64) error {
	set := func() error { return s.Backend.SetUint64(key, value) }
	if string(key) == voteTermKey {
		// A vote is two writes. If the second failed, the last term's candidate would have this one's vote.
		if err := s.Set([]byte(candidateKey), []byte("nobody")); err != nil {
			return err
		}
	}
	if string(key) != termKey {
		return s.write(set)
	}
	// Raft saves its term again while it starts, when nobody could end the wait. One that was never saved reads as 0.
	if stored, _ := s.GetUint64(key); stored != value {
		_ = s.writeOnceThereIsRoom(set) // A failure has ended writing.
	}
	return nil
}

func (s *Store) writeOnceThereIsRoom(do func() error) error {
	for {
		if err := s.write(do); !errors.Is(err, ErrFull) {
			return err
		}
		select {
		case <-time.After(fullRetryDelay):
		case <-s.stopping:
			s.end(ErrFull)
			return ErrFull
		}
	}
}

// Close closes the backend, unless a hung write would make that hang too.
func (s *Store) Close() error {
	s.mu.Lock()
	hung := s.pending > 0
	s.mu.Unlock()
	if hung {
		return ErrHung
	}
	return s.Backend.Close()
}

// watch returns the error of a write that found no room as it is. Any other ends writing.
func (s *Store) watch(do func() error) error {
	s.mu.Lock()
	if s.ended != nil {
		defer s.mu.Unlock()
		return s.ended
	}
	s.pending++
	s.mu.Unlock()

	done := make(chan error, 1)
	go func() {
		err := do()
		s.mu.Lock()
		s.pending--
		s.mu.Unlock()
		done <- err
	}()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for range hangTicks {
		select {
		case err := <-done:
			if err != nil && !isNoRoom(err) {
				err = fmt.Errorf("writing the metadata log failed (%w): check the disk, then start again", err)
				s.end(err)
			}
			return err
		case <-ticker.C:
		}
	}
	s.end(ErrHung)
	return ErrHung
}

// write begins or ends an episode of a full disk.
func (s *Store) write(do func() error) error {
	err := s.watch(do)
	if err != nil && !isNoRoom(err) {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	wasFull := s.full
	s.full = err != nil
	if !s.full {
		if wasFull {
			s.log.Info("the metadata log has room again")
		}
		return nil
	}
	if !wasFull {
		s.log.Warn("the disk is full, so metadata cannot change until there is room", zap.Error(err))
	}
	close(s.filled)
	s.filled = make(chan struct{})
	return ErrFull
}

func (s *Store) end(cause error) {
	s.mu.Lock()
	if s.ended == nil {
		s.ended = cause
	}
	s.mu.Unlock()
	s.fail(cause)
}

// isNoRoom reads the text, because bbolt does not wrap the errors of growing its file.
// A sync that says the same does not count: it may have dropped pages, and must not be retried.
func isNoRoom(err error) bool {
	if failed, ok := errors.AsType[*fs.PathError](err); (!ok || failed.Op != "write") && !strings.Contains(err.Error(), "file resize error") {
		return false
	}
	return strings.Contains(err.Error(), syscall.ENOSPC.Error()) || strings.Contains(err.Error(), syscall.EDQUOT.Error())
}
