package bench_test

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/bench"
)

// loaded is a node, and what checks the load generator's claims against it.
type loaded struct {
	*testing.T
	node  *harness.Process
	admin *kadm.Client
}

func startLoaded(t *testing.T) loaded {
	t.Parallel()
	node := harness.StartProcess(t)
	client, err := kgo.NewClient(kgo.SeedBrokers(node.Addr()))
	must(t, err)
	t.Cleanup(client.Close)
	return loaded{t, node, kadm.NewClient(client)}
}

func (l loaded) launch(args ...string) *harness.Command {
	return harness.Launch(l, nil, slices.Concat([]string{"bench"}, args, []string{"--brokers", l.node.Addr(), "--topic", "t"})...)
}

func (l loaded) run(args ...string) bench.Result {
	return resultOf(l, l.launch(append(args, "--json")...))
}

func (l loaded) stored() (records int64, partitions int) {
	ends, _ := l.admin.ListEndOffsets(l.Context(), "t") // It has none until the topic exists.
	ends.Each(func(o kadm.ListedOffset) { records += max(o.Offset, 0) })
	return records, len(ends["t"])
}

func resultOf(tb testing.TB, run *harness.Command) (result bench.Result) {
	tb.Helper()
	if code := run.WaitWithin(3 * slowPatience); code != 0 {
		tb.Fatalf("quire bench failed: %s", run.Stderr())
	}
	must(tb, json.Unmarshal([]byte(run.Stdout()), &result))
	return result
}

func TestWhatIsCountedIsStoredAndReadBack(t *testing.T) {
	l := startLoaded(t)
	if created := l.run("create", "--partitions", "5"); created.Operations != 5 {
		t.Errorf("created %+v", created)
	}
	for _, more := range [][]string{{"--compression", "zstd", "--payload", "text"}, {"--one-at-a-time"}} {
		before, _ := l.stored()
		produced := l.run(append([]string{"produce", "--producers", "3", "--record-size", "100", "--total", "100000"}, more...)...)
		// Each producer first sends a record that is not measured.
		if after, partitions := l.stored(); produced.Operations != 1000 || produced.Bytes != 100_000 || after-before != 1003 || partitions != 5 {
			t.Errorf("%v: %d records were stored in %d partitions, and it says %+v", more, after-before, partitions, produced)
		}
	}
	all, one := l.run("consume"), l.run("consume", "--partition", "2")
	if records, _ := l.stored(); all.Operations != records || all.Bytes != 200_000 || one.Operations == 0 || one.Operations >= records {
		t.Errorf("of %d records it read %+v, and of one partition %+v", records, all, one)
	}
}

func TestCommitsAndTransactionsAreCounted(t *testing.T) {
	l := startLoaded(t)
	commits, sum := l.run("commit", "--groups", "2", "--duration", "200ms"), int64(0)
	for _, group := range []string{"t-0", "t-1"} {
		offsets, err := l.admin.FetchOffsets(t.Context(), group)
		must(t, err)
		offsets.Each(func(o kadm.OffsetResponse) { sum += o.At })
	}
	if commits.Operations == 0 || commits.Operations != sum || commits.Latency.Samples != sum {
		t.Errorf("%d were committed, and it says %+v", sum, commits)
	}

	before, _ := l.stored()
	transactions := l.run("transact", "--producers", "2", "--duration", "200ms")
	harness.Eventually(t, "each transaction has its record and marker", func() bool {
		after, _ := l.stored()
		return transactions.Operations > 0 && after-before == 2*(transactions.Operations+2)
	})
}

