package groups

import (
	"crypto/rand"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

// modern is a member of the consumer protocol. Its generation is its epoch.
type modern struct {
	*member
	// owned is what it was last assigned of the group's topic.
	owned []int32
}

func (g *group) modern() *modern {
	return &modern{member: &member{group: g, conn: g.conn, id: rand.Text()}}
}

// idleRequest says that nothing has changed.
func (m *modern) idleRequest(epoch int32) *kmsg.ConsumerGroupHeartbeatRequest {
	req := kmsg.NewPtrConsumerGroupHeartbeatRequest()
	req.Version, req.Group, req.MemberID, req.InstanceID, req.MemberEpoch = 1, m.name, m.id, m.instance, epoch
	return req
}

func (m *modern) ownedRequest(epoch int32, owned ...int32) *kmsg.ConsumerGroupHeartbeatRequest {
	req := m.idleRequest(epoch)
	req.Topics = []kmsg.ConsumerGroupHeartbeatRequestTopic{}
	if len(owned) > 0 {
		req.Topics = append(req.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: m.topicID, Partitions: owned})
	}
	return req
}

// fullRequest says everything, as a client does to join and after an error.
func (m *modern) fullRequest(epoch int32, owned ...int32) *kmsg.ConsumerGroupHeartbeatRequest {
	req := m.ownedRequest(epoch, owned...)
	req.RebalanceTimeoutMillis, req.SubscribedTopicNames = 30_000, []string{m.topic}
	return req
}

// send learns from the reply, unless that is an error.
func (m *modern) send(req *kmsg.ConsumerGroupHeartbeatRequest, want *kerr.Error) *kmsg.ConsumerGroupHeartbeatResponse {
	m.t.Helper()
	resp := harness.Do[*kmsg.ConsumerGroupHeartbeatResponse](m.conn, req)
	if wantCode(m.t, "ConsumerGroupHeartbeat", resp.ErrorCode, want); want != nil {
		return resp
	}
	m.id, m.generation = *resp.MemberID, resp.MemberEpoch
	if resp.Assignment != nil {
		m.owned = nil
		for _, topic := range resp.Assignment.Topics {
			equal(m.t, "the topic assigned", topic.TopicID, m.topicID)
			m.owned = slices.Sorted(slices.Values(topic.Partitions))
		}
	}
	return resp
}

func (m *modern) enter() {
	m.t.Helper()
	m.send(m.fullRequest(0), nil)
}

// acknowledge reports that the member owns just what it was assigned.
func (m *modern) acknowledge() {
	m.t.Helper()
	m.send(m.ownedRequest(m.generation, m.owned...), nil)
}

func (m *modern) want(epoch int32, partitions int) {
	m.t.Helper()
	equal(m.t, "the member's epoch", m.generation, epoch)
	equal(m.t, "the number of its partitions", len(m.owned), partitions)
}

func (g *group) describeConsumer(version int16) kmsg.ConsumerGroupDescribeResponseGroup {
	req := kmsg.NewPtrConsumerGroupDescribeRequest()
	req.Version, req.Groups, req.IncludeAuthorizedOperations = version, []string{g.name}, true
	return harness.Do[*kmsg.ConsumerGroupDescribeResponse](g.conn, req).Groups[0]
}
