package groups

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

// newPromptGroup is a group that assigns at every change, by a setting of its own.
func newPromptGroup(t *testing.T, addr string) *group {
	g := newGroup(t, addr)
	g.set("consumer.assignment.interval.ms", "0")
	return g
}

func (g *group) set(name, value string) {
	g.t.Helper()
	req := kmsg.NewPtrIncrementalAlterConfigsRequest()
	req.Version, req.Resources = 1, []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: g.name,
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Value: &value}},
	}}
	wantCode(g.t, "IncrementalAlterConfigs", harness.Do[*kmsg.IncrementalAlterConfigsResponse](g.conn, req).Resources[0].ErrorCode, nil)
}

// pair makes a stable consumer group at epoch 3, in which each has two partitions.
func (g *group) pair(a, b *modern) {
	g.t.Helper()
	a.enter()
	a.want(2, 4)
	b.enter()
	b.want(3, 0)
	a.acknowledge()
	a.want(2, 2)
	b.acknowledge()
	b.want(3, 0)
	a.acknowledge()
	a.want(3, 2)
	b.acknowledge()
	b.want(3, 2)
}

func (g *group) listing(states, types []string) (listed []string) {
	req := kmsg.NewPtrListGroupsRequest()
	req.Version, req.StatesFilter, req.TypesFilter = 5, states, types
	for _, group := range harness.Do[*kmsg.ListGroupsResponse](g.conn, req).Groups {
		if group.Group == g.name {
			listed = []string{group.GroupType, group.ProtocolType, group.GroupState}
		}
	}
	return listed
}

func (m *modern) fetchCode(memberID *string, epoch int32) int16 {
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Version, req.Groups = 9, []kmsg.OffsetFetchRequestGroup{{Group: m.name, MemberID: memberID, MemberEpoch: epoch}}
	return harness.Do[*kmsg.OffsetFetchResponse](m.conn, req).Groups[0].ErrorCode
}

func TestConsumerProtocolOnTheWire(t *testing.T) {
	t.Parallel()
	addr := startNode(t)
	for name, scenario := range map[string]func(*testing.T, *group){
		"member ids":       memberIDsComeFromTheClientInVersion1,
		"epochs":           epochsFenceHeartbeats,
		"commits":          epochsFenceCommitsAndFetches,
		"static members":   staticMembersPause,
		"refusals":         badHeartbeatsGetTheirCodes,
		"descriptions":     eachDescribeServesItsOwnType,
		"group settings":   groupSettingsReachMembers,
		"classic members":  classicMemberIsLedThroughAMigration,
		"deleting offsets": offsetDeleteSparesWhatIsRead,
	} {
		t.Run(name, func(t *testing.T) { scenario(t, newPromptGroup(t, addr)) })
	}
}

func memberIDsComeFromTheClientInVersion1(t *testing.T, g *group) {
	m := g.modern()
	chosen := m.id
	m.enter()
	equal(t, "the member id", m.id, chosen)
	equal(t, "the epoch after leaving", m.send(m.idleRequest(-1), nil).MemberEpoch, -1)

	m.id = ""
	req := m.fullRequest(0)
	m.send(req, kerr.InvalidRequest)
	req.Version = 0
	if m.send(req, nil); m.id == "" {
		t.Fatal("version 0 gave no member id")
	}
	m.want(4, 4)
}

func epochsFenceHeartbeats(t *testing.T, g *group) {
	a, b := g.modern(), g.modern()
	g.pair(a, b)
	equal(t, "an unchanged assignment", a.send(a.idleRequest(3), nil).Assignment, nil)
	equal(t, "the epoch after a lost reply", a.send(a.ownedRequest(2, a.owned...), nil).MemberEpoch, 3)
	a.send(a.ownedRequest(2, 0, 1, 2, 3), kerr.FencedMemberEpoch)
	a.send(a.idleRequest(2), kerr.FencedMemberEpoch)
	a.send(a.ownedRequest(1), kerr.FencedMemberEpoch)
	a.send(a.ownedRequest(4), kerr.FencedMemberEpoch)
	if a.send(a.fullRequest(3, a.owned...), nil).Assignment == nil {
		t.Fatal("a full request got no assignment")
	}
	a.enter()
	a.want(3, 2)
	b.send(b.idleRequest(-1), nil)
	b.send(b.idleRequest(3), kerr.UnknownMemberID)
	a.acknowledge()
	a.want(4, 4)
}

