package raftmeta

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/quiremq/quire/internal/metapb"
)

// A failure prints its seed; RAPID_SEED replays it.
func TestRandomCommandsKeepTheInvariants(t *testing.T) {
	t.Run("on ledgers", func(t *testing.T) { checkRandomCommands(t, randomCommand) })
	t.Run("on namespaces", func(t *testing.T) { checkRandomCommands(t, randomNamespaceCommand) })
	t.Run("on schemas", func(t *testing.T) { checkRandomCommands(t, randomRegistryCommand) })
	t.Run("on objects", func(t *testing.T) { checkRandomCommands(t, randomObjectCommand) })
}

func checkRandomCommands(t *testing.T, draw func(*rapid.T, *View) proto.Message) {
	rapid.Check(t, func(rt *rapid.T) {
		s := newFixture(t).addProd().state
		frozen := make(map[*View][]byte)
		after := contents(t, &s.View)
		for range 60 {
			before := s.freeze()
			frozen[before] = after
			message := draw(rt, before)
			result, err := s.apply(s.index+1, wrap(message))
			after = contents(t, &s.View)
			if err != nil {
				if !IsRefusal(err) || !bytes.Equal(after, frozen[before]) {
					rt.Fatalf("%T{%v} failed with %v, and must be refused with no change", message, message, err)
				}
				continue
			}
			retried, err := s.apply(s.index+1, wrap(message))
			if err != nil || !proto.Equal(retried.Ledger, result.Ledger) || !bytes.Equal(after, contents(t, &s.View)) {
				rt.Fatalf("the retry of %T{%v} differs: %v", message, message, err)
			}
			if err := checkStep(before, &s.View); err != nil {
				rt.Fatalf("after %T{%v}: %v", message, message, err)
			}
		}
		for view, was := range frozen {
			if err := checkNamespaces(view); err != nil || !bytes.Equal(was, contents(t, view)) {
				rt.Fatalf("the view at index %d changed: %v", view.index, err)
			}
		}
		restored, err := readSnapshot(bytes.NewReader(after))
		if err == nil {
			err = errors.Join(checkNamespaces(&restored.View), checkObjects(&restored.View))
		}
		if err != nil || !bytes.Equal(after, contents(t, &restored.View)) {
			rt.Fatalf("a snapshot does not restore the state: %v", err)
		}
	})
}

// randomCommand draws a command that is nearly right for the view.
func randomCommand(t *rapid.T, v *View) proto.Message {
	small := func(most int64) int64 { return rapid.Int64Range(0, most).Draw(t, "n") }
	chain := v.Chain(first)
	claim, id := first.Claim(chain.Epoch-int32(small(9)/9)), chain.LastLedger()
	if small(9) == 9 {
		id = uint64(small(int64(v.cluster.NextLedgerId)))
	}
	end := &metapb.LedgerEnd{LastEntry: small(6) - 1, Position: chain.ClosedEnd + small(3), Checkpoint: small(1) - 1}
	next := fragment(small(4), chain.ClosedEnd+small(2), uint64(12+small(2)))
	create := newLedger(v.index)
	other := metapb.TopicID{2, byte(small(3))}
	run := chain.Ledgers[:small(int64(len(chain.Ledgers)))]
	runFirst, runEnd := id, chain.ClosedEnd
	if len(run) > 0 {
		runFirst, runEnd = run[0], v.Ledger(run[len(run)-1]).GetEnd().GetPosition()
	}
	return rapid.SampledFrom([]proto.Message{
		&metapb.CreateDraft{Claim: claim, FirstLedger: runFirst, Create: create},
		swapOf(v, chain.Draft, runEnd, run...),
		&metapb.DropDraft{Claim: claim, Draft: id + uint64(small(1))},
		&metapb.RollLedger{Claim: claim, LastLedger: id, Close: end, Create: create},
		&metapb.RollLedger{Claim: claim, LastLedger: id, Create: create},
		&metapb.RollLedger{Claim: claim, LastLedger: id, Close: end},
		&metapb.AddFragment{Claim: claim, Ledger: id, Fragment: next, ChangedAt: v.Ledger(id).GetChangedAt()},
		&metapb.BeginRecovery{Claim: claim, Ledger: id},
		&metapb.FinishRecovery{Claim: claim, Ledger: id, End: end},
		&metapb.FinishRecovery{Claim: claim, Ledger: id, End: end, Replacement: next},
		&metapb.TrimChain{Claim: claim, Start: small(chain.ClosedEnd + 1), KeepLedger: id},
		&metapb.RegisterNode{Node: broker(1, v.index+1000), PreviousSession: v.Node(1).Session},
		newTopic(other, fmt.Sprint(small(2)), int32(small(3)), int32(small(2))),
		&metapb.AddPartitions{TopicId: other[:], From: int32(small(3)), To: int32(small(5)), Owners: []int32{2}},
		&metapb.RollLedger{Claim: metapb.ChainID{Topic: other}.Claim(0), Create: create},
		&metapb.DeleteTopic{TopicId: other[:]},
	}).Draw(t, "command")
}

