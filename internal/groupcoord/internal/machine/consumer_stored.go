package machine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/groupcoord/internal/grouppb"
	"github.com/quiremq/quire/internal/metapb"
)

// storedConsumer is a consumer group's applied state: the sum of its records.
type storedConsumer struct {
	header  *grouppb.ConsumerHeader
	members map[string]*grouppb.ConsumerMember // each with all three parts
}

func consumerChange(change *grouppb.ConsumerChange) *grouppb.Record {
	return &grouppb.Record{Change: &grouppb.Record_ConsumerChange{ConsumerChange: change}}
}

// changeRecord has the parts of members that differ from what they were before.
func (c *consumer) changeRecord(before map[string]*consumerMember) *grouppb.Record {
	change := &grouppb.ConsumerChange{Header: &grouppb.ConsumerHeader{
		GroupEpoch: c.groupEpoch, AssignmentEpoch: c.assignmentEpoch, TopicsHash: c.topicsHash, Share: c.share, Keyed: c.keyed,
	}}
	for _, id := range slices.Sorted(maps.Keys(before)) {
		old, m := before[id], c.members[id]
		if m == nil {
			change.Removed = append(change.Removed, []byte(id))
			continue
		}
		stored := &grouppb.ConsumerMember{Id: []byte(id)}
		if old == nil || !old.profile.equal(&m.profile) {
			stored.Profile = m.profile.record()
		}
		if old == nil || !slices.Equal(old.target, m.target) {
			stored.Target = &grouppb.ConsumerTarget{Topics: packPartitions(m.target)}
		}
		if old == nil || !old.progress.equal(&m.progress) {
			stored.Progress = m.progress.record()
		}
		change.Members = append(change.Members, stored)
	}
	return consumerChange(change)
}

func (g *group) applyConsumerChange(change *grouppb.ConsumerChange) error {
	if g.storedConsumer == nil {
		g.stored, g.storedConsumer = &grouppb.ClassicGeneration{}, &storedConsumer{members: make(map[string]*grouppb.ConsumerMember)}
	}
	stored := g.storedConsumer
	if stored.header.GetKeyed() != change.Header.GetKeyed() {
		g.voidClaims()
	}
	stored.header = change.Header
	for _, id := range change.Removed {
		delete(stored.members, string(id))
	}
	for _, m := range change.Members {
		lists := slices.Concat(m.Target.GetTopics(), m.Progress.GetAssigned(), m.Progress.GetRevoking())
		for _, t := range lists {
			if _, err := topicID(t.TopicId); err != nil {
				return err
			}
		}
		old := stored.members[string(m.Id)]
		m.Profile, m.Target, m.Progress = cmp.Or(m.Profile, old.GetProfile()), cmp.Or(m.Target, old.GetTarget()), cmp.Or(m.Progress, old.GetProgress())
		if m.Profile == nil || m.Target == nil || m.Progress == nil {
			return errors.New("a group record changes a member that the group does not have")
		}
		stored.members[string(m.Id)] = m
	}
	return nil
}

func (g *group) snapshotConsumer(emit func(record []byte)) {
	stored := g.storedConsumer
	if stored == nil {
		return
	}
	change, size := &grouppb.ConsumerChange{Header: stored.header}, 0
	for _, id := range slices.Sorted(maps.Keys(stored.members)) {
		if size >= recordBytes {
			emit(encode(g.id, consumerChange(change)))
			change.Members, size = nil, 0
		}
		change.Members, size = append(change.Members, stored.members[id]), size+proto.Size(stored.members[id])
	}
	emit(encode(g.id, consumerChange(change)))
}

