package bench_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/quiremq/quire/integration/bench/internal/report"
	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/bench"
)

const topic = "bench"

var (
	brokers     = []string{report.Quire, report.Kafka, report.Synced}
	withTheSink = append(slices.Clip(brokers), report.Ceiling)

	atLeastKafka  = report.Target{Of: report.Kafka, AtLeast: 1}
	atMostKafka   = report.Target{Of: report.Kafka, AtMost: 1}
	aheadOfSynced = report.Target{Of: report.Synced, AtLeast: 1}
	turnDuration  = []string{"--duration", "5s"}
)

func row(name, unit string, targets ...report.Target) *report.Row {
	return &report.Row{Name: name, Unit: unit, Targets: targets}
}

// inTurns warms the contenders up with a workload, and then has each take it in every round.
func inTurns(b *testing.B, contenders []*contender, workload []string, turn func(*contender)) {
	for _, c := range contenders {
		c.warm(topic, workload...)
	}
	for range rounds(b) {
		for _, c := range contenders {
			quieten(b, contenders)
			turn(c)
		}
	}
}

// measured is a run of a workload, and what it cost the broker.
type measured struct {
	bench.Result
	cpuSeconds, writtenBytes float64
}

func (c *contender) measure(workload []string, more ...string) measured {
	if c.sink != nil {
		return measured{Result: c.ceiling(slices.Concat(workload, more))}
	}
	cpu, written := c.cpuSeconds(), c.writtenBytes()
	result := c.bench(topic, slices.Concat(workload, more)...)
	return measured{result, c.cpuSeconds() - cpu, c.writtenBytes() - written}
}

// ceiling returns the client's rates into the sink, lowered to what the disk could have synced.
func (c *contender) ceiling(workload []string) bench.Result {
	// Any disk that is worth a benchmark syncs this much, so less needs no probe.
	const trivialMBs = 100
	c.sink.storable.Store(0)
	result := c.bench(topic, workload...)
	if offered := float64(c.sink.storable.Load()) / result.Seconds / 1e6; offered > trivialMBs {
		share := min(diskCeiling(c.b)/offered, 1)
		result.OperationsPerSecond, result.BytesPerSecond = share*result.OperationsPerSecond, share*result.BytesPerSecond
	}
	return result
}

func (m measured) cpuPerGB() float64 { return m.cpuSeconds / float64(m.Bytes) * 1e9 }

func BenchmarkLargeRecords(b *testing.B) {
	rate := row("1 KiB records, 16 partitions", "MB/s", report.Target{Of: report.Ceiling, AtLeast: 0.9}, aheadOfSynced)
	cpu := row("Broker CPU there", "s/GB", report.Target{Of: report.Kafka, AtMost: 0.5})
	memory := row("Peak memory there", "MiB", report.Target{Of: report.Kafka, AtMost: 0.25})
	written := row("Bytes written to disk there", "per byte produced", report.Target{AtMost: 1.1})
	workload := []string{"produce"}
	inTurns(b, startContenders(b, 1, withTheSink...), workload, func(c *contender) {
		c.forgetPeak()
		m := c.measure(workload, "--total", "4GiB")
		if rate.Add(c.name, m.BytesPerSecond/1e6); c.sink != nil {
			rate.Add("the disk with busy cores", busyDiskCeiling(b))
			return
		}
		cpu.Add(c.name, m.cpuPerGB())
		memory.Add(c.name, c.peakMiB())
		written.Add(c.name, m.writtenBytes/float64(m.Bytes))
	})
	conclude(b, rate, cpu, memory, written)
}

func BenchmarkSmallRecords(b *testing.B) {
	contenders := startContenders(b, 1, withTheSink...)
	for _, kind := range [][]string{{"plain", "random", "none"}, {"text under lz4", "text", "lz4"}, {"text under zstd", "text", "zstd"}} {
		rate := row("100 B records, "+kind[0], "records/s", atLeastKafka)
		cpu := row("Broker CPU for "+kind[0], "s/GB", atMostKafka)
		workload := []string{"produce", "--record-size", "100", "--payload", kind[1], "--compression", kind[2]}
		inTurns(b, contenders, workload, func(c *contender) {
			m := c.measure(workload, turnDuration...)
			if rate.Add(c.name, m.OperationsPerSecond); c.sink == nil {
				cpu.Add(c.name, m.cpuPerGB())
			}
		})
		conclude(b, rate, cpu)
	}
}

// compareRates fills a row with the operations a second of a workload.
func compareRates(b *testing.B, contenders []*contender, rate *report.Row, workload ...string) {
	inTurns(b, contenders, workload, func(c *contender) { rate.Add(c.name, c.measure(workload, turnDuration...).OperationsPerSecond) })
	conclude(b, rate)
}

func BenchmarkOneRecordARequest(b *testing.B) {
	rate := row("64 producers, one record a request, 1,000 partitions", "records/s", report.Target{Of: report.Synced, AtLeast: 3}, atLeastKafka)
	compareRates(b, startContenders(b, 1, withTheSink...), rate, "produce", "--producers", "64", "--one-at-a-time", "--partitions", "1000")
}

