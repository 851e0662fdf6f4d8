package transactions

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
)

func (c *cluster) onlyProducer() kmsg.DescribeProducersResponseTopicPartitionActiveProducer {
	c.t.Helper()
	active := harness.Do[*kmsg.DescribeProducersResponse](c.owner(0), &kmsg.DescribeProducersRequest{
		Topics: []kmsg.DescribeProducersRequestTopic{{Topic: topic, Partitions: []int32{0}}},
	}).Topics[0].Partitions[0].ActiveProducers
	equal(c.t, "the number of producers", len(active), 1)
	return active[0]
}

func (p *producer) forceAbort(epoch int16, coordinatorEpoch int32) int16 {
	return harness.Do[*kmsg.WriteTxnMarkersResponse](p.owner(0), &kmsg.WriteTxnMarkersRequest{Version: 1, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: p.id, ProducerEpoch: epoch, CoordinatorEpoch: coordinatorEpoch,
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: topic, Partitions: []int32{0}}},
	}}}).Markers[0].Topics[0].Partitions[0].ErrorCode
}

func TestAnOperatorAbortsWhatDescribeProducersShows(t *testing.T) {
	p := start(t).producer(oldFlow, "a")
	wantCode(t, "InitProducerId", p.init(5), nil)
	for range 2 {
		p.write(0, "kept")
		p.finish(true)
	}
	first := p.write(0, "dropped")
	shown := p.onlyProducer()
	equal(t, "the producer", []int64{shown.ProducerID, int64(shown.ProducerEpoch), int64(shown.LastSequence), shown.CurrentTxnStartOffset}, []int64{p.id, 1, 2, first})

	wantCode(t, "an old epoch", p.forceAbort(0, shown.CoordinatorEpoch), kerr.InvalidProducerEpoch)
	wantCode(t, "an earlier transaction", p.forceAbort(1, shown.CoordinatorEpoch-1), kerr.TransactionCoordinatorFenced)
	wantCode(t, "the abort", p.forceAbort(1, shown.CoordinatorEpoch+100), nil)
	equal(t, "the open transaction", p.onlyProducer().CurrentTxnStartOffset, -1)

	// The coordinator's marker must still count, whatever number the operator gave.
	p.write(0, "after")
	p.decide(true)
	equal(t, "what is visible", p.visible(0), []string{"kept", "kept", "after"})
}

func TestTransactionsAreDescribedAndListed(t *testing.T) {
	c := start(t)
	open, done := c.producer(version2, "open"), c.producer(version2, "done")
	c.producer(oldFlow, "idle")
	open.write(0, "x")
	done.write(0, "x")
	done.finish(true)
	described := open.describe()
	equal(t, "the partitions", described.Topics, []kmsg.DescribeTransactionsResponseTransactionStateTopic{{Topic: topic, Partitions: []int32{0}}})
	equal(t, "it has started", described.State == "Ongoing" && described.StartTimestamp > 0 && described.TimeoutMillis == open.timeoutMs, true)

	for want, filter := range map[string]func(*kmsg.ListTransactionsRequest){
		"done idle open ": func(*kmsg.ListTransactionsRequest) {},
		"idle open ":      func(r *kmsg.ListTransactionsRequest) { r.StateFilters = []string{"Ongoing", "Empty"} },
		"done ":           func(r *kmsg.ListTransactionsRequest) { r.ProducerIDFilters = []int64{done.id} },
		"idle ":           func(r *kmsg.ListTransactionsRequest) { r.DurationFilterMillis = 3_600_000 },
		"open ":           func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = new("o|op.*|on") },
		"?Closed ":        func(r *kmsg.ListTransactionsRequest) { r.StateFilters = []string{"Closed"} },
	} {
		req, got := &kmsg.ListTransactionsRequest{Version: 2, DurationFilterMillis: -1}, ""
		filter(req)
		resp := harness.Do[*kmsg.ListTransactionsResponse](c.owner(0), req)
		for _, s := range resp.TransactionStates {
			got += s.TransactionalID + " "
		}
		for _, state := range resp.UnknownStateFilters {
			got += "?" + state + " "
		}
		equal(t, "the list", got, want)
	}
	wantCode(t, "a bad pattern", harness.Do[*kmsg.ListTransactionsResponse](c.owner(0),
		&kmsg.ListTransactionsRequest{Version: 2, TransactionalIDPattern: new("(")}).ErrorCode, kerr.InvalidRegularExpression)
}
