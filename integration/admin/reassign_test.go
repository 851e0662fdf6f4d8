package admin

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/quiretest"
)

const (
	preferred = 0
	unclean   = 1
)

func reassignRequest(topic string, partition int32, replicas []int32) *kmsg.AlterPartitionAssignmentsRequest {
	req := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	req.Version, req.Topics = 1, []kmsg.AlterPartitionAssignmentsRequestTopic{
		{Topic: topic, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: partition, Replicas: replicas}}},
	}
	return req
}

func (b *broker) reassignWith(req *kmsg.AlterPartitionAssignmentsRequest) int16 {
	b.t.Helper()
	return only(b.t, only(b.t, harness.Do[*kmsg.AlterPartitionAssignmentsResponse](b.conn, req).Topics).Partitions).ErrorCode
}

// reassign with no replicas cancels.
func (b *broker) reassign(topic string, partition int32, replicas ...int32) int16 {
	b.t.Helper()
	return b.reassignWith(reassignRequest(topic, partition, replicas))
}

// adding returns the replicas that are being added, by topic/partition.
func (b *broker) adding() map[string][]int32 {
	b.t.Helper()
	all := map[string][]int32{}
	for _, t := range harness.Do[*kmsg.ListPartitionReassignmentsResponse](b.conn, kmsg.NewPtrListPartitionReassignmentsRequest()).Topics {
		for _, p := range t.Partitions {
			all[fmt.Sprint(t.Topic, "/", p.Partition)] = p.AddingReplicas
		}
	}
	return all
}

func (b *broker) elect(version int16, kind int8, topic string, partition int32) int16 {
	b.t.Helper()
	req := &kmsg.ElectLeadersRequest{Version: version, ElectionType: kind, TimeoutMillis: patienceMillis, Topics: []kmsg.ElectLeadersRequestTopic{
		{Topic: topic, Partitions: []int32{partition}},
	}}
	return only(b.t, only(b.t, harness.Do[*kmsg.ElectLeadersResponse](b.conn, req).Topics).Partitions).ErrorCode
}

// placement returns a partition's leader, replicas and ISR.
func (b *broker) placement(topic string, partition int32) string {
	b.t.Helper()
	p := b.topic(topic).Partitions[partition]
	return fmt.Sprint(p.Leader, p.Replicas, p.ISR)
}

func TestReassignmentOnOneBrokerAtEveryVersion(t *testing.T) {
	startEither(t).eachVersion(kmsg.AlterPartitionAssignments, func(b *broker, version int16) {
		name := b.mustCreate(topicOf(b.name("orders"), 1, 1)).Topic
		for _, c := range []struct {
			topic     string
			partition int32
			replicas  []int32
			code      *kerr.Error
		}{
			{name, 0, []int32{1}, nil},
			{name, 0, nil, kerr.NoReassignmentInProgress},
			{name, 0, []int32{}, kerr.InvalidReplicaAssignment},
			{name, 0, []int32{9}, kerr.InvalidReplicaAssignment},
			{name, 0, []int32{1, 1}, kerr.InvalidReplicaAssignment},
			{name, 7, []int32{1}, kerr.UnknownTopicOrPartition},
			{b.name("missing"), 0, []int32{1}, kerr.UnknownTopicOrPartition},
		} {
			req := reassignRequest(c.topic, c.partition, c.replicas)
			req.Version = version
			wantCode(b.t, fmt.Sprint(c), b.reassignWith(req), c.code)
		}
		want(b.t, "in progress", len(b.adding()), 0)
		want(b.t, "placement", b.placement(name, 0), "1 [1] [1]")
	})
}

func TestElectLeadersOnOneBrokerAtEveryVersion(t *testing.T) {
	startEither(t).eachVersion(kmsg.ElectLeaders, func(b *broker, version int16) {
		t, name := b.t, b.mustCreate(topicOf(b.name("orders"), 1, 1)).Topic
		wantCode(t, "preferred", b.elect(version, preferred, name, 0), kerr.ElectionNotNeeded)
		wantCode(t, "no such partition", b.elect(version, preferred, name, 7), kerr.UnknownTopicOrPartition)
		if version >= 1 {
			wantCode(t, "unclean", b.elect(version, unclean, name, 0), kerr.ElectionNotNeeded)
			wantCode(t, "no such type", b.elect(version, 5, name, 0), kerr.InvalidRequest)
		}
		all := harness.Do[*kmsg.ElectLeadersResponse](b.conn, &kmsg.ElectLeadersRequest{Version: version, TimeoutMillis: patienceMillis})
		want(t, "has topics", len(all.Topics) > 0, true)
		for _, topic := range all.Topics {
			want(t, "elections needed", len(topic.Partitions), 0)
		}
	})
}

