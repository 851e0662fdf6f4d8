package kafkacompat

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	preferredElection = 0
	uncleanElection   = 1
)

// electLeaders serves versions 0-2. Only a partition with an operator's list of
// replicas can be away from its preferred leader: any other lists its owner first.
func (b *Broker) electLeaders(ctx context.Context, call *protocol.Call, req *kmsg.ElectLeadersRequest) *kmsg.ElectLeadersResponse {
	ctx, cancel := withTimeoutMillis(ctx, req.TimeoutMillis)
	defer cancel()
	b.catchUp(ctx)
	namespace, wanted := b.namespace(call), req.Topics
	known := req.ElectionType == preferredElection || req.ElectionType == uncleanElection
	denied := b.denialOnBrokers(call, auth.Alter)
	if wanted == nil && known && denied == nil {
		wanted = allPartitions(b.meta.View(), namespace)
	}
	resp := kmsg.NewPtrElectLeadersResponse()
	if denied != nil {
		resp.ErrorCode = denied.code
	} else if !known && (req.Topics == nil || len(req.Topics) > 0) {
		resp.ErrorCode = kerr.InvalidRequest.Code
	}
	resp.Topics = concurrently(wanted, func(t kmsg.ElectLeadersRequestTopic) kmsg.ElectLeadersResponseTopic {
		results := kmsg.NewElectLeadersResponseTopic()
		results.Topic = t.Topic
		outcomes := slices.Repeat([]*rejection{denied}, len(t.Partitions))
		if denied == nil {
			outcomes = b.elect(ctx, call, t, req.ElectionType)
		}
		for i, r := range outcomes {
			result := kmsg.NewElectLeadersResponseTopicPartition()
			result.Partition = t.Partitions[i]
			result.ErrorCode, result.ErrorMessage = r.fields()
			if req.Topics != nil || result.ErrorCode != kerr.ElectionNotNeeded.Code {
				results.Partitions = append(results.Partitions, result)
			}
		}
		return results
	})
	if denied == nil {
		b.awaitPeers(ctx)
	}
	return resp
}

func allPartitions(view *raftmeta.View, namespace string) (all []kmsg.ElectLeadersRequestTopic) {
	for topic := range view.OwnTopics(namespace) {
		t := kmsg.ElectLeadersRequestTopic{Topic: topic.Name}
		for index := range topic.Partitions {
			t.Partitions = append(t.Partitions, index)
		}
		all = append(all, t)
	}
	return all
}

// elect returns the outcome for each partition of one topic.
func (b *Broker) elect(ctx context.Context, call *protocol.Call, t kmsg.ElectLeadersRequestTopic, kind int8) []*rejection {
	view := b.meta.View()
	topic := view.OwnTopic(b.namespace(call), t.Topic)
	outcomes, winners := make([]*rejection, len(t.Partitions)), make([]int32, len(t.Partitions))
	var moves []*metapb.MoveChains_Move
	for i, index := range t.Partitions {
		chain := chainOf(view, topic, index)
		if winners[i], outcomes[i] = winner(view, chain, kind); outcomes[i] == nil {
			moves = append(moves, &metapb.MoveChains_Move{Claim: chain.ID().Claim(chain.Epoch), To: winners[i]})
		}
	}
	failure := proposalRejection(b.meta.MoveChains(ctx, moves))
	if len(moves) > 0 {
		b.audit(call, failure.errorCode(), "elect leaders", auth.Topic(t.Topic), zap.Int("partitions", len(moves)))
	}
	view = b.meta.View()
	for i, index := range t.Partitions {
		switch chain := chainOf(view, topic, index); {
		case outcomes[i] != nil, chain != nil && chain.Owner == winners[i]:
		case failure != nil:
			outcomes[i] = failure
		default:
			outcomes[i] = reject(kerr.PreferredLeaderNotAvailable, "The partition was moved or deleted at the same moment: try again.")
		}
	}
	return outcomes
}

// winner returns the broker that an election gives the chain to, which may be nil.
// No election is unclean in effect: every new owner recovers all acknowledged records.
func winner(view *raftmeta.View, chain *metapb.Chain, kind int8) (int32, *rejection) {
	switch {
	case kind != preferredElection && kind != uncleanElection:
		return 0, reject(kerr.InvalidRequest, "There is no election type %d.", kind)
	case chain == nil:
		return 0, rejectMissingPartition()
	}
	preferred, led := chain.Owner, !view.Node(chain.Owner).GetDown()
	if len(chain.Replicas) > 0 {
		preferred = chain.Replicas[0]
	}
	switch {
	case led && (kind == uncleanElection || preferred == chain.Owner):
		return 0, reject(kerr.ElectionNotNeeded, "The partition needs no election.")
	case view.Node(preferred).TakesChains():
		return preferred, nil
	case kind == preferredElection:
		return 0, reject(kerr.PreferredLeaderNotAvailable, "Broker %d is down, stopping or drained.", preferred)
	}
	for node := range view.Nodes() {
		if node.TakesChains() {
			return node.Id, nil
		}
	}
	return 0, reject(kerr.EligibleLeadersNotAvailable, "No broker can take the partition.")
}