func TestAStallIsChargedToEveryRecordThatItHeldUp(t *testing.T) {
	const rate, stallMs = 200, 1024
	l := startLoaded(t)
	// One at a time, a closed loop would show a single slow record.
	run := l.launch("produce", "--rate", "200", "--one-at-a-time", "--end-to-end", "--duration", "1h", "--json")
	harness.Eventually(t, "it shows progress", func() bool { return strings.Contains(run.Stderr(), "records/s") })
	before, _ := l.stored()
	l.node.Signal(syscall.SIGSTOP)
	time.Sleep(stallMs * time.Millisecond) // This is the fault.
	l.node.Signal(syscall.SIGCONT)
	harness.Eventually(t, "it has caught up", func() bool {
		records, _ := l.stored()
		return records > before+2*rate
	})
	run.Signal(os.Interrupt)

	result := resultOf(t, run)
	for _, latency := range []*bench.Latency{result.Latency, result.EndToEnd} {
		var slow, all int64
		for _, bucket := range latency.Histogram {
			if all += bucket.Samples; bucket.BelowMs > stallMs/2 {
				slow += bucket.Samples
			}
		}
		if slow < rate/3 || all != latency.Samples {
			t.Errorf("%d of %d records count as slow: %+v", slow, all, latency)
		}
	}
}

func TestTextOutputAndRefusals(t *testing.T) {
	l := startLoaded(t)
	for want, args := range map[string][]string{
		"must be 1 or more":       {"produce", "--producers", "0"},
		"at most 960KiB":          {"transact", "--record-size", "1MiB"},
		"to carry the time":       {"produce", "--end-to-end", "--record-size", "4"},
		"cannot be negative":      {"produce", "--rate=-1"},
		"topic t":                 {"consume"},
		"INVALID_CONFIG":          {"create", "--set", "cleanup.policy=soon"},
		"is not a duration":       {"create", "--set", "retention.ms=soon"},
		"INVALID_REPLICATION_FAC": {"produce", "--replicas", "3"},
	} {
		if run := l.launch(args...); run.Wait() == 0 || !strings.Contains(run.Stderr(), want) {
			t.Errorf("%v says %q", args, run.Stderr())
		}
	}
	run := l.launch("produce", "--total", "10KiB")
	if run.Wait() != 0 || !strings.HasPrefix(run.Stdout(), "10 records in ") || !strings.Contains(run.Stdout(), "p99") {
		t.Errorf("it says %q, %q", run.Stdout(), run.Stderr())
	}
}

func TestAShareGroupIsCountedAndAStuckKeyIsLeftOut(t *testing.T) {
	t.Parallel()
	l := loaded{T: t, node: harness.StartProcess(t, "--set", "group.share.min.heartbeat.interval.ms=50", "--set", "group.share.heartbeat.interval.ms=50",
		"--set", "group.share.assignment.interval.ms=0")}
	l.run("produce", "--partitions", "1", "--keys", "4", "--record-size", "100", "--total", "20000")
	if all := l.run("share", "--consumers", "2"); all.Operations != 202 || all.Bytes != 20_000 || all.FetchedBytes < all.Bytes {
		t.Errorf("of 202 records it says %+v", all)
	}
	// About a quarter of the records have the first one's key.
	if rest := l.run("share", "--key-shared", "--stuck", "--duration", "1s"); rest.Operations == 0 || rest.Operations > 195 {
		t.Errorf("with a key stuck it says %+v", rest)
	}
}

func TestItLogsInOverTLS(t *testing.T) {
	t.Parallel()
	authority := harness.NewAuthority(t)
	l := loaded{T: t, node: harness.StartProcess(t, append(harness.AuthArgs(t), authority.ServerArgs()...)...)}
	produce := func(password string, flags ...string) []string {
		return append([]string{"produce", "--total", "10KiB", "--user", harness.Superuser, "--password-file", harness.TempFile(t, password)}, flags...)
	}
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		if r := l.run(produce(harness.SuperuserPassword, "--ca-file", authority.CertFile, "--mechanism", mechanism)...); r.Operations != 10 {
			t.Errorf("with %s it says %+v", mechanism, r)
		}
	}
	for want, args := range map[string][]string{
		"SASL_AUTHENTICATION_FAILED": produce("a guess", "--ca-file", authority.CertFile),
		"certificate":                produce(harness.SuperuserPassword, "--tls"),
		"needs --password-file":      {"produce", "--user", "alice"},
	} {
		if run := l.launch(args...); run.Wait() == 0 || !strings.Contains(run.Stderr(), want) {
			t.Errorf("%v says %q", args, run.Stderr())
		}
	}
}
