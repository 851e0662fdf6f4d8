package compaction_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/quiremq/quire/integration/internal/harness"
)

// begin opens a transaction, and writes pairs of key and value in it.
func (f *fixture) begin(id, topic string, pairs ...string) *kgo.Client {
	f.t.Helper()
	client := f.newClient(kgo.TransactionalID(id))
	must(f.t, client.BeginTransaction())
	f.produce(client, topic, pairs...)
	return client
}

// end ends a transaction, and waits for its marker, which must get the offset given.
func (f *fixture) end(client *kgo.Client, outcome kgo.TransactionEndTry, topic string, marker int64) {
	f.t.Helper()
	must(f.t, client.EndTransaction(f.ctx(), outcome))
	harness.Eventually(f.t, "the marker is written", func() bool {
		listed, err := f.admin.ListEndOffsets(f.ctx(), topic)
		return err == nil && listed[topic][0].Offset > marker
	})
}

func TestAbortedRecordsReplaceNothingAndMarkersGoLast(t *testing.T) {
	f := start(t, 1)
	f.create("kept")
	f.create("brief", "delete.retention.ms", "0")
	for _, topic := range []string{"kept", "brief"} {
		// A reader has all that follows put in the tail cache.
		f.contents(topic, 0, committed)
		f.end(f.begin("first", topic, "a", "1"), kgo.TryCommit, topic, 1)
		f.end(f.begin("second", topic, "a", "2", "b", "1"), kgo.TryCommit, topic, 4)
		f.end(f.begin("third", topic, "a", "aborted", "b", ""), kgo.TryAbort, topic, 7)
	}
	f.await("kept", "1:marker", "2:a=2", "3:b=1", "4:marker", "7:marker")
	f.await("brief", "2:a=2", "3:b=1", "4:marker")
	for _, topic := range []string{"kept", "brief"} {
		f.want(f.contents(topic, 0, committed), "2:a=2", "3:b=1")
		f.want(f.contents(topic, 5, committed))
		f.want(f.kcat(topic), "2:a=2", "3:b=1")
	}
}

func TestAnOpenTransactionHoldsCompactionBackAndConsumersReachIt(t *testing.T) {
	f := start(t, 1)
	f.create("open", "delete.retention.ms", "0")
	f.produce(f.client, "open", "a", "1")
	f.produce(f.client, "open", "b", "")
	f.await("open", "0:a=1")

	open := f.begin("open", "open", "a", "undecided")
	f.produce(f.client, "open", "c", "1", "c", "2")
	f.awaitRounds("witness")
	f.want(f.contents("open", 0, uncommitted), "0:a=1", "2:a=undecide", "3:c=1", "4:c=2")
	// Only a gap lies between offset 1 and the last stable offset.
	f.want(f.contents("open", 0, committed), "0:a=1")

	f.nodes[0].Kill()
	f.nodes[0].Restart()
	f.end(open, kgo.TryAbort, "open", 5)
	f.await("open", "0:a=1", "4:c=2")
}
