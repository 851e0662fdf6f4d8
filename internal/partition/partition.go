// Package partition is a Kafka partition on a chain of ledgers: offsets, leader
// epochs, producers and their transactions, look-up by time, retention and
// compaction.
//
// Invariants:
//   - A record batch is one entry, and its offsets are the entry's positions.
//   - Producer state describes every batch given an offset, confirmed or not,
//     and is dropped and reloaded with the chain if one of them fails.
//   - A transactional batch is written only where its marker is sure to follow.
//
// The chain's lock guards the state of producers and transactions.
//
// A Manager (manager.go) hands out the partitions that its broker owns. A batch
// goes in at append.go, after admission.go if it is transactional, and comes out
// at read.go. A takeover rebuilds the state through chain_state.go. The rest runs
// in the Manager's loops, which NewManager lists.
package partition

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/settings"
)

var (
	// ErrUnknownPartition says that the topic has no partition of that index.
	ErrUnknownPartition = errors.New("no such partition")
	// ErrFencedEpoch says that the client's leader epoch is older than ours.
	ErrFencedEpoch = errors.New("leader epoch is older than the owner's")
	// ErrUnknownEpoch says that the client's leader epoch is newer than ours.
	ErrUnknownEpoch = errors.New("leader epoch is newer than the owner's")
	// ErrOutOfOrder says that a batch is neither the producer's next nor a recent one again.
	ErrOutOfOrder = errors.New("out of order sequence number")
	// ErrStaleProducer says that the producer has since written with a higher epoch.
	ErrStaleProducer = errors.New("producer epoch is stale")
	// ErrNoTransaction refuses a transactional batch that belongs to no open transaction.
	ErrNoTransaction = errors.New("the producer has no open transaction")
	// ErrStaleMarker refuses an operator's marker for a transaction that has since ended.
	ErrStaleMarker = errors.New("the producer has a later marker")
)

// ID names a partition by its topic's id.
type ID = metapb.ChainID

// NoEpoch stands for an unknown leader epoch.
const NoEpoch int32 = -1

// Partition is a partition as this broker owns it in one leader epoch.
type Partition struct {
	id     metapb.ChainID
	epoch  int32
	chain  *ledger.Chain
	config atomic.Pointer[topicConfig]

	producers    producers
	transactions transactions

	admissions    admissions
	closedIndexes *closedIndexes // the manager's
	refusals      *refusals      // the manager's

	quotas *quotas // the manager's

	compaction   compactionMemory
	quota        quotaState
	coldMeasures atomic.Pointer[[]coldMeasure]
}

// topicConfig is a topic's effective settings, and what they were derived from.
type topicConfig struct {
	*settings.Topic
	record *metapb.Topic
	broker *settings.BrokerValues
	// storage is nil unless the namespace has a limit of stored bytes.
	storage *storageLimit
}

// Settings returns the effective settings of the partition's topic.
func (p *Partition) Settings() *settings.Topic { return p.config.Load().Topic }

// Epoch is the leader epoch in which this broker owns the partition.
func (p *Partition) Epoch() int32 { return p.epoch }

// CheckEpoch compares the leader epoch that a client knows with ours.
func (p *Partition) CheckEpoch(known int32) error {
	switch {
	case known == NoEpoch || known == p.epoch:
		return nil
	case known < p.epoch:
		return ErrFencedEpoch
	default:
		return ErrUnknownEpoch
	}
}

// snapshotAsOwner returns a snapshot whose end a client may act on.
func (p *Partition) snapshotAsOwner(ctx context.Context) (ledger.Snapshot, error) {
	if err := p.chain.CheckOwnership(ctx); err != nil {
		return ledger.Snapshot{}, err
	}
	return p.chain.Snapshot(ctx)
}
