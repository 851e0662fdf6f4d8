package admin

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/quiretest"
)

// cluster is a connection to each of several brokers, by id.
type cluster struct {
	t       *testing.T
	ids     []int32
	brokers map[int32]*broker
	nodes   map[int32]*quiretest.Node
}

func startCluster(t *testing.T, size int, opts ...quiretest.Option) cluster {
	t.Helper()
	c := cluster{t: t, brokers: map[int32]*broker{}, nodes: map[int32]*quiretest.Node{}}
	// On a busy machine the default would take a slow node for a dead one, and move its partitions.
	for _, node := range quiretest.StartCluster(t, size, append(opts, quiretest.Set("quire.node.timeout.ms", "20000"))...) {
		b := connect(t, node.Addr())
		id := b.metadata(metadataRequest(12)).ControllerID
		c.ids, c.brokers[id], c.nodes[id] = append(c.ids, id), b, node
	}
	return c
}

// at returns the i-th broker that was started.
func (c cluster) at(i int) *broker { return c.brokers[c.ids[i]] }

// writer returns a function that writes one uncompressed record of that size to a partition.
func writer(t *testing.T, addr, topic string) func(partition int32, bytes int) error {
	t.Helper()
	ctx, client := newClient(t, addr, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DisableIdempotentWrite(),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))
	return func(partition int32, bytes int) error {
		return client.ProduceSync(ctx, &kgo.Record{Topic: topic, Partition: partition, Value: make([]byte, bytes)}).FirstErr()
	}
}

func TestDynamicSettingsBeatThoseOfTheStartAndSurviveARestart(t *testing.T) {
	const name = "message.max.bytes"
	node := quiretest.Start(t, quiretest.Set(name, "4000"))
	b := connect(t, node.Addr())
	b.mustCreate(topicOf("orders", 1, 1, "max.message.bytes", "1000"))
	b.mustChange(allBrokers, set(name, "3000"), changeOf(opAppend, "log.cleanup.policy", "compact"), set("quire.scrub.bytes.per.second", "0"))
	b.mustChange(brokerOne, set(name, "2000"), changeOf(opSubtract, "log.cleanup.policy", "delete"))
	b.mustChange(groupNamed("readers"), set("consumer.heartbeat.interval.ms", "6000"))

	node.Restart()
	b = connect(t, node.Addr())
	b.settleSources(topicNamed("orders"), "max.message.bytes", "1000 from 1; max.message.bytes=1000 from 1; "+
		name+"=2000 from 2; "+name+"=3000 from 3; "+name+"=4000 from 4; "+name+"=1048588 from 5")
	b.settleSources(brokerOne, "log.cleanup.policy",
		"compact from 2; log.cleanup.policy=compact from 2; log.cleanup.policy=delete,compact from 3; log.cleanup.policy=delete from 5")
	want(t, "the group's", strings.HasPrefix(b.sources(groupNamed("readers"), "consumer.heartbeat.interval.ms"), "6000 from 8"), true)

	wantCode(t, "replacing the defaults", b.replace(2, allBrokers, "log.retention.ms", "5"), nil)
	want(t, "defaults", len(b.settings(describeRequest(4, allBrokers.kind, allBrokers.name))), 1)
	b.settleSetting("orders", "retention.ms", "5")
}

func TestOnlyWhatKafkaLetsChangeIsNotReadOnly(t *testing.T) {
	b := start(t)
	for name, c := range b.settings(describeRequest(4, brokerOne.kind, brokerOne.name)) {
		if c.Value != nil {
			req := brokerOne.changing(set(name, *c.Value))
			req.ValidateOnly = true
			code := only(t, harness.Do[*kmsg.IncrementalAlterConfigsResponse](b.conn, req).Resources).ErrorCode
			want(t, name+" is refused", code != 0, c.ReadOnly)
		}
	}
}

func TestLimitsOnConnectionsChangeWithoutARestart(t *testing.T) {
	b := start(t)
	b.mustChange(allBrokers, set("max.connections.per.ip", "1"))
	harness.Dial(t, b.addr).ExpectClosed()
	b.mustChange(allBrokers, set("max.connections.per.ip.overrides", "[::1]:0, 127.0.0.1:5"), set("max.connections", "2"))
	connect(t, b.addr).versions()

	// The third client's change can come after the second's only if it had to wait.
	const name = "log.retention.ms"
	waiting, late := connect(t, b.addr), allBrokers.changing(set(name, "2"))
	waiting.conn.Send(late)
	for range 20 {
		b.mustChange(allBrokers, set(name, "1"), set("log.roll.ms", "1"))
		b.mustChange(allBrokers, unset("log.roll.ms"))
	}
	b.mustChange(allBrokers, unset("max.connections"))
	waiting.conn.Receive(late)
	b.settleSources(allBrokers, name, "2 from 3; "+name+"=2 from 3")
}

func TestNewConnectionsAreHeldToTheirRate(t *testing.T) {
	b := start(t)
	b.mustChange(allBrokers, set("max.connection.creation.rate", "20"))
	began := time.Now()
	for range 12 {
		connect(t, b.addr).versions()
	}
	if took := time.Since(began); took < 400*time.Millisecond {
		t.Errorf("12 connections at 20 a second took %v", took)
	}
}