func epochsFenceCommitsAndFetches(t *testing.T, g *group) {
	a, b := g.modern(), g.modern()
	g.pair(a, b)
	commit := func(version int16, epoch, partition int32, want *kerr.Error) {
		t.Helper()
		req := a.commitRequest(version, 5)
		req.Generation, req.Topics[0].Partitions[0].Partition = epoch, partition
		a.sendCommit(req, want)
	}
	commit(8, 3, a.owned[0], kerr.UnsupportedVersion)
	commit(9, 3, a.owned[0], nil)
	commit(10, 2, a.owned[0], nil)
	commit(9, 2, b.owned[0], kerr.StaleMemberEpoch)
	commit(9, 1, a.owned[0], kerr.StaleMemberEpoch)
	commit(9, 4, a.owned[0], kerr.StaleMemberEpoch)
	g.outsider().commit(9, 5, kerr.UnknownMemberID)

	wantCode(t, "a member's OffsetFetch", a.fetchCode(&a.id, 3), nil)
	wantCode(t, "a stale OffsetFetch", a.fetchCode(&a.id, 2), kerr.StaleMemberEpoch)
	wantCode(t, "a stranger's OffsetFetch", a.fetchCode(new("stranger"), 3), kerr.UnknownMemberID)
	wantCode(t, "a tool's OffsetFetch", a.fetchCode(nil, -1), nil)

	g.delete(2, kerr.NonEmptyGroup)
	a.send(a.idleRequest(-1), nil)
	b.send(b.idleRequest(-1), nil)
	g.outsider().commit(8, 6, nil)
	equal(t, "the listing", g.listing(nil, nil), []string{"consumer", "consumer", "Empty"})
	g.delete(2, nil)
	equal(t, "the offset", g.offset(), -1)
}

func staticMembersPause(t *testing.T, g *group) {
	a, b, heir := g.modern(), g.modern(), g.modern()
	a.instance, heir.instance = new("x"), new("x")
	g.pair(a, b)
	heir.send(heir.fullRequest(0), kerr.UnreleasedInstanceID)
	a.send(a.fullRequest(0), kerr.UnreleasedInstanceID)
	b.send(b.idleRequest(-2), kerr.InvalidRequest)
	equal(t, "the epoch after pausing", a.send(a.idleRequest(-2), nil).MemberEpoch, -2)
	heir.enter()
	heir.want(3, 2)
	equal(t, "the heir's partitions", heir.owned, a.owned)
	a.send(a.idleRequest(3), kerr.FencedInstanceID)

	heir.id = ""
	heir.leave(5, nil)
	b.acknowledge()
	b.want(4, 4)
}

func badHeartbeatsGetTheirCodes(t *testing.T, g *group) {
	m := g.modern()
	m.send(m.idleRequest(1), kerr.GroupIDNotFound)
	m.send(m.idleRequest(-1), kerr.GroupIDNotFound)
	m.send(m.idleRequest(0), kerr.InvalidRequest)
	m.send(m.fullRequest(0, 1), kerr.InvalidRequest)
	m.send(m.fullRequest(-3), kerr.InvalidRequest)
	req := m.fullRequest(0)
	req.ServerAssignor = new("sticky")
	m.send(req, kerr.UnsupportedAssignor)
	req = m.fullRequest(0)
	req.SubscribedTopicRegex = new("[")
	m.send(req, kerr.InvalidRegularExpression)
	equal(t, "the listing", g.listing(nil, nil), nil)

	g.form(g.member()) // of a protocol type that cannot be upgraded
	m.send(m.fullRequest(0), kerr.GroupIDNotFound)
}

