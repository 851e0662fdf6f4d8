package compaction_test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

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

func TestTransactionsThatTheBrokerRecodedAreCompacted(t *testing.T) {
	f := start(t, 1)
	f.create("recoded", "compression.type", "zstd", "cleanup.policy", "delete")
	f.end(f.begin("first", "recoded", "a", "1", "a", "2"), kgo.TryCommit, "recoded", 2)
	f.end(f.begin("second", "recoded", "a", "aborted"), kgo.TryAbort, "recoded", 4)
	f.want(f.contents("recoded", 0, committed), "0:a=1", "1:a=2")

	f.alter("recoded", "cleanup.policy", "compact")
	f.await("recoded", "1:a=2", "2:marker", "4:marker")
	f.want(f.contents("recoded", 0, committed), "1:a=2")
	var kept kmsg.RecordBatch
	must(t, kept.ReadFrom(f.fetch(harness.Dial(t, f.nodes[0].Addr()), "recoded", 0, committed).RecordBatches))
	const transactionalZstd = 0x14
	if kept.Attributes != transactionalZstd {
		t.Errorf("the batch has the attributes %#x", kept.Attributes)
	}
}

func TestAMarkerWithAHorizonIsFoundByItsOwnTime(t *testing.T) {
	f := start(t, 1)
	f.create("times")
	client, old := f.newClient(kgo.TransactionalID("times")), record("times", "a", "aborted")
	old.Timestamp = time.Now().Add(-time.Hour)
	must(t, client.BeginTransaction())
	must(t, client.ProduceSync(f.ctx(), old).FirstErr())
	began := time.Now().UnixMilli()
	f.end(client, kgo.TryAbort, "times", 1)
	ended := time.Now().UnixMilli()
	f.await("times", "1:marker")

	first, err := f.admin.ListOffsetsAfterMilli(f.ctx(), old.Timestamp.UnixMilli(), "times")
	must(t, err, first.Error())
	largest, err := f.admin.ListMaxTimestampOffsets(f.ctx(), "times")
	must(t, err, largest.Error())
	for _, got := range []kadm.ListedOffset{first["times"][0], largest["times"][0]} {
		if got.Offset != 1 || got.Timestamp < began || got.Timestamp > ended {
			t.Errorf("found %+v, want offset 1 between %d and %d", got, began, ended)
		}
	}
}
