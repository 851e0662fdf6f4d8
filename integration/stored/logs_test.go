package stored_test

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Isolation levels, and the times of ListOffsets.
const (
	uncommitted, committed int8 = 0, 1

	latest, earliest, earliestLocal int64 = -1, -2, -4
)

// typedValue is Avro's 1 under the schema with the id 1, which a topic that validates takes too.
const typedValue = "\x00\x00\x00\x00\x01\x02"

func (l *partitionLog) String() string { return fmt.Sprintf("%s/%d of %s", l.Topic, l.Partition, l.As) }

// log returns the facts of a topic's partition 0.
func (s *site) log(login, topic string) *partitionLog {
	return s.Logs[slices.IndexFunc(s.Logs, func(l *partitionLog) bool { return l.As == login && l.Topic == topic })]
}

func recordOf(r *kgo.Record) record {
	stored := record{
		Offset: r.Offset, Key: shown(r.Key), Value: shown(r.Value),
		TimeMs: r.Timestamp.UnixMilli(), AppendTime: r.Attrs.TimestampType() == 1, Codec: r.Attrs.CompressionType(),
	}
	for _, h := range r.Headers {
		stored.Headers = append(stored.Headers, header{h.Key, shown(h.Value)})
	}
	return stored
}

// produce adds records to a log, and to its facts as they were sent and acknowledged.
func (s *site) produce(client *kgo.Client, l *partitionLog, records ...*kgo.Record) []record {
	s.t.Helper()
	for _, r := range records {
		r.Topic, r.Partition = l.Topic, l.Partition
	}
	must(s.t, client.ProduceSync(s.patiently(), records...).FirstErr())
	for _, r := range records {
		l.Records = append(l.Records, recordOf(r))
	}
	return l.Records[len(l.Records)-len(records):]
}

func produceRequest(topic string, transactionalID *string, batch []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{
		Version: 9, TransactionID: transactionalID, Acks: -1, TimeoutMillis: 20_000,
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}}},
	}
}

func (s *site) produceBatch(login, topic string, transactionalID *string, batch []byte) kmsg.ProduceResponseTopicPartition {
	s.t.Helper()
	return s.do(login, produceRequest(topic, transactionalID, batch)).(*kmsg.ProduceResponse).Topics[0].Partitions[0]
}

// appendToAll writes one more record to each log that takes ordinary ones.
func (s *site) appendToAll() {
	s.t.Helper()
	clients := map[string]*kgo.Client{}
	for _, l := range s.Logs {
		if clients[l.As] == nil {
			clients[l.As] = s.client(l.As, kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))
			defer clients[l.As].Close()
		}
		added := s.produce(clients[l.As], l, &kgo.Record{Key: fmt.Append(nil, "appended ", len(l.Records)), Value: []byte(typedValue)})[0]
		if added.Offset < l.End {
			s.t.Fatalf("%s gave out offset %d again: it ended at %d", l, added.Offset, l.End)
		}
		l.End = added.Offset + 1
	}
}

func offsetRequest(l *partitionLog, timeMs int64) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{Version: 8, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: l.Topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: l.Partition, CurrentLeaderEpoch: -1, Timestamp: timeMs}},
	}}}
}

func (s *site) offset(l *partitionLog, timeMs int64) int64 {
	s.t.Helper()
	return s.do(l.As, offsetRequest(l, timeMs)).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].Offset
}

// read returns all that a consumer gets, and the log's end.
func (s *site) read(l *partitionLog, isolation int8) (records []record, end int64) {
	s.t.Helper()
	options := kgo.ProcessFetchPartitionOpts{Offset: l.Start}
	if isolation == committed {
		options.IsolationLevel = kgo.ReadCommitted()
	}
	for {
		req, asked := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
		asked.Partition, asked.FetchOffset, asked.PartitionMaxBytes = l.Partition, options.Offset, 8<<20
		req.Version, req.IsolationLevel, req.MinBytes = 12, isolation, 1
		req.Topics = []kmsg.FetchRequestTopic{{Topic: l.Topic, Partitions: []kmsg.FetchRequestTopicPartition{asked}}}
		var fetched kmsg.FetchResponseTopicPartition
		var limit int64
		s.await("a fetch from "+l.String(), func() error {
			fetched = s.do(l.As, req).(*kmsg.FetchResponse).Topics[0].Partitions[0]
			if limit = fetched.HighWatermark; isolation == committed {
				limit = fetched.LastStableOffset
			}
			if len(fetched.RecordBatches) == 0 && options.Offset < limit {
				return fmt.Errorf("nothing at offset %d, below %d", options.Offset, limit)
			}
			return nil
		})
		decoded, next := kgo.ProcessFetchPartition(options, &fetched, kgo.DefaultDecompressor(), nil)
		must(s.t, decoded.Err)
		for _, r := range decoded.Records {
			records = append(records, recordOf(r))
		}
		if next >= limit {
			return records, fetched.HighWatermark
		}
		if next <= options.Offset {
			s.t.Fatalf("%s leads no consumer past offset %d", l, next)
		}
		options.Offset = next
	}
}

// visible returns the records that a consumer is to get.
func (l *partitionLog) visible(isolation int8) (records []record) {
	for _, r := range l.Records {
		if isolation == committed && r.Fate == open {
			break
		}
		if isolation == uncommitted || r.Fate != aborted {
			r.Fate = ""
			records = append(records, r)
		}
	}
	return records
}

func (s *site) compareLog(l *partitionLog) error {
	s.t.Helper()
	if start := s.offset(l, earliest); start != l.Start {
		return fmt.Errorf("%s starts at %d, want %d", l, start, l.Start)
	}
	for _, isolation := range []int8{uncommitted, committed} {
		records, end := s.read(l, isolation)
		if got, want := asJSON(s.t, records), asJSON(s.t, l.visible(isolation)); !bytes.Equal(got, want) {
			return fmt.Errorf("at isolation level %d, %s has\n%s\nwant\n%s", isolation, l, got, want)
		}
		if end < l.End || end > l.End && !s.grown {
			return fmt.Errorf("%s ends at %d, want %d", l, end, l.End)
		}
	}
	return nil
}
