package tools

import (
	"fmt"
	"strings"
	"testing"

	"github.com/quiremq/quire/integration/compat/internal/target"
)

func TestTopics(t *testing.T) {
	s, topic := start(t, 1), target.Name("compat")
	wantText(s, s.run("topics", "--create", "--topic", topic, "--config", "retention.ms=-1"), "Created topic "+topic)
	wantText(s, s.refused("topics", "--create", "--topic", topic), "Topic '"+topic+"' already exists.")
	s.run("topics", "--alter", "--topic", topic, "--partitions", "2")
	wantText(s, s.run("topics", "--describe", "--topic", topic),
		"PartitionCount: 2\tReplicationFactor: 1\tConfigs: ", "retention.ms=-1", "Partition: 1\tLeader: 1\tReplicas: 1\tIsr: 1")
	wantRow(s, strings.Fields(s.run("topics", "--list")), topic)

	s.run("topics", "--delete", "--topic", topic)
	topics, err := s.admin.ListTopics(s.Context())
	must(s, err)
	want(s, "the deleted topic is listed", topics.Has(topic), false)
}

func TestConfigsOfATopic(t *testing.T) {
	s := start(t, 1)
	topic := s.cluster.CreateTopic(s, 1, "segment.ms", "60000")
	wantText(s, s.run("configs", "--topic", topic, "--alter",
		"--add-config", "retention.ms=5000,cleanup.policy=[compact,delete]", "--delete-config", "segment.ms"),
		"Completed updating config for topic "+topic)
	described := s.run("configs", "--topic", topic, "--describe")
	wantText(s, described, "  cleanup.policy=compact,delete sensitive=false",
		"  retention.ms=5000 sensitive=false synonyms={DYNAMIC_TOPIC_CONFIG:retention.ms=5000")
	want(s, "the deleted setting is described", strings.Contains(described, "segment.ms"), false)
	wantText(s, s.run("configs", "--topic", topic, "--describe", "--all"), "  segment.ms=604800000 sensitive=false")
	wantText(s, s.refused("configs", "--topic", topic, "--alter", "--add-config", "retention.ms=soon"), "InvalidConfigurationException", "soon")
}

func TestConfigsSetsQuiresOwnSettings(t *testing.T) {
	s := start(t, 3)
	s.quireOnly("Kafka has no such settings")
	topic := s.cluster.CreateTopic(s, 1)
	s.run("configs", "--topic", topic, "--alter", "--add-config", "quire.write.quorum=2,quire.ensemble.size=3")
	wantText(s, s.run("configs", "--topic", topic, "--describe"), "  quire.write.quorum=2 ", "  quire.ensemble.size=3 ")
	wantText(s, s.run("topics", "--topic", topic, "--describe"), "ReplicationFactor: 2")
}

func TestGetOffsetsAndDeleteRecords(t *testing.T) {
	s := start(t, 1)
	topic := s.cluster.CreateTopic(s, 2)
	s.fill(topic, 10, 5)
	wantOffsets := func(time string, first, second int) {
		s.Helper()
		want(s, "offsets at "+time, s.run("get-offsets", "--topic", topic, "--time", time),
			fmt.Sprintf("%s:0:%d\n%[1]s:1:%[3]d\n", topic, first, second))
	}
	wantOffsets("latest", 10, 5)
	wantOffsets("max-timestamp", 9, 4)
	wantOffsets(fmt.Sprint(firstTimestamp.UnixMilli()+2500), 3, 3)

	plan := fmt.Sprintf(`{"version": 1, "partitions": [
		{"topic": %q, "partition": 0, "offset": 8}, {"topic": %[1]q, "partition": 1, "offset": -1}]}`, topic)
	wantText(s, s.run("delete-records", "--offset-json-file", s.file(plan)),
		topic+"-0\tlow_watermark: 8", topic+"-1\tlow_watermark: 5")
	wantOffsets("earliest", 8, 5)
	want(s, "records left", s.committedValues(topic), []string{"8", "9"})
}
