package bench_test

import (
	"context"
	"net"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/quiremq/quire/integration/bench/internal/report"
	"github.com/quiremq/quire/integration/internal/harness"
)

// Each round has new brokers, as Kafka keeps files open for every partition that it has had.
func BenchmarkManyPartitions(b *testing.B) {
	seconds := row("Create 10,000 partitions and write to each", "s", report.Target{Of: report.Kafka, AtMost: 0.2})
	for range rounds(b) {
		for _, name := range []string{report.Quire, report.Kafka} {
			for _, c := range startContenders(b, 1, name) {
				c.bench("warm-up", "create", "--partitions", "500")
				quieten(b, []*contender{c})
				seconds.Add(name, c.bench(topic, "create", "--partitions", "10000").Seconds)
				c.discard()
			}
		}
	}
	conclude(b, seconds)
}

func BenchmarkScale(b *testing.B) {
	const tenth = "a tenth of the size"
	seconds := row("100,000 partitions, each written; 10,000 connections", "s", report.Target{Of: tenth, AtMost: 12})
	memory := row("Peak memory at that size", "MiB", report.Target{AtMost: 1536}, report.Target{Of: tenth, AtMost: 12})
	for range rounds(b) {
		for series, partitions := range map[string]int{tenth: 10_000, report.Quire: 100_000} {
			c := startContenders(b, 1, report.Quire)[0]
			began, conns := time.Now(), make([]*harness.Conn, partitions/10)
			for i := range conns {
				conns[i] = harness.Dial(b, c.addrs[0])
				harness.Do[*kmsg.ApiVersionsResponse](conns[i], kmsg.NewPtrApiVersionsRequest())
			}
			seconds.Add(series, time.Since(began).Seconds()+c.bench(topic, "create", "--partitions", strconv.Itoa(partitions)).Seconds)
			memory.Add(series, c.peakMiB())
			c.discard()
			for _, conn := range conns {
				conn.Close()
			}
		}
	}
	conclude(b, seconds, memory)
}

// discard ends a contender before the benchmark does, and frees its disk.
func (c *contender) discard() {
	c.kill()
	for _, dir := range c.dirs {
		must(c.b, os.RemoveAll(dir))
	}
	unix.Sync()
}

// restartable is one node of either broker.
type restartable struct {
	addr string
	// launch starts the process, and returns when that was.
	launch func() (*contender, time.Time)
}

func restartableQuire(b *testing.B) restartable {
	addr := harness.ReserveAddr(b)
	node := harness.NewProcess(b, "--kafka-listen", addr)
	harness.Binary(b)
	return restartable{addr, func() (*contender, time.Time) {
		began := time.Now()
		node.Launch()
		node.Await()
		return quireContender(b, node), began
	}}
}

func restartableKafka(b *testing.B) restartable {
	k := newKafka(b, 1)
	return restartable{"127.0.0.1:" + k.port, func() (*contender, time.Time) {
		k.start()
		// The script formats the directory first, which is not counted.
		started, err := os.Stat(k.pidFile(1))
		must(b, err)
		return k.contender(report.Kafka), started.ModTime()
	}}
}

// startAndWrite returns the seconds from the start of the process until a record is acknowledged.
func (r restartable) startAndWrite(b *testing.B) (*contender, float64) {
	ctx, cancel := context.WithTimeout(b.Context(), slowPatience)
	defer cancel()
	var acknowledged time.Time
	var err error
	var writing sync.WaitGroup
	writing.Go(func() {
		err = writeSoon(ctx, r.addr)
		acknowledged = time.Now()
	})
	c, began := r.launch()
	writing.Wait()
	must(b, err)
	return c, acknowledged.Sub(began).Seconds()
}

func writeSoon(ctx context.Context, addr string) error {
	const pause = 10 * time.Millisecond
	for ; ctx.Err() == nil; time.Sleep(pause / 5) {
		if socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr); err == nil {
			socket.Close()
			break
		}
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.AllowAutoTopicCreation(), kgo.UnknownTopicRetries(-1), kgo.ProducerLinger(0),
		kgo.MetadataMinAge(pause), kgo.RetryBackoffFn(func(int) time.Duration { return pause }))
	if err != nil {
		return err
	}
	defer client.Close()
	return client.ProduceSync(ctx, &kgo.Record{Topic: topic}).FirstErr()
}

func BenchmarkStart(b *testing.B) {
	aTenth := report.Target{Of: report.Kafka, AtMost: 0.1}
	empty, killed := row("Start to first acknowledgement, empty", "s", aTenth), row("The same after kill -9 with 10 GiB", "s", aTenth)
	kinds := []func(*testing.B) restartable{restartableQuire, restartableKafka}
	if os.Getenv("BENCH_ONLY") == report.Quire {
		kinds = kinds[:1]
	}
	for _, kind := range kinds {
		for range rounds(b) {
			c, seconds := kind(b).startAndWrite(b)
			empty.Add(c.name, seconds)
			c.discard()
		}
		node := kind(b)
		c, _ := node.launch()
		c.bench(topic, "produce", "--total", "10GiB")
		for range rounds(b) {
			c.bench(topic, "produce", "--total", "256MiB")
			c.kill()
			unix.Sync()
			var seconds float64
			c, seconds = node.startAndWrite(b)
			killed.Add(c.name, seconds)
		}
		c.discard()
	}
	conclude(b, empty, killed)
}

func BenchmarkIdleMemory(b *testing.B) {
	const rest = 30 * time.Second
	small := report.Target{AtMost: 60}
	fresh, rested := row("Memory when idle, new", "MiB", small), row("The same 30 s after 1 GiB was written", "MiB", small)
	for range rounds(b) {
		contenders := startContenders(b, 1, report.Quire, report.Kafka)
		quieten(b, contenders)
		for _, c := range contenders {
			fresh.Add(c.name, c.residentMiB())
			c.bench(topic, "produce", "--total", "1GiB")
		}
		time.Sleep(rest)
		for _, c := range contenders {
			rested.Add(c.name, c.residentMiB())
			c.discard()
		}
	}
	conclude(b, fresh, rested)
}
