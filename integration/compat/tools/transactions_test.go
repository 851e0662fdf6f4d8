package tools

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/compat/internal/target"
	"github.com/quiremq/quire/integration/internal/harness"
)

func TestTransactionsDescribesAndTerminatesAnOpenOne(t *testing.T) {
	s, id := start(t, 3), target.Name("compat")
	topic := s.cluster.CreateTopic(s, 1)
	s.fill(topic, 2)
	client := s.cluster.Client(s, kgo.TransactionalID(id), kgo.TransactionTimeout(harness.ProgramPatience), kgo.DefaultProduceTopic(topic))
	must(s, client.BeginTransaction())
	must(s, client.ProduceSync(s.Context(), kgo.StringRecord("open")).FirstErr())
	producer, epoch, err := client.ProducerID(s.Context())
	must(s, err)

	wantRow(s, columns(s, s.run("transactions", "list"), "TransactionalId", "ProducerId", "TransactionState"),
		fmt.Sprintf("%s %d Ongoing", id, producer))
	want(s, "described", columns(s, s.run("transactions", "describe", "--transactional-id", id),
		"ProducerId", "ProducerEpoch", "TransactionState", "TransactionTimeoutMs", "TopicPartitions"),
		[]string{fmt.Sprintf("%d %d Ongoing %d %s-0", producer, epoch, harness.ProgramPatience.Milliseconds(), topic)})
	wantRow(s, columns(s, s.run("transactions", "describe-producers", "--topic", topic, "--partition", "0"),
		"ProducerId", "ProducerEpoch", "LastSequence", "CurrentTransactionStartOffset"), fmt.Sprintf("%d %d 0 2", producer, epoch))
	want(s, "hanging, though its coordinator knows of it", s.findHanging(topic), nil)

	s.run("transactions", "forceTerminateTransaction", "--transactionalId", id)
	want(s, "committed records", s.committedValues(topic), []string{"0", "1"})
	if err := client.EndTransaction(s.Context(), kgo.TryCommit); !errors.Is(err, kerr.ProducerFenced) {
		s.Errorf("the commit of a terminated transaction got %v", err)
	}
}

func TestTransactionsFindsAndAbortsAHangingOne(t *testing.T) {
	s := start(t, 1, "--set", "transaction.partition.verification.enable=false")
	s.quireOnly("a transaction can hang only where verification is off")
	topic := s.cluster.CreateTopic(s, 1)
	s.fill(topic, 2)
	producer := s.writeBehindTheCoordinatorsBack(topic)
	s.fill(topic, 1)

	want(s, "hanging", s.findHanging(topic), []string{fmt.Sprintf("%s 0 %d 2", topic, producer)})
	s.run("transactions", "abort", "--topic", topic, "--partition", "0", "--start-offset", "2")
	want(s, "committed records", s.committedValues(topic), []string{"0", "1", "0"})
	want(s, "hanging after the abort", s.findHanging(topic), nil)
}

func (s shell) findHanging(topic string) []string {
	s.Helper()
	output := s.run("transactions", "find-hanging", "--topic", topic, "--max-transaction-timeout", "0")
	return columns(s, output, "Topic", "Partition", "ProducerId", "StartOffset")
}

// writeBehindTheCoordinatorsBack writes a transactional record in the old flow,
// without adding its partition to a transaction. It returns the producer id.
func (s shell) writeBehindTheCoordinatorsBack(topic string) int64 {
	s.Helper()
	const (
		lastOldFlowVersion = 11
		transactionalFlag  = 1 << 4
		// Where a batch's length and CRC end. Each covers all that follows it.
		afterLength, afterCRC = 12, 21
	)
	id := target.Name("compat")
	producer, epoch, err := s.cluster.Client(s, kgo.TransactionalID(id)).ProducerID(s.Context())
	must(s, err)

	record := kmsg.Record{Value: []byte("hanging")}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	raw := (&kmsg.RecordBatch{
		Magic: 2, Attributes: transactionalFlag, ProducerID: producer, ProducerEpoch: epoch, NumRecords: 1, Records: record.AppendTo(nil),
		FirstTimestamp: firstTimestamp.UnixMilli(), MaxTimestamp: firstTimestamp.UnixMilli(),
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(raw[afterLength-4:], uint32(len(raw)-afterLength))
	binary.BigEndian.PutUint32(raw[afterCRC-4:], crc32.Checksum(raw[afterCRC:], crc32.MakeTable(crc32.Castagnoli)))

	resp := harness.Do[*kmsg.ProduceResponse](harness.Dial(s, s.cluster.Addrs[0]), &kmsg.ProduceRequest{
		Version: lastOldFlowVersion, TransactionID: &id, Acks: -1, TimeoutMillis: int32(harness.Patience.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: raw}}}},
	})
	must(s, kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode))
	return producer
}
