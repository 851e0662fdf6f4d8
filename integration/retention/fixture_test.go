// Package retention_test checks that data goes when it should, that its disk
// space comes back, and that a full disk is survived.
package retention_test

import (
	"context"
	"crypto/rand"
	"io/fs"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
)

const (
	mib         = 1 << 20
	recordBytes = 256 << 10
)

type fixture struct {
	*harness.Process
	t      *testing.T
	client *kgo.Client
	admin  *kadm.Client
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func start(t *testing.T, args ...string) *fixture {
	t.Parallel()
	f := &fixture{t: t, Process: harness.StartProcess(t, append(args, "--set", "log.retention.check.interval.ms=50")...)}
	f.client = f.newClient()
	f.admin = kadm.NewClient(f.client)
	return f
}

func (f *fixture) newClient(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(f.Addr()), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }))...)
	must(f.t, err)
	f.t.Cleanup(client.Close)
	return client
}

func (f *fixture) ctx() context.Context {
	ctx, cancel := context.WithTimeout(f.t.Context(), harness.Patience)
	f.t.Cleanup(cancel)
	return ctx
}

// create makes a topic of one partition with small ledgers, from pairs of setting and value.
func (f *fixture) create(topic string, settings ...string) {
	configs := map[string]*string{"segment.bytes": new("1048576")}
	for i := 0; i < len(settings); i += 2 {
		configs[settings[i]] = &settings[i+1]
	}
	_, err := f.admin.CreateTopic(f.ctx(), 1, 1, configs, topic)
	must(f.t, err)
}

func record(topic string, timestamp time.Time) *kgo.Record {
	r := &kgo.Record{Topic: topic, Key: []byte("key"), Value: make([]byte, recordBytes), Timestamp: timestamp}
	rand.Read(r.Value)
	return r
}

// produce writes one batch a record, three of which fill a ledger.
func (f *fixture) produce(topic string, records int, timestamp time.Time) {
	for range records {
		must(f.t, f.client.ProduceSync(f.ctx(), record(topic, timestamp)).FirstErr())
	}
}

func (f *fixture) bounds(topic string) (start, end int64) {
	starts, startErr := f.admin.ListStartOffsets(f.ctx(), topic)
	ends, endErr := f.admin.ListEndOffsets(f.ctx(), topic)
	must(f.t, startErr, endErr, starts.Error(), ends.Error())
	return starts[topic][0].Offset, ends[topic][0].Offset
}

func (f *fixture) awaitBounds(topic string, start, end int64) {
	f.t.Helper()
	harness.Eventually(f.t, "retention has caught up", func() bool {
		gotStart, gotEnd := f.bounds(topic)
		if gotStart > start || gotEnd != end {
			f.t.Fatalf("%s holds offsets %d to %d, want %d to %d", topic, gotStart, gotEnd, start, end)
		}
		return gotStart == start
	})
}

// expectRecords consumes from offset 0, as a consumer that has fallen behind would.
func (f *fixture) expectRecords(topic string, start, end int64) {
	f.t.Helper()
	client := f.newClient(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(0)}}))
	defer client.Close()
	for next := start; next < end; {
		fetches := client.PollFetches(f.ctx())
		must(f.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			if r.Offset != next || len(r.Value) != recordBytes {
				f.t.Fatalf("got %d bytes at offset %d, want offset %d", len(r.Value), r.Offset, next)
			}
			next++
		}
	}
}

// diskUsed returns the blocks that the data directory takes.
func (f *fixture) diskUsed() (bytes int64) {
	must(f.t, filepath.WalkDir(f.DataDir(), func(path string, _ fs.DirEntry, _ error) error {
		var stat syscall.Stat_t
		if syscall.Stat(path, &stat) == nil { // Files come and go meanwhile.
			bytes += stat.Blocks * 512
		}
		return nil
	}))
	return bytes
}

func (f *fixture) awaitDiskBelow(bytes int64) {
	f.t.Helper()
	harness.Eventually(f.t, "disk space is freed", func() bool { return f.diskUsed() < bytes })
}