func BenchmarkCoordinators(b *testing.B) {
	contenders := startContenders(b, 1, withTheSink...)
	compareRates(b, contenders, row("Offset commits from 100 groups", "commits/s", atLeastKafka), "commit", "--groups", "100")
	compareRates(b, contenders, row("Transactions from 16 producers", "transactions/s", atLeastKafka), "transact", "--producers", "16")
}

var steadyLoad = []string{"produce", "--rate", "10000", "--linger", "0"}

func BenchmarkLatency(b *testing.B) {
	p99 := row("End-to-end p99 at 10,000 records/s", "ms", report.Target{Of: report.Synced, AtMost: 0.5}, atMostKafka)
	workload := append(slices.Clip(steadyLoad), "--end-to-end")
	inTurns(b, startContenders(b, 1, brokers...), workload, func(c *contender) {
		p99.Add(c.name, c.measure(workload, "--duration", "10s").EndToEnd.P99Ms)
	})
	conclude(b, p99)
}

func BenchmarkThreeNodes(b *testing.B) {
	const thirdOfDisk = "a third of the disk"
	rate := row("Three nodes, 1 KiB, until three copies are synced", "MB/s", report.Target{Of: thirdOfDisk, AtLeast: 0.85}, aheadOfSynced)
	workload := []string{"produce", "--replicas", "3"}
	contenders := startContenders(b, 3, brokers...)
	for _, c := range contenders {
		c.warmUp *= 3 // Three compilers share the cores.
	}
	// The rate spares the disk's space.
	inTurns(b, contenders, append(slices.Clip(workload), "--rate", "50000"), func(c *contender) {
		if c.name == report.Quire {
			rate.Add(thirdOfDisk, diskCeiling(b)/3)
			rate.Add("that with busy cores", busyDiskCeiling(b)/3)
		}
		written := c.writtenBytes()
		m := c.measure(workload, "--total", "1GiB")
		rate.Add(c.name, float64(m.Bytes)/(m.Seconds+c.timeToSync(written+3*float64(m.Bytes)).Seconds())/1e6)
	})
	conclude(b, rate)
}

// timeToSync returns how long it takes until the contender has written at least that much, and all of it is synced.
func (c *contender) timeToSync(atLeast float64) time.Duration {
	const stillness = 200 * time.Millisecond
	began := time.Now()
	unix.Sync()
	last, grew := c.writtenBytes(), time.Now()
	await(c.b, "all copies are written", 5*time.Millisecond, func() bool {
		if written := c.writtenBytes(); written > last+mib {
			unix.Sync()
			last, grew = written, time.Now()
		}
		return c.writtenBytes() >= atLeast && time.Since(grew) > stillness && c.inSync()
	})
	return grew.Sub(began)
}

// The cleaner is given work by deleting the larger of two topics that were written together.
func BenchmarkDisturbedLatency(b *testing.B) {
	const undisturbed = "undisturbed"
	p99 := row("Produce p99 while a backlog is read and the cleaner runs", "ms", report.Target{Of: undisturbed, AtMost: 2})
	c := startContenders(b, 1, report.Quire)[0]
	c.warm(topic, steadyLoad...)
	for range rounds(b) {
		quieten(b, []*contender{c})
		p99.Add(undisturbed, c.measure(steadyLoad, turnDuration...).Latency.P99Ms)
	}
	for round := range rounds(b) {
		quieten(b, []*contender{c})
		kept, dropped := fmt.Sprint("kept-", round), fmt.Sprint("dropped-", round)
		filling := harness.StartProgram(b, c.command(b.Context(), dropped, "produce", "--duration", "12s", "--rate", "120000"))
		c.bench(kept, "produce", "--duration", "12s", "--rate", "60000")
		resultOf(b, filling)
		c.evict()
		before := c.writtenBytes()
		c.deleteTopic(dropped)
		await(b, "the cleaner runs", 10*time.Millisecond, func() bool { return c.writtenBytes() > before+16*mib })

		files := c.logFiles()
		steady := harness.StartProgram(b, c.command(b.Context(), topic, slices.Concat(steadyLoad, turnDuration)...))
		for !steady.Exited() {
			c.evict()
			c.bench(kept, "consume")
		}
		p99.Add(report.Quire, resultOf(b, steady).Latency.P99Ms)
		// Every file holds both topics, so none goes without being rewritten.
		left := c.logFiles()
		if !slices.ContainsFunc(files, func(name string) bool { return !slices.Contains(left, name) }) {
			b.Fatalf("the cleaner emptied none of %d files during the load", len(files))
		}
		c.deleteTopic(kept)
	}
	// These come last: a virtual disk may make whatever follows a long burst of reads pay for it.
	c.bench("plain", "produce", "--total", "1GiB")
	for range rounds(b) {
		quieten(b, []*contender{c})
		beside := harness.StartProgram(b, c.command(b.Context(), topic, slices.Concat(steadyLoad, turnDuration)...))
		for !beside.Exited() {
			c.evict()
			readFiles(b, c.logFiles(), beside.Exited)
		}
		p99.Add("beside a plain read of the files", resultOf(b, beside).Latency.P99Ms)
	}
	conclude(b, p99)
}