func TestAReassignmentMovesTheOwnerAndALongerListMakesCopies(t *testing.T) {
	c := startCluster(t, 3)
	b, x, y, z := c.at(1), c.ids[0], c.ids[1], c.ids[2]
	b.mustCreate(assigned("orders", on(0, x), on(1, x)))
	must(t, writer(t, b.addr, "orders")(0, 500_000))
	wantCode(t, "moving", b.reassign("orders", 0, z), nil)
	want(t, "moved", c.at(0).placement("orders", 0), fmt.Sprint(z, []int32{z}, []int32{z}))
	want(t, "in progress", len(b.adding()), 0)

	fixed := reassignRequest("orders", 0, []int32{z, y})
	fixed.AllowReplicationFactorChange = false
	wantCode(t, "a forbidden change of factor", b.reassignWith(fixed), kerr.InvalidReplicationFactor)

	b.mustChange(allBrokers, set("quire.repair.bytes.per.second", "1"))
	wantCode(t, "raising", b.reassign("orders", 0, z, y), nil)
	want(t, "in progress", b.adding(), map[string][]int32{"orders/0": {y}})
	wantCode(t, "cancelling", b.reassign("orders", 0), nil)
	b.settleSetting("orders", "quire.write.quorum", "1")

	wantCode(t, "raising again", b.reassign("orders", 0, z, y, x), nil)
	want(t, "while copies are missing", b.placement("orders", 0), fmt.Sprint(z, []int32{z, y, x}, []int32{z}))
	b.mustChange(allBrokers, unset("quire.repair.bytes.per.second"))
	harness.Eventually(t, "the copies are made", func() bool {
		return len(b.adding()) == 0 && b.placement("orders", 0) == fmt.Sprint(z, []int32{z, y, x}, []int32{z, y, x})
	})
	b.settleSetting("orders", "quire.write.quorum", "3")
	must(t, writer(t, b.addr, "orders")(0, 1))
}

func TestTheListOutlivesARestartAndAnElectionRestoresItsFirstBroker(t *testing.T) {
	c := startCluster(t, 3, quiretest.Set("auto.leader.rebalance.enable", "false"))
	b, x, z := c.at(0), c.ids[0], c.ids[2]
	b.mustCreate(topicOf("orders", 1, 2))
	list := []int32{z, x}
	wantCode(t, "moving", b.reassign("orders", 0, list...), nil)
	must(t, writer(t, b.addr, "orders")(0, 1))

	c.nodes[z].Restart()
	harness.Eventually(t, "the second of the list leads", func() bool { return b.placement("orders", 0) == fmt.Sprint(x, list, list) })
	wantCode(t, "unclean", b.elect(2, unclean, "orders", 0), kerr.ElectionNotNeeded)
	wantCode(t, "preferred", b.elect(2, preferred, "orders", 0), nil)
	want(t, "leader", c.at(1).topic("orders").Partitions[0].Leader, z)
	wantCode(t, "again", b.elect(2, preferred, "orders", 0), kerr.ElectionNotNeeded)
	must(t, writer(t, b.addr, "orders")(0, 1))
}

func TestCancellingAMoveLeavesAFactorThatWasRaisedOtherwise(t *testing.T) {
	const quorum = "quire.write.quorum"
	c := startCluster(t, 3)
	b, x, y, z := c.at(1), c.ids[0], c.ids[1], c.ids[2]
	b.mustChange(allBrokers, set("quire.repair.bytes.per.second", "1"))
	for topic, raise := range map[string]change{"set": set(quorum, "3"), "default": unset(quorum)} {
		b.mustCreate(topicOf(topic, 1, -1, quorum, "1"))
		must(t, writer(t, b.addr, topic)(0, 500_000))
		b.mustChange(topicNamed(topic), raise)
		wantCode(t, "moving", b.reassign(topic, 0, z, y, x), nil)
		wantCode(t, "cancelling", b.reassign(topic, 0), kerr.NoReassignmentInProgress)
		want(t, "in progress", len(b.adding()), 0)
		b.settleSetting(topic, quorum, "3")
	}
}
