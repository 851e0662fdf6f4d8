package usage

import (
	"context"
	"errors"
	"testing"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/raftmeta/metatest"
)

func TestOpenLedgersCountAsLastHeardUntilTheyAreClosed(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	meta := metatest.New(t)
	_, err := meta.Register(t.Context(), &metapb.Node{Id: 1, Broker: true, Bookie: 1})
	must(err)
	topic, err := meta.CreateTopic(t.Context(), raftmeta.TopicSpec{Namespace: raftmeta.DefaultNamespace, Name: "orders", Partitions: 2})
	must(err)
	var open uint64
	roll := func(end *metapb.LedgerEnd) error {
		result, err := meta.Propose(t.Context(), &metapb.Command{Kind: &metapb.Command_RollLedger{RollLedger: &metapb.RollLedger{
			Claim: metapb.ChainID{Topic: topic.ID()}.Claim(0), LastLedger: open, Close: end,
			Create: &metapb.NewLedger{Token: open + 1, WriteQuorum: 1, AckQuorum: 1, Ensemble: []uint64{1}},
		}}})
		open = result.Ledger.GetId()
		return err
	}
	meter := Meter{View: meta.View}
	want := func(answer func() (map[uint64]int64, error), want Usage) {
		t.Helper()
		meter.OpenBytes = func(context.Context, *metapb.Node) (map[uint64]int64, error) { return answer() }
		if got := meter.Measure(t.Context(), raftmeta.DefaultNamespace)[raftmeta.DefaultNamespace]; got != want {
			t.Fatalf("got %+v, want %+v", got, want)
		}
	}
	silence := func() (map[uint64]int64, error) { return nil, errors.New("no answer") }

	want(silence, Usage{Partitions: 2})
	must(roll(nil))
	want(func() (map[uint64]int64, error) { return map[uint64]int64{open: 70, open + 9: 1}, nil }, Usage{Partitions: 2, StoredBytes: 70})
	want(silence, Usage{Partitions: 2, StoredBytes: 70, Incomplete: true})
	// The owner rolls over while it is being asked.
	want(func() (map[uint64]int64, error) {
		err := roll(&metapb.LedgerEnd{LastEntry: 9, Position: 9, Bytes: 100})
		return map[uint64]int64{open: 5}, err
	}, Usage{Partitions: 2, StoredBytes: 105})
}
