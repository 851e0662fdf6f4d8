package records

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

// assign gives partition 0 to a broker, and waits until the topic's own broker knows.
func (tp *topic) assign(leader int32) {
	tp.t.Helper()
	req := kmsg.NewPtrAlterPartitionAssignmentsRequest()
	req.Topics = []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: tp.name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Replicas: []int32{leader}}},
	}}
	resp := harness.Do[*kmsg.AlterPartitionAssignmentsResponse](tp.conn, req)
	wantCode(tp.t, "reassigning", resp.Topics[0].Partitions[0].ErrorCode, nil)
	harness.Eventually(tp.t, "the partition to move", func() bool { return tp.metadata().Partitions[0].Leader == leader })
}

// In a cluster, a client can hear that a broker leads a partition before that broker does.
func TestASecondBatchCannotOvertakeAFirstThatCameTooEarly(t *testing.T) {
	t.Parallel()
	addr := harness.StartCluster(t, harness.ClusterOptions{
		Roles: []string{harness.AllRoles, "broker"}, Args: []string{"--set", "quire.node.timeout.ms=60000"},
	}).Nodes[0].Addr()
	b := &broker{t: t, addr: addr, conn: harness.Dial(t, addr)}
	wantOrder := func(tp *topic, id int64, offset int64) {
		t.Helper()
		tp.refuse("the second batch", counted(2, from(id, 0, 2)), kerr.OutOfOrderSequenceNumber)
		tp.appendAt(offset, counted(2, from(id, 0, 0)))
		tp.appendAt(offset+2, counted(2, from(id, 0, 2)))
	}

	id, other := b.newProducerID(), b.newProducerID()
	(&topic{broker: b, name: "orders"}).refuse("the first batch", counted(2, from(id, 0, 0)), kerr.UnknownTopicOrPartition)
	tp := b.createNamedTopic("orders", 1)
	tp.assign(1)
	wantOrder(tp, id, 0)
	tp.appendAt(4, counted(1, from(other, 0, 2)))

	for i, version := range []int16{12, 13} {
		id := b.newProducerID()
		tp.assign(2)
		first := tp.produceWith(tp.produceRequest(version, counted(2, from(id, 0, 0))))[0]
		wantCode(t, fmt.Sprint("the first batch at version ", version), first.ErrorCode, kerr.NotLeaderForPartition)
		tp.assign(1)
		wantOrder(tp, id, int64(5+4*i))
	}
}

// So Kafka does, and a lone node cannot be behind its clients.
func TestALoneNodeForgetsABatchForAnUnknownTopic(t *testing.T) {
	b := start(t)
	id := b.newProducerID()
	(&topic{broker: b, name: "orders"}).refuse("the first batch", counted(2, from(id, 0, 0)), kerr.UnknownTopicOrPartition)
	b.createNamedTopic("orders", 1).appendAt(0, counted(2, from(id, 0, 2)))
}
