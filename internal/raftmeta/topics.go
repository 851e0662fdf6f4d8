package raftmeta

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"

	"github.com/quiremq/quire/internal/metapb"
)

// TopicSpec describes a topic to create.
type TopicSpec struct {
	Namespace, Name string
	Partitions      int32
	// WriteQuorum 0 follows the cluster's default.
	WriteQuorum int32
	Settings    map[string]string
	// Owners gives partition i to Owners[i mod len]. If it is empty, the brokers take turns.
	Owners []int32
	// Replicas, if set, are stored once the topic is, as by AssignReplicas.
	Replicas []*metapb.AssignReplicas_Assignment
}

// Planned returns the record, but for its id, that a topic would have if it were created now.
func (v *View) Planned(spec TopicSpec) *metapb.Topic {
	return &metapb.Topic{
		Namespace:   spec.Namespace,
		Name:        spec.Name,
		Partitions:  spec.Partitions,
		WriteQuorum: spec.WriteQuorum,
		Settings:    maps.Clone(spec.Settings),
		Policy:      v.Namespace(spec.Namespace).GetPolicy(),
	}
}

// CreateTopic creates a topic under a new id.
func (s *Store) CreateTopic(ctx context.Context, spec TopicSpec) (*metapb.Topic, error) {
	id, topic := randomID(), s.View().Planned(spec)
	topic.Id, topic.Policy = id[:], nil
	_, err := s.Propose(ctx, &metapb.Command{Kind: &metapb.Command_CreateTopic{
		CreateTopic: &metapb.CreateTopic{Topic: topic, Owners: s.View().placement(spec.Owners)},
	}})
	if err == nil {
		err = s.AssignReplicas(ctx, id, spec.Replicas)
	}
	if err != nil {
		return nil, err
	}
	return cmp.Or(s.View().Topic(id), topic), nil // It may have been deleted already.
}

// AddPartitions grows a topic that has from partitions. It succeeds, changing
// nothing, if the topic already has to or more. Owners is optional, as in TopicSpec.
func (s *Store) AddPartitions(ctx context.Context, id metapb.TopicID, from, to int32, owners []int32) error {
	_, err := s.Propose(ctx, &metapb.Command{Kind: &metapb.Command_AddPartitions{
		AddPartitions: &metapb.AddPartitions{TopicId: id[:], From: from, To: to, Owners: s.View().placement(owners)},
	}})
	return err
}

// DeleteTopic removes a topic and releases its ledgers. It returns ErrNotFound
// if this node's view has no such topic.
func (s *Store) DeleteTopic(ctx context.Context, id metapb.TopicID) error {
	if s.View().Topic(id) == nil {
		return refuse(ErrNotFound, "topic %s", id)
	}
	_, err := s.Propose(ctx, &metapb.Command{Kind: &metapb.Command_DeleteTopic{
		DeleteTopic: &metapb.DeleteTopic{TopicId: id[:]},
	}})
	return err
}

// AssignReplicas stores lists of replicas for partitions of a topic, and moves each
// to the first broker of its list that can take it. After an error some may have been stored.
func (s *Store) AssignReplicas(ctx context.Context, id metapb.TopicID, assignments []*metapb.AssignReplicas_Assignment) error {
	// The longest list of large ids takes a few hundred bytes.
	const assignmentsPerCommand = 1024
	for some := range slices.Chunk(assignments, assignmentsPerCommand) {
		assign := &metapb.AssignReplicas{TopicId: id[:], Assignments: some, Seen: s.View().Index()}
		if _, err := s.Propose(ctx, &metapb.Command{Kind: &metapb.Command_AssignReplicas{AssignReplicas: assign}}); err != nil {
			return err
		}
	}
	return nil
}

// MoveChains gives chains new owners, but for those whose claims are stale. After an error some may have moved.
func (s *Store) MoveChains(ctx context.Context, moves []*metapb.MoveChains_Move) error {
	const movesPerCommand = 8192
	for some := range slices.Chunk(moves, movesPerCommand) {
		move := &metapb.MoveChains{Moves: some}
		if _, err := s.Propose(ctx, &metapb.Command{Kind: &metapb.Command_MoveChains{MoveChains: move}}); err != nil {
			return err
		}
	}
	return nil
}

// placement returns the owners asked for or else the brokers that can take
// chains, or failing that all. They start where the last topic left off, so
// that small topics spread too.
func (v *View) placement(asked []int32) []int32 {
	if len(asked) > 0 {
		return asked
	}
	var brokers, unfit []int32
	for node := range v.Nodes() {
		switch {
		case !node.Broker:
		case node.Down || node.Stopping || node.CutOff || node.Draining:
			unfit = append(unfit, node.Id)
		default:
			brokers = append(brokers, node.Id)
		}
	}
	if len(brokers) == 0 {
		brokers = unfit
	}
	if len(brokers) == 0 {
		return nil
	}
	first := v.chains.len() % len(brokers)
	return slices.Concat(brokers[first:], brokers[:first])
}

// randomID returns an id that, like Kafka's, a command line cannot mistake for a flag.
func randomID() metapb.TopicID {
	for {
		var id metapb.TopicID
		_, _ = rand.Read(id[:]) // It never fails.
		if id.String()[0] != '-' {
			return id
		}
	}
}
