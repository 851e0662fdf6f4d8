package admin

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/quiretest"
)

func assigned(name string, partitions ...kmsg.CreateTopicsRequestTopicReplicaAssignment) newTopic {
	return newTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: partitions}
}

func on(partition int32, brokers ...int32) kmsg.CreateTopicsRequestTopicReplicaAssignment {
	return kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: partition, Replicas: brokers}
}

type creationCase struct {
	what  string
	topic newTopic
	code  *kerr.Error
}

// tryCreations validates each topic, which must create nothing, and then creates it.
func (b *broker) tryCreations(cases []creationCase) {
	b.t.Helper()
	for _, c := range cases {
		before := b.topic(c.topic.Topic)
		req := createRequest(7, c.topic)
		req.ValidateOnly = true
		wantCode(b.t, "validating "+c.what, only(b.t, b.create(req)).ErrorCode, c.code)
		want(b.t, "after validating "+c.what, b.topic(c.topic.Topic), before)

		result := only(b.t, b.create(createRequest(7, c.topic)))
		wantCode(b.t, c.what, result.ErrorCode, c.code)
		want(b.t, c.what+" has a message", result.ErrorMessage != nil, c.code != nil)
		if c.code != nil {
			want(b.t, "after refusing "+c.what, b.topic(c.topic.Topic), before)
		}
	}
}

func TestCreateTopicsAtEveryVersion(t *testing.T) {
	startEither(t).eachVersion(kmsg.CreateTopics, func(b *broker, version int16) {
		t, name := b.t, b.name("orders")
		req := createRequest(version, topicOf(name, 3, 1, "retention.ms", "5000"))
		created := only(t, b.create(req))
		wantCode(t, "create", created.ErrorCode, nil)
		b.settlePartitions(name, 3)
		want(t, "has the id", created.TopicID == b.topic(name).TopicID, version >= 7)
		if version >= 5 {
			want(t, "partitions", created.NumPartitions, 3)
			want(t, "factor", created.ReplicationFactor, 1)
			shown := map[string]string{}
			for _, c := range created.Configs {
				shown[c.Name] = fmt.Sprint(*c.Value, " from ", c.Source)
			}
			want(t, "override", shown["retention.ms"], "5000 from 1")
			want(t, "default", shown["cleanup.policy"], "delete from 5")
		}
		wantCode(t, "create again", only(t, b.create(req)).ErrorCode, kerr.TopicAlreadyExists)
	})
}

