package tools

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/compat/internal/target"
	"github.com/quiremq/quire/integration/internal/harness"
)

func TestShareGroupsDescribesALiveGroup(t *testing.T) {
	s := start(t, 1, target.QuickShares...)
	topic, group := s.cluster.CreateTopic(s, 2), s.cluster.ShareGroup(s)
	s.fill(topic, 3, 2)
	member := s.launch("", "console-share-consumer", "--topic", topic, "--group", group)
	harness.EventuallyWithin(s, harness.ProgramPatience, "the member to acknowledge", func() bool {
		starts := s.cluster.ShareStarts(s, group, topic)
		return starts[0] == 3 && starts[1] == 2
	})

	describe := func(what string) string { return s.run("share-groups", "--describe", "--group", group, what) }
	want(s, "members", columns(s, describe("--members"), "HOST", "CLIENT-ID", "#PARTITIONS", "ASSIGNMENT"),
		[]string{"/127.0.0.1 console-share-consumer 2 " + topic + ":0,1"})
	// The coordinator's heading and its cell are both two words, so the later columns line up.
	want(s, "state", columns(s, describe("--state"), "STATE", "#MEMBERS"), []string{"Stable 1"})
	wantRow(s, columns(s, s.run("share-groups", "--list", "--state", "stable"), "GROUP", "STATE"), group+" Stable")
	wantRow(s, columns(s, s.run("groups", "--list"), "GROUP", "TYPE", "PROTOCOL"), group+" Share share")

	member.Signal(syscall.SIGTERM)
	member.WaitWithin(harness.ProgramPatience)
	want(s, "records printed", strings.Count(member.Stdout(), "\n"), 5)
	wantText(s, s.run("share-groups", "--delete", "--group", group), "('"+group+"') was successful")
	want(s, "offsets of the deleted group", s.cluster.ShareStarts(s, group, topic), map[int32]int64{})
}

func TestShareGroupsResetsAndDeletesOffsets(t *testing.T) {
	s := start(t, 1, target.QuickShares...)
	topic, group := s.cluster.CreateTopic(s, 2), s.cluster.ShareGroup(s)
	s.fill(topic, 10, 6)
	reset := func(how ...string) []string {
		output := s.run("share-groups", append([]string{"--reset-offsets", "--group", group, "--topic", topic}, how...)...)
		return columns(s, output, "PARTITION", "NEW-OFFSET")
	}
	if !testing.Short() {
		want(s, "to the end", reset("--to-latest", "--execute"), []string{"0 10", "1 6"})
		want(s, "dry run", reset("--to-earliest", "--dry-run"), []string{"0 0", "1 0"})
		want(s, "offsets after a dry run", s.cluster.ShareStarts(s, group, topic), map[int32]int64{0: 10, 1: 6})
	}
	at := firstTimestamp.Add(3 * time.Second).UTC().Format("2006-01-02T15:04:05.000Z")
	want(s, "to a time", reset("--to-datetime", at, "--execute"), []string{"0 3", "1 3"})
	want(s, "lag", columns(s, s.run("share-groups", "--describe", "--group", group, "--offsets"), "PARTITION", "START-OFFSET", "LAG"),
		[]string{"0 3 7", "1 3 3"})

	deleted := s.run("share-groups", "--delete-offsets", "--group", group, "--topic", topic)
	want(s, "deleted", columns(s, deleted, "TOPIC", "STATUS"), []string{topic + " Successful"})
	want(s, "offsets left", s.cluster.ShareStarts(s, group, topic), map[int32]int64{})
}

func TestConfigsSetsTheSubscriptionType(t *testing.T) {
	const setting = "quire.subscription.type"
	s := start(t, 1, target.QuickShares...)
	s.quireOnly("Kafka has no subscription types")
	topic, group := s.cluster.CreateTopic(s, 1), s.cluster.ShareGroup(s, "share.delivery.count.limit=2")
	s.run("configs", "--group", group, "--alter", "--add-config", setting+"=key_shared")
	if !testing.Short() {
		wantText(s, s.refused("configs", "--group", group, "--alter", "--add-config", setting+"=round_robin"), "failover, exclusive, shared or key_shared")
		wantText(s, s.run("configs", "--group", group, "--describe"), "DYNAMIC_GROUP_CONFIG:"+setting+"=key_shared")
	}

	// Under shared, the second record would come before the first came again.
	client := s.cluster.Client(s)
	for _, value := range []string{"first", "second"} {
		must(s, client.ProduceSync(s.Context(), &kgo.Record{Topic: topic, Key: []byte("key"), Value: []byte(value)}).FirstErr())
	}
	printed := s.run("console-share-consumer", "--topic", topic, "--group", group, "--release", "--max-messages", "4",
		"--formatter-property", "print.delivery=true")
	wantText(s, printed, "Delivery:1\tfirst\nDelivery:2\tfirst\nDelivery:1\tsecond\nDelivery:2\tsecond\n")
}

func TestShareConsumerPerfTest(t *testing.T) {
	s := start(t, 1, target.QuickShares...)
	topic, group := s.cluster.CreateTopic(s, 2), s.cluster.ShareGroup(s)
	s.fill(topic, 3000, 2000)
	report := s.run("share-consumer-perf-test", "--topic", topic, "--group", group, "--num-records", "5000", "--threads", "2", "--timeout", "60000")
	table := strings.NewReplacer(", ", " ", " ", "_").Replace(report)
	want(s, "records consumed", columns(s, table, "data.consumed.in.nMsg"), []string{"5000"})
	want(s, "offsets", s.cluster.ShareStarts(s, group, topic), map[int32]int64{0: 3000, 1: 2000})
}
