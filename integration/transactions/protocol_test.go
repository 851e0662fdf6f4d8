package transactions

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/integration/quiretest"
)

var quickTimeouts = quiretest.Set("transaction.abort.timed.out.transaction.cleanup.interval.ms", "20")

func codeOf(_ int64, code int16) int16 { return code }

func TestANewProducerAbortsAndFencesTheOld(t *testing.T) {
	eachFlow(t, func(t *testing.T, f flow) {
		c := start(t)
		old := c.producer(f, "a")
		old.write(0, "old")
		heir := c.producer(f, "a")
		equal(t, "the heir's id and epoch", []int64{heir.id, int64(heir.epoch)}, []int64{old.id, 2})

		wantCode(t, "Produce", codeOf(old.send(0, "late")), kerr.InvalidProducerEpoch)
		wantCode(t, "TxnOffsetCommit", old.sendOffset(1), kerr.InvalidProducerEpoch)
		for version, want := range map[int16]*kerr.Error{1: kerr.InvalidProducerEpoch, 2: kerr.ProducerFenced} {
			wantCode(t, "AddPartitionsToTxn", old.addPartitions(version, 0)[0], want)
			wantCode(t, "AddOffsetsToTxn", old.addOffsets(version), want)
			wantCode(t, "EndTxn", old.sendEnd(version, true), want)
			wantCode(t, "InitProducerId", old.init(version+2), want)
		}
		heir.write(0, "new")
		heir.decide(true)
		equal(t, "what is visible", c.visible(0), []string{"new"})
	})
}

func TestTimeoutsAreCheckedAgainstTheLimit(t *testing.T) {
	p := start(t).producer(oldFlow, "a")
	for _, p.timeoutMs = range []int32{-1, 0, 900_001} {
		wantCode(t, "InitProducerId", p.init(5), kerr.InvalidTransactionTimeout)
	}
}

func TestARepeatedEndSucceedsAndTheOppositeDoesNot(t *testing.T) {
	eachFlow(t, func(t *testing.T, f flow) {
		p := start(t).producer(f, "a")
		wantCode(t, "a commit of nothing", p.sendEnd(f.end, true), kerr.InvalidTxnState)
		for _, commit := range []bool{true, false} {
			p.write(0, "x")
			retry, opposite := p.clone(), p.clone()
			p.finish(commit)
			wantCode(t, "the opposite", opposite.sendEnd(f.end, !commit), kerr.InvalidTxnState)
			wantCode(t, "the retry", retry.sendEnd(f.end, commit), nil)
			equal(t, "the retry's epoch", retry.epoch, p.epoch)
			equal(t, "the epoch rose", p.epoch > opposite.epoch, f.implicit)
		}
		equal(t, "the end offset", p.listOffset(-1, committed), 4)
	})
}

func TestTheOldFlowMustAddBeforeItWrites(t *testing.T) {
	p := connect(t, 2, quiretest.Start(t).Addr()).producer(oldFlow, "a")
	equal(t, "adding an unknown partition too", p.addPartitions(3, 0, 2), []int16{kerr.OperationNotAttempted.Code, kerr.UnknownTopicOrPartition.Code})
	p.write(1, "added")
	wantCode(t, "Produce", codeOf(p.send(0, "x")), kerr.InvalidTxnState)
	wantCode(t, "TxnOffsetCommit", p.sendOffset(1), kerr.InvalidTxnState)
	p.produce, p.offsetCommit = 11, 4
	wantCode(t, "a newer Produce", codeOf(p.send(0, "x")), kerr.TransactionAbortable)
	wantCode(t, "a newer TxnOffsetCommit", p.sendOffset(1), kerr.TransactionAbortable)

	nameless := p.produceRequest(1, 1, "x")
	nameless.TransactionID = nil
	wantCode(t, "no transactional id", harness.Do[*kmsg.ProduceResponse](p.owner(1), nameless).Topics[0].Partitions[0].ErrorCode,
		kerr.TransactionalIDAuthorizationFailed)
	equal(t, "the end offset", p.listOffset(-1, uncommitted), 0)
}

func TestVersion2StartsAtSequenceZero(t *testing.T) {
	p := start(t).producer(version2, "a")
	p.sequences[0] = 1
	wantCode(t, "Produce", codeOf(p.send(0, "x")), kerr.OutOfOrderSequenceNumber)
	p.sequences[0] = 0
	equal(t, "the offset", p.write(0, "x"), 0)
}

func TestABadBatchIsRefusedButStillJoinsItsTransaction(t *testing.T) {
	p := start(t).producer(version2, "a")
	req := p.produceRequest(0, 0, "x")
	records := req.Topics[0].Partitions[0].Records
	records[len(records)-2]++
	wantCode(t, "Produce", harness.Do[*kmsg.ProduceResponse](p.owner(0), req).Topics[0].Partitions[0].ErrorCode, kerr.CorruptMessage)
	equal(t, "the state", p.describe().State, "Ongoing")
	equal(t, "the offset of its retry", p.write(0, "x"), 0)
}

