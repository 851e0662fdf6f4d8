package raftmeta

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/raft"

	"github.com/quiremq/quire/internal/metapb"
)

const (
	firstRetryDelay = time.Millisecond
	maxRetryDelay   = 50 * time.Millisecond
)

// Propose commits a command, and returns once this node's view has it. It
// retries until ctx ends, the disk is full or the store stops, with or without a
// leader. Unless the error is a refusal, the command may have been applied, or
// may yet be.
//
// Concurrent proposals share writes, syncs and calls to the leader.
func (s *Store) Propose(ctx context.Context, command *metapb.Command) (Result, error) {
	data, err := encodeCommand(command)
	if err == nil {
		err = s.admitLevel(ctx, levelOf(command.ProtoReflect()))
	}
	if err != nil {
		return Result{View: s.View()}, err
	}
	if s.proposed != nil {
		defer func(began time.Time) { s.proposed(time.Since(began)) }(time.Now())
	}
	return s.retry(ctx, func() (*outcome, error) {
		if s.peers == nil || s.IsLeader() {
			return s.applyHere(ctx, data)
		}
		return s.forward(ctx, data)
	})
}

// retry repeats attempt until the state machine has answered it.
func (s *Store) retry(ctx context.Context, attempt func() (*outcome, error)) (Result, error) {
	mayBeApplied := false
	for delay := firstRetryDelay; ; delay = min(2*delay, maxRetryDelay) {
		reign, filled := s.reign.Load(), s.log.Filled()
		if err := s.obstacle(ctx); err != nil {
			return Result{}, err
		}
		answer, err := attempt()
		if err == nil {
			if mayBeApplied && IsRefusal(answer.err) {
				// Not wrapped: a refusal would deny that the earlier attempt took effect.
				return answer.result, errors.New("outcome unknown, and a retry was refused: " + answer.err.Error())
			}
			return answer.result, answer.err
		}
		mayBeApplied = mayBeApplied || !neverLogged(err)
		if reign.leader == "" {
			delay = leaderTimeout // The next reign ends the wait.
		}
		select {
		case <-time.After(delay):
		case <-reign.lasts.Done():
			delay = firstRetryDelay
		case <-filled:
		case <-ctx.Done():
		}
	}
}

// neverLogged reports whether an attempt that failed certainly had no effect.
func neverLogged(err error) bool {
	return errors.Is(err, raft.ErrNotLeader) || errors.Is(err, raft.ErrLeadershipTransferInProgress) || errors.Is(err, errNewLeader)
}

// obstacle returns why another attempt is pointless, or nil.
func (s *Store) obstacle(ctx context.Context) error {
	switch {
	case s.Err() != nil:
		return s.Err()
	case ctx.Err() != nil:
		return fmt.Errorf("waiting for a metadata change: %w", ctx.Err())
	case s.log.Full():
		return ErrDiskFull
	}
	return nil
}

// applyHere hands a command to this node's Raft once, and returns the replica's answer.
func (s *Store) applyHere(ctx context.Context, data []byte) (*outcome, error) {
	future, err := s.submit(ctx, func() raft.Future { return s.raft.Apply(data, 0) })
	if err != nil {
		return nil, err
	}
	return future.(raft.ApplyFuture).Response().(*outcome), nil
}

// submit makes a request of Raft, and returns its future once that has succeeded.
func (s *Store) submit(ctx context.Context, request func() raft.Future) (raft.Future, error) {
	filled := s.log.Filled()
	select {
	case s.inFlight <- struct{}{}:
	case <-filled:
		return nil, ErrDiskFull
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-s.Done():
		return nil, s.Err()
	}
	// Raft's futures take no context, so a goroutine waits in the caller's place.
	answered := make(chan raft.Future, 1)
	go func() {
		future := request()
		_ = future.Error() // The future keeps it.
		answered <- future
		<-s.inFlight
	}()
	select {
	case future := <-answered:
		return future, future.Error()
	case <-filled:
		return nil, ErrDiskFull
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-s.Done():
		return nil, s.Err()
	}
}
