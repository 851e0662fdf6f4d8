package machine

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/groupcoord/internal/grouppb"
	"github.com/quiremq/quire/internal/metapb"
)

// formatVersion is the newest record format that this build reads.
const formatVersion = 1

// Records that the machine fills by itself are cut at about recordBytes,
// reckoning cursorBytes for a cursor beside its metadata.
const (
	recordBytes = 64 << 10
	cursorBytes = 40
)

func encode(id GroupID, r *grouppb.Record) []byte {
	r.Version, r.Namespace, r.Group, r.Incarnation = formatVersion, id.Namespace, []byte(id.Name), id.Incarnation
	record, err := proto.Marshal(r)
	if err != nil {
		// Only the namespace could cause this, and it is checked UTF-8 from the metadata.
		panic(fmt.Sprintf("encode a record of group %q: %v", id, err))
	}
	return record
}

func cursorsMoved(topics []*grouppb.TopicCursors) *grouppb.Record {
	return &grouppb.Record{Change: &grouppb.Record_CursorsMoved{CursorsMoved: &grouppb.CursorsMoved{Topics: topics}}}
}

func cursorsExpired(topics []*grouppb.TopicCursors) *grouppb.Record {
	return &grouppb.Record{Change: &grouppb.Record_CursorsExpired{CursorsExpired: &grouppb.CursorsExpired{Topics: topics}}}
}

func topicDropped(id metapb.TopicID) *grouppb.Record {
	return &grouppb.Record{Change: &grouppb.Record_TopicDropped{TopicDropped: &grouppb.TopicDropped{TopicId: id[:]}}}
}

func groupRemoved(unlessSubscribed bool) *grouppb.Record {
	return &grouppb.Record{Change: &grouppb.Record_GroupRemoved{GroupRemoved: &grouppb.GroupRemoved{UnlessSubscribed: unlessSubscribed}}}
}

func classicGeneration(generation *grouppb.ClassicGeneration) *grouppb.Record {
	return &grouppb.Record{Change: &grouppb.Record_ClassicGeneration{ClassicGeneration: generation}}
}

// Apply changes the applied state by one acknowledged or replayed record. It
// keeps no reference to the record. After an error the machine is unusable.
func (m *Machine) Apply(record []byte) error {
	var r grouppb.Record
	if err := proto.Unmarshal(record, &r); err != nil {
		return fmt.Errorf("decode a group record: %w", err)
	}
	if r.Version > formatVersion {
		return fmt.Errorf("a group record has format %d and this build reads up to %d: run a newer Quire", r.Version, formatVersion)
	}
	id := GroupID{Namespace: r.Namespace, Name: string(r.Group), Incarnation: r.Incarnation}
	switch change := r.Change.(type) {
	case *grouppb.Record_CursorsMoved:
		return m.applyCursorsMoved(m.ensureGroup(id), change.CursorsMoved)
	case *grouppb.Record_CursorsExpired:
		return m.applyCursorsExpired(m.groups[id], change.CursorsExpired)
	case *grouppb.Record_CursorsDeleted:
		return m.applyCursorsDeleted(m.groups[id], change.CursorsDeleted)
	case *grouppb.Record_CursorsProposed:
		return m.applyCursorsProposed(m.ensureGroup(id), change.CursorsProposed)
	case *grouppb.Record_TransactionEnded:
		m.applyTransactionEnded(m.groups[id], change.TransactionEnded)
	case *grouppb.Record_TopicDropped:
		return m.applyTopicDropped(change.TopicDropped)
	case *grouppb.Record_GroupRemoved:
		m.applyGroupRemoved(m.groups[id], change.GroupRemoved)
	case *grouppb.Record_ClassicGeneration:
		g := m.ensureGroup(id)
		g.stored, g.storedConsumer = change.ClassicGeneration, nil
	case *grouppb.Record_ConsumerChange:
		return m.ensureGroup(id).applyConsumerChange(change.ConsumerChange)
	case *grouppb.Record_CursorsOpened:
		return m.applyCursorsOpened(m.groups[id], change.CursorsOpened)
	case *grouppb.Record_CursorClaimed:
		return m.applyCursorClaimed(m.groups[id], change.CursorClaimed)
	case *grouppb.Record_CursorProgressed:
		return applyCursorProgressed(m.groups[id], change.CursorProgressed)
	case *grouppb.Record_CursorEvicted:
		return applyCursorEvicted(m.groups[id], change.CursorEvicted)
	default:
		return errors.New("a group record is of a kind that this build does not know: run a newer Quire")
	}
	return nil
}

func (m *Machine) applyCursorsMoved(g *group, change *grouppb.CursorsMoved) error {
	if change.Share && !g.storedAsShare() {
		m.settle(g)
		return nil
	}
	g.markStored()
	for _, t := range change.Topics {
		topic, err := topicID(t.TopicId)
		if err != nil {
			return err
		}
		sub := m.subscribe(g, topic)
		for _, c := range t.Cursors {
			sub.set(c.Partition, decodeCursor(c))
			g.pending.overtake(Partition{Topic: topic, Index: c.Partition})
		}
	}
	return nil
}

