package raftmeta

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/rpc"
	"github.com/quiremq/quire/internal/version"
)

const nextLevel = version.Level + 1

// numbersOfLevel counts the fields and enum values that each level has brought. A level that is released gets no more.
var numbersOfLevel = map[uint32]int{1: 456}

func TestNewFieldsBelongToANewLevel(t *testing.T) {
	counted := map[uint32]int{}
	type scope interface {
		Messages() protoreflect.MessageDescriptors
		Enums() protoreflect.EnumDescriptors
	}
	var count func(scope)
	count = func(in scope) {
		for i := range in.Enums().Len() {
			for values, j := in.Enums().Get(i).Values(), 0; j < values.Len(); j++ {
				counted[levelOfNumber(int32(values.Get(j).Number()))]++
			}
		}
		for i := range in.Messages().Len() {
			message := in.Messages().Get(i)
			for j := range message.Fields().Len() {
				field := message.Fields().Get(j)
				if field.IsMap() && (field.MapValue().Message() != nil || field.MapValue().Enum() != nil) {
					t.Errorf("levelOf does not look into %s", field.FullName())
				}
				counted[levelOfNumber(int32(field.Number()))]++
			}
			count(message)
		}
	}
	protoregistry.GlobalFiles.RangeFilesByPackage("quire.meta", func(file protoreflect.FileDescriptor) bool {
		count(file)
		return true
	})
	if !maps.Equal(counted, numbersOfLevel) {
		t.Errorf("the levels have %v fields and values, not %v: give a new one a number of a level that is not released, as docs/upgrade.md says", counted, numbersOfLevel)
	}
	for level := range counted {
		if level > version.Level {
			t.Errorf("some field is of level %d, so raise version.Level", level)
		}
	}
}

func atLevel(level uint32, node *metapb.Node) *metapb.Node {
	node.Level, node.Release = level, fmt.Sprint("v", level)
	return node
}

func TestUpgradeIsFinalizedOnlyWithNoOlderNodeRegistered(t *testing.T) {
	f := &fixture{state: newState(), tb: t}
	f.must(&metapb.InitCluster{Id: testCluster, Level: 1})
	f.unchanged(ErrInvalid, &metapb.FinalizeUpgrade{Level: 2})
	restart := func(id int32, level uint32) *metapb.RegisterNode {
		return &metapb.RegisterNode{Node: atLevel(level, broker(id, f.index)), PreviousSession: f.Node(id).GetSession()}
	}
	f.must(restart(1, 2))
	f.must(restart(2, 1))
	f.must(restart(3, 1))
	f.must(&metapb.SetNodeState{Id: 3, Session: f.Node(3).Session, Down: new(true)})
	equal(t, "behind", f.Behind(f.NewestLevel()), "node 2 (v1), node 3 (v1)")
	f.must(restart(2, 2))
	f.unchanged(ErrConflict, &metapb.FinalizeUpgrade{Level: 2}) // A node that is down may come back.
	f.must(&metapb.RemoveNode{Id: 3})
	f.must(restart(2, 1))
	f.unchanged(ErrConflict, &metapb.FinalizeUpgrade{Level: 2})
	f.must(restart(2, 3))
	f.unchanged(ErrConflict, &metapb.FinalizeUpgrade{Level: 3})

	f.must(&metapb.FinalizeUpgrade{Level: 2})
	equal(t, "level", f.Level(), 2)
	f.unchanged(nil, &metapb.FinalizeUpgrade{Level: 1})
	f.unchanged(nil, &metapb.InitCluster{Id: testCluster, Level: 3})
	f.unchanged(ErrInvalid, restart(2, 1))
	f.unchanged(ErrInvalid, restart(4, 1))
}

func TestReplicaStopsAtALevelItDoesNotKnowAndNotAtARefusedOne(t *testing.T) {
	var failure error
	r, log := newReplica(func(err error) { failure = err }), raft.NewInmemStore()
	index := uint64(0)
	apply := func(message proto.Message) {
		data, err := encodeCommand(wrap(message))
		check(t, err)
		index++
		check(t, log.StoreLog(&raft.Log{Index: index, Data: data}))
		r.Apply(&raft.Log{Index: index, Data: data})
	}
	apply(&metapb.InitCluster{Id: testCluster, Level: version.Level})
	apply(&metapb.RegisterNode{Node: atLevel(nextLevel, broker(1, 100))})
	apply(&metapb.RegisterNode{Node: atLevel(version.Level, broker(2, 200))})
	apply(&metapb.FinalizeUpgrade{Level: nextLevel})
	check(t, failure)

	apply(&metapb.RemoveNode{Id: 2})
	apply(&metapb.FinalizeUpgrade{Level: nextLevel})
	is(t, failure, ErrNewerFormat)
	equal(t, "the index that a Sync could find", r.published.Load().view.Index(), index-1)
	equal(t, "the view's level", r.published.Load().view.Level(), version.Level)
	apply(newTopic(orders, "orders", 1, 1))
	equal(t, "topic", r.published.Load().view.Topic(orders), nil)
	_, err := replayAll(log, new(memorySnapshots))
	is(t, err, ErrNewerFormat)
}