func TestEveryBrokerActsOnAChangeInItsVeryNextRequest(t *testing.T) {
	c := startCluster(t, 3)
	c.at(0).mustCreate(assigned("orders", on(0, c.ids[0]), on(1, c.ids[1]), on(2, c.ids[2])))
	write := writer(t, c.at(0).addr, "orders")
	for round := range 12 {
		limit := []string{"1000", "5000"}[round%2]
		c.at(round%3).mustChange(allBrokers, set("message.max.bytes", limit))
		for i := range int32(3) {
			if err := write((i+int32(round)+1)%3, 2000); errors.Is(err, kerr.MessageTooLarge) != (limit == "1000") {
				t.Fatalf("round %d, with a limit of %s: got %v", round, limit, err)
			}
		}
	}
	c.at(1).mustChange(resource{kmsg.ConfigResourceTypeBroker, fmt.Sprint(c.ids[1])}, set("message.max.bytes", "1000"))
	want(t, "refused by one broker alone", []bool{write(0, 2000) != nil, write(1, 2000) != nil}, []bool{false, true})
}

// race sends the i-th request on a connection of its own to the brokers in turn, all before any reply is read.
func (c cluster) race(requests ...*kmsg.IncrementalAlterConfigsRequest) (codes []int16) {
	c.t.Helper()
	conns := make([]*harness.Conn, len(requests))
	for i := range conns {
		conns[i] = harness.Dial(c.t, c.at(i%len(c.ids)).addr)
	}
	for i, req := range requests {
		conns[i].Send(req)
	}
	for i, req := range requests {
		codes = append(codes, only(c.t, conns[i].Receive(req).(*kmsg.IncrementalAlterConfigsResponse).Resources).ErrorCode)
		conns[i].Close()
	}
	return codes
}

func TestConcurrentAltersLoseNothingAndNeverCombineIntoAnInvalidWhole(t *testing.T) {
	const list, appends = "leader.replication.throttled.replicas", 24
	c := startCluster(t, 3)
	b, topic := c.at(0), topicNamed("orders")
	b.mustCreate(topicOf(topic.name, 1, 1))
	var requests []*kmsg.IncrementalAlterConfigsRequest
	for i := range appends {
		requests = append(requests, topic.changing(changeOf(opAppend, list, fmt.Sprint(i, ":1"))))
	}
	want(t, "codes", c.race(requests...), make([]int16, appends))
	want(t, "items", len(strings.Split(*b.topicSettings(topic.name)[list].Value, ",")), appends)

	group := groupNamed("readers")
	want(t, "codes", c.race(group.changing(set("consumer.session.timeout.ms", "50000")), group.changing(set("consumer.heartbeat.interval.ms", "6000")),
		group.changing(set("consumer.assignment.interval.ms", "7"))), make([]int16, 3))
	described := b.settings(describeRequest(4, group.kind, group.name))
	for _, name := range []string{"consumer.session.timeout.ms", "consumer.heartbeat.interval.ms", "consumer.assignment.interval.ms"} {
		want(t, name+"'s source", described[name].Source, kmsg.ConfigSourceGroupConfig)
	}

	for _, pair := range []struct {
		low, high resource
		prefix    string
	}{{topic, topic, ""}, {allBrokers, allBrokers, "log.cleaner."}, {brokerOne, allBrokers, "log.cleaner."}} {
		least, most := pair.prefix+"min.compaction.lag.ms", pair.prefix+"max.compaction.lag.ms"
		for range 5 {
			codes := c.race(pair.low.changing(set(least, "20")), pair.high.changing(set(most, "10")))
			if slices.Sort(codes); codes[0] != 0 || codes[1] == 0 {
				t.Fatalf("%v: want exactly one of two conflicting changes made, got the codes %v", pair, codes)
			}
			b.mustChange(pair.low, unset(least))
			b.mustChange(pair.high, unset(most))
		}
	}
}

func TestQuiresOwnTopicSettings(t *testing.T) {
	const quorum, ensemble = "quire.write.quorum", "quire.ensemble.size"
	b := startCluster(t, 3).at(1)
	factor := func() int { return len(b.topic("orders").Partitions[0].Replicas) }
	for _, c := range []struct {
		topic newTopic
		code  *kerr.Error
	}{
		{topicOf("orders", 1, 3, quorum, "2"), kerr.InvalidConfig},
		{topicOf("orders", 1, -1, quorum, "4"), kerr.InvalidReplicationFactor},
		{topicOf("orders", 1, -1, quorum, "0"), kerr.InvalidConfig},
		{topicOf("orders", 1, -1, ensemble, "4"), kerr.InvalidConfig},
		{topicOf("orders", 1, -1, quorum, "2", ensemble, "3"), nil},
	} {
		wantCode(t, "creating", only(t, b.create(createRequest(7, c.topic))).ErrorCode, c.code)
	}
	want(t, "replication factor", factor(), 2)
	b.settleSources(topicNamed("orders"), ensemble, "3 from 1; "+ensemble+"=3 from 1")
	must(t, writer(t, b.addr, "orders")(0, 10))

	b.mustChange(topicNamed("orders"), set(quorum, "1"))
	want(t, "lowered", factor(), 1)
	b.mustChange(topicNamed("orders"), unset(quorum))
	want(t, "back at the default", factor(), 3)
	harness.Eventually(t, "the old record has three copies", func() bool { return len(b.topic("orders").Partitions[0].ISR) == 3 })
}
