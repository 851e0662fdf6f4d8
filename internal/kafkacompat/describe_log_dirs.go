package kafkacompat

import (
	"context"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
)

// LogDir is what a broker shows as its one log directory.
type LogDir struct {
	Path string
	// Space returns the size of the node's bookie, what of that is free, and
	// whether its disk has failed. It is nil on a node without one.
	Space func() (total, usable int64, failed bool)
	// OpenBytes asks a broker for the sizes of the ledgers that it is writing, by id.
	OpenBytes func(context.Context, *metapb.Node) (map[uint64]int64, error)
}

// describeLogDirs serves versions 0-5. It reports a partition, at the size of
// one copy, on each broker that Metadata lists as its replica. So sums come out
// as on Kafka, although the copies are on bookies, which may be other nodes.
func (b *Broker) describeLogDirs(ctx context.Context, call *protocol.Call, req *kmsg.DescribeLogDirsRequest) *kmsg.DescribeLogDirsResponse {
	resp := kmsg.NewPtrDescribeLogDirsResponse()
	if resp.ErrorCode = codeFor(b.authorize(call, auth.Describe, auth.Cluster)); resp.ErrorCode != 0 {
		return resp
	}
	dir := kmsg.NewDescribeLogDirsResponseDir()
	dir.Dir = b.logDir.Path
	failed := false
	if b.logDir.Space != nil {
		dir.TotalBytes, dir.UsableBytes, failed = b.logDir.Space()
	}
	if failed {
		dir.ErrorCode, dir.TotalBytes, dir.UsableBytes = kerr.KafkaStorageError.Code, -1, -1
	} else {
		b.catchUp(ctx)
		view := b.meta.View()
		dir.Topics = b.measure(ctx, view, b.replicasHere(view, b.namespace(call), req.Topics))
	}
	resp.Dirs = append(resp.Dirs, dir)
	return resp
}

// replicasHere returns those of the wanted partitions that list this broker, each topic's together. Nil wants all.
func (b *Broker) replicasHere(view *raftmeta.View, namespace string, topics []kmsg.DescribeLogDirsRequestTopic) (here []*metapb.Chain) {
	wanted := map[string][]int32{}
	for _, t := range topics {
		wanted[t.Topic] = append(wanted[t.Topic], t.Partitions...)
	}
	ring := newReplicaRing(view)
	for topic := range view.OwnTopics(namespace) {
		indexes, named := wanted[topic.Name]
		if !named && topics != nil {
			continue
		}
		slices.Sort(indexes)
		for chain := range view.ChainsOf(topic.ID()) {
			_, asked := slices.BinarySearch(indexes, chain.Index)
			if (asked || topics == nil) && slices.Contains(ring.describe(topic, chain).Replicas, b.nodeID) {
				here = append(here, chain)
			}
		}
	}
	return here
}

func (b *Broker) measure(ctx context.Context, view *raftmeta.View, chains []*metapb.Chain) (topics []kmsg.DescribeLogDirsResponseDirTopic) {
	open := b.openBytes(ctx, view, chains)
	for i, chain := range chains {
		if i == 0 || chain.ID().Topic != chains[i-1].ID().Topic {
			topics = append(topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: view.Topic(chain.ID().Topic).Name})
		}
		p := kmsg.NewDescribeLogDirsResponseDirTopicPartition()
		p.Partition = chain.Index
		for _, id := range chain.Ledgers {
			if view.Ledger(id).Evicted() {
				continue
			}
			// A ledger may have been closed since the view, and is then no longer among the open.
			p.Size += max(view.Ledger(id).GetEnd().GetBytes(), b.meta.View().Ledger(id).GetEnd().GetBytes(), open[id])
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, p)
	}
	return topics
}

// openBytes asks the chains' owners for what only they know. The open ledgers of one that does not answer count as empty.
func (b *Broker) openBytes(ctx context.Context, view *raftmeta.View, chains []*metapb.Chain) map[uint64]int64 {
	owners := map[*metapb.Node]bool{}
	for _, chain := range chains {
		if owner := view.Node(chain.Owner); !owner.GetDown() && view.Ledger(chain.LastLedger()).GetState() == metapb.Ledger_OPEN {
			owners[owner] = true
		}
	}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	all := map[uint64]int64{}
	for _, sizes := range concurrently(slices.Collect(maps.Keys(owners)), func(owner *metapb.Node) map[uint64]int64 {
		sizes, _ := b.logDir.OpenBytes(ctx, owner)
		return sizes
	}) {
		maps.Copy(all, sizes)
	}
	return all
}
