package raftmeta

import (
	"errors"
	"strconv"
	"strings"
	"testing"

	"github.com/quiremq/quire/internal/metapb"
)

const roomyNamespace = "acme/prod"

func stateWithTenantsNamespace(t *testing.T) *state {
	s := newFixture(t).state
	s.namespaces.set(roomyNamespace, &metapb.Namespace{Name: roomyNamespace})
	return s
}

func createIn(s *state, namespace string, n int, partitions int32, settings map[string]string) error {
	id := metapb.TopicID{0xee, byte(n), byte(n >> 8)}
	return s.createTopic(&metapb.CreateTopic{Owners: []int32{1}, Topic: &metapb.Topic{
		Id: id[:], Namespace: namespace, Name: "t" + strconv.Itoa(n), Partitions: partitions, Settings: settings,
	}})
}

func TestNamespaceLeavesPartitionsAndGroupSettingsForOthers(t *testing.T) {
	s := stateWithTenantsNamespace(t)
	setGroup := func(namespace string, n int) error {
		return s.setGroupSettings(&metapb.SetGroupSettings{Namespace: namespace, Group: strconv.Itoa(n), Values: map[string]string{"k": "v"}})
	}
	err := errors.Join(createIn(s, roomyNamespace, 0, MaxTopicPartitions, nil), createIn(s, roomyNamespace, 1, MaxTopicPartitions, nil))
	for n := range maxGroupsWithSettingsInNamespace {
		err = errors.Join(err, setGroup(roomyNamespace, n))
	}
	if err := errors.Join(err, createIn(s, DefaultNamespace, 2, 1, nil), setGroup(DefaultNamespace, 0)); err != nil {
		t.Fatal(err)
	}
	for _, err := range []error{createIn(s, roomyNamespace, 3, 1, nil), setGroup(roomyNamespace, -1)} {
		if !errors.Is(err, ErrInvalid) {
			t.Errorf("one more got %v", err)
		}
	}
}

func TestBulkyTopicSettingsAreLimitedInAll(t *testing.T) {
	const bulk = 64 << 10
	s, bulky := stateWithTenantsNamespace(t), map[string]string{"k": strings.Repeat("v", plainSettingsBytes+bulk-1)}
	var err error
	for n := range maxBulkySettingsBytes / bulk {
		err = errors.Join(err, createIn(s, roomyNamespace, n, 1, bulky))
	}
	if err := errors.Join(err, createIn(s, roomyNamespace, 1000, 1, nil), createIn(s, DefaultNamespace, 1001, 1, bulky)); err != nil {
		t.Fatal(err)
	}
	grown := s.alterTopic(&metapb.AlterTopic{TopicId: s.TopicByName(roomyNamespace, "t1000").Id, Set: bulky})
	for _, err := range []error{grown, createIn(s, roomyNamespace, 1002, 1, bulky)} {
		if !errors.Is(err, ErrInvalid) {
			t.Errorf("one more got %v", err)
		}
	}
}
