// Package streams runs a stateful Kafka Streams application under exactly_once_v2.
package streams

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/compat/internal/apps"
	"github.com/quiremq/quire/integration/compat/internal/install"
	"github.com/quiremq/quire/integration/compat/internal/target"
)

const partitions, vocabulary = 3, 50

// maxBacklog keeps the inputs from outrunning the application on a busy machine.
const maxBacklog = 5000

// Without its cache, the store passes on every count. The short session and
// the frequent purges only save time.
const properties = `
bootstrap.servers=%s
application.id=%s
state.dir=%s
processing.guarantee=exactly_once_v2
statestore.cache.max.bytes=0
session.timeout.ms=6000
heartbeat.interval.ms=1000
repartition.purge.interval.ms=1000
`

// The quick form has the first three.
var faults = []struct {
	name   string
	inject func(*run)
}{
	{"a node is killed", (*run).killNode},
	{"a node and the application are killed", (*run).killNodeAndApplication},
	{"the application is killed and loses its state", (*run).wipeApplication},
	{"the application is killed", (*run).killApplication},
	{"all nodes are killed", (*run).killAllNodes},
}

func TestCountsAreExactWhileNodesAndTheApplicationAreKilled(t *testing.T) {
	r := start(t, apps.Size(1, 2))
	stopFeeding, stopFollowing := r.feed(), r.follow()
	r.awaitProgress()
	for range apps.Size(1, 4) {
		for _, i := range r.random.Perm(apps.Size(3, len(faults))) {
			began := time.Now()
			faults[i].inject(r)
			r.awaitProgress()
			t.Logf("%s: recovered in %.0f s", faults[i].name, time.Since(began).Seconds())
		}
	}
	stopFeeding()
	r.awaitCounted(0)
	r.awaitPurge()
	for _, instance := range r.instances {
		instance.Terminate()
	}
	stopFollowing()

	// Now no output can come late, and the log must still say what its follower was told.
	final := r.tally.again()
	for _, record := range apps.ReadCommitted(t, r.cluster.Cluster, r.name+"-output") {
		apps.Check(t, final.output(string(record.Key), string(record.Value)))
	}
	inputs, counted := final.progress()
	if counted != inputs {
		t.Fatalf("input %d of %d was never counted", counted, inputs)
	}
	t.Logf("%d inputs were each counted once", inputs)
}

type run struct {
	t         *testing.T
	random    *rand.Rand
	cluster   apps.Cluster
	name      string
	tally     *tally
	instances []*apps.JVM
	stateDirs []string
}

func start(t *testing.T, instances int) *run {
	classpath := install.Maven(t, "streams", "org.apache.kafka:kafka-streams:4.4.0", apps.Logger).
		Compile(t, "streams-count", "testdata/Count.java")
	r := &run{t: t, random: apps.Random(t), cluster: apps.StartTarget(t), name: target.Name("count"), tally: new(tally).again()}
	admin := r.cluster.Admin(t)
	apps.CreateTopic(t, admin, r.name+"-input", partitions)
	apps.CreateTopic(t, admin, r.name+"-output", partitions)
	for range instances {
		dir := t.TempDir()
		r.stateDirs = append(r.stateDirs, dir)
		r.instances = append(r.instances, apps.StartJVM(t, classpath, "Count", fmt.Sprintf(properties, r.cluster.Bootstrap(), r.name, dir)))
	}
	return r
}

// feed writes up to 500 inputs a second.
func (r *run) feed() (stop func()) {
	client := r.cluster.Client(r.t, kgo.DefaultProduceTopic(r.name+"-input"), kgo.ProducerLinger(0))
	random := rand.New(rand.NewPCG(r.random.Uint64(), 0))
	return apps.Repeat(r.t, 40*time.Millisecond, func() error {
		if inputs, counted := r.tally.progress(); inputs-counted > maxBacklog {
			return nil
		}
		records := make([]*kgo.Record, 20)
		for i := range records {
			word := "word-" + strconv.Itoa(random.IntN(vocabulary))
			records[i] = kgo.KeyStringRecord(strconv.Itoa(r.tally.input(word)), word)
		}
		return client.ProduceSync(r.t.Context(), records...).FirstErr()
	})
}

