package compaction_test

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
)

const faultyTopic = "faults"

// checker writes to a topic, and knows what its consumers may see.
type checker struct {
	*fixture
	random *rand.Rand
	// written has the records that count, by offset, and latest each key's last.
	written map[int64]*kgo.Record
	latest  map[string]int64
	last    int64
}

// write adds records. Some keys are never written again, so that a hole would show.
func (c *checker) write(client *kgo.Client) []*kgo.Record {
	records := make([]*kgo.Record, 100)
	for i := range records {
		key, value := fmt.Sprint(c.random.IntN(100)), fmt.Sprintf("%0500d", c.random.Uint64())
		if i%10 == 9 {
			key = fmt.Sprint("once-", c.random.Uint64())
		} else if c.random.IntN(5) == 0 {
			value = ""
		}
		records[i] = record(faultyTopic, key, value)
	}
	must(c.t, client.ProduceSync(c.ctx(), records...).FirstErr())
	return records
}

// writeRound mixes plain records with those of a transaction, which it commits or aborts.
func (c *checker) writeRound(plain *kgo.Client, commit bool) {
	transactional := c.newClient(kgo.TransactionalID("faults"), kgo.ProducerBatchMaxBytes(8<<10))
	defer transactional.Close()
	must(c.t, transactional.BeginTransaction())
	for range 2 {
		if records := c.write(transactional); commit {
			c.count(records)
		}
		c.count(c.write(plain))
	}
	must(c.t, transactional.EndTransaction(c.ctx(), kgo.TransactionEndTry(commit)))
}

func (c *checker) count(records []*kgo.Record) {
	for _, r := range records {
		c.written[r.Offset], c.latest[string(r.Key)], c.last = r, r.Offset, r.Offset
	}
}

// read consumes everything, checks it, and returns how many records compaction has yet to remove.
func (c *checker) read() (removable int) {
	c.t.Helper()
	consumer := c.newClient(kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxPartitionBytes(16<<10),
		kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{faultyTopic: {0: kgo.NewOffset().At(0)}}))
	defer consumer.Close()
	state := map[string]int64{}
	for ctx, at := c.ctx(), int64(-1); at < c.last; {
		fetches := consumer.PollFetches(ctx)
		must(c.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			w := c.written[r.Offset]
			if r.Offset <= at || w == nil || !bytes.Equal(r.Key, w.Key) || !bytes.Equal(r.Value, w.Value) ||
				r.Timestamp.UnixMilli() != w.Timestamp.UnixMilli() {
				c.t.Fatalf("after offset %d came %+v, where %+v was written", at, r, w)
			}
			if at, state[string(r.Key)] = r.Offset, r.Offset; c.latest[string(r.Key)] != at {
				removable++
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(c.latest)) {
		if got, seen := state[key]; !seen || got != c.latest[key] {
			c.t.Fatalf("key %s ends at offset %d (seen: %t), want %d", key, got, seen, c.latest[key])
		}
	}
	return removable
}

func (c *checker) owner() *harness.Process {
	var at int
	harness.Eventually(c.t, "the partition has an owner", func() bool {
		metadata, err := c.admin.Metadata(c.ctx(), faultyTopic)
		leader := metadata.Topics[faultyTopic].Partitions[0].Leader
		at = slices.IndexFunc(c.nodes, func(node *harness.Process) bool { return node.ID() == leader })
		return err == nil && at >= 0
	})
	return c.nodes[at]
}

func (c *checker) logged(message string) (times int) {
	for _, node := range c.nodes {
		times += strings.Count(node.Stdout(), message)
	}
	return times
}

func (c *checker) strike(round int) {
	victim := c.owner()
	other := c.nodes[(slices.Index(c.nodes, victim)+1)%len(c.nodes)]
	switch round % len(c.nodes) {
	case 1:
		// It may be refused while the cluster recovers from the fault before.
		harness.Eventually(c.t, "the partition moves", func() bool {
			return harness.Launch(c.t, nil, "partition", "move", faultyTopic, "0", "--to", fmt.Sprint(other.ID()), "--api", other.HTTPAddr()).Wait() == 0
		})
		return
	case 2:
		victim = other
	}
	victim.Kill()
	if log := victim.Stdout(); strings.LastIndex(log, "draft created") > strings.LastIndex(log, "draft swapped in") {
		c.t.Logf("round %d: node %d died with a draft", round, victim.ID())
	}
	if len(c.nodes) > 1 {
		c.read()
	}
	victim.Restart()
}

func setting(t *testing.T, name, otherwise string) int {
	n, err := strconv.Atoi(cmp.Or(os.Getenv(name), otherwise))
	must(t, err)
	return n
}

// Each fault strikes once a draft has been created, and the cleaner is slow enough to be still at it.
// COMPACTION_COUNT sets the number of faults, and COMPACTION_SEED the records.
func TestFaultsDuringCompactionLoseNothing(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		t.Run(fmt.Sprint(nodes), func(t *testing.T) {
			c := &checker{
				fixture: start(t, nodes, "--log-level", "debug", "--set", "log.cleaner.io.max.bytes.per.second=2000000"),
				random:  rand.New(rand.NewPCG(uint64(setting(t, "COMPACTION_SEED", "1")), 0)),
				written: map[int64]*kgo.Record{}, latest: map[string]int64{},
			}
			c.create(faultyTopic)
			producer := c.newClient(kgo.ProducerBatchMaxBytes(8<<10), kgo.ProducerBatchCompression(kgo.NoCompression()))
			for round := range setting(t, "COMPACTION_COUNT", "3") {
				drafts := c.logged("draft created")
				c.writeRound(producer, round%2 == 1)
				harness.Eventually(t, "a draft is created", func() bool { return c.logged("draft created") > drafts })
				c.strike(round)
				c.read()
			}
			harness.Eventually(t, "only the last record of each key is left", func() bool { return c.read() == 0 })
		})
	}
}
