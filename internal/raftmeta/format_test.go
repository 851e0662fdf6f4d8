package raftmeta

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/metapb"
)

var unknownField = protowire.AppendBytes(protowire.AppendTag(nil, 999, protowire.BytesType), nil)

// sealed frames any bytes as a command with a good checksum.
func sealed(version byte, body []byte) []byte {
	rest := append([]byte{version}, body...)
	return append(binary.BigEndian.AppendUint32(nil, crc32.Checksum(rest, castagnoli)), rest...)
}

func sampleSnapshot(tb testing.TB) ([]byte, *View) {
	f := newFixture(tb)
	f.roll(nil)
	f.roll(endAt(5))
	f.changeSchemas(DefaultNamespace, withVersions("a", schemaWith(1), 1))
	f.changeSchemas(DefaultNamespace, withVersions("b", schemaWith(2, "a"), 1, -2))
	f.must(&metapb.BindStore{Store: testStore})
	f.must(&metapb.EvictLedgers{Object: f.upload(1), Ledgers: []uint64{1}})
	f.must(&metapb.DropObjects{Abandoned: []uint64{f.beginUpload()}})
	f.beginUpload()
	var buffer bytes.Buffer
	check(tb, writeSnapshot(&buffer, &f.View))
	return buffer.Bytes(), &f.View
}

func TestEveryFlippedBitInACommandIsNoticed(t *testing.T) {
	data, err := encodeCommand(wrap(newTopic(orders, "orders", 1, 1)))
	check(t, err)
	for bit := range 8 * len(data) {
		spoilt := slices.Clone(data)
		spoilt[bit/8] ^= 1 << (bit % 8)
		_, err := decodeCommand(spoilt)
		is(t, err, ErrDamaged)
	}
}

func TestCommandIsUnknownIfAnyPartOfItIs(t *testing.T) {
	listener := new(metapb.Listener)
	listener.ProtoReflect().SetUnknown(unknownField)
	nested := wrap(&metapb.RegisterNode{Node: &metapb.Node{Listeners: []*metapb.Listener{listener}}})
	body, err := proto.Marshal(nested)
	check(t, err)
	for _, data := range [][]byte{sealed(commandVersion, unknownField), sealed(commandVersion, body), sealed(commandVersion+1, nil)} {
		_, err := decodeCommand(data)
		is(t, err, ErrNewerFormat)
	}

	// None of these may reach the log, where it would stop or stall every replica.
	for _, command := range []*metapb.Command{
		nil, {}, nested,
		wrap(&metapb.InitCluster{Id: "\xff"}),
		wrap(&metapb.InitCluster{Id: strings.Repeat("x", maxCommandBytes)}),
	} {
		_, err := encodeCommand(command)
		is(t, err, ErrInvalid)
	}
}

func TestReplicaAppliesNothingAfterAnUnknownCommand(t *testing.T) {
	var failure error
	r := newReplica(func(err error) { failure = err })
	known, err := encodeCommand(wrap(&metapb.InitCluster{Id: testCluster}))
	check(t, err)
	r.ApplyBatch([]*raft.Log{{Index: 1, Data: sealed(commandVersion, unknownField)}, {Index: 2, Data: known}})
	is(t, failure, ErrNewerFormat)
	equal(t, "index", r.published.Load().view.Index(), 0)
	_, err = r.Snapshot()
	is(t, err, ErrNewerFormat)
}

func TestSnapshotRestoresEverything(t *testing.T) {
	data, want := sampleSnapshot(t)
	got, err := readSnapshot(bytes.NewReader(data))
	check(t, err)
	equal(t, "index", got.Index(), want.Index())
	equal(t, "same contents", bytes.Equal(contents(t, &got.View), contents(t, want)), true)
	equal(t, "topic by name", got.TopicByName(DefaultNamespace, "orders"), got.Topic(orders))
	equal(t, "objects", got.ObjectCount(), 3)
	check(t, checkObjects(&got.View))
}

func TestEveryDamagedOrCutSnapshotIsRejected(t *testing.T) {
	data, _ := sampleSnapshot(t)
	for i := range data {
		_, err := readSnapshot(bytes.NewReader(data[:i]))
		is(t, err, ErrDamaged)
		spoilt := slices.Clone(data)
		spoilt[i] ^= 1
		if _, err := readSnapshot(bytes.NewReader(spoilt)); err == nil {
			t.Fatalf("a flipped bit in byte %d went unnoticed", i)
		}
	}
	_, err := readSnapshot(bytes.NewReader(append(data, 0)))
	is(t, err, ErrDamaged)
}

func TestNewerSnapshotIsNotPassedOverForAnOlderOne(t *testing.T) {
	older, _ := sampleSnapshot(t)
	newer := slices.Clone(older)
	binary.BigEndian.PutUint32(newer[len(snapshotMagic):], snapshotVersion+1)
	var failure error
	r := newReplica(func(err error) { failure = err })
	is(t, r.Restore(io.NopCloser(bytes.NewReader(newer))), ErrNewerFormat)
	is(t, r.Restore(io.NopCloser(bytes.NewReader(older))), ErrNewerFormat)
	is(t, failure, ErrNewerFormat)
}

// FuzzCommand checks that no command panics, or is refused after changing something.
func FuzzCommand(f *testing.F) {
	_, base := sampleSnapshot(f)
	for _, message := range []proto.Message{
		newTopic(metapb.TopicID{2}, "new", 2, 1),
		&metapb.RegisterNode{Node: broker(1, 101), PreviousSession: 100},
		&metapb.RollLedger{Claim: first.Claim(0), LastLedger: 2, Close: endAt(9), Create: newLedger(1)},
		&metapb.AddFragment{Claim: first.Claim(0), Ledger: 2, ChangedAt: 11, Fragment: fragment(1, 6, 13)},
		&metapb.FinishRecovery{Claim: first.Claim(0), Ledger: 2, End: endAt(9), Replacement: fragment(1, 6, 13)},
		&metapb.TrimChain{Claim: first.Claim(0), Start: 5, KeepLedger: 2},
		&metapb.ChangeTenancy{Token: 1, PutTenant: &metapb.Tenant{Name: "acme"}},
		&metapb.ChangeNamespace{
			Namespace: "public/other", Token: 1, SetPolicy: &metapb.NamespacePolicy{}, PutAlias: withAlias("theirs", orders).PutAlias,
			PutUsers: withUsers("ann").PutUsers, AddAcls: []*metapb.Acl{readACL("x")}, PutQuotas: []*metapb.ClientQuota{quotaOf("ann")},
		},
		plannedRegistry(base, DefaultNamespace, withVersions("b", schemaWith(3, "a"), -1, 3)),
		&metapb.BeginObject{Store: testStore, Writer: 100, Token: 1},
		commitOf(base, 5, 1, 2),
		&metapb.DropObjects{Abandoned: []uint64{5}, Deleted: []uint64{4}},
		&metapb.OffloadTopic{TopicId: orders[:], Before: 3, Evict: true},
	} {
		body, err := proto.Marshal(wrap(message))
		check(f, err)
		f.Add(body)
	}
	before := contents(f, base)
	f.Fuzz(func(t *testing.T, body []byte) {
		command, err := decodeCommand(sealed(commandVersion, body))
		if err != nil {
			return
		}
		s := &state{*(&state{*base}).freeze()}
		if _, err := s.apply(s.index+1, command); err != nil && !bytes.Equal(before, contents(t, &s.View)) {
			t.Fatalf("refused with %v after changing the state", err)
		}
		check(t, checkStep(base, &s.View))
	})
}
