package admin

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/quiretest"
)

func hostPort(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }

func topicNames(resp *kmsg.MetadataResponse) []string {
	var names []string
	for _, topic := range resp.Topics {
		names = append(names, *topic.Topic)
	}
	return names
}

func TestMetadataAtEveryVersion(t *testing.T) {
	startEither(t).eachVersion(kmsg.Metadata, func(b *broker, version int16) {
		t, name := b.t, b.name("orders")
		created := b.mustCreate(topicOf(name, 2, 1))
		req := metadataRequest(version, name, name)
		req.IncludeClusterAuthorizedOperations, req.IncludeTopicAuthorizedOperations = true, true
		resp := b.metadata(req)

		node, topic := only(t, resp.Brokers), only(t, resp.Topics)
		want(t, "address", hostPort(node.Host, node.Port), b.addr)
		want(t, "rack", node.Rack, nil)
		wantCode(t, "topic", topic.ErrorCode, nil)
		want(t, "name", *topic.Topic, name)
		want(t, "internal", topic.IsInternal, false)
		want(t, "partitions", len(topic.Partitions), 2)
		for _, p := range topic.Partitions {
			wantCode(t, "partition", p.ErrorCode, nil)
			want(t, "leader, replicas and ISR", slices.Concat([]int32{p.Leader}, p.Replicas, p.ISR), []int32{1, 1, 1})
			want(t, "has a leader epoch", p.LeaderEpoch == 0, version >= 7)
		}
		want(t, "has a cluster id", resp.ClusterID != nil && len(*resp.ClusterID) == 22, version >= 2)
		want(t, "has topic operations", topic.AuthorizedOperations == allTopicOperations, version >= 8)
		want(t, "has cluster operations", resp.AuthorizedOperations == allClusterOperations, version >= 8 && version <= 10)
		want(t, "has the topic's id", topic.TopicID == created.TopicID, version >= 10)
	})
}

func TestUnsetFieldsHaveKafkasDefaultsAndNotZero(t *testing.T) {
	b := startEither(t)
	name := b.name("orders")
	b.mustCreate(topicOf(name, 1, 1))

	resp := b.metadata(metadataRequest(10, name))
	want(t, "cluster operations", resp.AuthorizedOperations, operationsNotAsked)
	want(t, "topic operations", only(t, resp.Topics).AuthorizedOperations, operationsNotAsked)
	want(t, "described cluster's operations", b.describeCluster(2, 1, false).ClusterAuthorizedOperations, operationsNotAsked)

	refused := only(t, b.create(createRequest(7, topicOf(name, 1, 1))))
	want(t, "refused topic's partitions", refused.NumPartitions, -1)
	want(t, "refused topic's factor", refused.ReplicationFactor, -1)

	producer := b.initProducer(5, new(""), -1, -1)
	want(t, "refused producer's id", producer.ProducerID, -1)
	want(t, "refused producer's epoch", producer.ProducerEpoch, -1)
}

func TestControllerIsABrokerOfTheSameReply(t *testing.T) {
	b := connect(t, harness.StartProcess(t, "--node-id", "7", "--rack", "east").Addr())
	for _, version := range []int16{1, 13} {
		resp := b.metadata(metadataRequest(version))
		node := only(t, resp.Brokers)
		want(t, "controller and broker", []int32{resp.ControllerID, node.NodeID}, []int32{7, 7})
		want(t, "rack", node.Rack, new("east"))
	}
	cluster := b.describeCluster(2, 1, false)
	want(t, "controller and broker", []int32{cluster.ControllerID, only(t, cluster.Brokers).NodeID}, []int32{7, 7})
}

func TestEachListenerGivesItsOwnAdvertisedAddress(t *testing.T) {
	const mapped = "localhost:29999" // only ever read, never dialled
	ready := harness.Launch(t, nil, "serve", "--log-format", "json", "--http-listen", "127.0.0.1:0", "--cluster-listen", "127.0.0.1:0",
		"--kafka-listen", "INSIDE://127.0.0.1:0", "--kafka-listen", "OUTSIDE://127.0.0.1:0",
		"--kafka-advertise", "OUTSIDE://"+mapped).AwaitReady()
	want(t, "listeners", len(ready.Kafka), 2)
	for _, listener := range ready.Kafka {
		name, bound, _ := strings.Cut(listener, "://")
		advertised := map[string]string{"INSIDE": bound, "OUTSIDE": mapped}[name]
		b := connect(t, bound)

		node := only(t, b.metadata(metadataRequest(13)).Brokers)
		want(t, name+" in Metadata", hostPort(node.Host, node.Port), advertised)
		described := only(t, b.describeCluster(2, 1, false).Brokers)
		want(t, name+" in DescribeCluster", hostPort(described.Host, described.Port), advertised)
		find := kmsg.NewPtrFindCoordinatorRequest()
		find.CoordinatorKey = "group"
		coordinator := harness.Do[*kmsg.FindCoordinatorResponse](b.conn, find)
		want(t, name+" in FindCoordinator", hostPort(coordinator.Host, coordinator.Port), advertised)
	}
}

