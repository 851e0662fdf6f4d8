package subscription

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/sync/errgroup"

	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/protocol/batch"
	"github.com/quiremq/quire/internal/subpb"
)

// concurrentMeasures bounds the batches that one request has in memory.
const concurrentMeasures = 16

func (p *peer) partition(ctx context.Context, id partition.ID) (*partition.Partition, error) {
	topic, err := p.catchUp(ctx, id.Topic)
	if err != nil {
		return nil, err
	}
	if topic == nil {
		return nil, partition.ErrUnknownPartition
	}
	found, _, err := p.partitions.Partition(p.meta.View(), topic, id.Index)
	return found, err
}

func (p *peer) Measure(ctx context.Context, r *connect.Request[subpb.MeasureRequest]) (*connect.Response[subpb.MeasureResponse], error) {
	resp := &subpb.MeasureResponse{Measures: make([]*subpb.Measure, len(r.Msg.Places))}
	var measuring errgroup.Group
	measuring.SetLimit(concurrentMeasures)
	for i, place := range r.Msg.Places {
		measuring.Go(func() error {
			b, err := p.measure(ctx, place)
			resp.Measures[i] = &subpb.Measure{Start: b.Start, End: b.End, Offset: b.Offset, Bytes: b.Bytes, TimestampMs: b.Timestamp}
			if err != nil {
				resp.Measures[i] = &subpb.Measure{Failure: err.Error()}
			}
			return nil
		})
	}
	return answer(resp, measuring.Wait())
}

func (p *peer) measure(ctx context.Context, place *subpb.Place) (partition.Backlog, error) {
	found, err := p.partition(ctx, place.Partition.ID())
	if err != nil {
		return partition.Backlog{}, err
	}
	offset := int64(math.MaxInt64)
	switch at := place.At.(type) {
	case *subpb.Place_Offset:
		offset = at.Offset
	case *subpb.Place_TimeMs:
		if offset, err = found.OffsetAt(ctx, at.TimeMs); err != nil {
			return partition.Backlog{}, err
		}
	}
	return found.BacklogAt(ctx, offset)
}

type appended chan struct{}

func (a appended) Appended() { close(a) }

func (p *peer) Append(ctx context.Context, r *connect.Request[subpb.AppendRequest]) (*connect.Response[subpb.Nothing], error) {
	found, err := p.partition(ctx, r.Msg.Partition.ID())
	if err != nil {
		return nil, err
	}
	s, done := found.Settings(), make(appended)
	a := &partition.Append{Waiter: done}
	// The partition writes in the batch, and may keep it after a local caller has given up.
	a.Batch, err = batch.Admit(slices.Clone(r.Msg.Batch), batch.Rules{
		MaxBytes: s.MaxMessageBytes, RequireKeys: s.Compact, LogAppendTime: s.LogAppendTime,
		MaxExpandedBytes: math.MaxInt64, MaxExpandedRecordBytes: math.MaxInt64,
		NowMs: time.Now().UnixMilli(), MaxBeforeMs: math.MaxInt64, MaxAfterMs: math.MaxInt64,
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnfit, err)
	}
	found.Append(a)
	select {
	case <-done:
		return answer(&subpb.Nothing{}, a.Err)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