// live returns the group that the records describe, with no deadlines set.
func (stored *storedConsumer) live() *consumer {
	h := stored.header
	c := newConsumer(consumerHeader{
		groupEpoch: h.GetGroupEpoch(), assignmentEpoch: h.GetAssignmentEpoch(), topicsHash: h.GetTopicsHash(), share: h.GetShare(), keyed: h.GetKeyed(),
	})
	for id, m := range stored.members {
		target := partitionsOf(unpackGrants(m.Target.Topics, false))
		c.add(&consumerMember{id: id, profile: decodeProfile(m.Profile), target: target, progress: decodeProgress(m.Progress)})
	}
	c.endEdit()
	return c
}

// resumeConsumer rebuilds a replayed group's live state.
func (s *step) resumeConsumer(patience context.Context, g *group) {
	g.consumer = g.storedConsumer.live()
	// Until it is resolved a pattern counts for all that it may match.
	if in := &g.consumer.interest; len(in.patterns) > 0 && in.match(patience, s.Topics, g.id.Namespace) {
		in.resolve(&s.Env, g.id.Namespace)
	}
	for _, m := range g.consumer.members {
		s.renewConsumer(g, m)
		if m.revoking() && !m.classic() {
			s.demand(g, m)
		}
	}
}

func (p *profile) record() *grouppb.ConsumerProfile {
	r := &grouppb.ConsumerProfile{
		InstanceId:         optionalBytes(p.instanceID),
		Rack:               optionalBytes(p.rack),
		ClientId:           []byte(p.client.ID),
		ClientHost:         []byte(p.client.Host),
		RebalanceTimeoutMs: p.rebalanceTimeout.Milliseconds(),
		Pattern:            []byte(p.pattern),
		User:               []byte(p.subscriber.User),
		Address:            p.subscriber.Address,
		Assignor:           p.assignor,
		Protocols:          encodeProtocols(p.protocols),
		SessionTimeoutMs:   p.sessionTimeout.Milliseconds(),
	}
	for _, name := range p.topics {
		r.Topics = append(r.Topics, []byte(name))
	}
	return r
}

func decodeProfile(r *grouppb.ConsumerProfile) profile {
	p := profile{
		instanceID:       optionalString(r.InstanceId),
		rack:             optionalString(r.Rack),
		client:           Client{ID: string(r.ClientId), Host: string(r.ClientHost)},
		rebalanceTimeout: time.Duration(r.RebalanceTimeoutMs) * time.Millisecond,
		pattern:          string(r.Pattern),
		subscriber:       Subscriber{User: string(r.User), Address: r.Address},
		assignor:         r.Assignor,
		protocols:        decodeProtocols(r.Protocols),
		sessionTimeout:   time.Duration(r.SessionTimeoutMs) * time.Millisecond,
	}
	for _, name := range r.Topics {
		p.topics = append(p.topics, string(name))
	}
	return p
}

func (p *progress) record() *grouppb.ConsumerProgress {
	r := &grouppb.ConsumerProgress{Epoch: p.epoch, PreviousEpoch: p.previousEpoch, Waiting: p.waiting}
	for _, g := range p.held {
		list := &r.Assigned
		if g.revoking {
			list = &r.Revoking
		}
		last := appendPartition(list, g.Partition)
		last.Since = append(last.Since, g.since)
	}
	return r
}

func decodeProgress(r *grouppb.ConsumerProgress) progress {
	held := append(unpackGrants(r.Assigned, false), unpackGrants(r.Revoking, true)...)
	slices.SortFunc(held, compareGrants)
	return progress{epoch: r.Epoch, previousEpoch: r.PreviousEpoch, held: held, waiting: r.Waiting}
}

func compareGrants(a, b grant) int { return comparePartitions(a.Partition, b.Partition) }

func unpackGrants(topics []*grouppb.TopicPartitions, revoking bool) (grants []grant) {
	for _, t := range topics {
		for i, index := range t.Partitions {
			g := grant{Partition: Partition{Topic: metapb.TopicID(t.TopicId), Index: index}, revoking: revoking}
			if i < len(t.Since) {
				g.since = t.Since[i]
			}
			grants = append(grants, g)
		}
	}
	return grants
}