func eachDescribeServesItsOwnType(t *testing.T, g *group) {
	wantCode(t, "describing no group", g.describeConsumer(1).ErrorCode, kerr.GroupIDNotFound)
	g.outsider().commit(9, 1, nil)
	wantCode(t, "describing a classic group", g.describeConsumer(1).ErrorCode, kerr.GroupIDNotFound)
	equal(t, "the listing", g.listing(nil, []string{"Classic"}), []string{"classic", "", "Empty"})

	a, b := g.modern(), g.modern()
	join := a.fullRequest(0)
	join.RackID, join.ServerAssignor = new("north"), new("range")
	a.send(join, nil)
	b.enter()
	a.acknowledge()
	equal(t, "the listing", g.listing([]string{"reconciling"}, []string{"Consumer"}), []string{"consumer", "consumer", "Reconciling"})
	equal(t, "the listing of classic groups", g.listing(nil, []string{"classic"}), nil)
	equal(t, "the state in DescribeGroups 5", g.describe(5).State, "Dead")
	wantCode(t, "DescribeGroups 5", g.describe(5).ErrorCode, nil)
	wantCode(t, "DescribeGroups 6", g.describe(6).ErrorCode, kerr.GroupIDNotFound)

	for version, memberType := range []int8{-1, 1} {
		d := g.describeConsumer(int16(version))
		equal(t, "the group", []string{d.State, d.AssignorName}, []string{"Reconciling", "range"})
		equal(t, "its numbers", []int32{d.Epoch, d.AssignmentEpoch, d.AuthorizedOperations}, []int32{3, 3, 3400})
		m := d.Members[slices.IndexFunc(d.Members, func(m kmsg.ConsumerGroupDescribeResponseGroupMember) bool { return m.MemberID == a.id })]
		equal(t, "the member", []string{*m.RackID, m.ClientHost, *m.SubscribedTopicRegex}, []string{"north", "/127.0.0.1", ""})
		equal(t, "its subscription", m.SubscribedTopics, []string{g.topic})
		equal(t, "its type", m.MemberType, memberType)
		equal(t, "its epoch", m.MemberEpoch, 2)
		equal(t, "what it holds", len(m.Assignment.TopicPartitions[0].Partitions), 4)
		equal(t, "its target", m.TargetAssignment.TopicPartitions, []kmsg.AssignmentTopicPartition{{TopicID: g.topicID, Topic: g.topic, Partitions: a.owned}})
	}
}

func groupSettingsReachMembers(t *testing.T, g *group) {
	m := g.modern()
	equal(t, "the default interval", m.send(m.fullRequest(0), nil).HeartbeatIntervalMillis, 5000)
	g.set("consumer.heartbeat.interval.ms", "7000")
	harness.Eventually(t, "the group's own interval holds", func() bool {
		return m.send(m.idleRequest(m.generation), nil).HeartbeatIntervalMillis == 7000
	})
}

// joinAsConsumer joins as a cooperative consumer that owns those partitions.
func (m *member) joinAsConsumer(owned ...int32) *kmsg.JoinGroupResponse {
	m.t.Helper()
	subscription := kmsg.ConsumerMemberMetadata{Version: 3, Topics: []string{m.topic}}
	subscription.OwnedPartitions = []kmsg.ConsumerMemberMetadataOwnedPartition{{Topic: m.topic, Partitions: owned}}
	req := m.joinRequest(3)
	req.ProtocolType, req.Protocols[0].Metadata = "consumer", subscription.AppendTo(nil)
	return m.sendJoin(req)(nil)
}

// syncAsConsumer assigns, if it is the leader, all partitions to itself.
func (m *member) syncAsConsumer() []int32 {
	m.t.Helper()
	assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: m.topic, Partitions: []int32{0, 1, 2, 3}}}}
	req := kmsg.NewPtrSyncGroupRequest()
	req.Version, req.Group, req.MemberID, req.Generation = 3, m.name, m.id, m.generation
	req.GroupAssignment = []kmsg.SyncGroupRequestGroupAssignment{{MemberID: m.id, MemberAssignment: assignment.AppendTo(nil)}}
	resp := harness.Do[*kmsg.SyncGroupResponse](m.conn, req)
	wantCode(m.t, "SyncGroup", resp.ErrorCode, nil)
	if err := assignment.ReadFrom(resp.MemberAssignment); err != nil {
		m.t.Fatal(err)
	}
	return assignment.Topics[0].Partitions
}

