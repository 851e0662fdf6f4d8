package repair_test

import (
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/integration/internal/harness"
	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/protocol/batch"
)

func TestAWipedNodeIsRefilledWithRecordsAndCommits(t *testing.T) {
	s := startSite(t, 3, nil)
	s.createTopic(3, nil)
	s.write(20)
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, 17, -1)
	must(t, kadm.NewClient(s.client).CommitAllOffsets(s.ctx(), "billing", offsets))

	wiped := s.bookies[0]
	wiped.Wipe()
	s.write(20)
	wiped.Restart()
	s.awaitAllOn(wiped)
	s.checkWithOnly(wiped)
	stored, err := kadm.NewClient(s.newClient()).FetchOffsets(s.ctx(), "billing")
	if must(t, err); stored[topic][0].At != 17 {
		t.Fatalf("got %+v", stored)
	}
}

func TestBitRotIsFoundAndMendedWithoutARead(t *testing.T) {
	s := startSite(t, 3, nil)
	s.createTopic(3, nil)
	s.write(20)
	for _, node := range s.bookies {
		s.awaitAllOn(node)
	}
	for i, node := range s.bookies {
		s.rot(node, 5+i)
	}
	for _, node := range s.bookies {
		s.awaitAllOn(node)
	}
	s.checkWithOnly(s.bookies[1])
}

func TestTheWriteQuorumOfALiveTopicGoesUpAndDown(t *testing.T) {
	s := startSite(t, 3, nil)
	s.createTopic(1, nil)
	s.write(20)
	s.setWriteQuorum("3")
	s.write(20)
	for _, node := range s.bookies {
		s.awaitAllOn(node)
	}

	s.setWriteQuorum("1")
	s.await("two ledgers have a copy each", func(status *adminpb.StatusResponse) bool {
		var copies int32
		for _, node := range status.Nodes {
			copies += node.Ledgers
		}
		return copies == 2
	})
	s.write(1)
	s.checkWithOnly(s.bookies...)
}

func TestAStripedTopicSpreadsItsRecordsAndIsRefilled(t *testing.T) {
	s := startSite(t, 3, nil)
	s.createTopic(2, map[string]*string{"quire.ensemble.size": new("3")})
	s.await("all bookies are up", (*adminpb.StatusResponse).GetHealthy)
	s.write(30)
	for _, node := range s.bookies {
		if stored := s.stored(node); stored < 10 || stored == s.written {
			t.Fatalf("node %d has %d of %d records", node.ID(), stored, s.written)
		}
	}
	wiped := s.bookies[0]
	wiped.Wipe()
	wiped.Restart()
	s.checkWithOnly(wiped, s.bookies[1])
}

func TestWritesGoOnWhenOneDiskFillsAndItsHolesMoveToANewBookie(t *testing.T) {
	s := startSite(t, 3, func(i int) []string {
		if i == 1 {
			return []string{"--max-disk-bytes", "32MiB"}
		}
		return nil
	})
	s.createTopic(3, nil)
	s.valueBytes = 900 << 10
	s.write(36)
	s.await("the missing copies show", func(status *adminpb.StatusResponse) bool { return status.UnderReplicated.GetCount() > 0 })

	added := s.Add("--roles", "bookie")
	s.awaitRedundant()
	s.checkWithOnly(added)
}

func TestALoneNodeAcceptsALossAndItsConsumersPassTheGap(t *testing.T) {
	t.Parallel()
	s := &site{t: t, broker: harness.StartProcess(t, brisk...)}
	s.client = s.newClient()
	s.createTopic(1, nil)
	s.write(10)
	s.broker.Kill()
	s.broker.Restart()
	s.check()
	s.rot(s.broker, 4)
	s.rot(s.broker, 9)
	s.await("the damage is reported", func(status *adminpb.StatusResponse) bool {
		return slices.ContainsFunc(status.Offline.GetList(), func(p *adminpb.Problem) bool { return strings.Contains(p.Reason, "no good copy") })
	})

	request := &adminpb.RecoverPartitionRequest{Partition: &adminpb.Partition{Topic: topic}}
	preview, err := s.api().RecoverPartition(s.ctx(), connect.NewRequest(request))
	must(t, err)
	request.Accept = preview.Msg.Loss
	_, err = s.api().RecoverPartition(s.ctx(), connect.NewRequest(request))
	must(t, err)
	s.broker.Restart()

	// Nothing follows the second gap yet, so a batch without records leads past it.
	fetch := kmsg.NewPtrFetchRequest()
	fetch.Version, fetch.MaxBytes = 12, 1<<20
	fetch.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{
		{FetchOffset: 9, PartitionMaxBytes: 1 << 20, CurrentLeaderEpoch: -1, LastFetchedEpoch: -1},
	}}}
	reply := harness.Do[*kmsg.FetchResponse](harness.Dial(t, s.broker.Addr()), fetch).Topics[0].Partitions[0]
	if !slices.Equal(reply.RecordBatches, batch.Empty(9)) || reply.HighWatermark != 10 {
		t.Fatalf("got %+v", reply)
	}
	s.write(1) // The same producer goes on, although the partition has forgotten it.
	s.check(4, 9)
}
