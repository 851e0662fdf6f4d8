package tools

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/quiremq/quire/integration/compat/internal/target"
	"github.com/quiremq/quire/integration/internal/harness"
)

func TestConsumerGroupsDescribesALiveGroup(t *testing.T) {
	for protocol, assignor := range map[string]string{"classic": "range", "consumer": "uniform"} {
		t.Run(protocol, func(t *testing.T) {
			s, group := start(t, 1), target.Name("compat")
			topic := s.cluster.CreateTopic(s, 2)
			s.fill(topic, 3, 2)
			member := s.launch("", "console-consumer", "--topic", topic, "--group", group, "--from-beginning",
				"--command-property", "group.protocol="+protocol, "--command-property", "auto.commit.interval.ms=100")
			harness.EventuallyWithin(s, harness.ProgramPatience, "the member to commit", func() bool {
				return s.position(group, topic) == [2]int64{3, 2}
			})

			describe := func(args ...string) string {
				return s.run("consumer-groups", append([]string{"--describe", "--group", group}, args...)...)
			}
			want(s, "offsets", columns(s, describe(), "PARTITION", "CURRENT-OFFSET", "LAG", "HOST", "CLIENT-ID"),
				[]string{"0 3 0 /127.0.0.1 console-consumer", "1 2 0 /127.0.0.1 console-consumer"})
			wantText(s, describe("--members", "--verbose"), topic+":0,1")
			want(s, "state", columns(s, describe("--state"), "ASSIGNMENT-STRATEGY", "STATE", "#MEMBERS"), []string{assignor + " Stable 1"})
			listed := strings.ToLower(s.run("consumer-groups", "--list", "--type", protocol, "--state", "stable"))
			wantRow(s, columns(s, listed, "group", "type", "state"), group+" "+protocol+" stable")

			member.Signal(syscall.SIGTERM)
			member.WaitWithin(harness.ProgramPatience)
			wantText(s, s.run("consumer-groups", "--delete", "--group", group), "('"+group+"') was successful")
			want(s, "offsets of the deleted group", s.position(group, topic), [2]int64{-1, -1})
		})
	}
}

func TestConsumerGroupsResetsAndDeletesOffsets(t *testing.T) {
	s, group := start(t, 1), target.Name("compat")
	topic := s.cluster.CreateTopic(s, 2)
	s.fill(topic, 10, 6)
	reset := func(how ...string) []string {
		output := s.run("consumer-groups", append([]string{"--reset-offsets", "--group", group, "--topic", topic}, how...)...)
		return columns(s, output, "PARTITION", "NEW-OFFSET")
	}
	want(s, "to the end", reset("--to-latest", "--execute"), []string{"0 10", "1 6"})
	want(s, "dry run", reset("--to-earliest", "--dry-run"), []string{"0 0", "1 0"})
	want(s, "shifted", reset("--shift-by", "-2", "--execute"), []string{"0 8", "1 4"})
	at := firstTimestamp.Add(3 * time.Second).UTC().Format("2006-01-02T15:04:05.000Z")
	want(s, "to a time", reset("--to-datetime", at, "--execute"), []string{"0 3", "1 3"})
	want(s, "lag", columns(s, s.run("consumer-groups", "--describe", "--group", group), "CURRENT-OFFSET", "LOG-END-OFFSET", "LAG"),
		[]string{"3 10 7", "3 6 3"})

	deleted := s.run("consumer-groups", "--delete-offsets", "--group", group, "--topic", topic+":1")
	want(s, "deleted", columns(s, deleted, "PARTITION", "STATUS"), []string{"1 Successful"})
	want(s, "offsets left", s.position(group, topic), [2]int64{3, -1})
}

// position returns a group's offsets in two partitions, with -1 for none.
func (s shell) position(group, topic string) [2]int64 {
	s.Helper()
	offsets, err := s.admin.FetchOffsetsForTopics(s.Context(), group, topic)
	must(s, err)
	return [2]int64{offsets[topic][0].At, offsets[topic][1].At}
}
