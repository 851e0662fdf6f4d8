package raftmeta

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta/internal/logstore"
	"github.com/quiremq/quire/internal/raftmeta/internal/peerpb"
	"github.com/quiremq/quire/internal/raftmeta/internal/raftlog"
	"github.com/quiremq/quire/internal/raftmeta/internal/transport"
	"github.com/quiremq/quire/internal/version"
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
	// Peering is nil for a store that will never have others beside it.
	Peering *Peering
	// Log may be nil.
	Log *zap.Logger
	// Proposed, if set, is told how long each call of Propose took, whatever came of it.
	Proposed func(took time.Duration)

	limits limits
}

// limits are the waits that are too long for a test. Zero stands for the default.
type limits struct {
	// holder is how long Register waits for an id's holder to be found down.
	holder time.Duration
	// absence is the silence after which a server goes, unless it is a registered voter.
	absence time.Duration
}

// Store is one node's replica of the metadata, and its way to change it.
// It is safe for concurrent use.
type Store struct {
	id        raft.ServerID
	raft      *raft.Raft
	transport *transport.Transport
	replica   *replica
	log       *logstore.Store
	// entries is log behind a cache.
	entries   raft.LogStore
	snapshots raft.SnapshotStore
	// peers is nil without Peering.
	peers  *peers
	logger *zap.Logger
	limits limits

	// running ends, with the cause, when the store fails or is closed. So do the tasks.
	running context.Context
	stop    context.CancelCauseFunc
	tasks   sync.WaitGroup
	// inFlight holds a token for each request that Raft has not answered.
	inFlight chan struct{}
	close    func() error

	reign       atomic.Pointer[reign]
	forwards    rounds[[]byte, *peerpb.Outcome]
	readIndexes rounds[struct{}, uint64]
	producerIDs producerIDs
	proposed    func(took time.Duration)
}

// Open starts the replica. An empty one founds a cluster of one, or with
// Peering may form or join a larger. Open returns once the view has a cluster id
// and every committed command, and so waits for a leader until ctx ends.
func Open(ctx context.Context, cfg Config) (*Store, error) {
	if cfg.InMemory == (cfg.Dir != "") {
		return nil, errors.New("raftmeta: set exactly one of Dir and InMemory")
	}
	if err := cfg.Peering.check(); err != nil {
		return nil, err
	}
	cfg.Log = cmp.Or(cfg.Log, zap.NewNop())
	var stored storage
	var err error
	if cfg.InMemory {
		stored, err = newMemoryStorage(cfg.Peering.foundsAlone())
	} else {
		stored, err = openDiskStorage(cfg.Dir, cfg.Peering.foundsAlone(), raftlog.New(cfg.Log))
	}
	if err != nil {
		return nil, err
	}
	return start(ctx, stored, cfg)
}

// start takes over the storage, and closes it if it fails.
func start(ctx context.Context, stored storage, cfg Config) (*Store, error) {
	s := &Store{id: stored.id, snapshots: stored.snapshots, logger: cfg.Log, inFlight: make(chan struct{}, maxInFlight), producerIDs: newProducerIDs()}
	s.limits = limits{holder: cmp.Or(cfg.limits.holder, 30*time.Second), absence: cmp.Or(cfg.limits.absence, 30*time.Second)}
	s.running, s.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	s.replica, s.proposed = newReplica(s.stop), cfg.Proposed
	s.log = logstore.New(stored.log, s.running.Done(), s.stop, cfg.Log)
	s.close = sync.OnceValue(s.shutDown)
	s.forwards.run, s.forwards.fit, s.readIndexes.run = s.forwardAll, commandsThatFit, s.readIndexFor

	var err error
	if cfg.Peering != nil {
		s.peers = newPeers(s, *cfg.Peering, stored)
		err = s.peers.enter(ctx)
		stored.membership = s.peers.saved
	}
	if err == nil {
		err = s.startRaft(stored, cfg)
	}
	if err != nil {
		s.stop(err)
		_ = s.log.Close() // The first cause says more.
		return nil, s.Err()
	}
	if err := s.catchUp(ctx, stored.membership); err != nil {
		if _, ok := errors.AsType[*SupersededError](s.Err()); ok {
			err = s.Err()
		}
		_ = s.Close() // The first cause says more.
		return nil, err
	}
	return s, nil
}

