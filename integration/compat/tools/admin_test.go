package tools

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
)

func TestConfigsOfBrokersGroupsAndLoggers(t *testing.T) {
	const setting = "producer.id.expiration.ms"
	s := start(t, 1)
	s.run("configs", "--broker-defaults", "--alter", "--add-config", setting+"=86400001")
	wantText(s, s.run("configs", "--broker", "1", "--describe", "--all"), "DYNAMIC_DEFAULT_BROKER_CONFIG:"+setting+"=86400001")
	s.run("configs", "--broker-defaults", "--alter", "--delete-config", setting)
	wantText(s, s.refused("configs", "--broker", "1", "--alter", "--add-config", "num.partitions=3"), "Cannot update these configs dynamically")

	group := s.cluster.CreateTopic(s, 1) + "-readers"
	s.run("configs", "--group", group, "--alter", "--add-config", "consumer.session.timeout.ms=50000")
	wantText(s, s.run("configs", "--entity-type", "groups", "--describe"), group, "DYNAMIC_GROUP_CONFIG:consumer.session.timeout.ms=50000")
	s.run("configs", "--broker-logger", "1", "--alter", "--add-config", "root=INFO")
	want(s, "subscriptions to metrics", s.run("configs", "--entity-type", "client-metrics", "--describe"), "")
}

func TestMetadataQuorumAndLogDirs(t *testing.T) {
	s := start(t, 3)
	s.quireOnly("it needs three nodes")
	wantText(s, s.run("metadata-quorum", "describe", "--status"), "LeaderId:", `{"id": 3, "directoryId": `, "CurrentObservers:       []")
	want(s, "replicas", columns(s, s.run("metadata-quorum", "describe", "--replication"), "Status"), []string{"Follower", "Follower", "Leader"})

	topic := s.cluster.CreateTopic(s, 1)
	s.fill(topic, 100)
	sizes := regexp.MustCompile(`"partition":"` + topic + `-0","size":[1-9]`)
	want(s, "copies with a size", len(sizes.FindAllString(s.run("log-dirs", "--describe", "--topic-list", topic), -1)), 3)
}

func TestReassignPartitionsWithAThrottleAndBack(t *testing.T) {
	s := start(t, 3)
	s.quireOnly("it needs three nodes")
	const topic = "orders"
	_, err := s.admin.CreateTopic(s.Context(), 3, 2, nil, topic)
	must(s, err)
	s.fill(topic, 1, 1, 1)
	generated := s.run("reassign-partitions", "--generate", "--broker-list", "2,3",
		"--topics-to-move-json-file", s.file(fmt.Sprintf(`{"version": 1, "topics": [{"topic": %q}]}`, topic)))
	plans := regexp.MustCompile(`(?m)^\{.*\}$`).FindAllString(generated, -1)
	if len(plans) != 2 {
		s.Fatalf("want the present and the proposed assignment in:\n%s", generated)
	}
	carryOut := func(plan string, flags ...string) (leaders string) {
		file := s.file(plan)
		wantText(s, s.run("reassign-partitions", append(flags, "--execute", "--reassignment-json-file", file)...), "Successfully started")
		verified := s.run("reassign-partitions", "--verify", "--reassignment-json-file", file)
		want(s, "partitions completed", len(regexp.MustCompile(`Reassignment of partition \S+ is completed`).FindAllString(verified, -1)), 3)
		wantText(s, verified, "Clearing topic-level throttles")
		// A client that has asked before answers from its cache.
		details, err := s.cluster.Admin(s).ListTopics(s.Context(), topic)
		must(s, err)
		for _, p := range details[topic].Partitions {
			leaders += fmt.Sprint(p.Leader)
		}
		return leaders
	}
	want(s, "broker 1 leads after the move", strings.Contains(carryOut(plans[1], "--throttle", "1000000"), "1"), false)
	want(s, "broker 1 leads after the roll-back", strings.Contains(carryOut(plans[0]), "1"), true)
	s.run("leader-election", "--election-type", "preferred", "--all-topic-partitions")
	want(s, "records", s.committedValues(topic), []string{"0", "0", "0"})
}
