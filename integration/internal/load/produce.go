package load

import (
	"bytes"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/history"
)

const stampBytes = 6

// value is a stamp and its partition, repeated, so that damage anywhere in a record shows.
func value(partition int32, s history.Stamp, repeats int) []byte {
	return bytes.Repeat(binary.BigEndian.AppendUint32([]byte{byte(partition), byte(s.Producer)}, uint32(s.Serial)), repeats)
}

func (l *Load) stampOf(r *kgo.Record) (s history.Stamp) {
	payload := l.decode(r)
	if len(payload) >= stampBytes {
		s = history.Stamp{Producer: int32(payload[1]), Serial: int32(binary.BigEndian.Uint32(payload[2:]))}
	}
	if !bytes.Equal(payload, value(r.Partition, s, max(1, len(payload)/stampBytes))) {
		l.t.Errorf("partition %d has a damaged record at offset %d", r.Partition, r.Offset)
	}
	return s
}

// producer is an idempotent client that retries until it is answered.
func (l *Load) producer(ctx context.Context, opts ...kgo.Opt) *kgo.Client {
	return l.client(append(opts,
		kgo.WithContext(ctx), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.StopProducerOnDataLossDetected(),
	)...)
}

// produceSync returns when ctx ends, which franz-go's does not always. Closing the client then ends the call.
func produceSync(ctx context.Context, client *kgo.Client, records []*kgo.Record) kgo.ProduceResults {
	done := make(chan kgo.ProduceResults, 1)
	go func() { done <- client.ProduceSync(ctx, records...) }()
	select {
	case results := <-done:
		return results
	case <-ctx.Done():
		return kgo.ProduceResults{{Err: ctx.Err()}}
	}
}

// produceAll encodes the records, and reports whether they were acknowledged. If not, the load has ended or the test has failed.
func (l *Load) produceAll(ctx context.Context, client *kgo.Client, records []*kgo.Record) bool {
	for _, r := range records {
		r.Value = l.encode(r.Topic, r.Value)
	}
	err := produceSync(ctx, client, records).FirstErr()
	if err != nil && ctx.Err() == nil {
		l.t.Errorf("the producer of %s got an error that it does not retry: %v", records[0].Topic, err)
	}
	return err == nil
}

func (l *Load) produce(ctx context.Context, id int32, random *rand.Rand) {
	client := l.producer(ctx, kgo.ProducerBatchCompression(kgo.NoCompression()))
	defer client.Close()
	// Each partition has a window of its own, so that one which is stuck does not quieten the others.
	const window = 32
	windows := make([]chan struct{}, l.config.Partitions)
	for p := range windows {
		windows[p] = make(chan struct{}, window)
	}
	serials := make([]int32, l.config.Partitions)
	for !l.stopProducing.Load() && ctx.Err() == nil {
		rest := l.config.Pause
		for range 1 + random.IntN(8) {
			p := random.Int32N(l.config.Partitions)
			select {
			case windows[p] <- struct{}{}:
			default:
				rest = max(rest, time.Millisecond)
				continue
			}
			stamp, sent := history.Stamp{Producer: id, Serial: serials[p]}, l.now()
			serials[p]++
			record := &kgo.Record{Topic: topic, Partition: p, Value: value(p, stamp, 1+random.IntN(l.config.MaxValueBytes/stampBytes))}
			if id == 0 {
				record.Value = l.encodeNewest(record.Value)
			} else {
				record.Value = l.encode(topic, record.Value)
			}
			client.Produce(ctx, record, func(r *kgo.Record, err error) {
				if <-windows[p]; err == nil {
					l.acknowledged(p, history.Ack{Span: l.since(sent), Stamp: stamp, Offset: r.Offset})
				} else if ctx.Err() == nil && !l.stopProducing.Swap(true) {
					l.t.Errorf("producer %d got an error in partition %d that it does not retry: %v", id, p, err)
				}
			})
		}
		time.Sleep(rest)
	}
	_ = client.Flush(ctx) // It fails only if the test has.
}

func (l *Load) acknowledged(partition int32, ack history.Ack) {
	l.record(partition, func(p *history.Partition) {
		p.Acks = append(p.Acks, ack)
		w := writer{partition: partition}
		l.newest[w], l.positions[w] = max(l.newest[w], ack.Start), max(l.positions[w], ack.Offset+1)
		l.acked++
	})
}
