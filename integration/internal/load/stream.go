package load

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/internal/history"
	"github.com/quiremq/quire/internal/pace"
)

const (
	streamTopic, streamGroup = "stream", "stream-reader"
	streamPartitions         = 3
	// streamLag is the least age of what the reader reads, so that a record has met a fault or left the bookies by then.
	streamLag = 10 * time.Second
)

// Stream is a load that can go on for any time: a topic that retention keeps short, and that is checked as it goes.
// Each record has its offset as its serial, so there is no history to keep. Retention waits for the reader's commits.
type Stream struct {
	load *Load
	// written is how many records each partition has acknowledged.
	written atomic.Int64
	// read is how many have been checked in each.
	read [streamPartitions]int64
}

// StartStream creates the topic and starts its clients. It may run beside a Load.
func StartStream(t *testing.T, config Config) *Stream {
	l := newLoad(t, config)
	s := &Stream{load: l}
	l.createTopics(topicPlan{streamTopic, streamPartitions, map[string]*string{
		"quire.retention.mode": new("time_and_consumed"), "retention.ms": new(fmt.Sprint(streamLag.Milliseconds())),
	}})
	harness.Eventually(t, "the stream's first commit", func() bool { return s.commit(t.Context()) == nil })
	t.Cleanup(s.halt)
	l.producing.Go(func() { s.write(l.running) })
	l.watching.Go(func() {
		for end := int64(0); pace.Sleep(l.running, streamLag); end = s.written.Load() {
			// Faults explain an error, and the next turn makes up for it.
			_ = s.readTo(l.running, end)
			_ = s.commit(l.running)
		}
	})
	return s
}

func (s *Stream) halt() {
	s.load.stop()
	s.load.producing.Wait()
	s.load.watching.Wait()
}

func (s *Stream) write(ctx context.Context) {
	l := s.load
	client := l.producer(ctx, kgo.ProducerBatchCompression(kgo.NoCompression()))
	defer client.Close()
	for ; !l.stopProducing.Load() && pace.Sleep(ctx, 2*l.retryPause()); s.written.Add(1) {
		var records []*kgo.Record
		for partition := range int32(streamPartitions) {
			payload := value(partition, history.Stamp{Serial: int32(s.written.Load())}, l.config.MaxValueBytes/stampBytes)
			records = append(records, &kgo.Record{Topic: streamTopic, Partition: partition, Value: payload})
		}
		if !l.produceAll(ctx, client, records) {
			return
		}
		for _, r := range records {
			if r.Offset != s.written.Load() {
				l.t.Errorf("%s/%d gave offset %d after %d records", streamTopic, r.Partition, r.Offset, s.written.Load())
				return
			}
		}
	}
}

// readTo checks each partition from where it has got to, up to an end.
func (s *Stream) readTo(ctx context.Context, end int64) error {
	ctx, cancel := context.WithTimeout(ctx, harness.Patience)
	defer cancel()
	l, from := s.load, map[int32]kgo.Offset{}
	for partition, next := range s.read {
		from[int32(partition)] = kgo.NewOffset().At(next)
	}
	client := l.client(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{streamTopic: from}), kgo.FetchMaxWait(fetchWait))
	defer client.Close()
	for partition := range s.read {
		for s.read[partition] < end {
			fetches := client.PollFetches(ctx)
			fetches.EachError(l.checkFetchError)
			for r := range fetches.RecordsAll() {
				next := &s.read[r.Partition]
				if *next == end {
					continue
				}
				if stamp := l.stampOf(r); r.Offset != *next || int64(stamp.Serial) != *next {
					l.t.Errorf("%s/%d should have record %d next, and has %d at offset %d", streamTopic, r.Partition, *next, stamp.Serial, r.Offset)
					return errors.New("the stream is broken")
				}
				*next++
			}
			if err := fetches.Err(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Stream) commit(ctx context.Context) error {
	client := s.load.client()
	defer client.Close()
	var offsets kadm.Offsets
	for partition, next := range s.read {
		offsets.AddOffset(streamTopic, int32(partition), next, -1)
	}
	return kadm.NewClient(client).CommitAllOffsets(ctx, streamGroup, offsets)
}

// Finish ends the writes, checks the rest of the records, and deletes the topic. The cluster must have recovered.
func (s *Stream) Finish() {
	l := s.load
	l.t.Helper()
	l.stopProducing.Store(true)
	if !l.inTime(l.producing.Wait) {
		l.t.Fatal("the stream's producer did not finish")
	}
	s.halt()
	if err := s.readTo(l.t.Context(), s.written.Load()); err != nil {
		l.t.Fatalf("the stream has been read to %v of %d: %v", s.read, s.written.Load(), err)
	}
	client := l.client()
	defer client.Close()
	var removed int64
	harness.Eventually(l.t, "the stream's start offsets", func() (answered bool) {
		removed, answered = sumOffsets(kadm.NewClient(client).ListStartOffsets(l.t.Context(), streamTopic))
		return answered
	})
	all := s.written.Load() * streamPartitions
	if l.t.Logf("checked the stream's %d records, of which retention has removed %d", all, removed); removed == 0 {
		l.t.Error("retention has removed nothing of the stream")
	}
	l.DeleteTopics()
}
