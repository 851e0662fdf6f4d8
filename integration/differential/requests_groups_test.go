package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Sessions and rebalances are long, so that no timer ends them during a scenario.
const sessionMillis, rebalanceMillis = 600_000, 600_000

// member is what a client of a group knows. Scripts change a copy to tell a lie.
type member struct {
	group, id string
	instance  *string
	// generation is the member epoch too.
	generation int32
	kind       string
	protocols  []kmsg.JoinGroupRequestProtocol
}

// outsider is a client that has not joined its group.
func (s *scenario) outsider(group string, subscribed ...string) member {
	return member{group: s.name(group), generation: -1, kind: "consumer"}.subscribing(subscribed...)
}

func (m member) subscribing(topics ...string) member {
	subscription := kmsg.ConsumerMemberMetadata{Topics: topics}
	m.protocols = []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}}
	return m
}

func (m member) named(id string) member           { m.id = id; return m }
func (m member) static(instance string) member    { m.instance = &instance; return m }
func (m member) inGroup(group string) member      { m.group = group; return m }
func (m member) inGeneration(number int32) member { m.generation = number; return m }

// impostors are the ways of getting a member's identity wrong.
func (m member) impostors() []member {
	return []member{
		m.inGeneration(m.generation - 1), m.inGeneration(m.generation + 1), m.inGeneration(-1), m.named("stranger"), m.named(""),
		m.named("").inGeneration(-1), m.static("stranger"), m.inGroup(m.group + "-missing"), m.inGroup(""),
	}
}

func (m member) join() *kmsg.JoinGroupRequest {
	return &kmsg.JoinGroupRequest{
		Group: m.group, MemberID: m.id, InstanceID: m.instance, ProtocolType: m.kind, Protocols: m.protocols,
		SessionTimeoutMillis: sessionMillis, RebalanceTimeoutMillis: rebalanceMillis,
	}
}

// joined takes on the id and generation in a JoinGroup reply.
func (m *member) joined(resp kmsg.Response) {
	if join := resp.(*kmsg.JoinGroupResponse); join.MemberID != "" {
		m.id, m.generation = join.MemberID, join.Generation
	}
}

type grant = kmsg.SyncGroupRequestGroupAssignment

func (m member) gets(parts ...part) grant {
	assignment := kmsg.ConsumerMemberAssignment{Topics: byTopic(parts, indexOf, func(t topic, ps []int32) kmsg.ConsumerMemberAssignmentTopic {
		return kmsg.ConsumerMemberAssignmentTopic{Topic: t.name, Partitions: ps}
	})}
	return grant{MemberID: m.id, MemberAssignment: assignment.AppendTo(nil)}
}

func (m member) sync(grants ...grant) *kmsg.SyncGroupRequest {
	return &kmsg.SyncGroupRequest{
		Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance,
		ProtocolType: &m.kind, Protocol: &m.protocols[0].Name, GroupAssignment: grants,
	}
}

func (m member) heartbeat() *kmsg.HeartbeatRequest {
	return &kmsg.HeartbeatRequest{Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance}
}

func (m member) leave(others ...member) *kmsg.LeaveGroupRequest {
	req := &kmsg.LeaveGroupRequest{Group: m.group, MemberID: m.id}
	for _, leaving := range append([]member{m}, others...) {
		req.Members = append(req.Members, kmsg.LeaveGroupRequestMember{MemberID: leaving.id, InstanceID: leaving.instance, Reason: new("done")})
	}
	return req
}

func (m member) commit(positions ...position) *kmsg.OffsetCommitRequest {
	type partition = kmsg.OffsetCommitRequestTopicPartition
	return &kmsg.OffsetCommitRequest{
		Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance, RetentionTimeMillis: -1,
		Topics: byTopic(positions,
			func(p position) partition {
				return partition{Partition: p.index, Offset: p.offset, Timestamp: -1, LeaderEpoch: p.leaderEpoch, Metadata: p.metadata}
			},
			func(t topic, ps []partition) kmsg.OffsetCommitRequestTopic {
				return kmsg.OffsetCommitRequestTopic{Topic: t.name, TopicID: t.id, Partitions: ps}
			}),
	}
}

// offsets asks for the group's commits to some partitions or, given none, to all.
func (m member) offsets(parts ...part) *kmsg.OffsetFetchRequest {
	req := &kmsg.OffsetFetchRequest{Group: m.group, Groups: []kmsg.OffsetFetchRequestGroup{{Group: m.group, MemberEpoch: m.generation}}}
	if m.id != "" {
		req.Groups[0].MemberID = &m.id
	}
	if parts != nil {
		req.Topics = byTopic(parts, indexOf, func(t topic, ps []int32) kmsg.OffsetFetchRequestTopic {
			return kmsg.OffsetFetchRequestTopic{Topic: t.name, Partitions: ps}
		})
		req.Groups[0].Topics = byTopic(parts, indexOf, func(t topic, ps []int32) kmsg.OffsetFetchRequestGroupTopic {
			return kmsg.OffsetFetchRequestGroupTopic{Topic: t.name, TopicID: t.id, Partitions: ps}
		})
	}
	return req
}

