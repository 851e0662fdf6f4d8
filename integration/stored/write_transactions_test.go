package stored_test

import (
	"crypto/rand"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// transact has franz-go run a transaction, in version 2 of the protocol.
func (e *era) transact(l *partitionLog, end kgo.TransactionEndTry, r *kgo.Record) {
	e.t.Helper()
	id := rand.Text()
	client := e.client(e.as, kgo.TransactionalID(id), kgo.ProducerBatchCompression(kgo.NoCompression()))
	defer client.Close()
	must(e.t, client.BeginTransaction())
	written := e.produce(client, l, r)
	must(e.t, client.EndTransaction(e.patiently(), end))
	if end == kgo.TryAbort {
		written[0].Fate = aborted
	}
	e.noteTransaction(id, "Complete")
}

func (e *era) noteTransaction(id, state string) *answer {
	e.t.Helper()
	return e.noteKafka(e.as, &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{id}}, `"State":"`+state)
}

// newTransactor returns a producer of the old flow. Its time-out is over at once, so that a new set shows, as an
// old one would, that the test's settings keep its transaction open.
func (e *era) newTransactor(id string) *openTransaction {
	e.t.Helper()
	e.ask(e.as, &kmsg.FindCoordinatorRequest{Version: 4, CoordinatorType: 1, CoordinatorKeys: []string{id}}) // The first creates the shards.
	p := e.do(e.as, &kmsg.InitProducerIDRequest{Version: 4, TransactionalID: &id, TransactionTimeoutMillis: 1, ProducerID: -1, ProducerEpoch: -1}).(*kmsg.InitProducerIDResponse)
	return &openTransaction{As: e.as, ID: id, Topic: "payments", Group: id, Producer: p.ProducerID, Epoch: p.ProducerEpoch, Stable: 1, Pending: 2}
}

// begin writes a record, and proposes an offset to a group that has one already.
func (e *era) begin(id string, commit bool) *openTransaction {
	e.t.Helper()
	o := e.newTransactor(id)
	e.commit(o.Group, o.Topic, o.Stable)
	e.do(e.as, &kmsg.AddPartitionsToTxnRequest{
		Version: 3, TransactionalID: id, ProducerID: o.Producer, ProducerEpoch: o.Epoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: o.Topic, Partitions: []int32{0}}},
	})
	batch, r := batchOf(o.Producer, o.Epoch, 0, true, id)
	o.Offset, o.Commit = e.produceBatch(e.as, o.Topic, &id, batch).BaseOffset, commit
	r.Offset, r.Fate = o.Offset, open
	l := e.log(e.as, o.Topic)
	l.Records = append(l.Records, r)
	e.do(e.as, &kmsg.AddOffsetsToTxnRequest{Version: 3, TransactionalID: id, ProducerID: o.Producer, ProducerEpoch: o.Epoch, Group: o.Group})
	e.do(e.as, &kmsg.TxnOffsetCommitRequest{
		Version: 3, TransactionalID: id, Group: o.Group, ProducerID: o.Producer, ProducerEpoch: o.Epoch, Generation: -1,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{Topic: o.Topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{
			{Offset: o.Pending, LeaderEpoch: -1, Metadata: new("sent in " + id)},
		}}},
	})
	return o
}

func (e *era) writeTransactions() {
	l := e.createTopic(e.as, "payments", 1, "")[0]
	e.transact(l, kgo.TryCommit, keyed("version 2", "committed"))
	e.transact(l, kgo.TryAbort, keyed("version 2", "aborted"))
	for _, o := range []*openTransaction{e.begin("committed", true), e.begin("aborted", false)} {
		e.end(o)
		e.noteTransaction(o.ID, "Complete")
		e.noteKafka(e.as, offsetsRequest(o.Group, true), `"Metadata":"`)
	}
	e.newTransactor("idle")
	e.noteTransaction("idle", "Empty")
	for _, o := range []*openTransaction{e.begin("to commit", true), e.begin("to abort", false)} {
		e.Open = append(e.Open, o)
		e.noteTransaction(o.ID, "Ongoing").Passing = true
		e.noteKafka(e.as, offsetsRequest(o.Group, true), `"ErrorCode":88`).Passing = true
	}
	e.transact(l, kgo.TryCommit, keyed("behind", "the open ones"))
}
