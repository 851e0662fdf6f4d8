package kafkacompat

import (
	"cmp"
	"context"
	"crypto/sha256"
	"math"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	// metadataTopic is what Kafka calls its Raft log.
	metadataTopic = "__cluster_metadata"
	// clusterListener names a node's cluster port, which speaks no Kafka.
	clusterListener = "CLUSTER"
)

type quorumReplica = kmsg.DescribeQuorumResponseTopicPartitionReplicaState

// describeQuorum serves versions 0-2 from the Raft leader. Raft's indexes start
// at 1, so the last index is what Kafka calls the end offset.
func (b *Broker) describeQuorum(ctx context.Context, call *protocol.Call, req *kmsg.DescribeQuorumRequest) *kmsg.DescribeQuorumResponse {
	resp := kmsg.NewPtrDescribeQuorumResponse()
	if resp.ErrorCode, resp.ErrorMessage = b.denialOnBrokers(call, auth.Describe).fields(); resp.ErrorCode != 0 {
		return resp
	}
	for _, t := range req.Topics {
		topic := kmsg.NewDescribeQuorumResponseTopic()
		topic.Topic = t.Topic
		for _, p := range t.Partitions {
			result := kmsg.NewDescribeQuorumResponseTopicPartition()
			result.Partition = p.Partition
			if len(req.Topics) == 1 && len(t.Partitions) == 1 && t.Topic == metadataTopic && p.Partition == 0 {
				resp.Nodes = b.describeRaft(ctx, &result)
			} else {
				result.ErrorCode, result.ErrorMessage = reject(kerr.UnknownTopicOrPartition, "Ask only for partition 0 of %s.", metadataTopic).fields()
			}
			topic.Partitions = append(topic.Partitions, result)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

// describeRaft fills in the result, and returns where the voters are.
func (b *Broker) describeRaft(ctx context.Context, result *kmsg.DescribeQuorumResponseTopicPartition) (voters []kmsg.DescribeQuorumResponseNode) {
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	result.LeaderID = -1
	quorum, err := b.meta.Quorum(ctx)
	if err != nil {
		result.ErrorCode, result.ErrorMessage = reject(kerr.NotLeaderForPartition, "The metadata has no leader that this broker can reach.").fields()
		return nil
	}
	result.LeaderEpoch, result.HighWatermark = int32(min(quorum.Term, math.MaxInt32)), int64(quorum.Committed)

	view := b.meta.View()
	for _, server := range quorum.Servers {
		node := view.NodeOfServer(server.RaftID)
		replica := describeServer(server, node, quorum.Committed)
		if server.Leads {
			result.LeaderID = replica.ReplicaID
		}
		if server.Voting {
			result.CurrentVoters = append(result.CurrentVoters, replica)
		} else if node != nil {
			result.Observers = append(result.Observers, replica)
		}
		if server.Voting && node != nil {
			voters = append(voters, describeVoter(node))
		}
	}
	byID := func(a, b quorumReplica) int { return cmp.Compare(a.ReplicaID, b.ReplicaID) }
	slices.SortFunc(result.CurrentVoters, byID)
	slices.SortFunc(result.Observers, byID)
	return voters
}

// describeServer gives -1 for what is not known, such as the id of a voter that no node has registered from.
func describeServer(server raftmeta.ServerProgress, node *metapb.Node, committed uint64) quorumReplica {
	replica := kmsg.NewDescribeQuorumResponseTopicPartitionReplicaState()
	replica.ReplicaID, replica.LogEndOffset, replica.LastFetchTimestamp, replica.LastCaughtUpTimestamp = -1, -1, -1, -1
	if node != nil {
		replica.ReplicaID = node.Id
	}
	// Like Kafka's directory id, a server's id is new after a wipe.
	digest := sha256.Sum256([]byte(server.RaftID))
	copy(replica.ReplicaDirectoryID[:], digest[:])
	if !server.Heard.IsZero() {
		replica.LogEndOffset, replica.LastFetchTimestamp = int64(server.Match), server.Heard.UnixMilli()
		if server.Match >= committed {
			replica.LastCaughtUpTimestamp = replica.LastFetchTimestamp
		}
	}
	return replica
}

func describeVoter(node *metapb.Node) kmsg.DescribeQuorumResponseNode {
	voter := kmsg.NewDescribeQuorumResponseNode()
	voter.NodeID = node.Id
	host, portText, _ := net.SplitHostPort(node.Address)
	if port, err := strconv.ParseUint(portText, 10, 16); err == nil {
		listener := kmsg.NewDescribeQuorumResponseNodeListener()
		listener.Name, listener.Host, listener.Port = clusterListener, host, uint16(port)
		voter.Listeners = append(voter.Listeners, listener)
	}
	return voter
}
