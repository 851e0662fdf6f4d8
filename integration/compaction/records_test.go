package compaction_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

// kcat reads a topic to its end, and returns the records as fixture.contents does.
func (f *fixture) kcat(topic string) []string {
	f.t.Helper()
	out, err := exec.CommandContext(f.ctx(), harness.Kcat(f.t), "-b", f.nodes[0].Addr(), "-C", "-t", topic, "-e", "-q",
		"-X", "check.crcs=true", "-X", "fetch.wait.max.ms=10", "-f", "%o:%k=%s\n").Output()
	must(f.t, err)
	return strings.Fields(string(out))
}

func TestTheLastValueOfEachKeyStaysAtItsOffsetInEveryCodec(t *testing.T) {
	// The map has room for four keys, and a batch has more.
	f := start(t, 1, "--set", "log.cleaner.dedupe.buffer.size=120")
	f.create("codecs")
	var want []string
	for i, codec := range []kgo.CompressionCodec{
		kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression(),
	} {
		var pairs []string
		for n := range 20 {
			key := fmt.Sprintf("key-%d-%d", i, n%10)
			if pairs = append(pairs, key, []string{strings.Repeat("old", 100), "new"}[n/10]); n >= 10 {
				want = append(want, fmt.Sprintf("%d:%s=new", 20*i+n, key))
			}
		}
		f.produce(f.newClient(kgo.ProducerBatchCompression(codec)), "codecs", pairs...)
	}
	f.await("codecs", want...)
	f.want(f.contents("codecs", 23, uncommitted), want[10:]...)
	f.want(f.kcat("codecs"), want...)
	f.nodes[0].Restart()
	f.want(f.contents("codecs", 0, uncommitted), want...)
}

func TestATombstoneOutlivesItsKeyByTheDeleteRetention(t *testing.T) {
	f := start(t, 1)
	f.create("kept")
	f.create("brief", "delete.retention.ms", "100")
	for _, topic := range []string{"kept", "brief"} {
		f.produce(f.client, topic, "a", "1", "b", "1")
		f.produce(f.client, topic, "b", "")
	}
	f.await("brief", "0:a=1")
	f.await("kept", "0:a=1", "2:b=")
	f.awaitRounds("witness")
	f.want(f.contents("kept", 0, uncommitted), "0:a=1", "2:b=")

	// Only a batch without records can take a consumer from here to the end.
	var tail kmsg.RecordBatch
	raw := f.fetch(harness.Dial(t, f.nodes[0].Addr()), "brief", 2, uncommitted).RecordBatches
	if must(t, tail.ReadFrom(raw)); tail.NumRecords != 0 || tail.FirstOffset != 2 || len(raw) != 61 {
		t.Errorf("the tail is %+v, in %d bytes", tail, len(raw))
	}
	f.want(f.kcat("brief"), "0:a=1")

	f.produce(f.client, "brief", "c", "1")
	raw = f.fetch(harness.Dial(t, f.nodes[0].Addr()), "brief", 2, uncommitted).RecordBatches
	if must(t, tail.ReadFrom(raw)); tail.NumRecords != 1 || tail.FirstOffset != 3 {
		t.Errorf("a fetch into the gap starts with %+v, not with the next record", tail)
	}
}

func TestRecordsWithoutKeysGoOnceThePolicyIsCompact(t *testing.T) {
	f := start(t, 1)
	f.create("changed", "cleanup.policy", "delete")
	f.produce(f.client, "changed", "", "1", "a", "1", "a", "2", "", "2")
	f.awaitRounds("witness")
	f.want(f.contents("changed", 0, uncommitted), "0:=1", "1:a=1", "2:a=2", "3:=2")
	f.alter("changed", "cleanup.policy", "compact")
	f.await("changed", "2:a=2")
}

func TestLagsAndTheDirtyRatioHoldCompactionBack(t *testing.T) {
	f := start(t, 1)
	const hour = "3600000"
	f.create("young", "min.compaction.lag.ms", hour, "max.compaction.lag.ms", hour, "segment.ms", "1")
	f.create("ratio", "min.cleanable.dirty.ratio", "1", "max.compaction.lag.ms", hour, "segment.ms", "1")
	f.create("open", "max.compaction.lag.ms", hour)
	topics := []string{"young", "ratio", "open"}
	for _, topic := range topics {
		f.produce(f.client, topic, "a", "1", "a", "2")
	}
	f.awaitRounds("first")
	for _, topic := range topics {
		f.produce(f.client, topic, "a", "3")
	}
	f.awaitRounds("second")
	for _, topic := range topics {
		f.want(f.contents(topic, 0, uncommitted), "0:a=1", "1:a=2", "2:a=3")
	}

	f.alter("young", "min.compaction.lag.ms", "0")
	f.alter("ratio", "min.cleanable.dirty.ratio", "0.9")
	f.alter("open", "max.compaction.lag.ms", "1")
	// What is in the open ledger replaces nothing yet.
	f.await("young", "1:a=2", "2:a=3")
	f.await("ratio", "1:a=2", "2:a=3")
	f.await("open", "2:a=3")
}

func TestTheCleanerFollowsItsSettingsWithoutARestart(t *testing.T) {
	f := start(t, 1, "--set", "log.cleaner.threads=0", "--set", "log.cleaner.backoff.ms=3600000")
	f.create("idle")
	f.produce(f.client, "idle", "a", "1", "a", "2")
	f.want(f.contents("idle", 0, uncommitted), "0:a=1", "1:a=2")
	altered, err := f.admin.AlterBrokerConfigs(f.ctx(), []kadm.AlterConfig{
		{Name: "log.cleaner.threads", Value: new("1")}, {Name: "log.cleaner.backoff.ms", Value: new("20")},
	})
	must(t, err)
	must(t, altered[0].Err)
	f.await("idle", "1:a=2")
}

func TestTimesAreLookedUpAndExpireAmongWhatIsLeft(t *testing.T) {
	f := start(t, 1)
	f.create("both", "cleanup.policy", "compact,delete", "retention.ms", "-1")
	base := time.Now().Add(-time.Hour).Truncate(time.Millisecond)
	var records []*kgo.Record
	for i, key := range []string{"a", "b", "c", "b", "a"} {
		r := record("both", key, fmt.Sprint(i))
		r.Timestamp = base.Add(time.Duration([]int{9, 1, 2, 4, 3}[i]) * time.Second)
		records = append(records, r)
	}
	records[3].Value = nil // Its batch gets a delete horizon, from which timestamps then count.
	must(t, f.client.ProduceSync(f.ctx(), records...).FirstErr())
	f.await("both", "2:c=2", "3:b=", "4:a=4")

	want := func(offset int64) func(kadm.ListedOffsets, error) {
		return func(listed kadm.ListedOffsets, err error) {
			t.Helper()
			must(t, err, listed.Error())
			if got := listed["both"][0]; got.Offset != offset || got.Timestamp != records[offset].Timestamp.UnixMilli() {
				t.Errorf("found %+v, want offset %d", got, offset)
			}
		}
	}
	want(2)(f.admin.ListOffsetsAfterMilli(f.ctx(), base.UnixMilli(), "both"))
	want(3)(f.admin.ListOffsetsAfterMilli(f.ctx(), base.UnixMilli()+2001, "both"))
	want(3)(f.admin.ListMaxTimestampOffsets(f.ctx(), "both"))

	f.alter("both", "retention.ms", "60000")
	harness.Eventually(t, "the compacted ledger expires", func() bool {
		listed, err := f.admin.ListStartOffsets(f.ctx(), "both")
		must(t, err, listed.Error())
		return listed["both"][0].Offset == 5
	})
}