// follow checks the outputs as they are committed.
func (r *run) follow() (stop func()) {
	client := r.cluster.Client(r.t, kgo.ConsumeTopics(r.name+"-output"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	return apps.Repeat(r.t, 20*time.Millisecond, func() error {
		// Errors are those of dead nodes. One that lasts shows as a lack of progress.
		for _, record := range poll(r.t.Context(), client) {
			if err := r.tally.output(string(record.Key), string(record.Value)); err != nil {
				return fmt.Errorf("partition %d, offset %d: %w", record.Partition, record.Offset, err)
			}
		}
		return nil
	})
}

func poll(ctx context.Context, client *kgo.Client) []*kgo.Record {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	return client.PollFetches(ctx).Records()
}

func (r *run) await(what string, holds func() bool) {
	r.t.Helper()
	apps.Await(r.t, r.instances, what, holds)
}

// awaitCounted waits until the inputs so far, and that many more, have been counted.
func (r *run) awaitCounted(more int) {
	r.t.Helper()
	inputs, _ := r.tally.progress()
	r.await(fmt.Sprintf("%d inputs to be counted", inputs+more), func() bool {
		_, counted := r.tally.progress()
		return counted >= inputs+more
	})
}

// awaitProgress returns some inputs after a commit, so that faults strike at any stage of a transaction.
func (r *run) awaitProgress() {
	r.t.Helper()
	r.awaitCounted(200)
	from, _ := r.tally.progress()
	more := r.random.IntN(200)
	r.await("more inputs", func() bool {
		inputs, _ := r.tally.progress()
		return inputs >= from+more
	})
}

// awaitCompaction waits until a partition of the changelog starts with a count above 1.
func (r *run) awaitCompaction() {
	r.t.Helper()
	r.await("the changelog to be compacted", func() bool {
		client := r.cluster.Client(r.t, kgo.ConsumeTopics(r.name+"-counts-changelog"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
		defer client.Close()
		records := poll(r.t.Context(), client)
		if len(records) == 0 {
			return false
		}
		count, _, err := parseOutput(string(records[0].Value))
		apps.Check(r.t, err)
		return count > 1
	})
}

// awaitPurge waits until Streams has deleted records that it has read from the repartition topic.
func (r *run) awaitPurge() {
	r.t.Helper()
	admin := r.cluster.Admin(r.t)
	r.await("the repartition topic to be purged", func() bool {
		return apps.Offsets(r.t, admin.ListStartOffsets, r.name+"-words-repartition")[0] > 0
	})
}

func (r *run) killNode() {
	r.cluster.KillNodes(r.random, 1)
	r.awaitProgress()
	r.cluster.Revive()
}

func (r *run) killAllNodes() {
	r.cluster.KillNodes(r.random, 3)
	r.cluster.Revive()
}

func (r *run) killApplication() {
	instance := r.instances[r.random.IntN(len(r.instances))]
	instance.Kill()
	instance.Start()
}

func (r *run) killNodeAndApplication() {
	r.cluster.KillNodes(r.random, 1)
	r.killApplication()
	r.awaitProgress()
	r.cluster.Revive()
}

var restored = regexp.MustCompile(`(?m)^restored [1-9]`)

// wipeApplication also costs the instances their transactional ids, so only a
// time-out ends the transactions that they leave open.
func (r *run) wipeApplication() {
	r.awaitCompaction()
	for i, instance := range r.instances {
		instance.Kill()
		apps.Check(r.t, os.RemoveAll(r.stateDirs[i]))
	}
	for _, instance := range r.instances {
		instance.Start()
	}
	r.await("a store to be restored from the changelog", func() bool {
		return slices.ContainsFunc(r.instances, func(j *apps.JVM) bool { return restored.MatchString(j.Stdout()) })
	})
}