func TestPipelinedWritesKeepTheirOrderWhileTheCoordinatorIsAsked(t *testing.T) {
	p := start(t).producer(version2, "a")
	conn := p.owner(0)
	for round := range int64(10) {
		for sequence := range int32(5) {
			conn.Send(p.produceRequest(0, sequence, "x"))
		}
		for i := range int64(5) {
			result := conn.Receive(p.produceRequest(0, 0, "")).(*kmsg.ProduceResponse).Topics[0].Partitions[0]
			wantCode(t, "Produce", result.ErrorCode, nil)
			equal(t, "the offset", result.BaseOffset, 6*round+i)
		}
		p.finish(true)
	}
}

func TestWritesThatRaceAnAbortLeaveNothingHanging(t *testing.T) {
	eachFlow(t, func(t *testing.T, f flow) {
		c := start(t)
		p, racing := c.producer(f, "a"), harness.Dial(t, c.seeds[0])
		for round := range 100 {
			wantCode(t, "AddPartitionsToTxn", p.addPartitions(3, 0)[0], nil)
			wantCode(t, "AddOffsetsToTxn", p.addOffsets(3), nil)
			coordinator, late := p.coordinator(1, "a"), p.clone()
			write := p.produceRequest(0, p.sequences[0], "late")
			end := &kmsg.EndTxnRequest{Version: f.end, TransactionalID: "a", ProducerID: p.id, ProducerEpoch: p.epoch}
			if round%2 == 0 {
				racing.Send(write)
				coordinator.Send(end)
			} else {
				coordinator.Send(end)
				racing.Send(write)
			}
			coordinator.Receive(end)
			if racing.Receive(write).(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode == 0 {
				p.sequences[0]++
			}
			p.finish(false)
			late.sequences = p.sequences
			equal(t, "late data is refused", codeOf(late.send(0, "late")) != 0, true)
			equal(t, "a late offset is refused", late.sendOffset(1) != 0, true)
			equal(t, "the stable offset", c.listOffset(-1, committed), c.listOffset(-1, uncommitted))
		}
		equal(t, "what is visible", c.visible(0), nil)
		equal(t, "the offset", c.stableCursor(), -1)
	})
}

func TestOffsetsAreUnstableUntilTheirTransactionEnds(t *testing.T) {
	eachFlow(t, func(t *testing.T, f flow) {
		c := start(t)
		p := c.producer(f, "a")
		p.writeOffset(5)
		p.decide(true)
		equal(t, "the committed offset", c.stableCursor(), 5)

		p.writeOffset(9)
		wantCode(t, "a stable fetch", codeOf(c.cursor(true)), kerr.UnstableOffsetCommit)
		offset, code := c.cursor(false)
		equal(t, "a plain fetch", []int64{offset, int64(code)}, []int64{5, 0})
		p.decide(false)
		equal(t, "the offset after an abort", c.stableCursor(), 5)
	})
}

func TestATransactionThatTimesOutIsAbortedAndItsProducerCanGoOn(t *testing.T) {
	eachFlow(t, func(t *testing.T, f flow) {
		c := start(t, quickTimeouts)
		p := c.producerWithTimeout(f, "a", 3000)
		p.writeOffset(1)
		p.write(0, "abandoned")
		equal(t, "what is visible", c.visible(0), nil)
		equal(t, "the offset", c.stableCursor(), -1)
		wantCode(t, "a commit", p.settled(func() int16 { return p.sendEnd(f.end, true) }),
			map[bool]*kerr.Error{false: kerr.ProducerFenced, true: kerr.InvalidTxnState}[f.implicit])

		p.timeoutMs = 600_000
		wantCode(t, "InitProducerId", p.init(5), nil)
		p.write(0, "again")
		p.decide(true)
		equal(t, "what is visible", c.visible(0), []string{"again"})
	})
}

func TestAnIdleIDExpires(t *testing.T) {
	c := start(t, quiretest.Set("transactional.id.expiration.ms", "1"), quiretest.Set("transaction.remove.expired.transaction.cleanup.interval.ms", "20"))
	p := c.producer(oldFlow, "a")
	harness.Eventually(t, "the id is forgotten", func() bool { return p.describe().ErrorCode == kerr.TransactionalIDNotFound.Code })
	wantCode(t, "AddOffsetsToTxn", p.addOffsets(3), kerr.InvalidProducerIDMapping)
}

func TestATransactionEndsThoughItsTopicIsDeleted(t *testing.T) {
	p := start(t).producer(version2, "a")
	p.write(0, "x")
	resp := harness.Do[*kmsg.DeleteTopicsResponse](p.owner(0), &kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{topic}, TimeoutMillis: 30_000})
	wantCode(t, "DeleteTopics", resp.Topics[0].ErrorCode, nil)
	p.finish(true)
}