func TestCreateTopicsValidatesAsKafkaDoes(t *testing.T) {
	b := startEither(t)
	name, dotted := b.name("refused"), b.name("a.b.c.d.e.f.g.h.i.j")
	for _, existing := range []string{b.name("taken"), b.name("a.b_c"), dotted} {
		b.mustCreate(topicOf(existing, 1, 1))
	}
	counted := assigned(name, on(0, 1))
	counted.NumPartitions = 1
	null := topicOf(name, 1, 1, "retention.ms", "")
	null.Configs[0].Value = nil

	b.tryCreations([]creationCase{
		{"an empty name", topicOf("", 1, 1), kerr.InvalidTopicException},
		{"a dot", topicOf(".", 1, 1), kerr.InvalidTopicException},
		{"a slash", topicOf("a/b", 1, 1), kerr.InvalidTopicException},
		{"a letter beyond ASCII", topicOf("é", 1, 1), kerr.InvalidTopicException},
		{"the longest name", topicOf(b.name(strings.Repeat("a", 249))[:249], 1, 1), nil},
		{"too long a name", topicOf(strings.Repeat("a", 250), 1, 1), kerr.InvalidTopicException},
		{"a lookalike", topicOf(b.name("a_b.c"), 1, 1), kerr.InvalidTopicException},
		{"a lookalike with many dots", topicOf(strings.Replace(dotted, ".", "_", 1), 1, 1), kerr.InvalidTopicException},
		{"a new name with many dots", topicOf(strings.Replace(dotted, ".j", ".k", 1), 1, 1), nil},
		{"Kafka's metadata topic", topicOf("__cluster_metadata", 1, 1), kerr.InvalidRequest},
		{"a taken name, before all else", topicOf(b.name("taken"), 0, 0, "no.such", "1"), kerr.TopicAlreadyExists},

		{"an unknown setting, before the counts", topicOf(name, 0, 0, "no.such", "1"), kerr.InvalidConfig},
		{"a null setting", null, kerr.InvalidConfig},
		{"a setting of the wrong type", topicOf(name, 1, 1, "retention.ms", "soon"), kerr.InvalidConfig},
		{"small segments", topicOf(name, 1, 1, "segment.bytes", "1048575"), kerr.InvalidConfig},
		{"crossed lags", topicOf(name, 1, 1, "min.compaction.lag.ms", "2", "max.compaction.lag.ms", "1"), kerr.InvalidConfig},
		{"tiering", topicOf(name, 1, 1, "remote.storage.enable", "true"), kerr.InvalidConfig},
		{"more in-sync replicas than replicas", topicOf(b.name("isr"), 1, 1, "min.insync.replicas", "5"), nil},

		{"no partitions", topicOf(name, 0, 1), kerr.InvalidPartitions},
		{"negative partitions", topicOf(name, -2, 1), kerr.InvalidPartitions},
		{"two billion partitions", topicOf(name, 2e9, 1), kerr.PolicyViolation},
		{"no replicas, before the partitions", topicOf(name, 0, 0), kerr.InvalidReplicationFactor},
		{"more replicas than nodes", topicOf(name, 1, 2), kerr.InvalidReplicationFactor},

		{"an assignment in any order", assigned(b.name("assigned"), on(1, 1), on(0, 1)), nil},
		{"an assignment and a count", counted, kerr.InvalidRequest},
		{"a partition assigned twice", assigned(name, on(0, 1), on(0, 1)), kerr.InvalidReplicaAssignment},
		{"a gap in the assignment", assigned(name, on(1, 1)), kerr.InvalidReplicaAssignment},
		{"a negative partition", assigned(name, on(-1, 1)), kerr.InvalidReplicaAssignment},
		{"no broker", assigned(name, on(0)), kerr.InvalidReplicaAssignment},
		{"a broker twice", assigned(name, on(0, 1, 1)), kerr.InvalidReplicaAssignment},
		{"an unknown broker", assigned(name, on(0, 7)), kerr.InvalidReplicaAssignment},
	})
	b.settlePartitions(b.name("assigned"), 2)
}

func TestCreateTopicsValidatesQuiresOwnRules(t *testing.T) {
	b := start(t)
	b.tryCreations([]creationCase{
		{"Kafka's transaction log", topicOf("__transaction_state", 1, 1), kerr.InvalidRequest},
		{"tiering", topicOf("a", 1, 1, "remote.storage.enable", "true"), kerr.InvalidConfig},
		{"a write quorum above the bookies", topicOf("a", 1, -1, "quire.write.quorum", "2"), kerr.InvalidReplicationFactor},
		{"a write quorum at odds with the factor", topicOf("a", 1, 1, "quire.write.quorum", "2"), kerr.InvalidConfig},
		{"an ensemble above the bookies", topicOf("a", 1, 1, "quire.ensemble.size", "2"), kerr.InvalidConfig},
		{"a quorum and an ensemble that fit", topicOf("a", 1, -1, "quire.write.quorum", "1", "quire.ensemble.size", "1"), nil},
	})

	// Quoting this value in full would overflow the message's 16-bit length.
	result := only(t, b.create(createRequest(2, topicOf("b", 1, 1, "retention.ms", strings.Repeat("\x00", 30_000)))))
	wantCode(t, "a long value", result.ErrorCode, kerr.InvalidConfig)
	want(t, "message is clipped", len(*result.ErrorMessage) < 2000, true)
}

