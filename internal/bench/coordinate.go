package bench

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/internal/pace"
)

// Commit has groups commit an offset, each as soon as its last is acknowledged.
type Commit struct {
	Groups   int
	Duration time.Duration
}

func (w Commit) run(ctx context.Context, s *session) error {
	none := func(int) []kgo.Opt { return nil }
	return s.repeat(ctx, "commits", w.Groups, none, w.Duration, func(ctx context.Context, i int, client *kgo.Client, round int64) error {
		var offsets kadm.Offsets
		offsets.AddOffset(s.Topic, int32(i)%s.Partitions, round, -1)
		committed, err := kadm.NewClient(client).CommitOffsets(ctx, s.nameOf(i), offsets)
		return cmp.Or(err, committed.Error())
	})
}

// Transact has producers commit transactions, each as soon as its last is acknowledged.
type Transact struct {
	Producers   int
	Records     int // in each transaction, to one partition after another
	RecordBytes int
	Duration    time.Duration
}

func (w Transact) run(ctx context.Context, s *session) error {
	value := newPool(w.RecordBytes, false)[:w.RecordBytes]
	options := func(i int) []kgo.Opt {
		return []kgo.Opt{kgo.TransactionalID(s.nameOf(i)), kgo.RecordPartitioner(kgo.RoundRobinPartitioner())}
	}
	return s.repeat(ctx, "transactions", w.Producers, options, w.Duration, func(ctx context.Context, _ int, client *kgo.Client, _ int64) error {
		records := make([]*kgo.Record, w.Records)
		for i := range records {
			records[i] = kgo.SliceRecord(value)
		}
		if err := client.BeginTransaction(); err != nil {
			return err
		}
		if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
			return err
		}
		return client.EndTransaction(ctx, kgo.TryCommit)
	})
}

func (s *session) nameOf(client int) string { return fmt.Sprintf("%s-%d", s.Topic, client) }

// repeat has n clients do an operation again and again. Round 0, which finds the coordinators, is not measured.
func (s *session) repeat(ctx context.Context, unit string, n int, options func(int) []kgo.Opt, duration time.Duration,
	operate func(ctx context.Context, i int, client *kgo.Client, round int64) error,
) error {
	if err := s.ensureTopic(ctx); err != nil {
		return err
	}
	clients, err := s.connectMany(n, options)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, duration+2*stallPatience)
	defer cancel()
	err = each(ctx, clients, func(ctx context.Context, i int, client *kgo.Client) error {
		err := operate(ctx, i, client, 0)
		// A new cluster's coordinators take a while to start.
		for kerr.IsRetriable(err) && pace.Sleep(ctx, retryPause) {
			err = operate(ctx, i, client, 0)
		}
		return err
	})
	if err != nil {
		return err
	}
	s.meter.start(unit)
	return each(ctx, clients, func(ctx context.Context, i int, client *kgo.Client) error {
		for round, began := int64(1), s.meter.elapsed(); began < duration; round++ {
			if err := operate(ctx, i, client, round); err != nil {
				return err
			}
			now := s.meter.elapsed()
			s.meter.latency.note(now - began)
			s.meter.count(1, 0)
			began = now
		}
		return nil
	})
}
