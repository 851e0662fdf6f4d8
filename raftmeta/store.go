package raftmeta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"go.uber.org/zap"

	"github.com/quiremq/quire/raftmeta/internal/logstore"
	"github.com/quiremq/quire/raftmeta/internal/raftlog"
	"github.com/quiremq/quire/raftmeta/internal/transport"
)

const (
	// commandsPerSync is how many waiting commands share one write to the log.
	commandsPerSync = 512
	// maxInFlight bounds the commands that Raft holds unanswered.
	maxInFlight = 2 * commandsPerSync
)

// Config says where a Store keeps its state.
type Config struct {
	// Dir holds the Raft log and snapshots. It is created if need be.
	Dir string
	// InMemory, in place of Dir, keeps nothing beyond Close.
	InMemory bool
	// Log may be nil.
	Log *zap.Logger
}

// Store is one node's replica of the metadata, and its way to change it.
// It is safe for concurrent use.
type Store struct {
	raft    *raft.Raft
	replica *replica
	log     *logstore.Store
	logger  *zap.Logger
	id      raft.ServerID
	peering struct {
		Voter   bool
		Address string
	}
	timing struct{ holderWait time.Duration }

	// running ends, with the cause, when the store fails or is closed.
	running context.Context
	stop    context.CancelCauseFunc
	// inFlight holds a token for each command that Raft has not answered.
	inFlight chan struct{}
	close    func() error

	producerIDs producerIDs
}

// Open starts the replica in cfg.Dir, founding a cluster of one if there is
// none. It returns once the view has a cluster id and every committed command.
func Open(ctx context.Context, cfg Config) (*Store, error) {
	if cfg.InMemory == (cfg.Dir != "") {
		return nil, errors.New("raftmeta: set exactly one of Dir and InMemory")
	}
	log := cmp.Or(cfg.Log, zap.NewNop())
	var stored storage
	var err error
	if cfg.InMemory {
		stored, err = newMemoryStorage()
	} else {
		stored, err = openDiskStorage(cfg.Dir, raftlog.New(log))
	}
	if err != nil {
		return nil, err
	}
	return start(ctx, stored, log)
}

// start takes over the storage, and closes it if it fails.
func start(ctx context.Context, stored storage, log *zap.Logger) (*Store, error) {
	s := &Store{inFlight: make(chan struct{}, maxInFlight), producerIDs: newProducerIDs()}
	s.running, s.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	s.id, s.logger, s.peering.Voter, s.timing.holderWait = stored.id, log, true, 30*time.Second
	s.replica = newReplica(s.stop)
	s.log = logstore.New(stored.log, s.running.Done(), s.stop, log)
	s.close = sync.OnceValue(s.shutDown)

	if err := s.startRaft(stored, raftlog.New(log)); err != nil {
		s.stop(err)
		_ = s.log.Close() // The first cause says more.
		return nil, s.Err()
	}
	err := s.electIfAlone()
	if err == nil {
		_, err = s.nameCluster(ctx, randomID().String())
	}
	if err != nil {
		_ = s.Close() // The first cause says more.
		return nil, err
	}
	return s, nil
}

func raftConfig(id raft.ServerID, logger hclog.Logger) *raft.Config {
	config := raft.DefaultConfig()
	config.LocalID = id
	config.Logger = logger
	config.BatchApplyCh = true
	config.MaxAppendEntries = commandsPerSync
	config.SnapshotInterval = 10 * time.Second
	config.SnapshotThreshold = 8192
	config.TrailingLogs = 8192
	config.NoLegacyTelemetry = true
	return config
}

func (s *Store) startRaft(stored storage, logger hclog.Logger) (err error) {
	cached, err := raft.NewLogCache(commandsPerSync, s.log)
	if err != nil {
		return err
	}
	peers := transport.New(stored.id, logger)
	defer func() {
		if cause := recover(); cause != nil { // Raft panics on a hole in its log.
			err = fmt.Errorf("%v", cause)
		}
		if err != nil {
			_ = peers.Close() // It has no connection yet.
			err = damaged("the metadata log or its snapshot", err)
		}
	}()
	s.raft, err = raft.NewRaft(raftConfig(stored.id, logger), s.replica, cached, s.log, stored.snapshots, peers)
	return err
}

// electIfAlone spares a lone voter the wait for a leader that cannot exist:
// Raft fires its election timer whenever the heartbeat timeout is lowered.
func (s *Store) electIfAlone() error {
	switch servers := s.servers(); {
	case servers == 0:
		return damaged("the metadata log", errors.New("it names no voter"))
	case servers > 1:
		return nil
	}
	config := s.raft.ReloadableConfig()
	config.HeartbeatTimeout--
	return s.raft.ReloadConfig(config)
}

func (s *Store) servers() int { return len(s.raft.GetConfiguration().Configuration().Servers) }

// View returns the newest view that this node has. It takes no lock.
func (s *Store) View() *View { return s.replica.published.Load().view }

// Changed returns a channel that is closed when a view newer than the present
// one is published. To miss no change, call it before View.
func (s *Store) Changed() <-chan struct{} { return s.replica.published.Load().superseded }

// Done returns a channel that is closed when the store is closed or fails for
// good: its log hangs, cannot be written, or holds a command it cannot read.
// After a failure the view goes stale, so the node must stop.
func (s *Store) Done() <-chan struct{} { return s.running.Done() }

// Err returns nil until Done is closed, and then the failure or ErrClosed.
func (s *Store) Err() error { return context.Cause(s.running) }

// Close stops the replica. Waiting proposals end with an unknown outcome.
func (s *Store) Close() error { return s.close() }

func (s *Store) shutDown() error {
	s.stop(ErrClosed)
	// Raft never answers a command that is queued when it shuts down. Taking
	// every token waits for those under way, and admits no more.
	for range maxInFlight {
		s.inFlight <- struct{}{}
	}
	return errors.Join(s.raft.Shutdown().Error(), s.log.Close())
}
