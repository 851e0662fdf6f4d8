package stored_test

import (
	"bytes"
	"fmt"
	"maps"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

func commitRequest(group, topic string, offset int64) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{Version: 9, Group: group, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
		Topic: topic, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: 3, Metadata: new("by " + group)}},
	}}}
}

func (e *era) commit(group, topic string, offset int64) {
	e.t.Helper()
	e.do(e.as, commitRequest(group, topic, offset))
}

func (e *era) writeGroups() {
	e.writeCursors()
	e.writeClassicGroup()
	e.writeConsumerGroup()
}

// writeCursors has a cursor of each fate: moved back, deleted, expired, removed with its group, and evicted.
func (e *era) writeCursors() {
	e.commit("manual", "codecs", 9)
	e.commit("manual", "codecs", 4)
	e.commit("manual", "recoded", 1)
	e.do(e.as, &kmsg.OffsetDeleteRequest{Group: "manual", Topics: []kmsg.OffsetDeleteRequestTopic{{Topic: "recoded", Partitions: []kmsg.OffsetDeleteRequestTopicPartition{{}}}}})
	e.noteKafka(e.as, offsetsRequest("manual", true), `"Offset":4`)

	brief := commitRequest("expired", "codecs", 1)
	brief.Version, brief.RetentionTimeMillis = 2, 1
	e.do(e.as, brief)
	e.commit("deleted", "codecs", 1)
	e.do(e.as, &kmsg.DeleteGroupsRequest{Version: 2, Groups: []string{"deleted"}})
	for _, group := range []string{"expired", "deleted"} {
		e.noteKafka(e.as, &kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{group}}, "Dead")
	}

	// The quota has room for all that the test appends.
	l := e.createTopic(e.as, "evicting", 1, `"quire.backlog.quota.bytes": "1000", "quire.backlog.quota.policy": "evict"`)[0]
	e.send(e.as, adminAPI+"CreateSubscription", `{"subscription": {"name": "slow", "topic": "evicting"}, "type": "exclusive", "position": {"earliest": true}}`)
	e.produceTogether(l, kgo.NoCompression(), keyed("skipped", strings.Repeat("x", 2000)))
	e.produceTogether(l, kgo.NoCompression(), keyed("next", "to read"))
	e.noteHTTP(e.as, adminAPI+"DescribeSubscription", `{"name": "slow"}`, `"cursor":"1"`, "ageMs", "end", "records", "bytes")
}

// joinClassic makes a stable group of one static member.
func (s *site) joinClassic(login, group, protocolType string, metadata, assignment []byte) *kmsg.JoinGroupResponse {
	s.t.Helper()
	instance := new("instance-1")
	joined := s.do(login, &kmsg.JoinGroupRequest{
		Version: 7, Group: group, InstanceID: instance, SessionTimeoutMillis: 1_800_000, RebalanceTimeoutMillis: 60_000,
		ProtocolType: protocolType, Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: metadata}},
	}).(*kmsg.JoinGroupResponse)
	s.do(login, &kmsg.SyncGroupRequest{
		Version: 3, Group: group, Generation: joined.Generation, MemberID: joined.MemberID, InstanceID: instance,
		GroupAssignment: []kmsg.SyncGroupRequestGroupAssignment{{MemberID: joined.MemberID, MemberAssignment: assignment}},
	})
	s.noteKafka(login, &kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{group}}, `"State":"Stable"`)
	s.noteKafka(login, &kmsg.HeartbeatRequest{Version: 4, Group: group, Generation: joined.Generation, MemberID: joined.MemberID, InstanceID: instance}, `"ErrorCode":0`)
	return joined
}

func (e *era) writeClassicGroup() {
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{"codecs"}, UserData: []byte("the member's")}
	assignment := kmsg.ConsumerMemberAssignment{Topics: []kmsg.ConsumerMemberAssignmentTopic{{Topic: "codecs", Partitions: []int32{0}}}}
	joined := e.joinClassic(e.as, "classic", "consumer", subscription.AppendTo(nil), assignment.AppendTo(nil))
	commit := commitRequest("classic", "codecs", 7)
	commit.Generation, commit.MemberID = joined.Generation, joined.MemberID
	e.do(e.as, commit)
	e.noteKafka(e.as, offsetsRequest("classic", true), `"Offset":7`)

	// franz-go reads, commits and leaves, under either protocol.
	for group, options := range map[string][]kgo.Opt{"left-classic": nil, "left-consumer": {kgo.ServerSideBalancer()}} {
		client := e.client(e.as, append(options, kgo.ConsumerGroup(group), kgo.ConsumeTopics("codecs"), kgo.DisableAutoCommit())...)
		fetches := client.PollRecords(e.patiently(), 1)
		must(e.t, fetches.Err(), client.CommitRecords(e.patiently(), fetches.Records()...))
		client.Close()
		e.noteKafka(e.as, offsetsRequest(group, true), `"Offset":1`)
	}
	e.noteKafka(e.as, &kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{"left-classic"}}, `"State":"Empty"`)
	e.noteKafka(e.as, &kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: []string{"left-consumer"}}, `"State":"Empty"`)
}

// writeBulk makes a shard's state so large that its checkpoint takes several entries.
func (s *site) writeBulk() {
	s.joinClassic(root, "bulky", "connect", bytes.Repeat([]byte("m"), 1100<<10), []byte("a task"))
}

