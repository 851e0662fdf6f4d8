// Package machine decides everything about the groups of one shard. It has no
// goroutine, clock or I/O: a driver feeds it inputs, appends the records that
// come out, and tells it when they are acknowledged.
//
// A group has two layers of state:
//
//   - Applied: its subscriptions, pending cursors and stored members. Only applying
//     a record changes them, for live traffic as for replay, and only they go into
//     a snapshot or answer a read of cursors.
//   - Live: the rebalance under way, parked requests and deadlines. Only Step
//     changes them, and Start rebuilds them from the applied layer.
//
// Invariants:
//   - Every request gets exactly one reply. A reply that reports a durable
//     change is held until its record is acknowledged.
//   - A step sees applied state that lags the log. So a record that removes
//     something on the strength of that state carries its own condition, and
//     whatever follows an acknowledgement checks that it is still wanted.
//   - An empty group with no record in flight is just what its records say.
//
// Start with Step, below, and then commit.go. Like most files, that has an input, the record
// that it writes and what applying the record does. records.go leads from a record's kind to
// its file. classic*.go, consumer*.go and share*.go are the protocols, behind the membership
// interface of group.go, and migrate*.go leads between the first two.
//
// A Machine is not safe for concurrent use. Byte slices in inputs are copied;
// those in results are shared and must not be modified.
package machine

import (
	"cmp"
	"container/list"
	"context"
	"iter"
	"time"

	"github.com/quiremq/quire/internal/groupcoord/internal/grouppb"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/settings"
)

// Machine holds the groups of one shard.
type Machine struct {
	groups map[GroupID]*group
	// subscribers counts the subscriptions to each topic, so that looking for
	// deleted topics does not walk the groups.
	subscribers map[metapb.TopicID]int
	alarms      alarmHeap
	// invitations holds every group's *invitation, oldest first.
	invitations list.List
	watches     map[watchKey][]*MarkerWatch
	nonce       func() string
	room        Room
}

// New returns an empty machine. Each call of nonce must return a string that no
// machine has used before; member ids end in one.
func New(nonce func() string) *Machine {
	return &Machine{
		groups:      make(map[GroupID]*group),
		subscribers: make(map[metapb.TopicID]int),
		watches:     make(map[watchKey][]*MarkerWatch),
		nonce:       nonce,
	}
}

// Catalog looks up topics. Nil means absent.
type Catalog interface {
	// Topic has its owner's name for it. A group knows a topic only as TopicIn gives it.
	Topic(id metapb.TopicID) *metapb.Topic
	TopicIn(namespace string, id metapb.TopicID) *metapb.Topic
	TopicByName(namespace, name string) *metapb.Topic
	Topics(namespace string) iter.Seq[*metapb.Topic]
	// TopicsIndex changes whenever a topic does.
	TopicsIndex() uint64
	// Namespace has a revision that changes whenever its users or ACLs do.
	Namespace(name string) *metapb.Namespace
}

// Env is the world as of one step.
type Env struct {
	Now      time.Time
	Settings *settings.BrokerValues
	Topics   Catalog
	// GroupSettings takes a group's own settings into account.
	GroupSettings func(GroupID) *settings.Group
	// HoldsData reports whether a topic's retention waits for its subscriptions.
	HoldsData func(*metapb.Topic) bool
	// Describable tells which topics a user may describe, by ACLs no older than Topics. Nil allows all.
	Describable func(namespace string, who Subscriber) func(topic string) bool
}

// Ticket pairs a request with its reply. The zero Ticket is for inputs that
// are not requests.
type Ticket uint64

// Input is a request (such as Join, ConsumerHeartbeat or Commit) or an event
// (Start, Tick, Expire, DropTopics, Written).
type Input interface {
	run(s *step)
}

// Output is the work that a step leaves to the driver.
type Output struct {
	// Writes must reach the log in order, and each come back as a Written.
	Writes  []*Write
	Replies []Reply
	Notes   []Note
}

// Write is a record to append.
type Write struct {
	Record []byte
	group  *group // nil if the record concerns the whole shard
	then   func(s *step, refusal error)
}

// Reply answers a request. Beside Err, only the field for its kind is set.
type Reply struct {
	Ticket   Ticket
	Err      error
	Joined   Joined
	Synced   Synced
	Standing Standing
	Claimed  Claimed
	// Evicted has what an Evict has moved.
	Evicted []GroupCursor
	// Each has the outcome of every member of a Leave, or cursor of a Commit or DeleteCursors.
	Each []error
}

// Note is something that an operator will want to find in the log.
type Note struct {
	Group      GroupID
	Generation int32
	Event      string
	Reason     string
}

// step is one call of Step.
type step struct {
	*Machine
	Env
	ticket Ticket
	out    Output
}

// Step takes one input. A request's reply may come out of this step or a later one.
func (m *Machine) Step(env Env, ticket Ticket, in Input) Output {
	s := step{Machine: m, Env: env, ticket: ticket}
	if err := s.checkRoom(in); err != nil {
		s.answer(err)
		return s.out
	}
	in.run(&s)
	s.reweigh(in)
	return s.out
}

func (s *step) reply(r Reply) { s.out.Replies = append(s.out.Replies, r) }

// answer replies to the step's own request with an outcome and nothing more.
func (s *step) answer(err error) { s.reply(Reply{Ticket: s.ticket, Err: err}) }

func (s *step) note(g *group, event, reason string) {
	s.out.Notes = append(s.out.Notes, Note{Group: g.id, Generation: g.membership().epoch(), Event: event, Reason: reason})
}

// write emits a record. Then, if not nil, runs in the step that learns its fate.
func (s *step) write(g *group, r *grouppb.Record, then func(s *step, refusal error)) {
	var id GroupID
	if g != nil {
		id = g.id
		g.writes++
	}
	s.out.Writes = append(s.out.Writes, &Write{Record: encode(id, r), group: g, then: then})
}

// replyAfterWrites holds a reply until the step's records, if any, are settled.
func (s *step) replyAfterWrites(reply Reply) {
	if len(s.out.Writes) == 0 {
		s.reply(reply)
		return
	}
	last := s.out.Writes[len(s.out.Writes)-1]
	then := last.then
	last.then = func(s *step, refusal error) {
		if then != nil {
			then(s, refusal)
		}
		reply.Err = refusal
		s.reply(reply)
	}
}

// Start ends replay. It gives every stored member a full session in which to
// be heard from.
type Start struct {
	// Patience, unless nil, ends the matching of stored patterns. The groups' heartbeats then do the rest.
	Patience context.Context
}

func (in Start) run(s *step) {
	for _, g := range s.sortedGroups() {
		if g.storedConsumer != nil {
			s.resumeConsumer(cmp.Or(in.Patience, context.Background()), g)
		} else {
			s.resumeClassic(g)
		}
	}
}

// Written reports that a write was acknowledged and applied or, with a Refusal,
// that it certainly was not written. A refusal must be reported before any
// other request. After an unknown outcome the machine must be thrown away.
type Written struct {
	Write   *Write
	Refusal error
}

func (in Written) run(s *step) {
	w := in.Write
	if w.then != nil {
		w.then(s, in.Refusal)
	}
	if w.group != nil {
		w.group.writes--
		s.settle(w.group)
	}
}