func TestCreateTopicsTakesDefaultsFromTheBroker(t *testing.T) {
	b := start(t, quiretest.Set("num.partitions", "4"), quiretest.Set("default.replication.factor", "2"))
	wantCode(t, "a default factor above the bookies", only(t, b.create(createRequest(7, topicOf("a", 1, -1)))).ErrorCode, kerr.InvalidReplicationFactor)
	want(t, "partitions", b.mustCreate(topicOf("a", -1, 1)).NumPartitions, 4)
}

func TestTopicsOfKafkaStreamsAreInTheVeryNextMetadata(t *testing.T) {
	b := startEither(t)
	name := b.name("changelog")
	settings := []string{
		"cleanup.policy", "compact,delete", "segment.bytes", "52428800", "retention.ms", "-1",
		"message.timestamp.type", "CreateTime", "min.compaction.lag.ms", "86400000",
	}
	req := createRequest(4, topicOf(name, 2, -1, settings...))
	wantCode(t, "create", only(t, b.create(req)).ErrorCode, nil)
	b.settlePartitions(name, 2)
	wantCode(t, "create again", only(t, b.create(req)).ErrorCode, kerr.TopicAlreadyExists)
	described := b.topicSettings(name)
	for i := 0; i < len(settings); i += 2 {
		want(t, settings[i], *described[settings[i]].Value, settings[i+1])
	}
}

func TestRepeatedNameIsRefusedOnceAndTheRestAreCreated(t *testing.T) {
	b := startEither(t)
	twice, once := b.name("twice"), b.name("once")
	results := b.create(createRequest(7, topicOf(twice, 1, 1), topicOf(once, 1, 1), topicOf(twice, 2, 1)))
	want(t, "results", len(results), 2)
	for _, result := range results {
		wantCode(t, result.Topic, result.ErrorCode, map[string]*kerr.Error{twice: kerr.InvalidRequest}[result.Topic])
	}
	b.settlePartitions(once, 1)
	b.settlePartitions(twice, 0)
}

func TestTimeoutOfZeroChangesNothing(t *testing.T) {
	b := startEither(t)
	name := b.name("orders")
	create := createRequest(7, topicOf(name, 1, 1))
	create.TimeoutMillis = 0
	wantCode(t, "create", only(t, b.create(create)).ErrorCode, kerr.RequestTimedOut)
	b.mustCreate(topicOf(name, 1, 1))

	grow, remove := growRequest(3, growth{Topic: name, Count: 2}), deleteRequest(6, name)
	grow.TimeoutMillis, remove.TimeoutMillis = 0, -1
	wantCode(t, "grow", only(t, b.grow(grow)).ErrorCode, kerr.RequestTimedOut)
	wantCode(t, "delete", only(t, b.delete(remove)).ErrorCode, kerr.RequestTimedOut)
	want(t, "partitions", len(b.topic(name).Partitions), 1)
}

func TestManyTopicsInOneRequest(t *testing.T) {
	b := start(t)
	var topics []newTopic
	var names []string
	for i := range 10_001 {
		names = append(names, fmt.Sprintf("t%05d", i))
		topics = append(topics, topicOf(names[i], 1, 1))
	}
	wantCode(t, "too many", b.create(createRequest(4, topics...))[0].ErrorCode, kerr.PolicyViolation)

	const count = 1000
	for _, result := range b.create(createRequest(4, topics[:count]...)) {
		wantCode(t, "creating "+result.Topic, result.ErrorCode, nil)
	}
	want(t, "topics", topicNames(b.metadata(metadataRequest(12))), names[:count])
	for _, result := range b.delete(deleteRequest(6, names[:count]...)) {
		wantCode(t, "deleting "+*result.Topic, result.ErrorCode, nil)
	}
	want(t, "topics left", topicNames(b.metadata(metadataRequest(12))), nil)
}
