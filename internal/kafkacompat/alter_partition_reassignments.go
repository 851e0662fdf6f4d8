package kafkacompat

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/topicadmin"
)

type reassignedTopic = kmsg.AlterPartitionAssignmentsRequestTopic

// alterPartitionReassignments serves versions 0-1. It stores each list of
// replicas and moves the partition to the first of them, which copies nothing
// and so is done by the reply. Only a longer list leaves work, for repair.
func (b *Broker) alterPartitionReassignments(ctx context.Context, call *protocol.Call,
	req *kmsg.AlterPartitionAssignmentsRequest,
) *kmsg.AlterPartitionAssignmentsResponse {
	ctx, cancel := withTimeoutMillis(ctx, req.TimeoutMillis)
	defer cancel()
	b.catchUp(ctx)
	denied := b.denialOnBrokers(call, auth.Alter)
	resp := kmsg.NewPtrAlterPartitionAssignmentsResponse()
	resp.AllowReplicationFactorChange = req.AllowReplicationFactorChange || denied != nil // Kafka's denial has the default.
	resp.ErrorCode, resp.ErrorMessage = denied.fields()
	resp.Topics = concurrently(req.Topics, func(t reassignedTopic) kmsg.AlterPartitionAssignmentsResponseTopic {
		results := kmsg.NewAlterPartitionAssignmentsResponseTopic()
		results.Topic = t.Topic
		outcomes := slices.Repeat([]*rejection{denied}, len(t.Partitions))
		if denied == nil {
			outcomes = b.reassign(ctx, call, t, req.AllowReplicationFactorChange || req.Version == 0)
		}
		for i, r := range outcomes {
			result := kmsg.NewAlterPartitionAssignmentsResponseTopicPartition()
			result.Partition = t.Partitions[i].Partition
			result.ErrorCode, result.ErrorMessage = r.fields()
			results.Partitions = append(results.Partitions, result)
		}
		return results
	})
	if denied == nil {
		b.awaitPeers(ctx)
	}
	return resp
}

// reassign returns the outcome for each partition of one topic.
func (b *Broker) reassign(ctx context.Context, call *protocol.Call, t reassignedTopic, mayResize bool) []*rejection {
	view := b.meta.View()
	ring, topic := newReplicaRing(view), view.OwnTopic(b.namespace(call), t.Topic)
	outcomes := make([]*rejection, len(t.Partitions))
	var assignments []*metapb.AssignReplicas_Assignment
	for i, p := range t.Partitions {
		chain, replicas := chainOf(view, topic, p.Partition), p.Replicas
		switch {
		case chain == nil:
			outcomes[i] = rejectMissingPartition()
		case replicas == nil:
			replicas, outcomes[i] = cancelledReplicas(view, chain)
		default:
			outcomes[i] = b.checkReassignment(view, replicas, len(ring.describe(topic, chain).Replicas), mayResize)
		}
		if outcomes[i] == nil {
			assignments = append(assignments, &metapb.AssignReplicas_Assignment{Index: p.Partition, Replicas: replicas})
		}
	}
	if len(assignments) == 0 {
		return outcomes
	}
	failure := proposalRejection(b.meta.AssignReplicas(ctx, topic.ID(), assignments))
	b.audit(call, failure.errorCode(), "reassign partitions", auth.Topic(topic.Name), zap.Int("partitions", len(assignments)))
	if failure == nil {
		b.log.Info("reassigned partitions", zap.String("topic", topic.Name), zap.Int("partitions", len(assignments)))
	}
	for i := range outcomes {
		outcomes[i] = cmp.Or(outcomes[i], failure)
	}
	return outcomes
}

func (b *Broker) checkReassignment(view *raftmeta.View, replicas []int32, present int, mayResize bool) *rejection {
	if r := topicRejection(topicadmin.CheckReplicas(view, replicas, len(replicas))); r != nil || len(replicas) == present {
		return r
	}
	if !mayResize {
		return reject(kerr.InvalidReplicationFactor, "The replication factor would change from %d to %d, which the request forbids.", present, len(replicas))
	}
	return topicRejection(topicadmin.CheckBookies(view, b.settings, int32(len(replicas)), nil))
}

// cancelledReplicas returns the chain's list without the replicas that are still being added.
func cancelledReplicas(view *raftmeta.View, chain *metapb.Chain) ([]int32, *rejection) {
	adding := addingReplicas(view, chain)
	if len(adding) == 0 {
		return nil, reject(kerr.NoReassignmentInProgress, "The partition is not being reassigned.")
	}
	return slices.Clone(chain.Replicas[:len(chain.Replicas)-len(adding)]), nil
}

// addingReplicas returns the end of a chain's list, for which some ledger has no
// copies yet. Copies that were asked for by other means are not a reassignment's to cancel.
func addingReplicas(view *raftmeta.View, chain *metapb.Chain) []int32 {
	copies := len(chain.Replicas)
	for _, id := range chain.Ledgers {
		if ledger := view.Ledger(id); !ledger.Evicted() {
			copies = min(copies, int(ledger.GetWriteQuorum()))
		}
	}
	if copies < len(chain.Replicas) {
		copies = max(copies, quorumWithoutLists(view, view.Topic(chain.ID().Topic)))
	}
	return chain.Replicas[min(copies, len(chain.Replicas)):]
}

// quorumWithoutLists returns how many of a topic's copies are owed to the cluster's default or to quire.write.quorum.
func quorumWithoutLists(view *raftmeta.View, topic *metapb.Topic) int {
	if topic.WriteQuorum == 0 {
		return int(view.DefaultWriteQuorum())
	}
	// A setting above the quorum has been overruled by shorter lists.
	if set, err := strconv.Atoi(topic.Settings[settings.WriteQuorum]); err == nil && set <= int(topic.WriteQuorum) {
		return set
	}
	return 0
}
