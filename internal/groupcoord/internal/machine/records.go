package machine

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/groupcoord/internal/grouppb"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/versioned"
)

// A record carries the oldest format that can make sense of it. So a release that reads a newer
// one still writes firstFormat on every record that needs no more, and can be rolled back.
const (
	firstFormat  = 1
	newestFormat = 1
)

// Records that the machine fills by itself are cut at about recordBytes,
// reckoning cursorBytes for a cursor beside its metadata.
const (
	recordBytes = 64 << 10
	cursorBytes = 40
)

func encode(id GroupID, r *grouppb.Record) []byte {
	r.Version, r.Namespace, r.Group, r.Incarnation = firstFormat, id.Namespace, []byte(id.Name), id.Incarnation
	record, err := proto.Marshal(r)
	if err != nil {
		// Only the namespace could cause this, and it is checked UTF-8 from the metadata.
		panic(fmt.Sprintf("encode a record of group %q: %v", id, err))
	}
	return record
}

// Apply changes the applied state by one replayed record. It
// keeps no reference to the record. After an error the machine is unusable.
func (m *Machine) Apply(record []byte) error {
	var r grouppb.Record
	if err := versioned.Decode(record, &r, newestFormat); err != nil {
		return fmt.Errorf("read a group record: %w", err)
	}
	return m.apply(&r)
}

// ApplyOwn is Apply for an acknowledged record that this machine has made, which cannot be of a newer format.
func (m *Machine) ApplyOwn(record []byte) error {
	var r grouppb.Record
	if err := proto.Unmarshal(record, &r); err != nil {
		return fmt.Errorf("read a group record: %w", err)
	}
	return m.apply(&r)
}

func (m *Machine) apply(r *grouppb.Record) error {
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
		return fmt.Errorf("a group record is of a kind that this build does not know: %w", versioned.ErrNewer)
	}
	return nil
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

// appendPartition adds to a record's list, and returns its last topic. Neighbours share one.
func appendPartition(topics *[]*grouppb.TopicPartitions, p Partition) *grouppb.TopicPartitions {
	if n := len(*topics); n == 0 || metapb.TopicID((*topics)[n-1].TopicId) != p.Topic {
		*topics = append(*topics, &grouppb.TopicPartitions{TopicId: slices.Clone(p.Topic[:])})
	}
	last := (*topics)[len(*topics)-1]
	last.Partitions = append(last.Partitions, p.Index)
	return last
}

func packPartitions(partitions []Partition) (topics []*grouppb.TopicPartitions) {
	for _, p := range partitions {
		appendPartition(&topics, p)
	}
	return topics
}