// The section that follows the last known one would otherwise pass for damage.
func TestSnapshotOfANewerLevelIsRefusedAndNotPassedOver(t *testing.T) {
	f, snapshots := newFixture(t), new(memorySnapshots)
	f.cluster.Level = nextLevel
	newer := append(contents(t, &f.View), "a new section"...)
	_, _, err := ReadBackup(bytes.NewReader(newer))
	is(t, err, ErrNewerFormat)
	is(t, newReplica(func(error) {}).Restore(io.NopCloser(bytes.NewReader(newer))), ErrNewerFormat)

	sink, err := snapshots.Create(raft.SnapshotVersionMax, 9, 1, raft.Configuration{}, 1, nil)
	check(t, err)
	_, err = sink.Write(newer)
	check(t, err)
	check(t, sink.Close())
	_, _, err = newestSnapshot(snapshots)
	is(t, err, ErrNewerFormat)
}

func TestRestoreOfAnEarlierBackupDoesNotLowerTheLevel(t *testing.T) {
	const earlier = version.Level - 1
	f, backup := newFixture(t), filepath.Join(t.TempDir(), "backup")
	f.cluster.Level = earlier
	check(t, os.WriteFile(backup, contents(t, &f.View), 0o600))
	plan, err := PlanRestore(t.Context(), RestoreConfig{Dir: t.TempDir(), From: backup})
	check(t, err)
	equal(t, "with no witness", plan.View.Level(), earlier)
	plan, err = PlanRestore(t.Context(), RestoreConfig{Dir: t.TempDir(), From: backup, ServedLevel: version.Level})
	check(t, err)
	equal(t, "by the node's own directory", plan.View.Level(), version.Level)

	// The survivor has no vote, so its cluster is in need of a restore.
	founder := expecting(t, 1, 1)[0].joins()
	startAll(founder)
	survivor := newDiskless(founder)
	survivor.peering.ServedLevel = nextLevel
	startAll(survivor)
	f.cluster.Id = founder.View().ClusterID()
	check(t, os.WriteFile(backup, contents(t, &f.View), 0o600))
	founder.stop()
	port, err := rpc.Listen(rpc.Config{Listen: "127.0.0.1:0"})
	check(t, err)
	defer port.Close()
	dialer := port.NewDialer()
	defer dialer.Close()
	_, err = PlanRestore(t.Context(), RestoreConfig{Dir: t.TempDir(), From: backup, Join: []string{survivor.address()}, Dialer: dialer})
	is(t, err, ErrNewerFormat)

	survivor.stop()
	plan, err = PlanRestore(t.Context(), RestoreConfig{Dir: founder.dir, From: backup, Dialer: dialer})
	check(t, err)
	equal(t, "by the node's own replica", plan.View.Level(), version.Level)
}

func TestCommandOfALaterLevelStaysOutOfTheLog(t *testing.T) {
	s, err := Open(t.Context(), Config{InMemory: true})
	check(t, err)
	defer s.Close()
	equal(t, "level of a new cluster", s.View().Level(), version.Level)
	session, err := s.Register(t.Context(), broker(1, 0))
	check(t, err)
	equal(t, "the node's level", s.View().Node(session.Node).Level, version.Level)
	equal(t, "its release", s.View().Node(session.Node).Release, version.String())

	check(t, s.admitLevel(t.Context(), version.Level))
	err = s.admitLevel(t.Context(), nextLevel)
	is(t, err, ErrInvalid)
	equal(t, "names the cure", strings.Contains(err.Error(), "upgrade finalize"), true)
}

func TestEnumValueThatIsNotDeclaredIsOfNoKnownLevel(t *testing.T) {
	known, unknown := &metapb.User{Role: metapb.User_SUPERUSER}, &metapb.User{Role: 42}
	equal(t, "declared", levelOf(known.ProtoReflect()), firstLevel)
	equal(t, "not declared", levelOf(unknown.ProtoReflect()), unknownLevel)
}

// A field that a copy left out would vanish at the next change of its record.
func TestCopiesHaveEveryField(t *testing.T) {
	sameAfter(t, copyCluster)
	sameAfter(t, copyTopic)
	sameAfter(t, copyChain)
	sameAfter(t, copyLedger)
}

func sameAfter[T any, M interface {
	*T
	proto.Message
}](t *testing.T, copyOf func(M) M) {
	ones := []protoreflect.Value{
		protoreflect.ValueOf(true), protoreflect.ValueOf(int32(1)), protoreflect.ValueOf(int64(1)), protoreflect.ValueOf(uint32(1)),
		protoreflect.ValueOf(uint64(1)), protoreflect.ValueOf("1"), protoreflect.ValueOf([]byte{1}), protoreflect.ValueOfEnum(1),
	}
	original := M(new(T))
	filled := original.ProtoReflect()
	for fields, i := filled.Descriptor().Fields(), 0; i < fields.Len(); i++ {
		switch field := fields.Get(i); {
		case field.IsMap():
			filled.Mutable(field).Map().Set(protoreflect.ValueOf("k").MapKey(), protoreflect.ValueOf("v"))
		case field.IsList():
			list := filled.Mutable(field).List()
			list.Append(list.NewElement())
		case field.Message() != nil:
			filled.Mutable(field)
		default:
			for _, one := range ones {
				if fmt.Sprintf("%T", one.Interface()) == fmt.Sprintf("%T", field.Default().Interface()) {
					filled.Set(field, one)
				}
			}
		}
		if field := fields.Get(i); !filled.Has(field) || !copyOf(original).ProtoReflect().Has(field) {
			t.Errorf("%s was not filled in, or not copied", field.FullName())
		}
	}
}
