package quiretest

import (
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestTheLastNodeOfAClusterStopsCleanlyAndLosesNothing(t *testing.T) {
	nodes := StartCluster(t, 2, Set("num.partitions", "2"), Set("quire.node.timeout.ms", "20000"))
	writeToBoth := func(wantOffset int64) {
		t.Helper()
		client, err := kgo.NewClient(kgo.SeedBrokers(nodes[0].Addr()), kgo.AllowAutoTopicCreation(), kgo.RecordPartitioner(kgo.ManualPartitioner()))
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		for partition := range int32(2) {
			record, err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "events", Partition: partition}).First()
			if err != nil || record.Offset != wantOffset {
				t.Fatalf("partition %d gave offset %d and error %v, want %d", partition, record.Offset, err, wantOffset)
			}
		}
	}
	writeToBoth(0)

	// The first is the only voter, so the second is left with open ledgers and no leader.
	// A stop that fails, fails the test.
	nodes[0].stop()
	nodes[1].stop()
	var starting sync.WaitGroup
	for _, n := range nodes {
		starting.Go(n.start)
	}
	if starting.Wait(); !t.Failed() {
		writeToBoth(1)
	}
}
