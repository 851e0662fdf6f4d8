// Package groupcoord keeps consumer groups: durable Failover subscriptions,
// their cursors, and the protocol by which members share out partitions.
//
// A group's id hashes onto a shard, which is a chain of the system topic with a
// state log on it. All decisions are made by the step function in
// internal/machine; this package loads shards, runs the steps and holds callers
// until their replies come out.
//
// Invariants:
//   - A commit, an assignment or a deletion is answered only once the log has
//     acknowledged it. None of them touches Raft or a partition's owner.
//   - Cursors are read only from a loaded shard that has confirmed that it is
//     still the owner.
//   - A shard's state lasts for one owner epoch and one open log. When either
//     ends, so does the state: waiting callers get ErrNotCoordinator, and the
//     outcome of their requests is unknown.
//
// One goroutine follows the metadata and the expiry interval. A loaded shard
// has none, and has a timer only while one of its groups has a deadline.
package groupcoord

import (
	"context"
	"fmt"
	"hash/crc32"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/groupcoord/internal/machine"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/ledger"
	"github.com/quiremq/quire/raftmeta"
)

const (
	// backgroundLoads is how many shards load at once with nobody waiting for them.
	backgroundLoads = 4
	// reviewPause spaces out the looks at the metadata while it keeps changing.
	// Requests check ownership for themselves, and do not wait for one.
	reviewPause = 100 * time.Millisecond
)

// Config is what a Coordinator needs. The topic raftmeta.GroupShardsTopic must
// already exist in the system namespace.
type Config struct {
	Meta     *raftmeta.Store
	Session  raftmeta.Session
	Ledgers  *ledger.Client
	Settings *settings.Broker
	Log      *zap.Logger
}

// Coordinator serves the groups of the shards that this node owns. It is safe
// for concurrent use.
type Coordinator struct {
	meta     *raftmeta.Store
	session  raftmeta.Session
	openLog  openLogFunc
	settings *settings.Broker
	log      *zap.Logger

	running context.Context // ends when Close is called
	stop    context.CancelFunc
	patient context.Context // ends when Close gives up waiting for the logs to drain
	giveUp  context.CancelFunc
	tasks   sync.WaitGroup // the watcher, and every shard until its log is closed

	loadSlots  chan struct{}
	shardEnded chan struct{}

	mu     sync.RWMutex
	shards map[int32]*shard // the newest of each index, ended or not
}

// stateLog is the part of *ledger.StateLog that a shard uses.
type stateLog interface {
	Append(records [][]byte, done func(error)) error
	Confirm(ctx context.Context) error
	Close(ctx context.Context) error
}

type openLogFunc func(context.Context, metapb.ChainID, ledger.StateMachine) (stateLog, error)

// New starts a coordinator. It returns at once, and loads its shards in the background.
func New(cfg Config) *Coordinator {
	return start(cfg, func(ctx context.Context, id metapb.ChainID, m ledger.StateMachine) (stateLog, error) {
		return cfg.Ledgers.OpenStateLog(ctx, id, m)
	})
}

func start(cfg Config, openLog openLogFunc) *Coordinator {
	c := &Coordinator{
		meta:       cfg.Meta,
		session:    cfg.Session,
		openLog:    openLog,
		settings:   cfg.Settings,
		log:        cfg.Log,
		loadSlots:  make(chan struct{}, backgroundLoads),
		shardEnded: make(chan struct{}, 1),
		shards:     make(map[int32]*shard),
	}
	c.running, c.stop = context.WithCancel(context.Background())
	c.patient, c.giveUp = context.WithCancel(context.Background())
	c.tasks.Go(c.watch)
	return c
}

// Close turns away all callers, waiting ones too, and closes the shards' logs.
// If ctx ends first it abandons the records in flight, and returns ctx's error.
func (c *Coordinator) Close(ctx context.Context) error {
	c.mu.Lock()
	c.stop() // under the lock, so that no shard starts after it
	c.mu.Unlock()

	defer c.giveUp()
	inTime := context.AfterFunc(ctx, c.giveUp)
	c.tasks.Wait()
	if !inTime() {
		return fmt.Errorf("close the group shards: %w", ctx.Err())
	}
	return nil
}