func TestMetadataVersionZeroRightBehindApiVersionsIsAnswered(t *testing.T) {
	b := startEither(t)
	probe, metadata := kmsg.NewPtrApiVersionsRequest(), metadataRequest(0)
	b.conn.Send(probe)
	b.conn.Send(metadata)
	wantCode(t, "ApiVersions", b.conn.Receive(probe).(*kmsg.ApiVersionsResponse).ErrorCode, nil)
	want(t, "brokers", len(b.conn.Receive(metadata).(*kmsg.MetadataResponse).Brokers), 1)
}

func TestNullTopicListMeansAllAndEmptyMeansNone(t *testing.T) {
	startEither(t).eachVersion(kmsg.Metadata, func(b *broker, version int16) {
		name := b.name("orders")
		b.mustCreate(topicOf(name, 1, 1))
		req := metadataRequest(version)
		want(b.t, "a null list has the topic", slices.Contains(topicNames(b.metadata(req)), name), true)
		req.Topics = []kmsg.MetadataRequestTopic{}
		want(b.t, "an empty list has topics", len(b.metadata(req).Topics) > 0, version == 0)
	})
}

func TestAutoCreationObeysTheFlagAndLeadersComeAtOnce(t *testing.T) {
	start(t, quiretest.Set("num.partitions", "3")).eachVersion(kmsg.Metadata, func(b *broker, version int16) {
		req := metadataRequest(version, b.name("new"))
		if version >= 4 {
			wantCode(b.t, "without the flag", only(b.t, b.metadata(req).Topics).ErrorCode, kerr.UnknownTopicOrPartition)
			req.AllowAutoTopicCreation = true
		}
		topic := only(b.t, b.metadata(req).Topics)
		wantCode(b.t, "allowed", topic.ErrorCode, nil)
		want(b.t, "partitions", len(topic.Partitions), 3)
		for _, p := range topic.Partitions {
			want(b.t, "leader", p.Leader, 1)
		}
	})
}

func TestAutoCreationCanBeTurnedOff(t *testing.T) {
	start(t, quiretest.Set("auto.create.topics.enable", "false")).eachVersion(kmsg.Metadata, func(b *broker, version int16) {
		req := metadataRequest(version, "new")
		req.AllowAutoTopicCreation = true
		wantCode(b.t, "topic", only(b.t, b.metadata(req).Topics).ErrorCode, kerr.UnknownTopicOrPartition)
	})
}

func TestAutoCreationRefusesBadNames(t *testing.T) {
	b := startEither(t)
	b.mustCreate(topicOf(b.name("a.b"), 1, 1))
	for name, code := range map[string]*kerr.Error{
		"":                       kerr.InvalidTopicException,
		"..":                     kerr.InvalidTopicException,
		"a b":                    kerr.InvalidTopicException,
		strings.Repeat("a", 250): kerr.InvalidTopicException,
		b.name("a_b"):            kerr.UnknownTopicOrPartition,
	} {
		req := metadataRequest(12, name)
		req.AllowAutoTopicCreation = true
		wantCode(t, name, only(t, b.metadata(req).Topics).ErrorCode, code)
	}
}

func TestClientsRacingToAutoCreateGetOneTopic(t *testing.T) {
	b := start(t)
	req := metadataRequest(12, "raced")
	req.AllowAutoTopicCreation = true
	var clients []*broker
	for range 16 {
		clients = append(clients, connect(t, b.addr))
	}
	for _, client := range clients {
		client.conn.Send(req)
	}
	for i, client := range clients {
		topic := only(t, client.conn.Receive(req).(*kmsg.MetadataResponse).Topics)
		wantCode(t, fmt.Sprint("client ", i), topic.ErrorCode, nil)
		want(t, "id", topic.TopicID, b.topic("raced").TopicID)
	}
}

