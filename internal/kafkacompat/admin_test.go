package kafkacompat

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/auth"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/raftmeta/metatest"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/topicadmin"
)

// adminCluster is the metadata of several nodes, seen from the first of them.
type adminCluster struct {
	*Broker
	t    *testing.T
	call *protocol.Call
}

func newAdminCluster(t *testing.T, brokers ...int32) adminCluster {
	t.Helper()
	defaults, err := settings.NewBroker(nil)
	if err != nil {
		t.Fatal(err)
	}
	b := &Broker{meta: metatest.New(t), nodeID: brokers[0], settings: defaults, log: zap.NewNop()}
	b.guard = auth.NewGuard(false, b.meta.View, auth.NewAudit(nil))
	c := adminCluster{b, t, &protocol.Call{Listener: "PLAINTEXT"}}
	for _, id := range brokers {
		c.register(&metapb.Node{Id: id, Broker: true, Bookie: uint64(id), Listeners: []*metapb.Listener{{Name: "PLAINTEXT", Host: "localhost", Port: id}}})
	}
	return c
}

func (c adminCluster) register(node *metapb.Node) {
	c.t.Helper()
	if _, err := c.meta.Register(c.t.Context(), node); err != nil {
		c.t.Fatal(err)
	}
}

func (c adminCluster) create(name string, factor int16, assignment ...[]int32) int16 {
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: topicadmin.UseDefault, ReplicationFactor: factor}
	for i, replicas := range assignment {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: replicas})
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Topics = append(req.Topics, topic)
	return c.createTopics(c.t.Context(), c.call, req).Topics[0].ErrorCode
}

func (c adminCluster) describe(topic kmsg.MetadataRequestTopic) kmsg.MetadataResponseTopic {
	return c.metadata(c.t.Context(), c.call, &kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{topic}}).Topics[0]
}

func (c adminCluster) replicas(name string) (all [][]int32) {
	for _, p := range c.describe(kmsg.MetadataRequestTopic{Topic: &name}).Partitions {
		if p.Leader != p.Replicas[0] || !slices.Equal(p.ISR, p.Replicas) {
			c.t.Errorf("the leader or the ISR is at odds with the replicas: %+v", p)
		}
		all = append(all, p.Replicas)
	}
	return all
}

func TestReplicasAreAsAssignedOrElseTheOwnerAndTheBrokersNextInLine(t *testing.T) {
	c := newAdminCluster(t, 2, 5, 9)
	c.register(&metapb.Node{Id: 3, Bookie: 3})

	if code := c.create("orders", topicadmin.UseDefault, []int32{2, 9}, []int32{9, 5}); code != 0 {
		t.Fatal(kerr.ErrorForCode(code))
	}
	grow := func(replicas ...int32) int16 {
		return c.createPartitions(t.Context(), c.call, &kmsg.CreatePartitionsRequest{TimeoutMillis: 60_000, Topics: []kmsg.CreatePartitionsRequestTopic{
			{Topic: "orders", Count: 3, Assignment: []kmsg.CreatePartitionsRequestTopicAssignment{{Replicas: replicas}}},
		}}).Topics[0].ErrorCode
	}
	for what, code := range map[string]int16{
		"lists of unequal length":   c.create("uneven", topicadmin.UseDefault, []int32{2, 9}, []int32{9}),
		"a node that is no broker":  c.create("bookie", topicadmin.UseDefault, []int32{3}),
		"growth with another count": grow(5),
	} {
		if code != kerr.InvalidReplicaAssignment.Code {
			t.Errorf("%s: got %v", what, kerr.ErrorForCode(code))
		}
	}
	if code := grow(5, 2); code != 0 {
		t.Fatal(kerr.ErrorForCode(code))
	}
	if got, want := fmt.Sprint(c.replicas("orders")), "[[2 9] [9 5] [5 2]]"; got != want {
		t.Errorf("assigned replicas are %s, want %s", got, want)
	}
	if code := c.create("plain", 2); code != 0 || !slices.Contains([]string{"[[2 5]]", "[[5 9]]", "[[9 2]]"}, fmt.Sprint(c.replicas("plain"))) {
		t.Errorf("without an assignment: %v, %v", kerr.ErrorForCode(code), c.replicas("plain"))
	}
	if code := c.create("wide", 4); code != 0 || len(c.replicas("wide")[0]) != 3 {
		t.Errorf("four copies on four bookies and three brokers: %v, %v", kerr.ErrorForCode(code), c.replicas("wide"))
	}
}

func TestDefaultReplicationFactorFollowsTheClusterAsItGrows(t *testing.T) {
	c := newAdminCluster(t, 1)
	c.create("default", topicadmin.UseDefault)
	c.create("single", 1)
	c.register(&metapb.Node{Id: 2, Broker: true, Bookie: 2})
	c.register(&metapb.Node{Id: 3, Broker: true, Bookie: 3})
	if got, want := fmt.Sprint(c.replicas("default"), c.replicas("single")), "[[1 2 3]] [[1]]"; got != want {
		t.Errorf("replicas are %s, want %s", got, want)
	}
}

func TestSystemTopicCannotBeReachedByItsID(t *testing.T) {
	c := newAdminCluster(t, 1)
	shards, err := c.meta.CreateTopic(t.Context(), raftmeta.TopicSpec{Namespace: raftmeta.SystemNamespace, Name: raftmeta.GroupShardsTopic, Partitions: 1})
	if err != nil {
		t.Fatal(err)
	}
	if got := c.describe(kmsg.MetadataRequestTopic{TopicID: shards.ID()}); got.ErrorCode != kerr.UnknownTopicID.Code || got.Topic != nil {
		t.Errorf("Metadata gives %+v", got)
	}
	req := kmsg.NewPtrDeleteTopicsRequest()
	req.Version, req.Topics = 6, []kmsg.DeleteTopicsRequestTopic{{TopicID: shards.ID()}}
	if got := c.deleteTopics(t.Context(), c.call, req).Topics[0]; got.ErrorCode != kerr.UnknownTopicID.Code || got.Topic != nil {
		t.Errorf("DeleteTopics gives %+v", got)
	}
}

func TestReplacingATopicsSettingsLowersItsFactorOnlyByName(t *testing.T) {
	c := newAdminCluster(t, 1, 2, 3, 4)
	c.create("orders", 3)
	replace := func(name, value string, wantFactor int) {
		t.Helper()
		code := c.alterConfigs(t.Context(), c.call, &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
			ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "orders",
			Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: name, Value: &value}},
		}}}).Resources[0].ErrorCode
		if got := len(c.replicas("orders")[0]); code != 0 || got != wantFactor {
			t.Fatalf("%s=%s gives %v and a factor of %d, want %d", name, value, kerr.ErrorForCode(code), got, wantFactor)
		}
	}
	replace(settings.WriteQuorum, "4", 4)
	replace("retention.ms", "1000", 4)
	replace(settings.WriteQuorum, "2", 2)
	replace("retention.ms", "2000", 3)
}
