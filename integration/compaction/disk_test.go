package compaction_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
)

func (f *fixture) diskUsed() (bytes int64) {
	must(f.t, filepath.WalkDir(f.nodes[0].DataDir(), func(path string, _ fs.DirEntry, _ error) error {
		var stat syscall.Stat_t
		if syscall.Stat(path, &stat) == nil { // Files come and go meanwhile.
			bytes += stat.Blocks * 512
		}
		return nil
	}))
	return bytes
}

func TestCompactionEmptiesAFullDisk(t *testing.T) {
	f := start(t, 1, "--max-disk-bytes", "64MiB", "--set", "log.cleaner.enable=false")
	// All of it goes into the open ledger, and nothing but the lack of space makes a pass due.
	f.create("state", "segment.bytes", "1073741824", "max.compaction.lag.ms", "3600000", "min.cleanable.dirty.ratio", "1")
	impatient := f.newClient(kgo.RecordRetries(1), kgo.DisableIdempotentWrite())
	written := 0
	for ; ; written++ {
		r := record("state", fmt.Sprint(written%2), fmt.Sprintf("%08d", written))
		r.Value = append(r.Value, make([]byte, 256<<10)...)
		rand.Read(r.Value[8:])
		if err := impatient.ProduceSync(f.ctx(), r).FirstErr(); errors.Is(err, kerr.KafkaStorageError) {
			break
		} else if err != nil || written > 256 {
			t.Fatalf("record %d got %v, and the disk is not full", written, err)
		}
	}
	full := f.diskUsed()

	f.want(f.contents("state", 0, uncommitted)[:1], "0:0=00000000")

	f.nodes[0].AddArgs("--set", "log.cleaner.enable=true")
	f.nodes[0].Restart()
	survivor := func(n int) string { return fmt.Sprintf("%d:%d=%08d", n, n%2, n) }
	harness.Eventually(t, "the space is given back", func() bool { return f.diskUsed() < full/2 })
	f.await("state", survivor(written-2), survivor(written-1))
	harness.Eventually(t, "records are taken again", func() bool {
		return impatient.ProduceSync(f.ctx(), record("state", "more", "1")).FirstErr() == nil
	})
}
