package tools

import (
	"strings"
	"testing"

	"github.com/quiremq/quire/integration/compat/internal/target"
)

func TestConsoleProducerAndConsumer(t *testing.T) {
	s, group := start(t, 1), target.Name("compat")
	topic := s.cluster.CreateTopic(s, 1)
	s.pipe("a\t1\nb\t2\nc\t3\n", "console-producer", "--topic", topic, "--reader-property", "parse.key=true")
	want(s, "produced", s.committedValues(topic), []string{"1", "2", "3"})

	consume := func(count string) string {
		return s.run("console-consumer", "--topic", topic, "--group", group, "--from-beginning", "--max-messages", count,
			"--formatter-property", "print.key=true", "--formatter-property", "print.offset=true")
	}
	wantText(s, consume("2"), "Offset:0\ta\t1\nOffset:1\tb\t2\n")
	wantText(s, consume("1"), "Offset:2\tc\t3\n")
}

func TestPerfTests(t *testing.T) {
	s := start(t, 3)
	topic := s.cluster.CreateTopic(s, 3)
	produce := []string{"--topic", topic, "--num-records", "5000", "--record-size", "100", "--throughput", "-1"}
	wantText(s, "\n"+s.run("producer-perf-test", produce...), "\n5000 records sent", "99.9th")
	wantText(s, "\n"+s.run("producer-perf-test",
		append(produce, "--transactional-id", target.Name("compat"), "--transaction-duration-ms", "20")...), "\n5000 records sent", "99.9th")
	want(s, "records stored", len(s.committedValues(topic)), 10_000)
	want(s, "there are transaction markers", len(s.cluster.Read(s, topic, false)) > 10_000, true)

	report := s.run("consumer-perf-test", "--topic", topic, "--num-records", "10000", "--timeout", "60000")
	table := strings.NewReplacer(", ", " ", " ", "_").Replace(report)
	want(s, "records consumed", columns(s, table, "data.consumed.in.nMsg"), []string{"10000"})
}
