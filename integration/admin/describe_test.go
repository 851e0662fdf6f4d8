package admin

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/quiretest"
)

type dirTopic = kmsg.DescribeLogDirsRequestTopic

func (b *broker) logDir(version int16, topics []dirTopic) kmsg.DescribeLogDirsResponseDir {
	b.t.Helper()
	req := &kmsg.DescribeLogDirsRequest{Version: version, Topics: topics}
	return only(b.t, harness.Do[*kmsg.DescribeLogDirsResponse](b.conn, req).Dirs)
}

// kilobytes returns the sizes of a topic's partitions in a directory, rounded down to drop the headers.
func kilobytes(dir kmsg.DescribeLogDirsResponseDir, topic string) map[int32]int64 {
	sizes := map[int32]int64{}
	for _, t := range dir.Topics {
		for _, p := range t.Partitions {
			if t.Topic == topic {
				sizes[p.Partition] = p.Size / 1000
			}
		}
	}
	return sizes
}

func TestDescribeLogDirsAtEveryVersion(t *testing.T) {
	startEither(t).eachVersion(kmsg.DescribeLogDirs, func(b *broker, version int16) {
		t, name := b.t, b.mustCreate(topicOf(b.name("orders"), 2, 1)).Topic
		write := writer(t, b.addr, name)
		must(t, write(0, 5000))
		must(t, write(1, 2000))
		all := b.logDir(version, nil)
		want(t, "sizes", kilobytes(all, name), map[int32]int64{0: 5, 1: 2})
		want(t, "has an absolute path", filepath.IsAbs(all.Dir), true)
		want(t, "has space", all.UsableBytes > 0 && all.TotalBytes > all.UsableBytes, version >= 4)
		some := b.logDir(version, []dirTopic{{Topic: name, Partitions: []int32{1, 1, 7}}, {Topic: "missing", Partitions: []int32{0}}})
		want(t, "partitions asked for", only(t, only(t, some.Topics).Partitions).Partition, 1)
		want(t, "topics for an empty list", len(b.logDir(version, []dirTopic{}).Topics), 0)
	})
}

func TestSizesCountClosedAndOpenLedgersOnEveryListedReplica(t *testing.T) {
	c := startCluster(t, 3, quiretest.MaxDiskBytes(64<<20))
	b := c.at(0)
	b.mustCreate(topicOf("orders", 3, 2))
	write := writer(t, b.addr, "orders")
	for partition := range int32(3) {
		must(t, write(partition, 10_000))
	}
	first := b.topic("orders").Partitions[0].Replicas
	wantCode(t, "moving", b.reassign("orders", 0, first[1], first[0]), nil)
	must(t, writer(t, b.addr, "orders")(0, 5000))

	for id, each := range c.brokers {
		wanted := map[int32]int64{}
		for _, p := range b.topic("orders").Partitions {
			if slices.Contains(p.Replicas, id) {
				wanted[p.Partition] = []int64{15, 10, 10}[p.Partition]
			}
		}
		dir := each.logDir(5, nil)
		want(t, fmt.Sprint("sizes on broker ", id), kilobytes(dir, "orders"), wanted)
		want(t, "total bytes", dir.TotalBytes, 64<<20)
	}
}

func TestAReplicaCanBeMovedOnlyToTheDirectoryThatItIsIn(t *testing.T) {
	startEither(t).eachVersion(kmsg.AlterReplicaLogDirs, func(b *broker, version int16) {
		name, here := b.mustCreate(topicOf(b.name("orders"), 1, 1)).Topic, b.logDir(4, []dirTopic{}).Dir
		must(b.t, writer(b.t, b.addr, name)(0, 1))
		move := func(dir string, partition int32) int16 {
			req := &kmsg.AlterReplicaLogDirsRequest{Version: version, Dirs: []kmsg.AlterReplicaLogDirsRequestDir{
				{Dir: dir, Topics: []kmsg.AlterReplicaLogDirsRequestDirTopic{{Topic: name, Partitions: []int32{partition}}}},
			}}
			return only(b.t, only(b.t, harness.Do[*kmsg.AlterReplicaLogDirsResponse](b.conn, req).Topics).Partitions).ErrorCode
		}
		wantCode(b.t, "here", move(here, 0), nil)
		wantCode(b.t, "elsewhere", move("/elsewhere", 0), kerr.LogDirNotFound)
		wantCode(b.t, "no such partition", move(here, 7), kerr.UnknownTopicOrPartition)
	})
}