// writeConsumerGroup stops in the middle of a hand-over: the first member has yet to revoke what the second waits for.
func (e *era) writeConsumerGroup() {
	beat := func(member string, epoch int32) *kmsg.ConsumerGroupHeartbeatRequest {
		return &kmsg.ConsumerGroupHeartbeatRequest{Version: 1, Group: "consumer", MemberID: member, MemberEpoch: epoch, RebalanceTimeoutMillis: -1}
	}
	join := func(member string) *kmsg.ConsumerGroupHeartbeatRequest {
		req := beat(member, 0)
		req.RebalanceTimeoutMillis, req.Topics = 1_800_000, []kmsg.ConsumerGroupHeartbeatRequestTopic{}
		return req
	}
	first, second := join("first"), join("second")
	first.SubscribedTopicNames, first.InstanceID, first.RackID, first.ServerAssignor = []string{"cold"}, new("instance-1"), new("rack-1"), new("range")
	second.SubscribedTopicRegex = new("col.")
	epoch := e.do(e.as, first).(*kmsg.ConsumerGroupHeartbeatResponse).MemberEpoch
	commit := commitRequest("consumer", "cold", 2)
	commit.Generation, commit.MemberID = epoch, "first"
	e.do(e.as, commit)
	secondEpoch := e.do(e.as, second).(*kmsg.ConsumerGroupHeartbeatResponse).MemberEpoch
	e.do(e.as, beat("first", epoch))
	e.noteKafka(e.as, beat("second", secondEpoch), `"ErrorCode":0`, "HeartbeatIntervalMillis", "Assignment", "MemberEpoch")
	e.noteKafka(e.as, &kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: []string{"consumer"}}, "Reconciling")
	e.noteKafka(e.as, offsetsRequest("consumer", true), `"Offset":2`)
}

func (e *era) writeShares() {
	jobs := e.createTopic(e.as, "jobs", 1, "")[0]
	var records []*kgo.Record
	for i := range 8 {
		records = append(records, keyed(fmt.Sprint("key ", i%3), fmt.Sprint("job ", i)))
	}
	e.produceTogether(jobs, kgo.NoCompression(), records...)
	letters := e.createTopic(e.as, "dlq.jobs", 1, `"errors.deadletterqueue.group.enable": "true"`)[0]

	shared := e.subscribe("shared")
	e.do(e.as, &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: []kmsg.IncrementalAlterConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: "shared",
		Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: "errors.deadletterqueue.topic.name", Value: &letters.Topic}},
	}}})
	shared.acquire(6)
	must(e.t, shared.say(accept, 0, 2), shared.say(reject, 4), shared.say(release, 1, 3, 5))
	shared.acquire(1)
	must(e.t, shared.say(release, 1))
	harness.Eventually(e.t, "the dead letter", func() bool {
		letters.Records, _ = e.read(letters, uncommitted)
		return len(letters.Records) > 0
	})

	// Offset 0 stays locked.
	ordered := e.subscribe("key_shared")
	ordered.acquire(3)
	must(e.t, ordered.say(accept, 1), ordered.say(release, 2))

	// This group's member has never fetched, so its cursor has no start yet.
	e.joinShare(&shareProgress{As: e.as, Group: "unread", Topic: jobs.Topic})
	e.noteKafka(e.as, &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: "unread"}}},
		`"StartOffset":-1`, "LeaderEpoch", "Lag")

	e.noteKafka(e.as, configsRequest(kmsg.ConfigResourceTypeGroupConfig, "shared", "errors.deadletterqueue.topic.name"), letters.Topic, aboutSettings...)
	for _, group := range []string{"shared", "key_shared"} {
		e.noteKafka(e.as, configsRequest(kmsg.ConfigResourceTypeGroupConfig, group, "quire.subscription.type"), `"Value":"`+group, aboutSettings...)
		e.noteKafka(e.as, &kmsg.ShareGroupDescribeRequest{Version: 1, GroupIDs: []string{group}}, `"jobs"`).Passing = true
		e.noteKafka(e.as, &kmsg.DescribeShareGroupOffsetsRequest{Groups: []kmsg.DescribeShareGroupOffsetsRequestGroup{{GroupID: group}}},
			`"jobs"`, "LeaderEpoch", "Lag").Passing = true
	}
}

// subscribe makes a share group that is named as its type, and joins it.
func (e *era) subscribe(kind string) *shareMember {
	e.t.Helper()
	e.send(e.as, adminAPI+"CreateSubscription", `{"subscription": {"name": %q, "topic": "jobs"}, "type": %[1]q, "position": {"earliest": true}}`, kind)
	p := &shareProgress{As: e.as, Group: kind, Topic: "jobs", Keyed: kind == "key_shared", Deliveries: map[int64]int16{}}
	e.Shares = append(e.Shares, p)
	return e.joinShare(p)
}

func (m *shareMember) acquire(records int32) {
	m.t.Helper()
	acquired := m.fetch(records)
	if maps.Copy(m.progress.Deliveries, acquired); len(acquired) != int(records) {
		m.t.Fatalf("%s acquired %v, want %d records", m.progress.Group, acquired, records)
	}
}
