package records

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/protocol/batch"
)

const (
	// writePatience is how long a partition may put a batch off, as while it moves.
	writePatience = 10 * time.Second
	// lastSend leaves the last batch of a call the time to be answered.
	lastSend = CallTimeout - askTimeout - 5*time.Second

	afterFailure = "not tried, as an earlier record for its partition failed"
)

// lane is the records of a call that go to one partition.
type lane struct {
	index int32
	// waiting are yet to be written, and results has the place of each in the reply.
	waiting []*adminpb.NewRecord
	results []*adminpb.Written
	// sent counts those in the batch under way.
	sent int
	// putOff is since when the partition has refused for reasons that may pass.
	putOff time.Time
}

// Write returns the fate of each record. After an error, none was written.
func (s *Service) Write(ctx context.Context, target Target, records []*adminpb.NewRecord) ([]*adminpb.Written, error) {
	if err := checkWrite(target, records); err != nil {
		return nil, err
	}
	began := time.Now()
	lanes, results := deal(target.Topic.Partitions, records, began.UnixMilli())
	for len(lanes) > 0 {
		if ctx.Err() != nil || time.Since(began) > lastSend {
			for _, l := range lanes {
				l.failFrom(0, "not tried, as the time ran out: send it again", false)
			}
			break
		}
		s.sendBatches(ctx, target, lanes)
		lanes = slices.DeleteFunc(lanes, func(l *lane) bool { return len(l.waiting) == 0 })
		if slices.ContainsFunc(lanes, func(l *lane) bool { return !l.putOff.IsZero() }) {
			pace.Sleep(ctx, retryPause)
		}
	}
	return results, nil
}

func checkWrite(target Target, records []*adminpb.NewRecord) error {
	isJSON := func(p *adminpb.Payload) bool {
		_, is := p.GetContent().(*adminpb.Payload_Json)
		return is
	}
	headers := 0
	for i, r := range records {
		if err := target.checkPartition(r.GetPartition()); err != nil {
			return err
		}
		switch headers += len(r.Headers); {
		case i >= maxRecords || headers > maxHeaders:
			return connect.NewError(connect.CodeInvalidArgument, errTooMany)
		case r.GetTimeMs() < 0:
			return fail(connect.CodeInvalidArgument, "record %d has a time before 1970: leave it out for the present time", i)
		case isJSON(r.Key) || isJSON(r.Value) || slices.ContainsFunc(r.Headers, func(h *adminpb.Header) bool { return isJSON(h.Value) }):
			return fail(connect.CodeInvalidArgument, "record %d has json, which is not encoded by a schema here: give text, or the encoded bytes as binary", i)
		}
	}
	return nil
}

// deal gives each record a partition and a time.
func deal(partitions int32, records []*adminpb.NewRecord, nowMs int64) (lanes []*lane, results []*adminpb.Written) {
	byKey, keyless := kgo.StickyKeyPartitioner(nil).ForTopic(""), rand.Int32N(partitions)
	byIndex := map[int32]*lane{}
	for _, r := range records {
		index := keyless
		if r.Partition != nil {
			index = *r.Partition
		} else if r.Key != nil {
			index = int32(byKey.Partition(&kgo.Record{Key: contentOf(r.Key)}, int(partitions)))
		}
		l := byIndex[index]
		if l == nil {
			l = &lane{index: index}
			byIndex[index], lanes = l, append(lanes, l)
		}
		r.TimeMs = cmp.Or(r.TimeMs, &nowMs)
		result := &adminpb.Written{Partition: index, Offset: -1}
		l.waiting, l.results, results = append(l.waiting, r), append(l.results, result), append(results, result)
	}
	return lanes, results
}

// contentOf returns nil only for null.
func contentOf(p *adminpb.Payload) []byte {
	if p == nil {
		return nil
	}
	if binary := p.GetBinary(); binary != nil {
		return binary
	}
	return []byte(p.GetText())
}