func TestDescribeTopicPartitionsGivesAPageAtATime(t *testing.T) {
	type cursor = kmsg.DescribeTopicPartitionsRequestCursor
	b := startEither(t)
	b.mustCreate(topicOf(b.name("a"), 3, 1))
	b.mustCreate(topicOf(b.name("c"), 2, 1))
	for _, c := range []struct {
		limit  int32
		from   *cursor
		topics string
		want   string
	}{
		{9, nil, "c a b a", "a:0[0 1 2] b:3[] c:0[0 1]"},
		{2, nil, "a c", "a:0[0 1] next a/2"},
		{3, nil, "a b", "a:0[0 1 2] next b/0"},
		{0, nil, "a", "a:0[0] next a/1"},
		{2, &cursor{Topic: b.name("a"), Partition: 2}, "a c", "a:0[2] c:0[0] next c/1"},
		{2, &cursor{Topic: b.name("a"), Partition: 9}, "a c", "a:0[] c:0[0 1]"},
		{1, &cursor{Topic: b.name("b"), Partition: 1}, "", "c:0[0] next c/1"},
		{9, &cursor{Topic: b.name("c")}, "a", "a:42[]"},
		{9, &cursor{Topic: b.name("a"), Partition: -1}, "a", "a:42[]"},
		{9, nil, "?", "?:17[]"},
	} {
		req := &kmsg.DescribeTopicPartitionsRequest{ResponsePartitionLimit: c.limit, Cursor: c.from}
		for name := range strings.FieldsSeq(c.topics) {
			req.Topics = append(req.Topics, kmsg.DescribeTopicPartitionsRequestTopic{Topic: b.name(name)})
		}
		resp := harness.Do[*kmsg.DescribeTopicPartitionsResponse](b.conn, req)
		var got []string
		for _, topic := range resp.Topics {
			var indexes []int32
			for _, p := range topic.Partitions {
				indexes = append(indexes, p.Partition)
				want(t, "leader, replicas and ISR", fmt.Sprint(p.LeaderID, p.Replicas, p.ISR), "1 [1] [1]")
			}
			got = append(got, fmt.Sprintf("%s:%d%v", strings.TrimPrefix(*topic.Topic, b.prefix), topic.ErrorCode, indexes))
		}
		if next := resp.NextCursor; next != nil {
			got = append(got, fmt.Sprintf("next %s/%d", strings.TrimPrefix(next.Topic, b.prefix), next.Partition))
		}
		want(t, "page", strings.Join(got, " "), c.want)
	}
}

func (b *broker) quorum(version int16, topic string) kmsg.DescribeQuorumResponseTopicPartition {
	b.t.Helper()
	req := &kmsg.DescribeQuorumRequest{Version: version, Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: topic, Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{}}},
	}}
	return only(b.t, only(b.t, harness.Do[*kmsg.DescribeQuorumResponse](b.conn, req).Topics).Partitions)
}

func TestDescribeQuorumAtEveryVersion(t *testing.T) {
	startEither(t).eachVersion(kmsg.DescribeQuorum, func(b *broker, version int16) {
		t, before := b.t, b.quorum(version, "__cluster_metadata")
		b.mustCreate(topicOf(b.name("orders"), 1, 1))
		after := b.quorum(version, "__cluster_metadata")
		voter := only(t, after.CurrentVoters)
		want(t, "leader and voter", []int32{after.LeaderID, voter.ReplicaID}, []int32{1, 1})
		want(t, "has a term", after.LeaderEpoch > 0, true)
		want(t, "has committed more", after.HighWatermark > before.HighWatermark && voter.LogEndOffset >= after.HighWatermark, true)
		want(t, "has times", voter.LastFetchTimestamp > 0 && voter.LastCaughtUpTimestamp > 0, version >= 1)
		wantCode(t, "another topic", b.quorum(version, "orders").ErrorCode, kerr.UnknownTopicOrPartition)
	})
}

func TestEveryBrokerTellsOfVotersAndObserversAsTheLeaderSeesThem(t *testing.T) {
	c := harness.StartCluster(t, harness.ClusterOptions{Roles: []string{harness.AllRoles, harness.AllRoles, harness.AllRoles, "broker"}})
	// progress lists the voters and then the observers, with a + for each that has all that is committed.
	progress := func(b *broker) (shown string) {
		q := b.quorum(2, "__cluster_metadata")
		for _, group := range [][]kmsg.DescribeQuorumResponseTopicPartitionReplicaState{q.CurrentVoters, q.Observers} {
			for _, r := range group {
				shown += fmt.Sprint(r.ReplicaID, map[bool]string{true: "+", false: "-"}[r.LogEndOffset >= q.HighWatermark])
			}
			shown += "|"
		}
		return shown
	}
	for _, node := range c.Nodes {
		b := connect(t, node.Addr())
		harness.Eventually(t, "all have caught up", func() bool { return progress(b) == "1+2+3+|4+|" })
	}
	diskless := connect(t, c.Node(4).Addr())
	want(t, "a diskless broker's space", diskless.logDir(5, nil).TotalBytes, -1)

	leader := diskless.quorum(2, "__cluster_metadata").LeaderID
	c.Node(leader).Kill()
	lagging := strings.Replace("1+2+3+|4+|", fmt.Sprint(leader, "+"), fmt.Sprint(leader, "-"), 1)
	harness.Eventually(t, "the dead leader lags behind a new one", func() bool { return progress(diskless) == lagging })
}

func TestACLRequestsSayThatSecurityIsDisabled(t *testing.T) {
	const anything = 1
	b := startEither(t)
	b.eachVersion(kmsg.DescribeACLs, func(b *broker, version int16) {
		req := &kmsg.DescribeACLsRequest{Version: version, ResourceType: anything, ResourcePatternType: anything, Operation: anything, PermissionType: anything}
		wantCode(b.t, "describe", harness.Do[*kmsg.DescribeACLsResponse](b.conn, req).ErrorCode, kerr.SecurityDisabled)
	})
	create := &kmsg.CreateACLsRequest{Version: 3, Creations: []kmsg.CreateACLsRequestCreation{{
		ResourceType: kmsg.ACLResourceTypeTopic, ResourceName: b.name("orders"), ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: "User:a", Host: "*", Operation: kmsg.ACLOperationRead, PermissionType: kmsg.ACLPermissionTypeAllow,
	}}}
	wantCode(t, "create", only(t, harness.Do[*kmsg.CreateACLsResponse](b.conn, create).Results).ErrorCode, kerr.SecurityDisabled)
	remove := &kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{{
		ResourceType: anything, ResourceName: new(b.name("orders")), ResourcePatternType: anything, Operation: anything, PermissionType: anything,
	}}}
	wantCode(t, "delete", only(t, harness.Do[*kmsg.DeleteACLsResponse](b.conn, remove).Results).ErrorCode, kerr.SecurityDisabled)
}
