package differential

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var topicScripts = []script{
	sweep("metadata", metadataScript, kmsg.Metadata),
	sweep("create-topics", createTopicsScript, kmsg.CreateTopics),
	sweep("create-topics-refused", refusedTopicsScript, kmsg.CreateTopics),
	sweep("delete-topics", deleteTopicsScript, kmsg.DeleteTopics),
	sweep("create-partitions", createPartitionsScript, kmsg.CreatePartitions),
	sweep("describe-topic-partitions", describePartitionsScript, kmsg.DescribeTopicPartitions),
	sweep("internal-topics", internalTopicsScript),
}

func metadataScript(s *scenario) {
	t, other := s.create("t", 3), s.create("other", 1)
	s.do(metadata(t.name, other.name, t.name))
	s.do(metadata("no spaces", "", ".", s.name(strings.Repeat("x", 250))))
	s.list(metadata())
	s.list(&kmsg.MetadataRequest{})
	s.do(with(metadata(t.name, "no spaces"), func(r *kmsg.MetadataRequest) {
		r.IncludeClusterAuthorizedOperations, r.IncludeTopicAuthorizedOperations = true, true
	}))
	if s.version(kmsg.Metadata) >= 4 {
		s.do(with(metadata(s.missing().name), func(r *kmsg.MetadataRequest) { r.IncludeTopicAuthorizedOperations = true }))
	}
	if s.version(kmsg.Metadata) >= 10 {
		for _, topics := range [][]kmsg.MetadataRequestTopic{
			{{TopicID: t.id}}, {{TopicID: s.missing().id}}, {{}}, {{TopicID: t.id, Topic: &other.name}}, {{TopicID: t.id}, {Topic: &other.name}},
		} {
			s.do(&kmsg.MetadataRequest{Topics: topics, IncludeTopicAuthorizedOperations: true})
		}
	}

	s.topics = append(s.topics, s.name("auto"))
	creating := with(metadata(s.name("auto"), "no spaces"), func(r *kmsg.MetadataRequest) { r.AllowAutoTopicCreation = true })
	s.about("auto-creation", func() { s.do(creating) })
	s.until(succeeded, metadata(s.name("auto")))
}

func assigned(name string, replicas map[int32][]int32) kmsg.CreateTopicsRequestTopic {
	t := newTopic(name, -1)
	for partition := int32(-1); partition < 4; partition++ {
		if list, ok := replicas[partition]; ok {
			t.ReplicaAssignment = append(t.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: partition, Replicas: list})
		}
	}
	return t
}

func replicated(name string, partitions int32, factor int16) kmsg.CreateTopicsRequestTopic {
	return kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: factor}
}

func createTopicsScript(s *scenario) {
	topics := []kmsg.CreateTopicsRequestTopic{
		newTopic(s.name("default"), -1),
		replicated(s.name("a.b"), 2, 1),
		newTopic(s.name("set"), 1, "retention.ms=86400000", "cleanup.policy=compact,delete", "segment.bytes= 2097152"),
		assigned(s.name("assigned"), map[int32][]int32{0: {nodeID}, 1: {nodeID}}),
	}
	s.do(with(createTopics(topics...), func(r *kmsg.CreateTopicsRequest) { r.ValidateOnly = true }))
	s.list(&kmsg.MetadataRequest{})
	s.do(createTopics(topics...))
	s.list(&kmsg.MetadataRequest{})
	s.do(topic{name: s.name("set")}.resource().describe())
	s.do(createTopics(append(topics, newTopic(s.name("a_b"), 1), newTopic(s.name("a.b"), 0), newTopic(s.name("new"), 1))...))
	s.do(createTopics(newTopic(s.name("set"), 0, "no.such.setting=1")))
	s.do(createTopics())
}

func refusedTopicsScript(s *scenario) {
	one := map[int32][]int32{0: {nodeID}}
	counted, factored := assigned(s.name("counted"), one), assigned(s.name("factored"), one)
	counted.NumPartitions, factored.ReplicationFactor = 1, 1
	twice := assigned(s.name("partition-twice"), one)
	twice.ReplicaAssignment = append(twice.ReplicaAssignment, twice.ReplicaAssignment...)
	s.do(createTopics(
		newTopic("", 1), newTopic(".", 1), newTopic("..", 1), newTopic("no spaces", 1), newTopic("é", 1), newTopic(strings.Repeat("x", 250), 1),
		newTopic(s.name("twice"), 1), newTopic(s.name("twice"), 2), newTopic(s.name("none"), 0), newTopic(s.name("negative"), -2),
		replicated(s.name("r0"), 1, 0), replicated(s.name("r2"), 1, 2), replicated(s.name("r-2"), 1, -2), replicated(s.name("both"), 0, 0),
		counted, factored, twice,
		assigned(s.name("gap"), map[int32][]int32{0: {nodeID}, 2: {nodeID}}),
		assigned(s.name("from-1"), map[int32][]int32{1: {nodeID}}),
		assigned(s.name("below-0"), map[int32][]int32{-1: {nodeID}}),
		assigned(s.name("nobody"), map[int32][]int32{0: {}}),
		assigned(s.name("stranger"), map[int32][]int32{0: {9}}),
		assigned(s.name("broker-twice"), map[int32][]int32{0: {nodeID, nodeID}}),
		newTopic(s.name("unknown"), 1, "no.such.setting=1"), newTopic(s.name("null"), 1, "retention.ms"),
		newTopic(s.name("word"), 1, "retention.ms=soon"), newTopic(s.name("range"), 1, "min.insync.replicas=0"),
		newTopic(s.name("config-first"), 0, "retention.ms=soon"), newTopic("name first", 0, "retention.ms=soon"),
	))
	s.do(with(createTopics(newTopic(s.name("huge"), 2_000_000_000)), func(r *kmsg.CreateTopicsRequest) { r.ValidateOnly = true }))
	s.list(&kmsg.MetadataRequest{})
}