// sendBatches sends the next batch of each lane.
func (s *Service) sendBatches(ctx context.Context, target Target, lanes []*lane) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	view, byOwner := s.cfg.Meta.View(), map[*metapb.Node][]*lane{}
	for _, l := range lanes {
		if target.isGone(view) {
			l.failFrom(0, "the topic has been deleted, or is no longer shared", false)
		} else if node, failure := target.ownerOf(view, l.index); node == nil {
			l.settle(&adminpb.OwnerWriteResponse_Partition{Failure: failure, Passing: true})
		} else {
			byOwner[node] = append(byOwner[node], l)
		}
	}
	maxBytes := s.cfg.Settings.Topic(target.Topic).MaxMessageBytes
	var sending sync.WaitGroup
	for node, theirs := range byOwner {
		sending.Go(func() {
			req := &adminpb.OwnerWriteRequest{Errand: target.errand(view)}
			for _, l := range theirs {
				req.Partitions = append(req.Partitions, &adminpb.OwnerWriteRequest_Partition{Index: l.index, Batch: l.nextBatch(maxBytes)})
			}
			reply, err := s.at(node).Write(ctx, connect.NewRequest(req))
			for i, l := range theirs {
				if err == nil && i < len(reply.Msg.Partitions) {
					l.settle(reply.Msg.Partitions[i])
					continue
				}
				failure, refused := whyUnanswered(node, err)
				unsent := refused || neverArrived(err)
				l.settle(&adminpb.OwnerWriteResponse_Partition{Failure: failure, Passing: unsent && !isOverQuota(err), Unconfirmed: !unsent})
			}
		})
	}
	sending.Wait()
}

// neverArrived holds for a node that cannot be dialled, and for one that is still starting.
func neverArrived(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && failed.Op == "dial" || connect.CodeOf(err) == connect.CodeUnimplemented
}

// nextBatch takes the first record whatever its size, and leaves it to the owner to refuse that.
func (l *lane) nextBatch(maxBytes int) []byte {
	var built batch.Builder
	baseMs := l.waiting[0].GetTimeMs()
	for i, r := range l.waiting {
		headers := make([]batch.Header, len(r.Headers))
		for j, h := range r.Headers {
			headers[j] = batch.Header{Key: cmp.Or(string(h.BinaryName), h.Name), Value: string(contentOf(h.Value)), Null: h.Value == nil}
		}
		room := maxBytes
		if i == 0 {
			room = math.MaxInt
		}
		if !built.AddLater(r.GetTimeMs()-baseMs, contentOf(r.Key), contentOf(r.Value), headers, room) {
			break
		}
	}
	l.sent = built.Len()
	return built.Bytes(baseMs)
}

// settle acts on what became of the batch under way.
func (l *lane) settle(outcome *adminpb.OwnerWriteResponse_Partition) {
	switch {
	case outcome.Failure == "":
		for i, result := range l.results[:l.sent] {
			result.Offset = outcome.Offset + int64(i)
		}
		l.waiting, l.results, l.putOff = l.waiting[l.sent:], l.results[l.sent:], time.Time{}
	case !outcome.Passing:
		l.failFrom(min(int(outcome.Culprit), l.sent-1), outcome.Failure, outcome.Unconfirmed)
	case l.putOff.IsZero():
		l.putOff = time.Now()
	case time.Since(l.putOff) > writePatience:
		l.failFrom(0, outcome.Failure, false)
	}
}

// failFrom gives up a record and all after it.
func (l *lane) failFrom(first int, failure string, unconfirmed bool) {
	for i, result := range l.results[first:] {
		if result.Failure = afterFailure; i == 0 || unconfirmed && i < l.sent {
			result.Failure, result.Unconfirmed = failure, unconfirmed
		}
	}
	l.waiting, l.results = l.waiting[:first], l.results[:first]
}