func classicMemberIsLedThroughAMigration(t *testing.T, g *group) {
	old, m := g.member(), g.modern()
	old.joinAsConsumer()
	all := old.syncAsConsumer()
	m.enter()
	m.want(2, 0)
	old.heartbeat(4, kerr.RebalanceInProgress)
	equal(t, "the leader", old.joinAsConsumer(all...).LeaderID, "")
	kept := old.syncAsConsumer()
	equal(t, "the generation while it revokes", old.generation, 1)
	old.commit(8, 3, nil)
	old.joinAsConsumer(kept...)
	equal(t, "what it keeps", old.syncAsConsumer(), kept)
	old.heartbeat(4, nil)
	m.acknowledge()
	m.want(2, 2)
	for _, member := range g.describeConsumer(1).Members {
		equal(t, "whether a member's type is classic", member.MemberType == 0, member.MemberID == old.id)
	}

	m.send(m.idleRequest(-1), nil)
	equal(t, "the listing", g.listing(nil, nil), []string{"classic", "consumer", "PreparingRebalance"})
	old.heartbeat(4, kerr.RebalanceInProgress)
	equal(t, "the leader", old.joinAsConsumer(kept...).LeaderID, old.id)
	equal(t, "the generation", old.generation, 3)
	equal(t, "the offset", g.offset(), 3)
}

// deleteOffsets returns the code for the group, and then those for the partitions, ascending.
func (g *group) deleteOffsets(topic string, partitions ...int32) []int16 {
	req := kmsg.NewPtrOffsetDeleteRequest()
	req.Group, req.Topics = g.name, []kmsg.OffsetDeleteRequestTopic{{Topic: topic}}
	for _, p := range partitions {
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, kmsg.OffsetDeleteRequestTopicPartition{Partition: p})
	}
	resp := harness.Do[*kmsg.OffsetDeleteResponse](g.conn, req)
	codes := []int16{resp.ErrorCode}
	for _, t := range resp.Topics {
		slices.SortFunc(t.Partitions, func(a, b kmsg.OffsetDeleteResponseTopicPartition) int { return int(a.Partition - b.Partition) })
		for _, p := range t.Partitions {
			codes = append(codes, p.ErrorCode)
		}
	}
	return codes
}

func offsetDeleteSparesWhatIsRead(t *testing.T, g *group) {
	unknown, subscribed := kerr.UnknownTopicOrPartition.Code, kerr.GroupSubscribedToTopic.Code
	equal(t, "the codes without a group", g.deleteOffsets(g.topic, 0), []int16{kerr.GroupIDNotFound.Code})
	g.outsider().commit(9, 5, nil)

	opaque := g.member()
	g.form(opaque)
	equal(t, "the codes with members that are not consumers", g.deleteOffsets(g.topic, 0), []int16{kerr.NonEmptyGroup.Code})
	opaque.leave(5, nil)

	old := g.member()
	old.joinAsConsumer()
	equal(t, "the codes with a classic consumer", g.deleteOffsets(g.topic, 0, 9), []int16{0, subscribed, unknown})
	old.leave(5, nil)

	m := g.modern()
	m.enter()
	equal(t, "the codes with a consumer", g.deleteOffsets(g.topic, 0), []int16{0, subscribed})
	equal(t, "the codes for no topic", g.deleteOffsets("absent", 0), []int16{0, unknown})
	equal(t, "the offset", g.offset(), 5)
	quit := m.idleRequest(m.generation)
	quit.SubscribedTopicNames = []string{}
	m.send(quit, nil)
	equal(t, "the codes once it has unsubscribed", g.deleteOffsets(g.topic, 0, 1), []int16{0, 0, 0})
	equal(t, "the offset", g.offset(), -1)
}