func TestMetadataByTopicID(t *testing.T) {
	b := startEither(t)
	name := b.name("orders")
	id := b.mustCreate(topicOf(name, 1, 1)).TopicID
	ask := func(version int16, topics ...kmsg.MetadataRequestTopic) kmsg.MetadataResponseTopic {
		req := metadataRequest(version)
		req.Topics = topics
		return only(t, b.metadata(req).Topics)
	}

	found := ask(12, kmsg.MetadataRequestTopic{TopicID: id}, kmsg.MetadataRequestTopic{Topic: new("ignored-beside-an-id")})
	want(t, "name", found.Topic, &name)
	want(t, "id", found.TopicID, id)

	unknown := ask(12, kmsg.MetadataRequestTopic{TopicID: unknownID})
	wantCode(t, "unknown id", unknown.ErrorCode, kerr.UnknownTopicID)
	want(t, "echoed id", unknown.TopicID, unknownID)
	want(t, "name of an unknown id", unknown.Topic, nil)

	wantCode(t, "an id before version 12", ask(11, kmsg.MetadataRequestTopic{TopicID: id}).ErrorCode, kerr.InvalidRequest)
	wantCode(t, "neither name nor id", ask(11, kmsg.MetadataRequestTopic{}).ErrorCode, kerr.InvalidRequest)
}

func TestTopicIDSurvivesRestartAndChangesOnRecreation(t *testing.T) {
	node := quiretest.Start(t)
	b := connect(t, node.Addr())
	id := b.mustCreate(topicOf("orders", 1, 1, "retention.ms", "5000")).TopicID
	cluster := b.describeCluster(2, 1, false).ClusterID
	want(t, "id is set", id != noID, true)

	node.Restart()
	b = connect(t, node.Addr())
	want(t, "id after a restart", b.topic("orders").TopicID, id)
	want(t, "cluster id after a restart", b.describeCluster(2, 1, false).ClusterID, cluster)
	want(t, "setting after a restart", *b.topicSettings("orders")["retention.ms"].Value, "5000")

	wantCode(t, "delete", only(t, b.delete(deleteRequest(6, "orders"))).ErrorCode, nil)
	want(t, "id is new", b.mustCreate(topicOf("orders", 1, 1)).TopicID != id, true)
	want(t, "setting is new", *b.topicSettings("orders")["retention.ms"].Value, "604800000")
}

func TestLeaderEpochRisesWithEachRestartAndMatchesListOffsets(t *testing.T) {
	node := quiretest.Start(t)
	connect(t, node.Addr()).mustCreate(topicOf("orders", 1, 1))
	previous := int32(-1)
	for range 3 {
		b := connect(t, node.Addr())
		epoch := only(t, b.topic("orders").Partitions).LeaderEpoch
		if epoch <= previous {
			t.Fatalf("the epoch went from %d to %d", previous, epoch)
		}
		listAt := func(known int32) kmsg.ListOffsetsResponseTopicPartition {
			req := kmsg.NewPtrListOffsetsRequest()
			req.Version = 7
			req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: "orders", Partitions: []kmsg.ListOffsetsRequestTopicPartition{
				{CurrentLeaderEpoch: known, Timestamp: -1},
			}}}
			return only(t, only(t, harness.Do[*kmsg.ListOffsetsResponse](b.conn, req).Topics).Partitions)
		}
		wantCode(t, "at Metadata's epoch", listAt(epoch).ErrorCode, nil)
		want(t, "epoch in ListOffsets", listAt(epoch).LeaderEpoch, epoch)
		wantCode(t, "above Metadata's epoch", listAt(epoch+1).ErrorCode, kerr.UnknownLeaderEpoch)
		if previous >= 0 {
			wantCode(t, "at the epoch before", listAt(previous).ErrorCode, kerr.FencedLeaderEpoch)
		}
		previous = epoch
		node.Restart()
	}
}

func TestCoordinatorShardsAreNotVisibleAsTopics(t *testing.T) {
	const shards = "groups" // their name in the system namespace
	b := start(t)
	want(t, "topics of a new cluster", topicNames(b.metadata(metadataRequest(12))), nil)
	wantCode(t, "Metadata", b.topic(shards).ErrorCode, kerr.UnknownTopicOrPartition)
	wantCode(t, "DeleteTopics", only(t, b.delete(deleteRequest(6, shards))).ErrorCode, kerr.UnknownTopicOrPartition)
	wantCode(t, "CreatePartitions", only(t, b.grow(growRequest(3, growth{Topic: shards, Count: 99}))).ErrorCode, kerr.UnknownTopicOrPartition)
	wantCode(t, "DescribeConfigs", b.describe(describeRequest(4, kmsg.ConfigResourceTypeTopic, shards)).ErrorCode, kerr.UnknownTopicOrPartition)
	want(t, "partitions of a user's topic of that name", b.mustCreate(topicOf(shards, 2, 1)).NumPartitions, 2)

	req := metadataRequest(12, "__consumer_offsets")
	req.AllowAutoTopicCreation = true
	wantCode(t, "Kafka's offsets topic", only(t, b.metadata(req).Topics).ErrorCode, kerr.UnknownTopicOrPartition)
}