func raftConfig(id raft.ServerID, logger hclog.Logger) *raft.Config {
	config := raft.DefaultConfig()
	config.LocalID = id
	config.Logger = logger
	config.HeartbeatTimeout = leaderTimeout
	config.ElectionTimeout = leaderTimeout
	// As long as it may be, with room for the transport to lower the heartbeat timeout.
	config.LeaderLeaseTimeout = leaderTimeout - time.Millisecond
	// Heartbeats tell of commits, so this only paces retries.
	config.CommitTimeout = 250 * time.Millisecond
	config.ShutdownOnRemove = false
	config.BatchApplyCh = true
	config.MaxAppendEntries = commandsPerSync
	config.SnapshotInterval = 10 * time.Second
	config.SnapshotThreshold = 8192
	config.TrailingLogs = 3 * 8192 // So that the log reaches back to the older snapshot.
	config.NoLegacyTelemetry = true
	return config
}

func (s *Store) startRaft(stored storage, cfg Config) (err error) {
	if err := writeFirstEntry(s.log, s.id, stored.membership.Founders); err != nil {
		return err
	}
	if s.entries, err = raft.NewLogCache(commandsPerSync, s.log); err != nil {
		return err
	}
	config := raftConfig(s.id, raftlog.New(s.logger))
	var network *transport.Network
	if s.peers != nil {
		network = s.peers.network()
		if cfg.InMemory && !s.peers.Voter {
			// Its log takes memory, and will never serve another.
			config.SnapshotInterval, config.SnapshotThreshold, config.TrailingLogs = time.Second, 2*commandsPerSync, commandsPerSync
		}
	}
	s.transport = transport.New(s.id, network, config.Logger)
	defer func() {
		if cause := recover(); cause != nil { // Raft panics on a hole in its log.
			err = fmt.Errorf("%v", cause)
		}
		if err != nil {
			_ = s.transport.Close() // It never fails.
			err = damaged("the metadata log or its snapshot", err)
		}
	}()
	unreadable := make(chan struct{}, 1)
	snapshots := watchedSnapshots{supersedingSnapshots{stored.snapshots, s.entries}, unreadable}
	if s.raft, err = raft.NewRaft(config, s.replica, s.entries, s.log, snapshots, s.transport); err != nil {
		return err
	}
	s.transport.Attach(s.raft)
	s.beginReign()
	s.tasks.Go(s.watchLeader)
	s.tasks.Go(func() { s.renewSnapshots(unreadable) })
	return nil
}

// catchUp returns once the view has every committed command, and the cluster's id.
func (s *Store) catchUp(ctx context.Context, membership *peerpb.Membership) error {
	all := s.servers()
	alone := len(all) == 1 && all.has(s.id)
	switch {
	case len(all) == 0 && slices.Contains(membership.Founders, string(s.id)):
		return damaged("the metadata log", errors.New("it names no voter"))
	case s.peers == nil && !alone:
		return errors.New("the metadata belongs to a cluster of several nodes, which cannot be reached without a cluster port")
	case s.peers != nil && !s.peers.Voter && slices.Equal(all.voters(), []raft.ServerID{s.id}):
		return errors.New("this node has its cluster's only vote: give it the meta role")
	case s.peers != nil:
		s.peers.serving.Store(true)
		s.tasks.Go(s.peers.keepInTouch)
		s.tasks.Go(s.peers.reconcile)
	}
	if alone {
		s.transport.Prompt() // There is no leader to wait for.
	} else if view, err := s.Sync(ctx); err != nil || view.ClusterID() != "" {
		return err
	}
	// The command is ordered after all that is committed, whether or not it is the first of its kind.
	begin := &metapb.InitCluster{Id: membership.Cluster, Level: version.Level}
	_, err := s.Propose(ctx, &metapb.Command{Kind: &metapb.Command_InitCluster{InitCluster: begin}})
	return err
}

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
	// Followers that answer heartbeats and store nothing would keep commands waiting. Cut off, the leader fails those.
	defer time.AfterFunc(leaderTimeout, func() { _ = s.transport.Close() }).Stop()
	// Raft never answers a command that is queued when it shuts down. Taking
	// every token waits for those under way, and admits no more.
	for range maxInFlight {
		s.inFlight <- struct{}{}
	}
	s.tasks.Wait()
	// Raft waits for its requests to others, so the transport fails them first.
	return errors.Join(s.transport.Close(), s.raft.Shutdown().Error(), s.log.Close())
}
