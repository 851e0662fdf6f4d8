package raftmeta

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/quiremq/quire/internal/metapb"
)

func setting(value string) map[string]string { return map[string]string{"k": value} }

func TestSettingsChangeOnlyAtTheRevisionThatWasChecked(t *testing.T) {
	f := newFixture(t)
	f.must(&metapb.SetBrokerSettings{Values: setting("all")})
	f.unchanged(ErrConflict, &metapb.SetBrokerSettings{Node: new(int32(1)), Values: setting("own")})
	f.must(&metapb.SetBrokerSettings{Node: new(int32(1)), Values: setting("own"), Revision: f.BrokerSettings().Revision})
	equal(t, "values", f.BrokerSettings().Defaults["k"]+" "+f.BrokerSettings().Of(1)["k"], "all own")

	f.must(&metapb.SetGroupSettings{Namespace: DefaultNamespace, Group: "g", Values: setting("a")})
	f.unchanged(ErrConflict, &metapb.SetGroupSettings{Namespace: DefaultNamespace, Group: "g", Values: setting("b")})
	f.must(&metapb.SetGroupSettings{Namespace: DefaultNamespace, Group: "g", Revision: f.GroupRecord(DefaultNamespace, "g").Revision})
	equal(t, "groups", f.groups.len(), 0)

	f.must(&metapb.AlterTopic{TopicId: orders[:], Set: setting("a"), Revision: new(uint64(0))})
	f.unchanged(ErrConflict, &metapb.AlterTopic{TopicId: orders[:], Set: setting("b"), Revision: new(uint64(0))})
}

func TestSettingsAreBounded(t *testing.T) {
	f := newFixture(t)
	f.unchanged(ErrNotFound, &metapb.SetBrokerSettings{Node: new(int32(9)), Values: setting("a")})
	f.unchanged(ErrInvalid, &metapb.SetBrokerSettings{Values: setting(strings.Repeat("x", maxSettingsBytes))})
	f.unchanged(ErrInvalid, &metapb.SetGroupSettings{Namespace: DefaultNamespace, Group: strings.Repeat("x", maxGroupSettingsBytes), Values: setting("a")})
	for i := range maxGroupsWithSettings {
		check(t, f.setGroupSettings(&metapb.SetGroupSettings{Namespace: DefaultNamespace, Group: fmt.Sprint(i), Values: setting("a")}))
	}
	is(t, f.setGroupSettings(&metapb.SetGroupSettings{Namespace: DefaultNamespace, Group: "more", Values: setting("a")}), ErrInvalid)
	check(t, f.setGroupSettings(&metapb.SetGroupSettings{Namespace: DefaultNamespace, Group: "0", Values: setting("b"), Revision: f.index}))
}

func TestSettingsAndReplicasAreInSnapshotsAndGoWithTheirNode(t *testing.T) {
	f := newFixture(t)
	f.must(&metapb.RegisterNode{Node: broker(3, 300)})
	f.must(&metapb.SetBrokerSettings{Node: new(int32(3)), Values: setting("own")})
	f.must(&metapb.SetGroupSettings{Namespace: DefaultNamespace, Group: "g", Values: setting("group")})
	f.assign(first, 1, 2, 3)
	restored, err := readSnapshot(bytes.NewReader(contents(t, &f.View)))
	check(t, err)
	equal(t, "restored", fmt.Sprintln(restored.BrokerSettings().Of(3), restored.GroupSettings(DefaultNamespace, "g"), restored.Chain(first).Replicas),
		"map[k:own] map[k:group] [1 2 3]\n")

	f.must(&metapb.RemoveNode{Id: 3})
	equal(t, "left", len(f.BrokerSettings().Nodes)+len(f.Chain(first).Replicas), 0)
}

func (f *fixture) assign(id metapb.ChainID, replicas ...int32) {
	f.tb.Helper()
	f.must(f.assignment(id, replicas...))
}

func (f *fixture) assignment(id metapb.ChainID, replicas ...int32) *metapb.AssignReplicas {
	return &metapb.AssignReplicas{TopicId: id.Topic[:], Seen: f.Index(), Assignments: []*metapb.AssignReplicas_Assignment{{Index: id.Index, Replicas: replicas}}}
}

func TestAChainGoesToTheFirstReplicaThatTakesChains(t *testing.T) {
	f := newFixture(t)
	f.unchanged(ErrInvalid, f.assignment(first))
	f.unchanged(ErrInvalid, f.assignment(first, 1, 1))
	f.unchanged(ErrInvalid, f.assignment(first, 9))
	f.unchanged(ErrNotFound, f.assignment(metapb.ChainID{Topic: orders, Index: 2}, 1))
	owner := func() string { return fmt.Sprint(f.Chain(first).Owner, "@", f.Chain(first).Epoch) }
	f.assign(first, 2)
	equal(t, "moved", owner(), "2@1")
	f.must(&metapb.SetNodeState{Id: 1, Draining: new(true)})
	f.assign(first, 1, 2)
	equal(t, "with the first drained", owner(), "2@1")
}

func TestALateRepeatOfAnAssignmentUndoesNoLaterOne(t *testing.T) {
	f := newFixture(t)
	earlier := f.assignment(first, 2)
	f.must(earlier)
	f.assign(first, 1)
	f.unchanged(nil, earlier)
}

func TestTheWriteQuorumRisesWithOneListAndFallsOnlyWithAll(t *testing.T) {
	f := newFixture(t)
	quorum := func() int32 { return f.Topic(orders).WriteQuorum }
	f.assign(first, 2)
	equal(t, "after a move", quorum(), 0)
	f.assign(first, 2, 1)
	equal(t, "raised", quorum(), 2)
	f.assign(first, 2)
	equal(t, "lowered for one", quorum(), 2)
	f.assign(second, 1)
	equal(t, "lowered for all", quorum(), 1)

	f.must(&metapb.AlterTopic{TopicId: orders[:], WriteQuorum: new(int32(3))})
	equal(t, "a list of the old length", len(f.Chain(first).Replicas), 0)
	f.assign(first, 1, 2)
	f.assign(second, 2, 1)
	equal(t, "with lists that are short only for want of brokers", quorum(), 3)
}

func TestALongerListNeverLowersTheWriteQuorum(t *testing.T) {
	f := newFixture(t)
	f.must(&metapb.AlterTopic{TopicId: orders[:], WriteQuorum: new(int32(4))})
	f.assign(first, 1, 2) // As long as two brokers allow.
	f.assign(second, 2, 1)
	f.must(&metapb.RegisterNode{Node: broker(3, 300)})
	f.assign(first, 1, 2, 3)
	equal(t, "the write quorum", f.Topic(orders).WriteQuorum, 4)
}
