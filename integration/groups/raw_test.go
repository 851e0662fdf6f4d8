package groups

import (
	"crypto/rand"
	"reflect"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s is %+v, want %+v", what, got, want)
	}
}

// wantCode demands a Kafka error code, or none for nil.
func wantCode(t *testing.T, what string, got int16, want *kerr.Error) {
	t.Helper()
	if want == nil && got != 0 || want != nil && got != want.Code {
		t.Fatalf("%s got %v, want %v", what, kerr.ErrorForCode(got), want)
	}
}

// group is a new group id and a new topic of four partitions, driven by raw requests.
type group struct {
	t       *testing.T
	addr    string
	conn    *harness.Conn
	name    string
	topic   string
	topicID [16]byte
}

func newGroup(t *testing.T, addr string) *group {
	t.Helper()
	g := &group{t: t, addr: addr, conn: harness.Dial(t, addr), name: "group-" + rand.Text(), topic: "topic-" + rand.Text()}
	g.createTopic()
	return g
}

func (g *group) createTopic() {
	g.t.Helper()
	topic := kmsg.NewCreateTopicsRequestTopic()
	topic.Topic, topic.NumPartitions, topic.ReplicationFactor = g.topic, 4, -1
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Version, req.Topics = 7, []kmsg.CreateTopicsRequestTopic{topic}
	created := harness.Do[*kmsg.CreateTopicsResponse](g.conn, req).Topics[0]
	wantCode(g.t, "CreateTopics", created.ErrorCode, nil)
	g.topicID = created.TopicID
}

// member is a client of the group with a connection of its own, so that it can park.
type member struct {
	*group
	conn       *harness.Conn
	id         string
	instance   *string
	generation int32
	metadata   string
}

func (g *group) member() *member {
	return &member{group: g, conn: harness.Dial(g.t, g.addr), generation: -1, metadata: "subscription"}
}

func (g *group) static(instance string) *member {
	m := g.member()
	m.instance = &instance
	return m
}

// outsider commits as a client with a manual assignment does.
func (g *group) outsider() *member { return &member{group: g, conn: g.conn, generation: -1} }

func (m *member) joinRequest(version int16) *kmsg.JoinGroupRequest {
	req := kmsg.NewPtrJoinGroupRequest()
	req.Version, req.Group, req.MemberID, req.InstanceID = version, m.name, m.id, m.instance
	req.SessionTimeoutMillis, req.RebalanceTimeoutMillis, req.ProtocolType = 30_000, 30_000, "opaque"
	req.Protocols = []kmsg.JoinGroupRequestProtocol{{Name: "plain", Metadata: []byte(m.metadata)}}
	return req
}

// sendJoin returns a function that waits for the reply and learns from it.
func (m *member) sendJoin(req *kmsg.JoinGroupRequest) func(want *kerr.Error) *kmsg.JoinGroupResponse {
	m.conn.Send(req)
	return func(want *kerr.Error) *kmsg.JoinGroupResponse {
		m.t.Helper()
		resp := m.conn.Receive(req).(*kmsg.JoinGroupResponse)
		wantCode(m.t, "JoinGroup", resp.ErrorCode, want)
		m.id, m.generation = resp.MemberID, resp.Generation
		return resp
	}
}

func (m *member) join(version int16, want *kerr.Error) *kmsg.JoinGroupResponse {
	m.t.Helper()
	return m.sendJoin(m.joinRequest(version))(want)
}

// sendSync assigns each of the assignees its own id.
func (m *member) sendSync(version int16, assignees ...*member) func(want *kerr.Error) *kmsg.SyncGroupResponse {
	req := kmsg.NewPtrSyncGroupRequest()
	req.Version, req.Group, req.MemberID, req.InstanceID, req.Generation = version, m.name, m.id, m.instance, m.generation
	req.ProtocolType, req.Protocol = new("opaque"), new("plain")
	for _, a := range assignees {
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: a.id, MemberAssignment: []byte(a.id)})
	}
	m.conn.Send(req)
	return func(want *kerr.Error) *kmsg.SyncGroupResponse {
		m.t.Helper()
		resp := m.conn.Receive(req).(*kmsg.SyncGroupResponse)
		wantCode(m.t, "SyncGroup", resp.ErrorCode, want)
		return resp
	}
}

func (m *member) heartbeat(version int16, want *kerr.Error) {
	m.t.Helper()
	req := kmsg.NewPtrHeartbeatRequest()
	req.Version, req.Group, req.MemberID, req.InstanceID, req.Generation = version, m.name, m.id, m.instance, m.generation
	wantCode(m.t, "Heartbeat", harness.Do[*kmsg.HeartbeatResponse](m.conn, req).ErrorCode, want)
}

