// Package groupcoord keeps consumer groups and share groups: their durable
// subscriptions and cursors, and the protocols by which members get partitions.
//
// A group's id hashes onto a shard, which is a chain of the system topic with a
// state log on it. All decisions are made by the step function in
// internal/machine; this package runs the steps and holds callers until their
// replies come out.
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
// A loaded shard has no goroutine, and has a timer only while one of its groups
// has a deadline.
//
// Start with Commit in offsets.go. Like every request it goes through route.go to its
// shard's driver, in driver.go, which is also what a takeover replays into and starts.
package groupcoord

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/fair"
	"github.com/quiremq/quire/internal/groupcoord/internal/machine"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/shard"
)

// Config is what a Coordinator needs. The topic raftmeta.GroupShardsTopic must
// already exist in the system namespace.
type Config struct {
	Meta     *raftmeta.Store
	Session  raftmeta.Session
	Ledgers  *ledger.Client
	Settings *settings.Broker
	// Guard decides which topics a pattern gives a member. If it is nil, all that match.
	Guard *auth.Guard
	Log   *zap.Logger
	// StoredBytes bounds the memory of a namespace's groups and cursors on this node, and MemberBytes that of its members. Zero means no limit.
	StoredBytes, MemberBytes int64
}

// Coordinator serves the groups of the shards that this node owns. It is safe
// for concurrent use.
type Coordinator struct {
	meta     *raftmeta.Store
	settings *settings.Broker
	guard    *auth.Guard // nil unless it is enforcing
	log      *zap.Logger
	shards   *shard.Host[*driver]
	room     machine.Room
}

// New starts a coordinator. It returns at once, and loads its shards in the background.
func New(cfg Config) *Coordinator { return start(cfg, shard.OnLedgers(cfg.Ledgers)) }

func start(cfg Config, open shard.Opener) *Coordinator {
	c := &Coordinator{meta: cfg.Meta, settings: cfg.Settings, log: cfg.Log}
	c.room = machine.Room{Stored: fair.NewPool(cfg.StoredBytes), Members: fair.NewPool(cfg.MemberBytes)}
	if cfg.Guard != nil && cfg.Guard.Enforcing() {
		c.guard = cfg.Guard
	}
	c.shards = shard.NewHost(shard.Config[*driver]{
		Meta: cfg.Meta, Session: cfg.Session, Topic: raftmeta.GroupShardsTopic, Open: open, Log: cfg.Log,
		New:    c.newDriver,
		Review: func(d *driver) { d.notify(machine.DropTopics{}) },
	})
	c.shards.Every(
		func() time.Duration { return c.settings.Values().OffsetsRetentionCheckInterval },
		func(d *driver) { d.notify(machine.Expire{}) })
	return c
}

// Close turns away all callers, waiting ones too, and closes the shards' logs.
// If ctx ends first it abandons the records in flight, and returns ctx's error.
func (c *Coordinator) Close(ctx context.Context) error { return c.shards.Close(ctx) }

// Locate returns the node that coordinates a group, which need not exist yet.
func (c *Coordinator) Locate(id GroupID) (*metapb.Node, error) {
	return shard.Locate(c.meta.View(), raftmeta.GroupShardsTopic, id.Namespace, id.Name)
}

// AwaitShard returns once a shard that is this node's in the view has loaded.
// Like any request, it waits only briefly before it gives ErrLoading.
func (c *Coordinator) AwaitShard(ctx context.Context, view *raftmeta.View, chain *metapb.Chain) error {
	_, err := c.shards.At(ctx, view, chain)
	return err
}
