package bench

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

var errStalled = errors.New("no record has come for " + stallPatience.String())

// Consume reads what the topic holds, from its start.
type Consume struct {
	// Partition, if set, is the only one that is read.
	Partition *int32
}

func (w Consume) run(ctx context.Context, s *session) error {
	starts, err := s.offsets(ctx, s.admin.ListStartOffsets)
	if err != nil {
		return err
	}
	ends, err := s.offsets(ctx, s.admin.ListEndOffsets)
	if err != nil {
		return err
	}
	maps.DeleteFunc(starts, func(partition int32, start int64) bool {
		return start >= ends[partition] || w.Partition != nil && partition != *w.Partition
	})
	if len(starts) == 0 {
		return fmt.Errorf("there is nothing to read in topic %s: run quire bench produce first", s.Topic)
	}
	client, err := s.consumer(starts)
	if err != nil {
		return err
	}
	s.meter.start("records")
	for len(starts) > 0 {
		fetches, err := poll(ctx, client)
		if err != nil {
			return err
		}
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			bytes := 0
			for _, r := range p.Records {
				bytes += len(r.Value)
			}
			s.meter.count(int64(len(p.Records)), int64(bytes))
			if n := len(p.Records); n > 0 && p.Records[n-1].Offset >= ends[p.Partition]-1 {
				delete(starts, p.Partition)
			}
		})
	}
	return nil
}

func (s *session) offsets(ctx context.Context, list func(context.Context, ...string) (kadm.ListedOffsets, error)) (map[int32]int64, error) {
	listed, err := list(ctx, s.Topic)
	if err = cmp.Or(err, listed.Error()); err != nil {
		return nil, fmt.Errorf("list the offsets of topic %s: %w", s.Topic, err)
	}
	offsets := make(map[int32]int64)
	listed.Each(func(o kadm.ListedOffset) { offsets[o.Partition] = o.Offset })
	return offsets, nil
}

func (s *session) consumer(from map[int32]int64) (*kgo.Client, error) {
	partitions := make(map[int32]kgo.Offset, len(from))
	for partition, offset := range from {
		partitions[partition] = kgo.NewOffset().At(offset)
	}
	// A partition may end in a marker.
	return s.connect(kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{s.Topic: partitions}), kgo.KeepControlRecords())
}

func poll(ctx context.Context, client *kgo.Client) (kgo.Fetches, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, stallPatience, errStalled)
	defer cancel()
	fetches := client.PollFetches(ctx)
	if err := fetches.Err(); err != nil {
		return nil, fmt.Errorf("consume: %w", cmp.Or(context.Cause(ctx), err))
	}
	return fetches, nil
}

// follower times records from when they were due until they are consumed.
type follower struct {
	meter    *meter
	client   *kgo.Client
	consumed atomic.Int64
	// expected is set, and produced ended, once the producers are done.
	expected atomic.Int64
	produced context.Context
	finish   context.CancelFunc
}

// follow returns once a consumer is fetching from the topic's end.
func (s *session) follow(ctx context.Context) (*follower, error) {
	ends, err := s.offsets(ctx, s.admin.ListEndOffsets)
	if err != nil {
		return nil, err
	}
	f := &follower{meter: s.meter}
	if f.client, err = s.consumer(ends); err != nil {
		return nil, err
	}
	if err := f.client.ProduceSync(ctx, &kgo.Record{Key: keyOf(0)}).FirstErr(); err != nil {
		return nil, err
	}
	f.produced, f.finish = context.WithCancel(ctx)
	_, err = poll(ctx, f.client)
	return f, err
}

func (f *follower) run(ctx context.Context) error {
	for {
		polling := f.produced
		if polling.Err() != nil {
			if polling = ctx; f.consumed.Load() >= f.expected.Load() {
				return nil
			}
		}
		fetches, err := poll(polling, f.client)
		if err != nil && (polling == ctx || polling.Err() == nil) {
			return err
		}
		now := f.meter.elapsed()
		fetches.EachRecord(func(r *kgo.Record) {
			if len(r.Value) >= StampBytes {
				f.meter.endToEnd.note(now - time.Duration(binary.BigEndian.Uint64(r.Value)))
				f.consumed.Add(1)
			}
		})
	}
}

// stopAfter has a follower, which may be nil, end once it has all that was acknowledged.
func (f *follower) stopAfter(acknowledged *atomic.Int64) {
	if f != nil {
		f.expected.Store(acknowledged.Load())
		f.finish()
	}
}
