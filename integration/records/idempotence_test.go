package records

import (
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

func (b *broker) newProducerID() int64 {
	b.t.Helper()
	req := kmsg.NewPtrInitProducerIDRequest()
	req.Version = 4
	resp := harness.Do[*kmsg.InitProducerIDResponse](b.conn, req)
	wantCode(b.t, "asking for a producer id", resp.ErrorCode, nil)
	return resp.ProducerID
}

func TestRetriesOfTheLastFiveBatchesAppendNothingEvenAfterARestart(t *testing.T) {
	for name, settings := range map[string][]string{"in one ledger": nil, "across ledgers": {"segment.ms", "1"}} {
		t.Run(name, func(t *testing.T) {
			tp := start(t).createTopic(1, settings...)
			id := tp.newProducerID()
			for sequence := int32(0); sequence < 12; sequence += 2 {
				tp.appendAt(int64(sequence), counted(2, from(id, 0, sequence)))
			}
			for range 3 {
				for sequence := int32(2); sequence < 12; sequence += 2 {
					tp.appendAt(int64(sequence), counted(2, from(id, 0, sequence)))
				}
				tp.refuse("the sixth last batch", counted(2, from(id, 0, 0)), kerr.OutOfOrderSequenceNumber)
				tp.refuse("part of a batch", counted(1, from(id, 0, 10)), kerr.OutOfOrderSequenceNumber)
				tp.refuse("a gap", counted(1, from(id, 0, 13)), kerr.OutOfOrderSequenceNumber)
				tp.wantEnd(12)
				tp.restart()
			}
			tp.appendAt(12, counted(1, from(id, 0, 12)))
			if tp.newProducerID() == id {
				t.Error("a producer id was given out twice")
			}
		})
	}
}

func TestRetriesOfABatchInFlightGetItsOffset(t *testing.T) {
	tp := start(t).createTopic(1)
	id, conns := tp.newProducerID(), []*harness.Conn{tp.dial(), tp.dial()}
	for sequence := range int32(20) {
		req := tp.produceRequest(produceVersion, counted(1, from(id, 0, sequence)))
		for _, conn := range append(conns, conns...) {
			conn.Send(req)
		}
		for _, conn := range append(conns, conns...) {
			got := conn.Receive(req).(*kmsg.ProduceResponse).Topics[0].Partitions[0]
			wantCode(t, "producing", got.ErrorCode, nil)
			want(t, "the base offset", got.BaseOffset, int64(sequence))
		}
	}
	tp.wantEnd(20)
}

func TestProducerWithoutStateMayStartAtAnySequence(t *testing.T) {
	b := start(t, append(eagerRetention, "producer.id.expiration.ms", "1")...)
	tp, id := b.createTopic(1), b.newProducerID()
	tp.appendAt(0, counted(1))
	tp.appendAt(1, counted(1, from(id, 0, 41)))
	harness.Eventually(t, "the producer to expire", func() bool { return tp.produce(counted(1, from(id, 0, 99))).ErrorCode == 0 })
	tp.wantEnd(3)
}

func TestEpochRisesAtSequenceZeroAndSequencesWrapAround(t *testing.T) {
	tp := start(t).createTopic(1)
	id, wrapping := tp.newProducerID(), tp.newProducerID()
	tp.appendAt(0, counted(1, from(id, 0, 0)))
	tp.refuse("a new epoch in mid-sequence", counted(1, from(id, 1, 1)), kerr.OutOfOrderSequenceNumber)
	tp.appendAt(1, counted(1, from(id, 1, 0)))
	tp.refuse("the old epoch", counted(1, from(id, 0, 1)), kerr.InvalidProducerEpoch)

	tp.appendAt(2, counted(2, from(wrapping, 0, math.MaxInt32-1)))
	tp.appendAt(4, counted(1, from(wrapping, 0, 0)))
	straddling := tp.newProducerID()
	tp.appendAt(5, counted(3, from(straddling, 0, math.MaxInt32)))
	tp.restart()
	tp.appendAt(5, counted(3, from(straddling, 0, math.MaxInt32)))
	tp.appendAt(8, counted(1, from(straddling, 0, 2)))
	tp.refuse("the old epoch after a restart", counted(1, from(id, 0, 1)), kerr.InvalidProducerEpoch)
}
