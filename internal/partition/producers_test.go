package partition

import (
	"errors"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/partition/internal/statepb"
	"github.com/quiremq/quire/internal/protocol/batch"
	"github.com/quiremq/quire/internal/settings"
)

func header(producer int64, epoch int16, sequence, count int32) batch.Batch {
	b := kmsg.RecordBatch{
		Magic: 2, ProducerID: producer, ProducerEpoch: epoch, FirstSequence: sequence,
		LastOffsetDelta: count - 1, NumRecords: count,
	}
	return b.AppendTo(nil)
}

// stagingLog stands in for the chain: it hands out offsets.
type stagingLog struct {
	Partition
	end int64
}

func (*stagingLog) Appended() {}

func (l *stagingLog) write(b batch.Batch) *chainWrite {
	if l.refusals == nil {
		l.refusals = new(refusals)
		l.config.Store(&topicConfig{Topic: &settings.Topic{BacklogQuotaBytes: -1}})
	}
	return &chainWrite{Batch: b, Waiter: l, partition: &l.Partition}
}

func (l *stagingLog) expect(t *testing.T, b batch.Batch, wantOffset int64, wantErr error) {
	t.Helper()
	w := l.write(b)
	record, _ := w.Stage(l.end)
	l.end += record.Positions
	if !errors.Is(w.Err, wantErr) || (wantErr == nil && w.BaseOffset != wantOffset) {
		t.Fatalf("sequence %d got offset %d and %v, want %d and %v", b.BaseSequence(), w.BaseOffset, w.Err, wantOffset, wantErr)
	}
}

func TestOnlyTheLastFiveBatchesCanBeRetried(t *testing.T) {
	var l stagingLog
	for i := range int32(6) {
		l.expect(t, header(1, 0, 2*i, 2), int64(2*i), nil)
	}
	l.expect(t, header(1, 0, 2, 2), 2, nil)
	l.expect(t, header(1, 0, 2, 1), 0, ErrOutOfOrder)
	l.expect(t, header(1, 0, 0, 2), 0, ErrOutOfOrder)
	l.expect(t, header(1, 0, 13, 1), 0, ErrOutOfOrder)
	l.expect(t, header(1, 0, 12, 1), 12, nil)
}

func TestEpochsAndWrapAround(t *testing.T) {
	var l stagingLog
	l.expect(t, header(1, 3, math.MaxInt32-1, 3), 0, nil)
	l.expect(t, header(1, 3, 1, 1), 3, nil)
	l.expect(t, header(1, 4, 2, 1), 0, ErrOutOfOrder)
	l.expect(t, header(1, 4, 0, 1), 4, nil)
	l.expect(t, header(1, 4, 1, 1), 5, nil) // not the earlier epoch's batch again
	l.expect(t, header(1, 3, 2, 1), 0, ErrStaleProducer)
}

func TestASecondBatchCannotOvertakeARefusedFirst(t *testing.T) {
	var l stagingLog
	l.write(header(1, 0, 0, 2)).Done(ledger.ErrNoSpace)
	l.write(header(1, 0, 2, 2)).Done(ledger.ErrNoSpace)
	l.expect(t, header(1, 0, 2, 2), 0, ErrOutOfOrder)
	l.expect(t, header(1, 0, 0, 2), 0, nil)
	l.expect(t, header(1, 0, 2, 2), 2, nil)
}

func TestABatchRefusedBeforeItsAliasWasKnownHoldsUpOnlyItsOwnNamespace(t *testing.T) {
	alias := &metapb.Alias{Namespace: "acme/prod", Name: "theirs"}
	for _, to := range []Destination{{Namespace: alias.Namespace, Name: alias.Name}, {Namespace: alias.Namespace, TopicID: metapb.TopicID{1}}} {
		p := &Partition{id: ID{Topic: metapb.TopicID{1}}, refusals: new(refusals)}
		p.config.Store(&topicConfig{record: &metapb.Topic{Namespace: "public/default", Name: "orders"}})
		p.refusals.note(to, header(1, 0, 0, 1), 1)
		if err := p.checkRefusals(header(1, 0, 1, 1), nil, 2); err != nil {
			t.Errorf("after %+v, the owner's batch got %v", to, err)
		}
		if err := p.checkRefusals(header(1, 0, 1, 1), alias, 2); !errors.Is(err, ErrOutOfOrder) {
			t.Errorf("after %+v, the next batch got %v", to, err)
		}
	}
}

func TestACheckpointRestoresEveryProducer(t *testing.T) {
	var l stagingLog
	for i := range int32(21) {
		l.expect(t, header(int64(i%3), 1, i/3, 1), int64(i), nil)
	}
	var restored chainState
	if err := restored.Restore((*chainState)(&l.Partition).Checkpoint(0)); err != nil || !reflect.DeepEqual(restored.producers, l.producers) {
		t.Fatalf("got %+v, %v", restored.producers, err)
	}
	newer, _ := proto.Marshal(&statepb.Checkpoint{Version: checkpointVersion + 1})
	if err := restored.Restore(newer); err == nil || !strings.Contains(err.Error(), "newer release") {
		t.Fatalf("got %v", err)
	}
}

func TestProducersAreBoundedAndExpire(t *testing.T) {
	var p Partition
	ps := &p.producers
	for id := range int64(maxProducers + 1) {
		b := header(id, 0, 0, 1)
		b.Stamp(id, 0)
		p.apply(b, id)
	}
	if len(ps.byID) > maxProducers || ps.byID[0] != nil || ps.byID[maxProducers-1] == nil {
		t.Fatalf("%d producers are kept, or not the most recent", len(ps.byID))
	}
	if ps.expire(maxProducers); len(ps.byID) != 1 {
		t.Fatalf("%d producers outlived the cutoff", len(ps.byID))
	}
}
