// Package txn coordinates transactions.
//
// A transactional id hashes onto a shard, which has a state log. The step
// functions in internal/machine make every decision. This package stores them,
// writes the markers, and carries both between brokers.
//
// Invariants:
//   - An answer rests on a record that it has just stored, or on a proof that no
//     other owner has written since the request came.
//   - An id has one thing under way at a time: a record, or the markers of an
//     outcome. Its other requests wait for that, briefly.
//   - Markers are sent until they are durable or the tenure ends; the next tenure
//     sends them again. Participants know a repeat by its serial number.
//
// Only a transaction that is being ended has a goroutine.
//
// Start with Ask in requests.go, and follow it through driver.go to markers.go.
package txn

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/fair"
	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/rpc"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/shard"
	"github.com/quiremq/quire/internal/txn/internal/machine"
	"github.com/quiremq/quire/internal/txn/internal/txnpb/txnpbconnect"
)

// Config is what a Coordinator needs.
type Config struct {
	Meta       *raftmeta.Store
	Session    raftmeta.Session
	Ledgers    *ledger.Client
	Partitions *partition.Manager
	Groups     *groupcoord.Coordinator
	Port       *rpc.Port
	Dialer     *rpc.Dialer
	Settings   *settings.Broker
	Log        *zap.Logger
	// RoomBytes bounds the memory of a namespace's ids on this node, and again that of its open transactions. Zero means no limit.
	RoomBytes int64
}

// Coordinator serves the transactional ids of the shards that this node owns,
// and writes the markers of all into what it owns. It is safe for concurrent use.
type Coordinator struct {
	cfg    Config
	shards *shard.Host[*driver]
	room   machine.Room
}

// New starts a coordinator. It returns at once, and loads its shards in the background.
func New(cfg Config) *Coordinator {
	c := start(cfg, shard.OnLedgers(cfg.Ledgers))
	cfg.Port.Handle(txnpbconnect.NewTransactionServiceHandler(peerService{c}, rpc.Limits()))
	return c
}

func start(cfg Config, open shard.Opener) *Coordinator {
	c := &Coordinator{cfg: cfg, room: machine.Room{IDs: fair.NewPool(cfg.RoomBytes), Participants: fair.NewPool(cfg.RoomBytes)}}
	c.shards = shard.NewHost(shard.Config[*driver]{
		Meta: cfg.Meta, Session: cfg.Session, Topic: raftmeta.TransactionShardsTopic,
		Open: open, New: c.newDriver, Log: cfg.Log,
	})
	c.shards.Every(
		func() time.Duration { return cfg.Settings.Values().TransactionTimeoutCheckInterval },
		func(d *driver) { d.sweep(machine.TimeOut{}) })
	c.shards.Every(
		func() time.Duration { return cfg.Settings.Values().TransactionalIDCheckInterval },
		func(d *driver) { d.sweep(machine.Expire{}) })
	return c
}

// Close turns away all callers and closes the shards' logs. Their next owners write the missing markers.
func (c *Coordinator) Close(ctx context.Context) error { return c.shards.Close(ctx) }

// Locate returns the node that coordinates an id. As in Kafka, the first call in
// a cluster creates the shards, so one without transactions has none.
func (c *Coordinator) Locate(ctx context.Context, id ID) (*metapb.Node, error) {
	if err := shard.Create(ctx, c.cfg.Meta, raftmeta.TransactionShardsTopic, c.cfg.Settings.Values().TransactionShards); err != nil {
		return nil, err
	}
	return shard.Locate(c.cfg.Meta.View(), raftmeta.TransactionShardsTopic, id.Namespace, id.Name)
}

// AwaitShard returns once a shard that is this node's in the view has loaded.
func (c *Coordinator) AwaitShard(ctx context.Context, view *raftmeta.View, chain *metapb.Chain) error {
	_, err := c.shards.At(ctx, view, chain)
	return err
}

func (c *Coordinator) isSelf(node *metapb.Node) bool { return node.Id == c.cfg.Session.Node }