// Locate returns the node that coordinates a group, which need not exist yet.
func (c *Coordinator) Locate(id GroupID) (*metapb.Node, error) {
	view := c.meta.View()
	if chain := chainOf(view, id); chain != nil {
		if node := view.Node(chain.Owner); node != nil && !node.Down {
			return node, nil
		}
	}
	return nil, ErrUnavailable
}

func shardsTopic(view *raftmeta.View) *metapb.Topic {
	return view.TopicByName(raftmeta.SystemNamespace, raftmeta.GroupShardsTopic)
}

func chainOf(view *raftmeta.View, id GroupID) *metapb.Chain {
	topic := shardsTopic(view)
	if topic == nil {
		return nil
	}
	return view.Chain(metapb.ChainID{Topic: topic.ID(), Index: shardIndex(id, topic.Partitions)})
}

// shardIndex is part of the stored format: a change would strand every group.
func shardIndex(id GroupID, shards int32) int32 {
	return int32(crc32.ChecksumIEEE([]byte(id.Namespace+"\x00"+id.Name)) % uint32(shards))
}

// shardOf returns the group's shard once it is loaded.
//
// Its view is no older than the one in which the caller looked up topics. So a
// topic in a commit was created before any later owner's epoch began, and that
// owner may take its absence to mean that it was deleted.
func (c *Coordinator) shardOf(ctx context.Context, id GroupID) (*shard, error) {
	view := c.meta.View()
	return c.loadedShard(ctx, view, chainOf(view, id))
}

// AwaitShard returns once a shard that is this node's in the view has loaded.
// Like any request, it waits only briefly before it gives ErrLoading.
func (c *Coordinator) AwaitShard(ctx context.Context, view *raftmeta.View, chain *metapb.Chain) error {
	_, err := c.loadedShard(ctx, view, chain)
	return err
}

func (c *Coordinator) loadedShard(ctx context.Context, view *raftmeta.View, chain *metapb.Chain) (*shard, error) {
	if chain == nil || !view.Owns(c.session, chain) {
		return nil, ErrNotCoordinator
	}
	s := c.hold(chain)
	if s == nil {
		return nil, ErrNotCoordinator
	}
	return s, s.await(ctx)
}

// hold returns the shard for a chain that this node owns, and starts to load it
// if need be. It returns nil once the coordinator is closed.
func (c *Coordinator) hold(chain *metapb.Chain) *shard {
	c.mu.RLock()
	s := c.shards[chain.Index]
	c.mu.RUnlock()
	if s.serves(chain) {
		return s
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	previous := c.shards[chain.Index]
	switch {
	case c.running.Err() != nil:
		return nil
	case previous.serves(chain):
		return previous
	case previous != nil:
		previous.end(errDeposed)
	}
	s = newShard(c, chain, previous)
	c.shards[chain.Index] = s
	c.tasks.Add(1)
	go s.load(previous)
	return s
}

// ownedShards brings the shards into line with the metadata, and returns those of this node.
func (c *Coordinator) ownedShards() []*shard {
	view := c.meta.View()
	topic := shardsTopic(view)
	if topic == nil {
		return nil
	}
	var owned []*shard
	for chain := range view.ChainsOf(topic.ID()) {
		if view.Owns(c.session, chain) {
			if s := c.hold(chain); s != nil {
				owned = append(owned, s)
			}
			continue
		}
		c.mu.RLock()
		s := c.shards[chain.Index]
		c.mu.RUnlock()
		// A request with a newer view may have started a later epoch.
		if s != nil && s.epoch <= chain.Epoch {
			s.end(errDeposed)
		}
	}
	return owned
}

// watch loads and gives up shards as the metadata changes, reloads those that
// fail, and runs expiry.
func (c *Coordinator) watch() {
	expiry := time.NewTimer(c.settings.Values().OffsetsRetentionCheckInterval)
	defer expiry.Stop()
	for {
		changed := c.meta.Changed()
		for _, s := range c.ownedShards() {
			s.notify(machine.DropTopics{})
		}
		if !sleep(c.running, reviewPause) {
			return
		}
		select {
		case <-changed:
		case <-c.shardEnded:
		case <-expiry.C:
			for _, s := range c.ownedShards() {
				s.notify(machine.Expire{})
			}
			expiry.Reset(c.settings.Values().OffsetsRetentionCheckInterval)
		case <-c.running.Done():
			return
		}
	}
}

// sleep reports whether d passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