func (m member) stableOffsets(parts ...part) *kmsg.OffsetFetchRequest {
	return with(m.offsets(parts...), func(r *kmsg.OffsetFetchRequest) { r.RequireStable = true })
}

func (m member) deleteOffsets(parts ...part) *kmsg.OffsetDeleteRequest {
	type partition = kmsg.OffsetDeleteRequestTopicPartition
	return &kmsg.OffsetDeleteRequest{Group: m.group, Topics: byTopic(parts,
		func(p part) partition { return partition{Partition: p.index} },
		func(t topic, ps []partition) kmsg.OffsetDeleteRequestTopic {
			return kmsg.OffsetDeleteRequestTopic{Topic: t.name, Partitions: ps}
		})}
}

func describeGroups(groups ...string) *kmsg.DescribeGroupsRequest {
	return &kmsg.DescribeGroupsRequest{Groups: groups}
}

func describeConsumers(groups ...string) *kmsg.ConsumerGroupDescribeRequest {
	return &kmsg.ConsumerGroupDescribeRequest{Groups: groups}
}

func deleteGroups(groups ...string) *kmsg.DeleteGroupsRequest {
	return &kmsg.DeleteGroupsRequest{Groups: groups}
}

// introduce gets a new member its id, where that takes a JoinGroup of its own.
func (s *scenario) introduce(m *member) {
	s.Helper()
	if version := s.version(kmsg.JoinGroup); m.id == "" && version >= 4 && (m.instance == nil || version < 5) {
		m.joined(s.do(m.join()))
	}
}

// enter joins a group that does not make the member wait for others.
func (s *scenario) enter(m member) member {
	s.Helper()
	s.introduce(&m)
	m.joined(s.do(m.join()))
	return m
}

// awaitGroup waits until requests that the brokers hold have taken effect.
func (s *scenario) awaitGroup(group, state string, members int) {
	s.Helper()
	s.until(func(resp kmsg.Response) bool {
		g := resp.(*kmsg.DescribeGroupsResponse).Groups[0]
		return g.State == state && len(g.Members) == members
	}, describeGroups(group))
}

// consumer is a member under the protocol of KIP-848.
type consumer struct {
	member
	owned []kmsg.ConsumerGroupHeartbeatRequestTopic
}

// consumerGroup returns an outsider to a group that computes each assignment
// at once, so that what a heartbeat gets does not depend on time.
func (s *scenario) consumerGroup(group string) member {
	s.Helper()
	settings := resource{kmsg.ConfigResourceTypeGroupConfig, s.name(group)}
	s.links.kafka.settle(settings.alter(set("consumer.assignor.offload.enable", "false")), succeeded) // an internal setting
	s.do(settings.alter(set("consumer.assignment.interval.ms", "0"), set("consumer.session.timeout.ms", "60000")))
	return s.outsider(group)
}

// beat is a heartbeat that changes nothing.
func (c *consumer) beat() *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{
		Group: c.group, MemberID: c.id, MemberEpoch: c.generation, InstanceID: c.instance, RebalanceTimeoutMillis: -1,
	}
}

// acknowledge is a heartbeat that reports what the member was last given.
func (c *consumer) acknowledge() *kmsg.ConsumerGroupHeartbeatRequest {
	req := c.beat()
	req.Topics = append([]kmsg.ConsumerGroupHeartbeatRequestTopic{}, c.owned...)
	return req
}

func (c *consumer) subscribe(assignor string, topics ...string) *kmsg.ConsumerGroupHeartbeatRequest {
	req := c.acknowledge()
	req.RebalanceTimeoutMillis, req.SubscribedTopicNames, req.ServerAssignor = rebalanceMillis, append([]string{}, topics...), &assignor
	return req
}

func (c *consumer) arrive(assignor string, topics ...string) *kmsg.ConsumerGroupHeartbeatRequest {
	c.generation, c.owned = 0, nil
	return c.subscribe(assignor, topics...)
}

func (c *consumer) depart(epoch int32) *kmsg.ConsumerGroupHeartbeatRequest {
	return with(c.beat(), func(r *kmsg.ConsumerGroupHeartbeatRequest) { r.MemberEpoch = epoch })
}

// heard takes on what a heartbeat's reply says.
func (c *consumer) heard(resp kmsg.Response) {
	beat := resp.(*kmsg.ConsumerGroupHeartbeatResponse)
	if beat.ErrorCode != 0 || beat.MemberID == nil {
		return
	}
	c.id, c.generation = *beat.MemberID, beat.MemberEpoch
	if beat.Assignment != nil {
		c.owned = nil
		for _, t := range beat.Assignment.Topics {
			c.owned = append(c.owned, kmsg.ConsumerGroupHeartbeatRequestTopic{TopicID: t.TopicID, Partitions: slices.Clone(t.Partitions)})
		}
	}
}

// converge lets members give up partitions, and then take on those of others.
func (s *scenario) converge(consumers ...*consumer) {
	s.Helper()
	for range 3 {
		for _, c := range consumers {
			c.heard(s.do(c.acknowledge()))
		}
		s.do(describeConsumers(consumers[0].group))
	}
}