func deleteTopicsScript(s *scenario) {
	a, b, c := s.create("a", 1), s.create("b", 1), s.create("c", 1)
	s.do(produce(a.part(0).with(counted(2))))
	s.do(deleteTopics(a.name, b.name, b.name, s.missing().name, "no spaces", ""))
	s.do(deleteTopics(a.name))
	s.do(deleteTopics())
	if s.version(kmsg.DeleteTopics) >= 6 {
		for _, topics := range [][]kmsg.DeleteTopicsRequestTopic{
			{{}}, {{Topic: &b.name, TopicID: b.id}}, {{TopicID: a.id}}, {{TopicID: b.id}, {TopicID: b.id}},
			{{TopicID: b.id}, {Topic: &b.name}}, {{TopicID: b.id}, {Topic: &c.name}},
		} {
			s.do(&kmsg.DeleteTopicsRequest{Topics: topics, TimeoutMillis: timeoutMillis})
		}
	}
	s.list(&kmsg.MetadataRequest{})
	s.do(produce(a.part(0).with(counted(1))))
	s.do(fetch(a.part(0).at(0)))
	again := s.create("a", 1)
	s.do(fetch(a.part(0).at(0)))
	s.do(fetch(again.part(0).at(0)))
}

func createPartitionsScript(s *scenario) {
	t := s.create("t", 2)
	s.do(with(grow(t.name, 3), func(r *kmsg.CreatePartitionsRequest) { r.ValidateOnly = true }))
	s.do(metadata(t.name))
	for _, req := range []*kmsg.CreatePartitionsRequest{
		grow(t.name, 2), grow(t.name, 1), grow(t.name, -1), grow(s.missing().name, 2), grow("no spaces", 2),
		grow(t.name, 4, []int32{nodeID}), grow(t.name, 3, []int32{9}), grow(t.name, 3, []int32{}), grow(t.name, 3, []int32{nodeID, nodeID}),
		with(grow(t.name, 3), func(r *kmsg.CreatePartitionsRequest) { r.Topics = append(r.Topics, r.Topics...) }),
		with(grow(t.name, 3), func(r *kmsg.CreatePartitionsRequest) {
			r.Topics[0].Assignment = []kmsg.CreatePartitionsRequestTopicAssignment{}
		}),
		grow(t.name, 3), grow(t.name, 5, []int32{nodeID}, []int32{nodeID}),
	} {
		s.do(req)
	}
	s.do(metadata(t.name))
	s.do(produce(t.part(4).with(counted(1))))
}

func describePartitionsScript(s *scenario) {
	type cursor = kmsg.DescribeTopicPartitionsRequestCursor
	a, b, c := s.create("a", 3), s.create("b", 2), s.create("z", 1)
	for _, limit := range []int32{100, 6, 5, 4, 3, 1, 0, -1} {
		s.do(describePartitions(limit, nil, c.name, a.name, b.name, a.name))
		s.do(describePartitions(limit, nil, c.name, s.missing().name, a.name, "no spaces"))
	}
	for _, from := range []cursor{{Topic: a.name, Partition: 1}, {Topic: b.name}, {Topic: a.name, Partition: 3}, {Topic: a.name, Partition: 9},
		{Topic: a.name, Partition: -1}, {Topic: c.name}} {
		s.do(describePartitions(2, &from, a.name, b.name))
	}
	// With no names every topic is meant, and the cursor skips those of others.
	s.do(describePartitions(3, &cursor{Topic: a.name, Partition: 1}))
	s.do(describePartitions(2, &cursor{Topic: s.prefix}))
}

func internalTopicsScript(s *scenario) {
	s.do(metadata("__consumer_offsets", "__transaction_state"))
	s.do(with(createTopics(newTopic("__transaction_state", 1), newTopic("__cluster_metadata", 1)),
		func(r *kmsg.CreateTopicsRequest) { r.ValidateOnly = true }))
}
