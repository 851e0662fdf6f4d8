// Package tools runs Apache Kafka's command-line tools against Quire, and
// checks both what they print and what they do.
package tools

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/compat/internal/install"
	"github.com/quiremq/quire/integration/compat/internal/target"
	"github.com/quiremq/quire/integration/internal/harness"
)

// shell runs tools against one cluster.
type shell struct {
	*testing.T
	cluster target.Cluster
	admin   *kadm.Client
}

// start makes the test a parallel one, with a cluster of its own.
func start(t *testing.T, nodes int, flags ...string) shell {
	t.Helper()
	t.Parallel()
	cluster := target.Start(t, nodes, append(flags, "--set", "group.initial.rebalance.delay.ms=0")...)
	return shell{t, cluster, cluster.Admin(t)}
}

func (s shell) quireOnly(reason string) {
	s.Helper()
	if s.cluster.Kafka {
		s.Skip(reason)
	}
}

func (s shell) launch(input, tool string, args ...string) *harness.Command {
	s.Helper()
	cmd := install.KafkaTool(s, tool, append([]string{"--bootstrap-server", s.cluster.Bootstrap()}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	return harness.StartProgram(s, cmd)
}

// run returns the standard output of a tool that must succeed.
func (s shell) run(tool string, args ...string) string {
	s.Helper()
	return s.pipe("", tool, args...)
}

// pipe is run with standard input.
func (s shell) pipe(input, tool string, args ...string) string {
	s.Helper()
	command := s.launch(input, tool, args...)
	// Some tools report a failure and still exit with 0.
	if code := command.WaitWithin(harness.ProgramPatience); code != 0 || strings.Contains(command.Stderr(), "] ERROR ") {
		s.Fatalf("%s %v failed, with exit code %d", tool, args, code)
	}
	return command.Stdout()
}

// refused returns all the output of a tool that must fail.
func (s shell) refused(tool string, args ...string) string {
	s.Helper()
	command := s.launch("", tool, args...)
	if command.WaitWithin(harness.ProgramPatience) == 0 {
		s.Fatalf("%s %v succeeded", tool, args)
	}
	return command.Stdout() + command.Stderr()
}

// file returns the path of a new file with that content.
func (s shell) file(content string) string {
	s.Helper()
	path := filepath.Join(s.TempDir(), "input")
	must(s, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// firstTimestamp is that of the first record that fill writes. Each next one is a second later.
var firstTimestamp = time.Now().Add(-time.Hour).Truncate(time.Second)

// fill writes that many records to each partition, with their offsets as values.
func (s shell) fill(topic string, counts ...int) {
	s.Helper()
	var records []*kgo.Record
	for partition, count := range counts {
		for i := range count {
			records = append(records, &kgo.Record{
				Topic: topic, Partition: int32(partition), Value: fmt.Append(nil, i),
				Timestamp: firstTimestamp.Add(time.Duration(i) * time.Second),
			})
		}
	}
	client := s.cluster.Client(s, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(s, client.ProduceSync(s.Context(), records...).FirstErr())
}

// committedValues returns what a read_committed consumer gets.
func (s shell) committedValues(topic string) (values []string) {
	s.Helper()
	for _, r := range s.cluster.Read(s, topic, true) {
		if !r.Attrs.IsControl() {
			values = append(values, string(r.Value))
		}
	}
	return values
}

// columns returns those columns of the table that a tool has printed, as sorted
// rows with spaces between the cells. No cell up to the last wanted one may be empty.
func columns(tb testing.TB, output string, names ...string) (rows []string) {
	tb.Helper()
	var header []string
	for line := range strings.Lines(output) {
		cells := strings.Fields(line)
		if slices.Contains(cells, names[0]) {
			header = cells
		} else if header != nil && len(cells) > 0 {
			var row []string
			for _, name := range names {
				i := slices.Index(header, name)
				if i < 0 || i >= len(cells) {
					tb.Fatalf("no %s in a row of:\n%s", name, output)
				}
				row = append(row, cells[i])
			}
			rows = append(rows, strings.Join(row, " "))
		}
	}
	if header == nil {
		tb.Fatalf("no column %s in:\n%s", names[0], output)
	}
	slices.Sort(rows)
	return rows
}

func wantRow(tb testing.TB, rows []string, row string) {
	tb.Helper()
	if !slices.Contains(rows, row) {
		tb.Errorf("want %q among %q", row, rows)
	}
}

func wantText(tb testing.TB, output string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			tb.Errorf("want %q in:\n%s", part, output)
		}
	}
}

func want[Value any](tb testing.TB, what string, got, wanted Value) {
	tb.Helper()
	if !reflect.DeepEqual(got, wanted) {
		tb.Errorf("%s: got %+v, want %+v", what, got, wanted)
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
