package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/internal/history"
)

const rereadPause = 250 * time.Millisecond

// Tiering moves the topics to the nodes' object store. The pipeline's inputs
// stay on the bookies, so that repair always has old ledgers to look after.
type Tiering struct {
	LocalRetention time.Duration
	// EmptyCaches is called once all is evicted, before it is read back. It may restart the nodes.
	EmptyCaches func()
}

// settings are those of a topic. t may be nil.
func (t *Tiering) settings(topic string) map[string]*string {
	if t == nil || topic == inputTopic {
		return nil
	}
	return map[string]*string{"remote.storage.enable": new("true"), "local.retention.ms": new(fmt.Sprint(t.LocalRetention.Milliseconds()))}
}

// awaitStore is for nodes that have started without theirs, as it was slow.
func (l *Load) awaitStore(client *kgo.Client) {
	harness.Eventually(l.t, "the cluster to have claimed its store", func() bool {
		tried, err := kadm.NewClient(client).ValidateCreateTopics(l.t.Context(), 1, -1, l.config.Tiering.settings(topic), topic)
		return errors.Join(err, tried.Error()) == nil
	})
}

// reread keeps going back to acknowledged records, most of which have left the bookies.
func (l *Load) reread(ctx context.Context, random *rand.Rand) {
	client := l.client(kgo.FetchMaxWait(fetchWait), kgo.FetchMaxPartitionBytes(1))
	defer client.Close()
	for ; ctx.Err() == nil; time.Sleep(rereadPause) {
		partition, ack := random.Int32N(l.config.Partitions), history.Ack{Offset: history.NoOffset}
		l.record(partition, func(p *history.Partition) {
			if len(p.Acks) > 0 {
				ack = p.Acks[random.IntN(len(p.Acks))]
			}
		})
		if ack.Offset == history.NoOffset {
			continue
		}
		client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: {partition: kgo.NewOffset().At(ack.Offset)}})
		fetches := client.PollRecords(ctx, 1)
		client.RemoveConsumePartitions(map[string][]int32{topic: {partition}})
		fetches.EachError(l.checkFetchError)
		for r := range fetches.RecordsAll() {
			if stamp := l.stampOf(r); r.Partition != partition || r.Offset != ack.Offset || stamp != ack.Stamp {
				l.t.Errorf("partition %d had %v at offset %d, and now gives %v at %d", partition, ack.Stamp, ack.Offset, stamp, r.Offset)
			}
			l.locked(func() { l.rereads++ })
		}
	}
}

// Rereads returns how many old records have been read again.
func (l *Load) Rereads() (n int) {
	l.locked(func() { n = l.rereads })
	return n
}

// Evicted returns how many of the idempotent producers' records are only in the store.
func (l *Load) Evicted() (records int64) {
	l.t.Helper()
	client := l.client()
	defer client.Close()
	harness.Eventually(l.t, "the earliest local offsets", func() (answered bool) {
		records, answered = sumOffsets(kadm.NewClient(client).ListLocalLogStartOffsets(l.t.Context(), topic))
		return answered
	})
	return records
}

func sumOffsets(offsets kadm.ListedOffsets, err error) (sum int64, answered bool) {
	offsets.Each(func(o kadm.ListedOffset) { sum += o.Offset })
	return sum, errors.Join(err, offsets.Error()) == nil && len(offsets) > 0
}

// evictAll is called once the load has ended. It leaves the store with the only copy of all that is read back.
func (l *Load) evictAll() {
	l.t.Helper()
	client := l.client()
	defer client.Close()
	admin, ctx, topics := kadm.NewClient(client), l.t.Context(), []string{topic, plainOutputs, keyedOutputs, tableTopic}
	if _, err := admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "local.retention.ms", Value: new("0")}}, topics...); err != nil {
		l.giveUp("ending the local retention: " + err.Error())
	}
	allEvicted := func() bool {
		evicted, known := sumOffsets(admin.ListLocalLogStartOffsets(ctx, topics...))
		written, endKnown := sumOffsets(admin.ListEndOffsets(ctx, topics...))
		return known && endKnown && evicted == written
	}
	harness.Eventually(l.t, "every record to be evicted", allEvicted)
	l.config.Tiering.EmptyCaches()
	harness.Eventually(l.t, "every partition to answer again", allEvicted)
}

// readEvicted adds a reader of the outputs, and a scan of the compacted topic.
func (l *Load) readEvicted(ctx context.Context) error {
	l.pipeline.startReader(ctx)
	l.pipeline.reading.Wait()
	return errors.Join(ctx.Err(), l.table.scan(ctx))
}