func (m *member) leave(version int16, want *kerr.Error) {
	m.t.Helper()
	req := kmsg.NewPtrLeaveGroupRequest()
	req.Version, req.Group, req.MemberID = version, m.name, m.id
	req.Members = []kmsg.LeaveGroupRequestMember{{MemberID: m.id, InstanceID: m.instance}}
	resp := harness.Do[*kmsg.LeaveGroupResponse](m.conn, req)
	if version < 3 {
		wantCode(m.t, "LeaveGroup", resp.ErrorCode, want)
		return
	}
	wantCode(m.t, "LeaveGroup", resp.ErrorCode, nil)
	equal(m.t, "the member that left", resp.Members[0].MemberID, m.id)
	wantCode(m.t, "LeaveGroup's member", resp.Members[0].ErrorCode, want)
}

// commitRequest commits to partition 0.
func (m *member) commitRequest(version int16, offset int64) *kmsg.OffsetCommitRequest {
	partition := kmsg.NewOffsetCommitRequestTopicPartition()
	partition.Offset = offset
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Version, req.Group, req.MemberID, req.InstanceID, req.Generation = version, m.name, m.id, m.instance, m.generation
	req.Topics = []kmsg.OffsetCommitRequestTopic{{Topic: m.topic, TopicID: m.topicID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{partition}}}
	return req
}

func (m *member) sendCommit(req *kmsg.OffsetCommitRequest, want *kerr.Error) *kmsg.OffsetCommitResponse {
	m.t.Helper()
	resp := harness.Do[*kmsg.OffsetCommitResponse](m.conn, req)
	wantCode(m.t, "OffsetCommit", resp.Topics[0].Partitions[0].ErrorCode, want)
	return resp
}

func (m *member) commit(version int16, offset int64, want *kerr.Error) {
	m.t.Helper()
	m.sendCommit(m.commitRequest(version, offset), want)
}

// gather brings the members to the end of the joins, the first as leader.
func (g *group) gather(members ...*member) {
	g.t.Helper()
	versionFor := func(m *member) int16 {
		if m.instance != nil {
			return 9
		}
		return 3
	}
	members[0].join(versionFor(members[0]), nil)
	var replies []func(*kerr.Error) *kmsg.JoinGroupResponse
	for _, m := range members[1:] {
		replies = append(replies, m.sendJoin(m.joinRequest(versionFor(m))))
	}
	harness.Eventually(g.t, "all joins arrive", func() bool { return len(g.describe(5).Members) == len(members) })
	members[0].join(versionFor(members[0]), nil)
	for _, reply := range replies {
		reply(nil)
	}
}

// form makes a stable group.
func (g *group) form(members ...*member) {
	g.t.Helper()
	g.gather(members...)
	for _, m := range members {
		m.sendSync(5, members...)(nil)
	}
}

func (g *group) describe(version int16) kmsg.DescribeGroupsResponseGroup {
	req := kmsg.NewPtrDescribeGroupsRequest()
	req.Version, req.Groups, req.IncludeAuthorizedOperations = version, []string{g.name}, true
	return harness.Do[*kmsg.DescribeGroupsResponse](g.conn, req).Groups[0]
}

func (g *group) awaitState(state string) {
	g.t.Helper()
	harness.Eventually(g.t, "the group is "+state, func() bool { return g.describe(5).State == state })
}

func (g *group) delete(version int16, want *kerr.Error) {
	g.t.Helper()
	req := kmsg.NewPtrDeleteGroupsRequest()
	req.Version, req.Groups = version, []string{g.name}
	wantCode(g.t, "DeleteGroups", harness.Do[*kmsg.DeleteGroupsResponse](g.conn, req).Groups[0].ErrorCode, want)
}

// fetch asks for the topic's partitions or, with none, for all commits. It
// gives the reply in the newer of its two shapes.
func (g *group) fetch(version int16, partitions ...int32) []kmsg.OffsetFetchResponseGroupTopic {
	g.t.Helper()
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Version, req.Group = version, g.name
	req.Groups = []kmsg.OffsetFetchRequestGroup{{Group: g.name, MemberEpoch: -1}}
	if len(partitions) > 0 {
		req.Topics = []kmsg.OffsetFetchRequestTopic{{Topic: g.topic, Partitions: partitions}}
		req.Groups[0].Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: g.topic, TopicID: g.topicID, Partitions: partitions}}
	}
	resp := harness.Do[*kmsg.OffsetFetchResponse](g.conn, req)
	if version >= 8 {
		wantCode(g.t, "OffsetFetch", resp.Groups[0].ErrorCode, nil)
		return resp.Groups[0].Topics
	}
	wantCode(g.t, "OffsetFetch", resp.ErrorCode, nil)
	var topics []kmsg.OffsetFetchResponseGroupTopic
	for _, t := range resp.Topics {
		topic := kmsg.OffsetFetchResponseGroupTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition(p))
		}
		topics = append(topics, topic)
	}
	return topics
}

func (g *group) offset() int64 {
	g.t.Helper()
	p := g.fetch(7, 0)[0].Partitions[0]
	wantCode(g.t, "OffsetFetch's partition", p.ErrorCode, nil)
	return p.Offset
}
