package raftmeta

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/version"
)

const promotionWait = 5 * time.Second

// ErrNodeRunning says that a node's id is held by another process, which has not gone down.
var ErrNodeRunning = errors.New("is in use by a running node")

// Register records that a node has started, under a new session unless it
// brings one. That deposes the node's earlier process from all its chains.
//
// A node that names no Raft server gets this store's, with its role and
// address. With AnyNodeID it keeps the id that this server last had, or is
// given one. If another server holds the id, Register waits a while for that
// one to be found down, and then returns ErrNodeRunning.
//
// A meta node that has joined gets its vote only once it has registered.
func (s *Store) Register(ctx context.Context, node *metapb.Node) (Session, error) {
	if node == nil {
		return Session{}, checkNode(node)
	}
	node = proto.CloneOf(node)
	node.Release, node.Level = version.String(), version.Level
	for node.Session == 0 {
		id := randomID()
		node.Session = binary.BigEndian.Uint64(id[8:])
	}
	if node.RaftId == "" {
		node.RaftId, node.Meta = string(s.id), true
		if s.peers != nil {
			node.Meta, node.Address = s.peers.Voter, s.peers.Address
		}
	}
	if known := s.View().NodeOfServer(node.RaftId); node.Id == AnyNodeID && known != nil {
		node.Id = known.Id
	}
	session, err := s.takeID(ctx, node)
	if err == nil && node.RaftId == string(s.id) && node.Meta && !s.View().Node(session.Node).GetDecommissioning() {
		s.awaitVote(ctx)
	}
	return session, err
}

// awaitVote gives the leader a moment to promote this server, so that a meta
// node that is ready counts towards the quorum. The promotion does not depend on it.
func (s *Store) awaitVote(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, promotionWait)
	defer cancel()
	for delay := firstRetryDelay; !s.servers().votes(s.id) && s.pause(ctx, delay) == nil; {
		delay = min(2*delay, maxRetryDelay)
	}
}

func (s *Store) takeID(ctx context.Context, node *metapb.Node) (Session, error) {
	patience := time.NewTimer(s.limits.holder)
	defer patience.Stop()
	for {
		holder, err := s.awaitID(ctx, node, patience.C)
		if err != nil {
			return Session{}, err
		}
		result, err := s.Propose(ctx, &metapb.Command{Kind: &metapb.Command_RegisterNode{
			RegisterNode: &metapb.RegisterNode{Node: node, PreviousSession: holder.GetSession()},
		}})
		switch {
		case err == nil && node.Id == AnyNodeID:
			return Session{Node: result.View.idForSession(node.Session), Token: node.Session}, nil
		case err == nil:
			return Session{Node: node.Id, Token: node.Session}, nil
		case result.View == nil || proto.Equal(holder, result.View.Node(node.Id)):
			return Session{}, err
		}
		// The holder changed meanwhile, as when a registration that an earlier process sent lands late.
	}
}

// awaitID returns the holder of the node's id, or nil, once the id may pass to the node.
func (s *Store) awaitID(ctx context.Context, node *metapb.Node, patience <-chan time.Time) (*metapb.Node, error) {
	for logged := false; ; logged = true {
		changed := s.Changed()
		holder := s.View().Node(node.Id)
		if !heldAgainst(holder, node) {
			return holder, nil
		}
		if !logged {
			s.logger.Info("waiting for this node id's earlier holder to be found down",
				zap.Int32("node", node.Id), zap.String("holder", holder.Address))
		}
		select {
		case <-changed:
		case <-patience:
			return nil, fmt.Errorf("node id %d %w, at %s: stop that node, or choose another --node-id", node.Id, ErrNodeRunning, holder.Address)
		case <-ctx.Done():
			return nil, fmt.Errorf("waiting for node %d to be found down: %w", node.Id, ctx.Err())
		case <-s.Done():
			return nil, s.Err()
		}
	}
}
