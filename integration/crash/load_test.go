package crash_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
)

const (
	topic      = "load"
	partitions = 4
	producers  = 3
	committers = 2
)

func envInt(t *testing.T, name string, fallback int) int {
	value, ok := os.LookupEnv(name)
	if !ok {
		return fallback
	}
	n, err := strconv.Atoi(value)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return n
}

// plan returns the source of a test's faults, and how many to make.
func plan(t *testing.T, crashes int) (*rand.Rand, int) {
	seed := envInt(t, "CRASH_SEED", 1)
	t.Logf("CRASH_SEED=%d", seed)
	return rand.New(rand.NewPCG(uint64(seed), 0)), envInt(t, "CRASH_COUNT", crashes)
}

// load is idempotent producers, a consumer at the tail and offset committers,
// which all carry on through the node's crashes.
type load struct {
	t *testing.T
	// addr is where the node listens now, whatever its clients remember.
	addr     atomic.Pointer[string]
	stopping atomic.Bool
	stop     context.CancelFunc
	writers  sync.WaitGroup
	consumer sync.WaitGroup

	acked, committed atomic.Int64

	mu       sync.Mutex
	observed [partitions][]observation
}

func startLoad(t *testing.T, addr string, random *rand.Rand) *load {
	l := &load{t: t}
	l.addr.Store(&addr)
	smallLedgers := map[string]*string{"segment.bytes": new("1048576")}
	if _, err := kadm.NewClient(l.client()).CreateTopic(t.Context(), partitions, 1, smallLedgers, topic); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	l.stop = cancel
	t.Cleanup(func() { l.writers.Wait(); l.consumer.Wait() })
	for id := range producers {
		seed := random.Uint64()
		l.writers.Go(func() { l.produce(ctx, id, rand.New(rand.NewPCG(seed, 0))) })
	}
	for id := range committers {
		l.writers.Go(func() { l.commit(ctx, fmt.Sprint("group-", id)) })
	}
	l.consumer.Go(func() { l.consume(ctx) })
	return l
}

func (l *load) client(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts,
		kgo.SeedBrokers(*l.addr.Load()),
		kgo.MetadataMinAge(10*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }),
		kgo.Dialer(func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, *l.addr.Load())
		}),
	)...)
	if err != nil {
		panic(err) // The options are constant.
	}
	l.t.Cleanup(client.Close)
	return client
}

// value is a stamp repeated, so that damage anywhere in a record shows.
func value(s stamp, repeats int) []byte {
	return bytes.Repeat(binary.BigEndian.AppendUint32([]byte{byte(s.producer)}, uint32(s.serial)), repeats)
}

func (l *load) stampOf(r *kgo.Record) stamp {
	s := stamp{int(r.Value[0]), int(binary.BigEndian.Uint32(r.Value[1:]))}
	if !bytes.Equal(r.Value, value(s, len(r.Value)/5)) {
		l.t.Errorf("partition %d has a damaged record at offset %d", r.Partition, r.Offset)
	}
	return s
}

func (l *load) observe(r *kgo.Record) {
	o := observation{l.stampOf(r), r.Offset}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.observed[r.Partition] = append(l.observed[r.Partition], o)
}

func (l *load) produce(ctx context.Context, id int, random *rand.Rand) {
	client := l.client(
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MaxBufferedRecords(100), kgo.ProducerLinger(0),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.StopProducerOnDataLossDetected(),
	)
	var serials [partitions]int
	for !l.stopping.Load() && ctx.Err() == nil {
		p := random.IntN(partitions)
		record := &kgo.Record{Topic: topic, Partition: int32(p), Value: value(stamp{id, serials[p]}, 1+random.IntN(400))}
		serials[p]++
		client.Produce(ctx, record, func(r *kgo.Record, err error) {
			if err == nil {
				l.observe(r)
				l.acked.Add(1)
			} else if ctx.Err() == nil && !l.stopping.Swap(true) {
				l.t.Errorf("producer %d got an error that it does not retry: %v", id, err)
			}
		})
	}
	_ = client.Flush(ctx) // It fails only if the test has.
}

