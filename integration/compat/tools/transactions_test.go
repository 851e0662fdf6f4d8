package tools

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/compat/internal/target"
)

func TestTransactionsDescribesAndTerminatesAnOpenOne(t *testing.T) {
	s, id := start(t, 3), target.Name("compat")
	topic := s.cluster.CreateTopic(s, 1)
	s.fill(topic, 2)
	client := s.leaveOpen(id, topic)
	producer, epoch, err := client.ProducerID(s.Context())
	must(s, err)

	wantRow(s, columns(s, s.run("transactions", "list"), "TransactionalId", "ProducerId", "TransactionState"),
		fmt.Sprintf("%s %d Ongoing", id, producer))
	want(s, "described", columns(s, s.run("transactions", "describe", "--transactional-id", id),
		"ProducerId", "ProducerEpoch", "TransactionState", "TransactionTimeoutMs", "TopicPartitions"),
		[]string{fmt.Sprintf("%d %d Ongoing %d %s-0", producer, epoch, openTimeout.Milliseconds(), topic)})
	wantRow(s, columns(s, s.run("transactions", "describe-producers", "--topic", topic, "--partition", "0"),
		"ProducerId", "ProducerEpoch", "LastSequence", "CurrentTransactionStartOffset"), fmt.Sprintf("%d %d 0 2", producer, epoch))
	want(s, "hanging, though its coordinator knows of it", s.findHanging(topic), nil)

	s.run("transactions", "forceTerminateTransaction", "--transactionalId", id)
	want(s, "committed records", s.committedValues(topic), []string{"0", "1"})
	if err := client.EndTransaction(s.Context(), kgo.TryCommit); !errors.Is(err, kerr.ProducerFenced) {
		s.Errorf("the commit of a terminated transaction got %v", err)
	}
}

// Quire verifies every transactional write, so no client can leave a transaction
// hanging. An open one stands in for it.
func TestTransactionsAbortsInAPartition(t *testing.T) {
	s := start(t, 1)
	topic := s.cluster.CreateTopic(s, 1)
	s.fill(topic, 2)
	s.leaveOpen(target.Name("compat"), topic)
	s.fill(topic, 1)

	s.run("transactions", "abort", "--topic", topic, "--partition", "0", "--start-offset", "2")
	want(s, "committed records", s.committedValues(topic), []string{"0", "1", "0"})
}

// openTimeout is Kafka's longest, so that only a tool ends the transaction.
const openTimeout = 15 * time.Minute

// leaveOpen writes one record in a transaction.
func (s shell) leaveOpen(id, topic string) *kgo.Client {
	s.Helper()
	client := s.cluster.Client(s, kgo.TransactionalID(id), kgo.TransactionTimeout(openTimeout), kgo.DefaultProduceTopic(topic))
	must(s, client.BeginTransaction())
	must(s, client.ProduceSync(s.Context(), kgo.StringRecord("open")).FirstErr())
	return client
}

func (s shell) findHanging(topic string) []string {
	s.Helper()
	output := s.run("transactions", "find-hanging", "--topic", topic, "--max-transaction-timeout", "0")
	return columns(s, output, "Topic", "Partition", "ProducerId", "StartOffset")
}
