// Package bench_test measures the real binary against its hardware, and against Apache Kafka.
package bench_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
)

const (
	mib         = 1 << 20
	recordBytes = 1 << 10
	partitions  = 16
	roundBytes  = 4 << 30
	rounds      = 5

	targetShareOfDisk = 0.7
	targetMemoryBytes = 400 * mib
)

func must(b *testing.B, errs ...error) {
	b.Helper()
	for _, err := range errs {
		if err != nil {
			b.Fatal(err)
		}
	}
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// BenchmarkProduce has franz-go produce to a new node, in turns with a
// measurement of the disk alone, and fails if the median misses its target.
func BenchmarkProduce(b *testing.B) {
	var rates, shares []float64
	peak := 0
	for range rounds * b.N {
		disk := 0.0
		for _, blockBytes := range []int{1 * mib, 4 * mib, 16 * mib} {
			disk = max(disk, syncedWriteRate(b, roundBytes/4, blockBytes))
		}
		rate, memory := produceRate(b)
		fmt.Printf("disk %.0f MB/s, produced %.0f MB/s (%.2f), peak memory %d MiB\n", disk/1e6, rate/1e6, rate/disk, memory/mib)
		rates, shares, peak = append(rates, rate), append(shares, rate/disk), max(peak, memory)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(rates)/1e6, "MB/s")
	b.ReportMetric(median(shares), "of-disk")
	b.ReportMetric(float64(peak)/mib, "peak-MiB")
	if median(shares) < targetShareOfDisk || peak >= targetMemoryBytes {
		b.Errorf("reached %.2f of the disk's rate in %d MiB; the target is %.1f in under %d MiB",
			median(shares), peak/mib, targetShareOfDisk, targetMemoryBytes/mib)
	}
}

// produceRate returns the bytes of record values acknowledged a second, and the node's peak memory.
func produceRate(b *testing.B) (rate float64, memory int) {
	node := harness.StartProcess(b)
	client, err := kgo.NewClient(
		kgo.SeedBrokers(node.Addr()), kgo.ProducerBatchCompression(kgo.NoCompression()),
	)
	must(b, err)
	defer client.Close()
	admin := kadm.NewClient(client)
	_, err = admin.CreateTopic(b.Context(), partitions, 1, nil, "bench")
	must(b, err)

	elapsed := fill(b, client, "bench", roundBytes)

	ends, err := admin.ListEndOffsets(b.Context(), "bench")
	must(b, err, ends.Error())
	var stored int64
	ends.Each(func(end kadm.ListedOffset) { stored += end.Offset })
	if want := int64(roundBytes / recordBytes); stored != want {
		b.Fatalf("%d records were acknowledged and %d are stored", want, stored)
	}
	memory = peakMemory(b, node.Pid())
	node.Terminate()
	must(b, os.RemoveAll(node.DataDir()))
	return roundBytes / elapsed.Seconds(), memory
}

// fill produces incompressible records as fast as they are taken, and returns the time until the last was acknowledged.
func fill(b *testing.B, client *kgo.Client, topic string, bytes int) time.Duration {
	values := make([]byte, min(bytes, 16*mib))
	rand.Read(values)
	var failure atomic.Pointer[error]
	keepFailure := func(_ *kgo.Record, err error) {
		if err != nil {
			failure.Store(new(err))
		}
	}
	began := time.Now()
	for sent := 0; sent < bytes; sent += recordBytes {
		client.Produce(b.Context(), &kgo.Record{Topic: topic, Value: values[sent%len(values):][:recordBytes]}, keepFailure)
	}
	must(b, client.Flush(b.Context()))
	if err := failure.Load(); err != nil {
		b.Fatal(*err)
	}
	return time.Since(began)
}

// peakMemory returns a process's largest resident size, or without /proc its present one.
func peakMemory(b *testing.B, pid int) int {
	report, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	kibibytes := regexp.MustCompile(`VmHWM:\s*(\d+) kB`)
	if err != nil {
		report, err = exec.CommandContext(b.Context(), "ps", "-o", "rss=", "-p", strconv.Itoa(pid)).Output()
		kibibytes = regexp.MustCompile(`(\d+)`)
	}
	must(b, err)
	n, err := strconv.Atoi(string(kibibytes.FindSubmatch(report)[1]))
	must(b, err)
	return n << 10
}