// randomNamespaceCommand draws from so few names that commands meet.
func randomNamespaceCommand(t *rapid.T, v *View) proto.Message {
	small := func(most int32) int32 { return rapid.Int32Range(0, most).Draw(t, "n") }
	namespace := rapid.SampledFrom([]string{prod, "acme/test", DefaultNamespace}).Draw(t, "namespace")
	id, name := metapb.TopicID{byte(1 + small(3))}, fmt.Sprint(small(3))
	switch message := rapid.SampledFrom([]proto.Message{
		topicIn(namespace, id, name, 1+small(2)),
		withAlias(name, id),
		withPolicy(&metapb.NamespacePolicy{MaxPartitions: small(4), TopicDefaults: setting(name)}),
		&metapb.ChangeNamespace{DeleteAlias: name, PutAlias: withAlias("renamed", id).PutAlias},
		&metapb.ChangeNamespace{DeleteAlias: name},
		&metapb.ChangeNamespace{Delete: true},
		&metapb.ChangeNamespace{PutUsers: withUsers(name).PutUsers, AddAcls: []*metapb.Acl{readACL(name)}, PutQuotas: []*metapb.ClientQuota{quotaOf(name)}},
		&metapb.ChangeNamespace{DeleteUsers: []string{name}, RemoveAcls: []*metapb.Acl{readACL(name)}, PutQuotas: []*metapb.ClientQuota{{User: &name}}},
		plannedTenancy(v, &metapb.ChangeTenancy{PutTenant: &metapb.Tenant{Name: "acme"}}),
		plannedTenancy(v, &metapb.ChangeTenancy{DeleteTenant: "acme"}),
		&metapb.AddPartitions{TopicId: id[:], From: 1 + small(2), To: 4, Owners: []int32{2}},
		&metapb.AlterTopic{TopicId: id[:], Set: setting(name)},
		&metapb.DeleteTopic{TopicId: id[:]},
	}).Draw(t, "command").(type) {
	case *metapb.ChangeNamespace:
		planned(v, namespace, message).Revision -= uint64(small(9) / 9)
		return message
	default:
		return message
	}
}

func checkStep(before, after *View) error {
	chained := 0
	for chain := range after.Chains() {
		if old := before.Chain(chain.ID()); chain.Epoch < old.GetEpoch() || chain.Start < old.GetStart() || chain.ClosedEnd < old.GetClosedEnd() {
			return fmt.Errorf("chain went back from %v to %v", old, chain)
		}
		if chain.Draft != 0 {
			if after.Ledger(chain.Draft).GetState() != metapb.Ledger_OPEN {
				return fmt.Errorf("the draft of chain %v is not open", chain)
			}
			chained++
		}
		position := chain.ClosedEnd
		for _, id := range slices.Backward(chain.Ledgers) {
			ledger, old := after.Ledger(id), before.Ledger(id)
			switch closed := ledger.GetState() == metapb.Ledger_CLOSED; {
			case ledger == nil || old == nil && id < before.cluster.NextLedgerId:
				return fmt.Errorf("ledger %d is absent or reused", id)
			case ledger.State < old.GetState() || old.GetState() == metapb.Ledger_CLOSED && !onlyMoved(old, ledger):
				return fmt.Errorf("ledger went from %v to %v", old, ledger)
			case closed && ledger.End.Position != position, !closed && (id != chain.LastLedger() || ledger.FirstPosition() != position):
				return fmt.Errorf("ledger %v does not meet its successor at %d", ledger, position)
			}
			position = ledger.FirstPosition()
			chained++
		}
		if position > chain.Start {
			return fmt.Errorf("chain %v has lost the positions below %d", chain, position)
		}
	}
	if chained != after.ledgers.len() {
		return fmt.Errorf("%d ledgers are stored, and %d are in chains", after.ledgers.len(), chained)
	}
	return errors.Join(checkNamespaces(after), checkObjectStep(before, after))
}

