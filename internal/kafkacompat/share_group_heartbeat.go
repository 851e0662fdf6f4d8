package kafkacompat

import (
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/protocol"
)

// shareGroupHeartbeat serves version 1.
func (b *Broker) shareGroupHeartbeat(ctx context.Context, call *protocol.Call, req *kmsg.ShareGroupHeartbeatRequest) *kmsg.ShareGroupHeartbeatResponse {
	resp := kmsg.NewPtrShareGroupHeartbeatResponse()
	if resp.ErrorCode = codeFor(b.authorizeMember(call, req.GroupID, req.SubscribedTopicNames)); resp.ErrorCode != 0 {
		return resp
	}
	standing, err := b.groups.ShareHeartbeat(ctx, groupcoord.ShareHeartbeat{
		Group: b.groupID(call, req.GroupID), MemberID: req.MemberID, Epoch: req.MemberEpoch,
		Client: groupcoord.Client{ID: call.ClientID, Host: clientHost(call.Remote)}, Rack: req.RackID, Topics: req.SubscribedTopicNames,
	})
	if resp.ErrorCode, resp.ErrorMessage = groupError(err); err != nil {
		return resp
	}
	resp.MemberID, resp.MemberEpoch = &standing.MemberID, standing.Epoch
	resp.HeartbeatIntervalMillis = int32(standing.HeartbeatInterval.Milliseconds())
	if standing.Assignment != nil {
		resp.Assignment = &kmsg.ShareGroupHeartbeatResponseAssignment{}
		for _, t := range groupByTopic(standing.Assignment) {
			resp.Assignment.TopicPartitions = append(resp.Assignment.TopicPartitions,
				kmsg.ShareGroupHeartbeatResponseAssignmentTopicPartition{TopicID: t.TopicID, Partitions: t.Partitions})
		}
	}
	return resp
}
