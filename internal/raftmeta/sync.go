package raftmeta

import (
	"context"
	"errors"
	"slices"
	"time"

	"connectrpc.com/connect"
	"github.com/hashicorp/raft"

	"github.com/quiremq/quire/internal/raftmeta/internal/peerpb"
)

// errNewLeader says that a leader cannot answer yet, and has done nothing.
var errNewLeader = errors.New("the leader has only just been elected")

// Sync returns a view that holds every command committed, and so every view
// seen on any node, before the call. It waits for a leader until ctx ends.
//
// It writes nothing, and concurrent calls share their messages. On a node that
// is alone it sends none either, so it works on a full disk.
func (s *Store) Sync(ctx context.Context) (*View, error) {
	if err := s.Err(); err != nil {
		return nil, err
	}
	if all := s.servers(); len(all) == 1 && all.has(s.id) {
		return s.View(), nil
	}
	result, err := s.retry(ctx, func() (*outcome, error) {
		index, err := s.readIndexes.ask(ctx, struct{}{})
		if err != nil {
			return nil, err
		}
		view, err := s.awaitIndex(ctx, index)
		return &outcome{result: Result{View: view}}, err
	})
	return result.View, err
}

// readIndexFor gives all its askers the index of the last command committed by now.
func (s *Store) readIndexFor(askers []struct{}) ([]uint64, error) {
	if s.IsLeader() {
		index, err := s.confirmedIndex()
		return slices.Repeat([]uint64{index}, len(askers)), err
	}
	reply, err := callLeader(s.running, s.peers, leaderClient.ReadIndex, &peerpb.ReadIndexRequest{})
	return slices.Repeat([]uint64{reply.GetIndex()}, len(askers)), err
}

// ReadIndex implements peerpbconnect.PeerHandler.
func (p peerService) ReadIndex(ctx context.Context, _ *connect.Request[peerpb.ReadIndexRequest]) (*connect.Response[peerpb.ReadIndexReply], error) {
	if err := p.leading(); err != nil {
		return nil, err
	}
	index, err := p.store.readIndexes.ask(ctx, struct{}{})
	if err != nil {
		return nil, connect.NewError(connect.CodeFailedPrecondition, err)
	}
	return connect.NewResponse(&peerpb.ReadIndexReply{Index: index}), nil
}

// confirmedIndex is Raft's read index: what the leader has committed, once most
// voters have shown that nobody had been elected after it. Raft's VerifyLeader
// would not do, as it counts non-voters, and answers to earlier heartbeats.
func (s *Store) confirmedIndex() (uint64, error) {
	term, began := s.raft.CurrentTerm(), time.Now()
	index, err := s.lastCommitted(term)
	if err != nil {
		return 0, err
	}
	patience := time.NewTimer(leaderTimeout)
	defer patience.Stop()
	for prompted := false; s.leadsIn(term); prompted = true {
		progress, answered := s.transport.Followers(term)
		if isMajority(s.servers().voters(), func(id raft.ServerID) bool { return id == s.id || progress[id].Asked.After(began) }) {
			return index, nil
		}
		if !prompted {
			s.transport.Prompt()
		}
		select {
		case <-answered:
		case <-patience.C:
			return 0, raft.ErrNotLeader
		case <-s.Done():
		}
	}
	return 0, raft.ErrNotLeader
}

// lastCommitted returns the index that a view needs to hold all that this server
// has committed as the leader of term. Views count commands, and Raft logs more.
func (s *Store) lastCommitted(term uint64) (uint64, error) {
	index := s.raft.CommitIndex()
	if !s.leadsIn(term) {
		return 0, raft.ErrNotLeader
	}
	// Until it commits an entry of its own, a leader does not know what others have.
	var entry raft.Log
	if err := s.entries.GetLog(index, &entry); err != nil || entry.Term != term {
		return 0, errNewLeader
	}
	for ; index > s.View().Index(); index-- {
		if err := s.entries.GetLog(index, &entry); errors.Is(err, raft.ErrLogNotFound) {
			break // It is in a snapshot, and so in the view.
		} else if err != nil || entry.Type == raft.LogCommand {
			return index, err
		}
	}
	return s.View().Index(), nil
}

// awaitIndex returns the first view at or after a committed command.
func (s *Store) awaitIndex(ctx context.Context, index uint64) (*View, error) {
	filled := s.log.Filled()
	for {
		newest := s.replica.published.Load()
		if newest.view.index >= index {
			return newest.view, nil
		}
		select {
		case <-newest.superseded:
		case <-filled:
			return nil, ErrDiskFull
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-s.Done():
			return nil, s.Err()
		}
	}
}
