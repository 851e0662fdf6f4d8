package retention_test

import (
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// fill produces until the broker refuses, and returns how many records it took.
func (f *fixture) fill(topic string) (records int64) {
	client := f.newClient(kgo.DisableIdempotentWrite(), kgo.RecordRetries(1))
	for ; records < 1000; records++ {
		err := client.ProduceSync(f.ctx(), record(topic, time.Now())).FirstErr()
		if errors.Is(err, kerr.KafkaStorageError) {
			return records
		}
		must(f.t, err)
	}
	f.t.Fatal("the disk never filled")
	return records
}

func TestAFullDiskRefusesRecordsAndNothingElse(t *testing.T) {
	const limit = 64 * mib
	f := start(t, "--max-disk-bytes", "64MiB")
	f.create("large")
	f.create("small")
	f.produce("small", 1, time.Now())
	records := f.fill("large")
	if used := f.diskUsed(); records*recordBytes < limit/3 || used > limit+8*mib {
		t.Fatalf("full after %d records, with %d bytes used", records, used)
	}

	retried := make(chan error, 1)
	f.client.Produce(t.Context(), record("small", time.Now()), func(_ *kgo.Record, err error) { retried <- err })
	for _, offset := range []int64{1, 2} {
		f.expectRecords("large", 0, records)
		var offsets kadm.Offsets
		offsets.AddOffset("large", 0, offset, -1)
		must(t, f.admin.CommitAllOffsets(f.ctx(), "readers", offsets))
		f.Kill()
		f.Restart()
		stored, err := f.admin.FetchOffsets(f.ctx(), "readers")
		if must(t, err); stored["large"][0].At != offset {
			t.Fatalf("got %+v, want offset %d", stored, offset)
		}
	}

	_, err := f.admin.DeleteTopic(f.ctx(), "large")
	must(t, err, f.client.Flush(f.ctx()), <-retried)
	f.produce("small", 40, time.Now())
	f.awaitBounds("small", 0, 42)
}

func TestDeleteRecordsEmptiesAFullDisk(t *testing.T) {
	f := start(t, "--max-disk-bytes", "64MiB")
	f.create("events", "segment.bytes", "1073741824")
	records := f.fill("events")
	f.deleteBefore("events", 1)
	f.deleteBefore("events", -1)
	f.produce("events", 20, time.Now())
	f.awaitBounds("events", records, records+20)
}

func (f *fixture) deleteBefore(topic string, offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	deleted, err := f.admin.DeleteRecords(f.ctx(), offsets)
	must(f.t, err, deleted.Error())
}

func TestRetentionEmptiesAFullDisk(t *testing.T) {
	f := start(t, "--max-disk-bytes", "64MiB")
	f.create("events", "retention.ms", "2000", "segment.bytes", "1073741824", "message.timestamp.type", "LogAppendTime")
	f.produce("events", 400, time.Now())
	if start, end := f.bounds("events"); start == 0 || end != 400 {
		t.Fatalf("a disk of 64 MiB holds offsets %d to %d", start, end)
	}
}
