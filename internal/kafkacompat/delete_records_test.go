package kafkacompat

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/raftmeta"
)

func deleteBefore(t *testing.T, b *Broker, offset int64) error {
	asked := kmsg.DeleteRecordsRequestTopic{Topic: "t", Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: offset}}}
	resp := b.deleteRecords(t.Context(), new(protocol.Call), &kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{asked}})
	return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}

func firstChain(b *Broker) *metapb.Chain {
	view := b.meta.View()
	return view.Chain(metapb.ChainID{Topic: view.TopicByName(raftmeta.DefaultNamespace, "t").ID()})
}

func TestWhatDeletingUpToTheEndCosts(t *testing.T) {
	b, _ := newStoringBroker(t, 1, nil)
	expect := func(what string, commands uint64, rolled bool) {
		t.Helper()
		index, last := b.meta.View().Index(), firstChain(b).LastLedger()
		err := deleteBefore(t, b, -1)
		if used, chain := b.meta.View().Index()-index, firstChain(b); err != nil || used != commands || (chain.Ledgers[0] != last) != rolled {
			t.Errorf("%s took %d commands and left ledgers %v of %d: %v", what, used, chain.Ledgers, last, err)
		}
	}
	mustProduce(t, b, batchOfOne(1000))
	expect("a small ledger", 1, false)
	expect("nothing new", 0, false)
	for range 5 {
		mustProduce(t, b, batchOfOne(1<<20-100))
	}
	expect("a large ledger", 2, true)
	expect("nothing new", 0, false)
}

func TestAFencedOwnerDoesNotVouchForItsEnd(t *testing.T) {
	for _, offset := range []int64{-1, 2} {
		b, store := newStoringBroker(t, 1, nil)
		mustProduce(t, b, batchOfOne(10))
		l := b.meta.View().Ledger(firstChain(b).LastLedger())
		target := entry.Target{Cluster: b.meta.View().ClusterID(), Bookie: l.LastFragment().Ensemble[0], AuthorizedAt: l.ChangedAt}
		if _, err := store.Fence(t.Context(), target, l.Id); err != nil {
			t.Fatal(err)
		}
		if err := deleteBefore(t, b, offset); !kerr.IsRetriable(err) {
			t.Errorf("deleting before %d: %v", offset, err)
		}
	}
}

func TestALookUpByTimeThatRacesADeletionFindsWhatIsLeft(t *testing.T) {
	for _, timestamp := range []int64{0, largestTimestamp} {
		b, store := newStoringBroker(t, 1, nil)
		mustProduce(t, b, batchOfOne(10))
		store.beforeRead.Store(new(func() error {
			mustProduce(t, b, batchOfOne(10))
			if err := deleteBefore(t, b, 1); err != nil {
				t.Error(err)
			}
			return entry.ErrUnavailable
		}))
		asked := kmsg.ListOffsetsRequestTopic{Topic: "t", Partitions: []kmsg.ListOffsetsRequestTopicPartition{{CurrentLeaderEpoch: -1, Timestamp: timestamp}}}
		resp := b.listOffsets(t.Context(), new(protocol.Call), &kmsg.ListOffsetsRequest{Version: 7, Topics: []kmsg.ListOffsetsRequestTopic{asked}})
		if got := resp.Topics[0].Partitions[0]; got.ErrorCode != 0 || got.Offset != 1 {
			t.Errorf("timestamp %d: %+v", timestamp, got)
		}
	}
}
