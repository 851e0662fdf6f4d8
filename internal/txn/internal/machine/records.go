package machine

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/serial"
	"github.com/quiremq/quire/internal/txn/internal/txnpb"
	"github.com/quiremq/quire/internal/versioned"
)

// A record carries the oldest format that can make sense of it. So a release that reads a newer
// one still writes firstFormat on every record that needs no more, and can be rolled back.
const (
	firstFormat  = 1
	newestFormat = 1
)

// encode makes the record of a status or, if that is nil, of the id's removal.
func encode(id ID, s *Status, joining []Participant) []byte {
	r := &txnpb.Record{
		Version: firstFormat, Namespace: id.Namespace, Incarnation: id.Incarnation, TransactionalId: []byte(id.Name), Participants: EncodeParticipants(joining),
	}
	if s != nil {
		r.Status = &txnpb.Status{
			State: s.State, ProducerId: s.Producer.ID, Epoch: int32(s.Producer.Epoch), Serial: int32(s.Serial),
			LastEpoch: int32(s.lastEpoch), PreviousProducerId: s.previousID, NextProducerId: s.nextID,
			StartedAtMs: s.StartedAtMs, UpdatedAtMs: s.updatedAtMs, TimeoutMs: s.TimeoutMs,
		}
	}
	record, err := proto.Marshal(r)
	if err != nil {
		// Only the namespace could cause this, and it is checked UTF-8 from the metadata.
		panic(fmt.Sprintf("encode a record of transactional id %q: %v", id, err))
	}
	return record
}

func decodeStatus(s *txnpb.Status) Status {
	return Status{
		State: s.State, Producer: Producer{ID: s.ProducerId, Epoch: int16(s.Epoch)}, Serial: serial.Number(s.Serial),
		lastEpoch: int16(s.LastEpoch), previousID: s.PreviousProducerId, nextID: s.NextProducerId,
		StartedAtMs: s.StartedAtMs, updatedAtMs: s.UpdatedAtMs, TimeoutMs: s.TimeoutMs,
	}
}

// EncodeParticipants returns them as they are stored and sent.
func EncodeParticipants(participants []Participant) []*txnpb.Participant {
	encoded := make([]*txnpb.Participant, len(participants))
	for i := range participants {
		if p := &participants[i]; p.IsGroup() {
			encoded[i] = &txnpb.Participant{Group: []byte(p.Group)}
		} else {
			encoded[i] = &txnpb.Participant{TopicId: p.Partition.Topic[:], Index: p.Partition.Index}
		}
	}
	return encoded
}

// DecodeParticipants reverses EncodeParticipants.
func DecodeParticipants(encoded []*txnpb.Participant) ([]Participant, error) {
	participants := make([]Participant, len(encoded))
	for i, p := range encoded {
		switch len(p.TopicId) {
		case 0:
			participants[i].Group = string(p.Group)
		case len(metapb.TopicID{}):
			participants[i].Partition = metapb.ChainID{Topic: metapb.TopicID(p.TopicId), Index: p.Index}
		default:
			return nil, fmt.Errorf("a participant has a topic id of %d bytes", len(p.TopicId))
		}
	}
	return participants, nil
}

// Apply changes the state by one replayed record. It keeps no
// reference to the record. After an error the machine is unusable.
func (m *Machine) Apply(record []byte) error {
	var r txnpb.Record
	if err := versioned.Decode(record, &r, newestFormat); err != nil {
		return fmt.Errorf("read a transaction record: %w", err)
	}
	return m.apply(&r)
}

// ApplyOwn is Apply for an acknowledged record that this machine has made, which cannot be of a newer format.
func (m *Machine) ApplyOwn(record []byte) error {
	var r txnpb.Record
	if err := proto.Unmarshal(record, &r); err != nil {
		return fmt.Errorf("read a transaction record: %w", err)
	}
	return m.apply(&r)
}

func (m *Machine) apply(r *txnpb.Record) error {
	joining, err := DecodeParticipants(r.Participants)
	if err != nil {
		return err
	}
	id := ID{Namespace: r.Namespace, Name: string(r.TransactionalId), Incarnation: r.Incarnation}
	defer m.reweigh(id, m.weightOf(id))
	delete(m.active, id)
	switch {
	case r.Status == nil:
		delete(m.byID, id)
		return nil
	case r.Status.State == txnpb.Status_STATE_UNSPECIFIED:
		return errors.New("a transaction record has a status without a state")
	}
	t, before := &transaction{Status: decodeStatus(r.Status)}, m.byID[id]
	if m.byID[id] = t; t.idle() {
		return nil
	}
	m.active[id] = struct{}{}
	if before != nil && !before.idle() && before.Serial == t.Serial {
		t.participants, t.groups, t.groupNameBytes = before.participants, before.groups, before.groupNameBytes
	} else {
		t.participants = make(map[Participant]struct{}, len(joining))
	}
	for _, p := range joining {
		if _, known := t.participants[p]; !known && p.IsGroup() {
			t.groups++
			t.groupNameBytes += len(p.Group)
		}
		t.participants[p] = struct{}{}
	}
	return nil
}

// Snapshot emits records that rebuild the applied state.
func (m *Machine) Snapshot(emit func(record []byte)) {
	for id, t := range m.byID {
		emit(encode(id, &t.Status, t.sortedParticipants()))
	}
}