func decodeCursor(c *grouppb.Cursor) storedCursor {
	return storedCursor{
		Cursor:        Cursor{Offset: c.Offset, LeaderEpoch: c.LeaderEpoch, Metadata: string(c.Metadata)},
		committedAtMs: c.CommittedAtMs,
		expiresAtMs:   c.ExpiresAtMs,
		evicted:       evictions{to: c.EvictedTo, records: c.EvictedRecords},
	}
}

func (m *Machine) applyCursorsExpired(g *group, change *grouppb.CursorsExpired) error {
	if g == nil {
		return nil
	}
	for _, t := range change.Topics {
		topic, err := topicID(t.TopicId)
		if err != nil {
			return err
		}
		sub := g.subscriptions[topic]
		for _, c := range t.Cursors {
			if have := sub[c.Partition]; have.committedAtMs == c.CommittedAtMs && have.expiresAtMs == c.ExpiresAtMs {
				delete(sub, c.Partition)
			}
		}
		if len(sub) == 0 {
			m.unsubscribe(g, topic)
		}
	}
	return nil
}

func (m *Machine) applyTopicDropped(change *grouppb.TopicDropped) error {
	topic, err := topicID(change.TopicId)
	if err != nil {
		return err
	}
	for _, g := range m.groups {
		m.unsubscribe(g, topic)
	}
	return nil
}

func (m *Machine) applyGroupRemoved(g *group, change *grouppb.GroupRemoved) {
	if g == nil || change.UnlessSubscribed && len(g.subscriptions)+len(g.pending) > 0 {
		return
	}
	for topic := range g.subscriptions {
		m.unsubscribe(g, topic)
	}
	g.stored, g.storedConsumer, g.pending = nil, nil, nil
	m.settle(g)
}

func topicID(raw []byte) (metapb.TopicID, error) {
	if len(raw) != len(metapb.TopicID{}) {
		return metapb.TopicID{}, fmt.Errorf("a group record has a topic id of %d bytes", len(raw))
	}
	return metapb.TopicID(raw), nil
}

func optionalBytes(text *string) []byte {
	if text == nil {
		return nil
	}
	return append([]byte{}, *text...)
}

func optionalString(stored []byte) *string {
	if stored == nil {
		return nil
	}
	return new(string(stored))
}

// Snapshot emits records that rebuild the applied state and nothing else: what
// is in flight follows the snapshot in the log. Equal states give equal records.
func (m *Machine) Snapshot(emit func(record []byte)) {
	for _, g := range m.sortedGroups() {
		if g.stored == nil {
			continue
		}
		emit(encode(g.id, classicGeneration(g.stored)))
		g.snapshotConsumer(emit)
		all := func(Partition, storedCursor) bool { return true }
		for _, topics := range g.packCursors(all) {
			emit(encode(g.id, cursorsMoved(topics)))
		}
		g.snapshotPending(emit)
		g.snapshotClaims(emit)
	}
}

// packCursors returns the cursors that pass the filter, a record's worth to an element.
func (g *group) packCursors(filter func(Partition, storedCursor) bool) [][]*grouppb.TopicCursors {
	var packs [][]*grouppb.TopicCursors
	room := 0
	for _, topic := range sortedTopics(g.subscriptions) {
		sub := g.subscriptions[topic]
		for _, index := range slices.Sorted(maps.Keys(sub)) {
			partition, c := Partition{Topic: topic, Index: index}, sub[index]
			if !filter(partition, c) {
				continue
			}
			if room <= 0 {
				packs, room = append(packs, nil), recordBytes
			}
			room -= cursorBytes + len(c.Metadata)
			last := &packs[len(packs)-1]
			*last = appendCursor(*last, partition, c)
		}
	}
	return packs
}

// appendCursor adds a cursor to a record's list. Neighbours share their topic's id.
func appendCursor(topics []*grouppb.TopicCursors, p Partition, c storedCursor) []*grouppb.TopicCursors {
	if len(topics) == 0 || metapb.TopicID(topics[len(topics)-1].TopicId) != p.Topic {
		topics = append(topics, &grouppb.TopicCursors{TopicId: slices.Clone(p.Topic[:])})
	}
	last := topics[len(topics)-1]
	last.Cursors = append(last.Cursors, &grouppb.Cursor{
		Partition:      p.Index,
		Offset:         c.Offset,
		LeaderEpoch:    c.LeaderEpoch,
		Metadata:       []byte(c.Metadata),
		CommittedAtMs:  c.committedAtMs,
		ExpiresAtMs:    c.expiresAtMs,
		EvictedTo:      c.evicted.to,
		EvictedRecords: c.evicted.records,
	})
	return topics
}
