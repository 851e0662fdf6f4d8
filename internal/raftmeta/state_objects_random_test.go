package raftmeta

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/quiremq/quire/internal/metapb"
)

// randomObjectCommand mixes the commands on objects with those that make and remove ledgers.
func randomObjectCommand(t *rapid.T, v *View) proto.Message {
	chain := v.Chain(first)
	roll := &metapb.RollLedger{Claim: first.Claim(chain.Epoch), LastLedger: chain.LastLedger(), Create: newLedger(v.index)}
	if last := v.Ledger(roll.LastLedger); last != nil && last.End == nil {
		roll.Close = endAt(chain.ClosedEnd + 1)
	}
	switch {
	case v.ObjectStore() == 0:
		return &metapb.BindStore{Store: testStore}
	case len(chain.Ledgers) < 3 && v.Ledger(roll.LastLedger).GetState() != metapb.Ledger_IN_RECOVERY:
		return roll
	}
	object, upload := v.NextLedgerID()-1, v.NextLedgerID()-1
	if objects := slices.Collect(v.objects.all()); len(objects) > 0 {
		object = rapid.SampledFrom(objects).Draw(t, "object").Id
	}
	for oldest := range v.Uploads() {
		upload = oldest.Id
		break
	}
	ledgers := rapid.SliceOfN(rapid.SampledFrom(append([]uint64{1, chain.Draft}, chain.Ledgers...)), 1, 4).Draw(t, "ledgers")
	stale := commitOf(v, upload, ledgers...)
	stale.Placements[0].Replaces = object
	return rapid.SampledFrom([]proto.Message{
		commitOf(v, upload, ledgers...),
		&metapb.BeginObject{Store: v.ObjectStore(), Writer: 100, Token: v.index},
		&metapb.EvictLedgers{Object: cmp.Or(v.Ledger(ledgers[0]).GetOffload().GetObject(), object), Ledgers: ledgers},
		roll,
		&metapb.TrimChain{Claim: roll.Claim, Start: chain.Start + 1, KeepLedger: roll.LastLedger},
		randomCommand(t, v),
		stale,
		commitOf(v, object, ledgers...),
		&metapb.DropObjects{Abandoned: []uint64{object}},
		&metapb.DropObjects{Deleted: []uint64{object}},
		&metapb.BindStore{Previous: v.ObjectStore(), Store: v.index},
		&metapb.OffloadTopic{TopicId: orders[:], Before: object, Evict: v.index%2 == 0},
	}).Draw(t, "command")
}

// onlyMoved reports whether a closed ledger is as it was, except that it may have moved to an object or, once there, left the bookies.
func onlyMoved(old, ledger *metapb.Ledger) bool {
	want := proto.CloneOf(old)
	switch {
	case ledger.Offload.GetObject() != old.Offload.GetObject() && ledger.Offload != nil:
		want.Offload, want.ChangedAt = ledger.Offload, ledger.ChangedAt
	case ledger.Evicted() && !old.Evicted():
		want.Fragments, want.Targets, want.Short = []*metapb.Fragment{{FirstPosition: old.FirstPosition()}}, nil, false
		want.ChangedAt = ledger.ChangedAt
	default:
		return proto.Equal(old, ledger)
	}
	return ledger.ChangedAt > old.ChangedAt && proto.Equal(want, ledger)
}

// checkObjects works out from the ledgers what the objects' records must say.
func checkObjects(v *View) error {
	live := map[uint64]int64{}
	for ledger := range v.ledgers.all() {
		place := ledger.Offload
		if place == nil {
			continue
		}
		if ledger.State != metapb.Ledger_CLOSED || v.Object(place.Object).GetState() != metapb.Object_STORED || v.ObjectReleased(place.Object) {
			return fmt.Errorf("ledger %v lies in object %v", ledger, v.Object(place.Object))
		}
		live[place.Object] += place.Bytes()
	}
	inState := map[metapb.Object_State][]*metapb.Object{}
	for object := range v.objects.all() {
		bytes, needed := live[object.Id]
		if object.LiveBytes != bytes || needed != (object.State == metapb.Object_STORED) || !v.issued(object.Id) || v.Ledger(object.Id) != nil {
			return fmt.Errorf("object %v has %d bytes of ledgers", object, bytes)
		}
		inState[object.State] = append(inState[object.State], object)
	}
	if !slices.Equal(slices.Collect(v.Uploads()), inState[metapb.Object_UPLOADING]) || !slices.Equal(slices.Collect(v.DeadObjects()), inState[metapb.Object_DEAD]) {
		return fmt.Errorf("the lists of uploads and dead objects differ from %v", inState)
	}
	return nil
}

func checkObjectStep(before, after *View) error {
	for object := range after.objects.all() {
		if old := before.Object(object.Id); object.State < old.GetState() || before.ObjectReleased(object.Id) && !after.ObjectReleased(object.Id) {
			return fmt.Errorf("object went back from %v to %v", old, object)
		}
	}
	if before.ObjectCount() > 0 && before.ObjectStore() != after.ObjectStore() {
		return fmt.Errorf("the store has changed under %d objects", before.ObjectCount())
	}
	return checkObjects(after)
}