// This fails when a record gains a field that its copy function leaves out.
func TestCopiesKeepEveryField(t *testing.T) {
	checkCopy(t, copyCluster)
	checkCopy(t, copyTopic)
	checkCopy(t, copyChain)
	checkCopy(t, copyLedger)
}

func checkCopy[T any](t *testing.T, copyOf func(*T) *T) {
	original := new(T)
	for field, value := range reflect.ValueOf(original).Elem().Fields() {
		switch {
		case !field.IsExported():
		case value.CanInt():
			value.SetInt(1)
		case value.CanUint():
			value.SetUint(1)
		case value.Kind() == reflect.Bool:
			value.SetBool(true)
		case value.Kind() == reflect.String:
			value.SetString("x")
		case value.Kind() == reflect.Slice:
			value.Set(reflect.MakeSlice(field.Type, 1, 1))
		case value.Kind() == reflect.Map:
			value.Set(reflect.MakeMap(field.Type))
		default:
			value.Set(reflect.New(field.Type.Elem()))
		}
	}
	if !reflect.DeepEqual(original, copyOf(original)) {
		t.Errorf("the copy of a %T lacks a field", original)
	}
}

func TestLookUpsDoNotAllocate(t *testing.T) {
	f := newFixture(t)
	id := f.roll(nil).Id
	view := f.freeze()
	allocations := testing.AllocsPerRun(100, func() {
		view.Owns(Session{1, 100}, view.Chain(first))
		view.TopicByName(DefaultNamespace, "orders")
		view.Released(id, 11)
		view.TopicIn(prod, orders)
	})
	equal(t, "allocations", allocations, 0)
}

func BenchmarkWith100000Chains(b *testing.B) {
	s, big := newFixture(b).state, metapb.TopicID{2}
	apply := func(b *testing.B, message proto.Message) *View {
		_, err := s.apply(s.index+1, wrap(message))
		check(b, err)
		return s.freeze()
	}
	view := apply(b, newTopic(big, "big", MaxTopicPartitions, 1))
	chain := func(n uint64) *metapb.Chain {
		return s.Chain(metapb.ChainID{Topic: big, Index: int32(n * 7919 % MaxTopicPartitions)})
	}
	b.Run("look up", func(b *testing.B) {
		for n := uint64(0); b.Loop(); n++ {
			chain(n)
		}
	})
	b.Run("restart the owner", func(b *testing.B) {
		for b.Loop() {
			apply(b, &metapb.RegisterNode{Node: broker(1, s.index+1000), PreviousSession: s.Node(1).Session})
		}
	})
	b.Run("write and read a snapshot", func(b *testing.B) {
		for b.Loop() {
			_, err := readSnapshot(bytes.NewReader(contents(b, view)))
			check(b, err)
		}
	})
	b.Run("roll and publish", func(b *testing.B) {
		for b.Loop() {
			c := chain(s.index)
			roll := &metapb.RollLedger{Claim: c.ID().Claim(c.Epoch), LastLedger: c.LastLedger(), Create: newLedger(s.index)}
			if roll.LastLedger != 0 {
				roll.Close = endAt(c.ClosedEnd + 1)
			}
			apply(b, roll)
		}
	})
}

func TestOwnersIndexPassesOverRolloversOnly(t *testing.T) {
	f := newFixture(t)
	before := f.freeze().OwnersIndex()
	f.roll(nil)
	equal(t, "after a rollover", f.freeze().OwnersIndex(), before)
	f.restartOwner()
	equal(t, "after a restart", f.freeze().OwnersIndex(), f.Index())

	var snapshot bytes.Buffer
	check(t, writeSnapshot(&snapshot, f.freeze()))
	restored, err := readSnapshot(&snapshot)
	check(t, err)
	equal(t, "after a restore", restored.OwnersIndex(), f.Index())
}
