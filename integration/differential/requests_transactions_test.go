package differential

import "github.com/twmb/franz-go/pkg/kmsg"

const transactionMillis = 600_000

// producer is what an idempotent or transactional client knows.
type producer struct {
	name  *string
	id    int64
	epoch int16
	// sequences has the next sequence of each partition, in this epoch.
	sequences map[partID]int32
}

type partID struct {
	topic [16]byte
	index int32
}

func initProducerID(name *string) *kmsg.InitProducerIDRequest {
	return producer{name: name, id: -1, epoch: -1}.reinit()
}

func (s *scenario) producer(name *string) *producer {
	s.Helper()
	p := &producer{name: name, id: -1}
	p.told(s.do(initProducerID(name)))
	return p
}

func (p producer) reinit() *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{TransactionalID: p.name, TransactionTimeoutMillis: transactionMillis, ProducerID: p.id, ProducerEpoch: p.epoch}
}

// told takes on the id and epoch in a reply, if it has them.
func (p *producer) told(resp kmsg.Response) {
	id, epoch := int64(-1), int16(-1)
	switch resp := resp.(type) {
	case *kmsg.InitProducerIDResponse:
		id, epoch = resp.ProducerID, resp.ProducerEpoch
	case *kmsg.EndTxnResponse:
		id, epoch = resp.ProducerID, resp.ProducerEpoch
	}
	if succeeded(resp) && id >= 0 && (id != p.id || epoch != p.epoch) {
		p.id, p.epoch, p.sequences = id, epoch, map[partID]int32{}
	}
}

func (p producer) inEpoch(epoch int16) producer { p.epoch = epoch; return p }

// impostors are the ways of getting a transactional producer's identity wrong.
func (p producer) impostors() []producer {
	return []producer{
		p.inEpoch(p.epoch - 1), p.inEpoch(p.epoch + 1), {name: p.name, id: 1 << 40, epoch: p.epoch},
		{name: new(*p.name + "-missing"), id: p.id, epoch: p.epoch}, {name: new(""), id: p.id, epoch: p.epoch},
	}
}

// produce is a request with the producer's next batch.
func (p producer) produce(to part, records []kmsg.Record, edits ...edit) *kmsg.ProduceRequest {
	edits = append(edits, from(p.id, p.epoch, p.sequences[partID{to.id, to.index}]))
	if p.name != nil {
		edits = append(edits, flagged(transactionalFlag))
	}
	req := produce(to.with(batchOf(records, edits...)))
	req.TransactionID = p.name
	return req
}

var twoRecords = []kmsg.Record{{Key: []byte("a"), Value: []byte("1")}, {Key: []byte("b"), TimestampDelta64: 1}}

// write produces the next batch, and moves the sequence on if it is taken.
func (s *scenario) write(p *producer, to part, records []kmsg.Record, edits ...edit) {
	s.Helper()
	if resp := s.do(p.produce(to, records, edits...)).(*kmsg.ProduceResponse); succeeded(resp) && len(resp.Topics) > 0 {
		p.sequences[partID{to.id, to.index}] += int32(len(records))
	}
}

func (p producer) add(parts ...part) *kmsg.AddPartitionsToTxnRequest {
	return &kmsg.AddPartitionsToTxnRequest{
		TransactionalID: *p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
		Topics: byTopic(parts, indexOf, func(t topic, ps []int32) kmsg.AddPartitionsToTxnRequestTopic {
			return kmsg.AddPartitionsToTxnRequestTopic{Topic: t.name, Partitions: ps}
		}),
		Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
			TransactionalID: *p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
			Topics: byTopic(parts, indexOf, func(t topic, ps []int32) kmsg.AddPartitionsToTxnRequestTransactionTopic {
				return kmsg.AddPartitionsToTxnRequestTransactionTopic{Topic: t.name, Partitions: ps}
			}),
		}},
	}
}

func (p producer) addGroup(group string) *kmsg.AddOffsetsToTxnRequest {
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: *p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Group: group}
}

func (p producer) commitOffsets(m member, positions ...position) *kmsg.TxnOffsetCommitRequest {
	type partition = kmsg.TxnOffsetCommitRequestTopicPartition
	return &kmsg.TxnOffsetCommitRequest{
		TransactionalID: *p.name, ProducerID: p.id, ProducerEpoch: p.epoch,
		Group: m.group, Generation: m.generation, MemberID: m.id, InstanceID: m.instance,
		Topics: byTopic(positions,
			func(p position) partition {
				return partition{Partition: p.index, Offset: p.offset, LeaderEpoch: p.leaderEpoch, Metadata: p.metadata}
			},
			func(t topic, ps []partition) kmsg.TxnOffsetCommitRequestTopic {
				return kmsg.TxnOffsetCommitRequestTopic{Topic: t.name, TopicID: t.id, Partitions: ps}
			}),
	}
}

const commit, abort = true, false

func (p producer) end(outcome bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{TransactionalID: *p.name, ProducerID: p.id, ProducerEpoch: p.epoch, Commit: outcome}
}

func (p producer) marker(outcome bool, coordinatorEpoch int32, parts ...part) *kmsg.WriteTxnMarkersRequest {
	return &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: p.id, ProducerEpoch: p.epoch, Committed: outcome, CoordinatorEpoch: coordinatorEpoch,
		Topics: byTopic(parts, indexOf, func(t topic, ps []int32) kmsg.WriteTxnMarkersRequestMarkerTopic {
			return kmsg.WriteTxnMarkersRequestMarkerTopic{Topic: t.name, Partitions: ps}
		}),
	}}}
}

func describeTransactions(names ...string) *kmsg.DescribeTransactionsRequest {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: names}
}

// The first versions in which a request takes part in KIP-890's second flow.
const produceV2, txnOffsetCommitV2, endTxnV2 = 12, 5, 5

// oldFlow caps the scenario's versions at those before KIP-890.
func (s *scenario) oldFlow() {
	for key, newest := range map[kmsg.Key]int16{kmsg.Produce: produceV2 - 1, kmsg.TxnOffsetCommit: txnOffsetCommitV2 - 1, kmsg.EndTxn: endTxnV2 - 1} {
		s.pinned[key] = min(s.version(key), newest)
	}
}

// newFlow raises the scenario's versions to those of KIP-890.
func (s *scenario) newFlow() {
	for key, oldest := range map[kmsg.Key]int16{kmsg.Produce: produceV2, kmsg.TxnOffsetCommit: txnOffsetCommitV2, kmsg.EndTxn: endTxnV2} {
		s.pinned[key] = max(s.version(key), oldest)
	}
}
