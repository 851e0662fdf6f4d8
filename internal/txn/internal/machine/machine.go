// Package machine decides everything about the transactions of one shard. It
// has no goroutine, clock or I/O.
//
// Decide changes nothing: it returns a record, which takes effect in Apply, for
// live traffic as for replay. The driver decides on an id only while that has no
// decision in flight and no markers to write.
//
// Invariants:
//   - A participant is stored before it takes data, and an outcome before its
//     first marker. So whoever loads the shard can finish every transaction.
//   - An outcome never changes, and the next transaction begins only once all of
//     its markers are durable.
//   - A transaction's serial number is above those of the id's earlier ones.
//
// Start with Decide in requests.go, and then Apply in records.go.
//
// A Machine is not safe for concurrent use.
package machine

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/serial"
	"github.com/quiremq/quire/internal/txn/internal/txnpb"
)

// ID is a transactional id. Equal names in two namespaces are two ids.
type ID struct {
	Namespace string
	Name      string
	// Incarnation is the namespace's, so that a deleted one's ids pass to no successor. The coordinator sets it.
	Incarnation uint64
}

func (id ID) String() string { return id.Namespace + "/" + id.Name }

// Producer is one incarnation of the holder of a transactional id.
type Producer struct {
	ID    int64
	Epoch int16
}

// none stands for a producer id, an epoch or a time that there is not.
const none = -1

// NoProducer is what a client sends that has no producer id yet.
var NoProducer = Producer{ID: none, Epoch: none}

// Participant is a partition or, with a zero topic id, a group.
type Participant struct {
	Partition metapb.ChainID
	Group     string
}

// IsGroup reports whether the participant is a group, whose name may be empty.
func (p Participant) IsGroup() bool { return p.Partition.Topic == metapb.TopicID{} }

// State is where an id's present or last transaction stands.
type State = txnpb.Status_State

// The states, as Kafka has them.
const (
	Empty          = txnpb.Status_EMPTY
	Ongoing        = txnpb.Status_ONGOING
	PrepareCommit  = txnpb.Status_PREPARE_COMMIT
	PrepareAbort   = txnpb.Status_PREPARE_ABORT
	CompleteCommit = txnpb.Status_COMPLETE_COMMIT
	CompleteAbort  = txnpb.Status_COMPLETE_ABORT
)

// Status is all about an id but its participants.
type Status struct {
	State    State
	Producer Producer
	Serial   serial.Number
	// StartedAtMs is -1 if the producer has begun no transaction.
	StartedAtMs int64
	TimeoutMs   int32

	updatedAtMs int64
	// lastEpoch and previousID know the retry of a request that raised the epoch or used it up.
	lastEpoch  int16
	previousID int64
	// nextID takes over once the markers, which need the old id, are written.
	nextID int64
}

func (s Status) prepared() bool { return s.State == PrepareCommit || s.State == PrepareAbort }
func (s Status) idle() bool     { return s.State != Ongoing && !s.prepared() }

// completed returns what a prepared transaction becomes once it has its markers.
func (s Status) completed() Status {
	if s.State == PrepareCommit {
		s.State = CompleteCommit
	} else {
		s.State = CompleteAbort
	}
	if s.nextID != none {
		s.Producer, s.previousID, s.nextID = Producer{ID: s.nextID}, s.Producer.ID, none
	}
	return s
}

type transaction struct {
	Status
	participants   map[Participant]struct{}
	groups         int // among the participants
	groupNameBytes int
	// marked says that a prepared transaction has all of its markers. It is not
	// stored, and lets the next begin without waiting for the record that says so.
	marked bool
}

// Machine holds the transactional ids of one shard.
type Machine struct {
	byID map[ID]*transaction
	// active are the ids that are not idle, so that time-outs do not walk them all.
	active map[ID]struct{}
	room   Room
}

// New returns an empty machine.
func New() *Machine {
	return &Machine{byID: make(map[ID]*transaction), active: make(map[ID]struct{})}
}

// current returns what decisions and descriptions rest on, or nil.
func (m *Machine) current(id ID) *transaction {
	t := m.byID[id]
	if t != nil && t.marked {
		return &transaction{Status: t.completed()}
	}
	return t
}

// Description is an id's status, with its participants in order.
type Description struct {
	ID ID
	Status
	Participants []Participant
}

// Describe reports false if the id is unknown.
func (m *Machine) Describe(id ID) (Description, bool) {
	t := m.current(id)
	if t == nil {
		return Description{}, false
	}
	return Description{ID: id, Status: t.Status, Participants: t.sortedParticipants()}, true
}

// List describes a namespace's ids, without their participants.
func (m *Machine) List(namespace string, incarnation uint64) (listed []Description) {
	for id := range m.byID {
		if id.Namespace == namespace && id.Incarnation == incarnation {
			listed = append(listed, Description{ID: id, Status: m.current(id).Status})
		}
	}
	return listed
}

// Active returns the ids whose transaction is open or being ended.
func (m *Machine) Active() []ID { return slices.Collect(maps.Keys(m.active)) }

// Due returns the ids on which a TimeOut or an Expire would act.
func (m *Machine) Due(env Env, r Request) (due []ID) {
	ids := maps.Keys(m.byID)
	if r == (TimeOut{}) {
		ids = maps.Keys(m.active)
	}
	for id := range ids {
		if v := r.decide(env.about(id), m.current(id)); v.next != nil || v.remove || v.err != nil {
			due = append(due, id)
		}
	}
	return due
}

// Outcome is a stored decision, whose markers are to be written.
type Outcome struct {
	Namespace string
	Producer  Producer
	Serial    serial.Number
	Commit    bool
}

// Unmarked reports false unless the id has an outcome that may lack markers.
func (m *Machine) Unmarked(id ID) (Outcome, []Participant, bool) {
	t := m.current(id)
	if t == nil || !t.prepared() {
		return Outcome{}, nil, false
	}
	return Outcome{Namespace: id.Namespace, Producer: t.Producer, Serial: t.Serial, Commit: t.State == PrepareCommit},
		t.sortedParticipants(), true
}

// Marked notes that the markers of Unmarked are durable. The record that it
// returns only spares the next owner from sending them again.
func (m *Machine) Marked(id ID) []byte {
	t := m.byID[id]
	t.marked = true
	return encode(id, new(t.completed()), nil)
}

func (t *transaction) sortedParticipants() []Participant {
	return slices.SortedFunc(maps.Keys(t.participants), func(a, b Participant) int {
		return cmp.Or(bytes.Compare(a.Partition.Topic[:], b.Partition.Topic[:]),
			cmp.Compare(a.Partition.Index, b.Partition.Index), cmp.Compare(a.Group, b.Group))
	})
}