func (l *load) consume(ctx context.Context) {
	client := l.client(kgo.ConsumeTopics(topic))
	for ctx.Err() == nil {
		client.PollFetches(ctx).EachRecord(l.observe)
	}
}

// commit raises one partition's offset after another. Before each commit it
// checks them all, so a retry cannot cover up the loss of an earlier commit.
func (l *load) commit(ctx context.Context, group string) {
	admin := kadm.NewClient(l.client(kgo.RequestRetries(0)))
	var acked [partitions]int64
	for n := int64(1); ctx.Err() == nil; {
		last := l.stopping.Load()
		stored, err := admin.FetchOffsets(ctx, group)
		if err != nil || stored.Error() != nil {
			time.Sleep(5 * time.Millisecond) // the node is down
			continue
		}
		for p, want := range acked {
			if got, _ := stored.Lookup(topic, int32(p)); got.At < want || got.At >= n {
				l.t.Errorf("%s has offset %d in partition %d, after %d was acknowledged", group, got.At, p, want)
				return
			}
		}
		if last {
			return
		}
		var offsets kadm.Offsets
		offsets.AddOffset(topic, int32(n%partitions), n, -1)
		if admin.CommitAllOffsets(ctx, group, offsets) == nil {
			acked[n%partitions] = n
			l.committed.Add(1)
		}
		n++
	}
}

// awaitProgress waits for that many more records, and for a commit.
func (l *load) awaitProgress(records int) {
	l.t.Helper()
	acked, committed := l.acked.Load(), l.committed.Load()
	harness.Eventually(l.t, "records and commits are acknowledged", func() bool {
		return l.t.Failed() || (l.acked.Load() >= acked+int64(records) && l.committed.Load() > committed)
	})
	if l.t.Failed() {
		l.t.FailNow()
	}
}

// verify ends the load, reads everything back and reports the anomalies.
func (l *load) verify() {
	t := l.t
	l.stopping.Store(true)
	giveUp := time.AfterFunc(harness.Patience, l.stop)
	l.writers.Wait()
	if !giveUp.Stop() {
		t.Fatal("the clients did not finish")
	}
	l.stop()
	l.consumer.Wait()

	total := 0
	for p, log := range l.readBack() {
		total += len(log)
		if found := anomalies(log, l.observed[p]); found != nil {
			t.Errorf("partition %d has %d anomalies: %q", p, len(found), found[:min(5, len(found))])
		}
	}
	if int64(total) != l.acked.Load() {
		t.Errorf("%d records are stored and %d were acknowledged", total, l.acked.Load())
	}
	t.Logf("checked %d records and %d commits", total, l.committed.Load())
}

func (l *load) readBack() (logs [partitions][]stamp) {
	client := l.client(kgo.ConsumeTopics(topic))
	ends, err := kadm.NewClient(client).ListEndOffsets(l.t.Context(), topic)
	if err != nil || ends.Error() != nil {
		l.t.Fatal(err, ends.Error())
	}
	for p := range logs {
		for end := ends[topic][int32(p)].Offset; int64(len(logs[p])) < end; {
			ctx, cancel := context.WithTimeout(l.t.Context(), harness.Patience)
			fetches := client.PollFetches(ctx)
			cancel()
			if err := fetches.Err(); err != nil {
				l.t.Fatalf("read partition %d from offset %d: %v", p, len(logs[p]), err)
			}
			for r := range fetches.RecordsAll() {
				if r.Offset != int64(len(logs[r.Partition])) {
					l.t.Fatalf("partition %d has offset %d after %d records", r.Partition, r.Offset, len(logs[r.Partition]))
				}
				logs[r.Partition] = append(logs[r.Partition], l.stampOf(r))
			}
		}
	}
	return logs
}
