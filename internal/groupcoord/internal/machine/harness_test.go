package machine

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"iter"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/settings"
)

const (
	sessionTimeout   = 10 * time.Second
	rebalanceTimeout = time.Minute
	retention        = time.Hour
)

var (
	billing  = GroupID{Namespace: "public/default", Name: "billing"}
	orders   = metapb.TopicID{1}
	refunds  = metapb.TopicID{2}
	errBusy  = errors.New("the log is busy")
	outsider = peer{generation: -1}
)

// catalog has topics of four partitions, unless the name ends in "/" and another number.
type catalog map[metapb.TopicID]string

func (c catalog) TopicIn(_ string, id metapb.TopicID) *metapb.Topic { return c.Topic(id) }

func (catalog) Namespace(string) *metapb.Namespace { return nil }

func (c catalog) Topic(id metapb.TopicID) *metapb.Topic {
	entry, ok := c[id]
	if !ok {
		return nil
	}
	name, size, _ := strings.Cut(entry, "/")
	partitions, _ := strconv.Atoi(cmp.Or(size, "4"))
	return &metapb.Topic{Namespace: billing.Namespace, Id: id[:], Name: name, Partitions: int32(partitions)}
}

func (c catalog) TopicByName(namespace, name string) *metapb.Topic {
	for topic := range c.Topics(namespace) {
		if topic.Name == name {
			return topic
		}
	}
	return nil
}

func (c catalog) Topics(string) iter.Seq[*metapb.Topic] {
	return func(yield func(*metapb.Topic) bool) {
		for _, id := range sortedTopics(c) {
			if !yield(c.Topic(id)) {
				return
			}
		}
	}
}

func (c catalog) TopicsIndex() (index uint64) {
	for id, entry := range c {
		index += uint64(crc32.ChecksumIEEE(append(id[:], entry...)))
	}
	return index
}

// world drives a machine with a manual clock and a log in memory.
type world struct {
	t             *testing.T
	m             *Machine
	now           time.Time
	settings      settings.BrokerValues
	groupSettings settings.Group
	topics        catalog
	holdsData     bool
	// adjust, if set, has the last word on each step's Env.
	adjust func(*Env)

	log      [][]byte
	inFlight []*Write
	// holding leaves writes in flight until ack; refusing turns them away.
	holding, refusing bool

	nonces  int
	tickets Ticket
	replies map[Ticket]Reply
}

func newWorld(t *testing.T) *world {
	w := &world{
		t:       t,
		now:     time.UnixMilli(1_800_000_000_000),
		topics:  catalog{orders: "orders", refunds: "refunds"},
		replies: make(map[Ticket]Reply),
		settings: settings.BrokerValues{
			GroupMinSessionTimeout: time.Second,
			GroupMaxSessionTimeout: 1000 * time.Hour,
			GroupMaxSize:           100,
			OffsetsRetention:       retention,
			OffsetMetadataMaxBytes: 4096,
			ConsumerGroupMaxSize:   1000,
			ConsumerAssignors:      []string{"uniform", "range"},
			ShareGroupMaxSize:      10,
			ConsumerUpgrade:        true,
			ConsumerDowngrade:      true,
		},
		groupSettings: settings.Group{ConsumerSessionTimeout: sessionTimeout, ShareSessionTimeout: sessionTimeout, ConsumerHeartbeatInterval: time.Second},
	}
	w.restart()
	return w
}

func (w *world) replay(records [][]byte) *Machine {
	w.t.Helper()
	m := New(func() string { w.nonces++; return strconv.Itoa(w.nonces) })
	for _, record := range records {
		if err := m.Apply(record); err != nil {
			w.t.Fatalf("replay: %v", err)
		}
	}
	return m
}

// restart loses the live state and whatever is in flight.
func (w *world) restart() {
	w.m, w.inFlight = w.replay(w.log), nil
	w.event(Start{})
}

func snapshotOf(m *Machine) (records [][]byte) {
	m.Snapshot(func(record []byte) { records = append(records, record) })
	return records
}

func (w *world) env() Env {
	groupSettings := func(GroupID) *settings.Group { return &w.groupSettings }
	env := Env{Now: w.now, Settings: &w.settings, Topics: w.topics, GroupSettings: groupSettings, HoldsData: func(*metapb.Topic) bool { return w.holdsData }}
	if w.adjust != nil {
		w.adjust(&env)
	}
	return env
}

func (w *world) step(ticket Ticket, in Input) {
	if heartbeat, ok := in.(ConsumerHeartbeat); ok && heartbeat.Matches == nil {
		heartbeat.Matches = w.dueMatches(heartbeat)
		in = heartbeat
	}
	out := w.m.Step(w.env(), ticket, in)
	for _, r := range out.Replies {
		if _, twice := w.replies[r.Ticket]; twice || r.Ticket == 0 {
			w.t.Fatalf("an unasked-for reply: %+v", r)
		}
		w.replies[r.Ticket] = r
	}
	for _, write := range out.Writes {
		if w.refusing {
			w.step(0, Written{Write: write, Refusal: errBusy})
		} else {
			w.inFlight = append(w.inFlight, write)
		}
	}
	if !w.holding {
		w.ack()
	}
}

func (w *world) dueMatches(in ConsumerHeartbeat) []*Match {
	topics := w.env().Topics
	due := w.m.DueMatches(&in, topics)
	for _, m := range due {
		if err := m.Run(w.t.Context(), topics, in.Group.Namespace); err != nil {
			w.t.Fatal(err)
		}
	}
	return due
}

func (w *world) event(in Input) { w.step(0, in) }

func (w *world) ask(in Input) Ticket {
	w.tickets++
	ticket := w.tickets
	w.step(ticket, in)
	return ticket
}

func (w *world) applyOne() *Write {
	write := w.inFlight[0]
	w.inFlight, w.log = w.inFlight[1:], append(w.log, write.Record)
	if err := w.m.Apply(write.Record); err != nil {
		w.t.Fatalf("apply: %v", err)
	}
	return write
}

func (w *world) ack() {
	for len(w.inFlight) > 0 {
		w.event(Written{Write: w.applyOne()})
	}
}

// advance moves the clock, and ticks only when the machine has asked to be.
func (w *world) advance(d time.Duration) {
	end := w.now.Add(d)
	for at := w.m.NextAlarm(); !at.IsZero() && !at.After(end); at = w.m.NextAlarm() {
		if at.After(w.now) {
			w.now = at
		}
		w.event(Tick{})
	}
	w.now = end
}

// got returns the reply, which must have come and have that error.
func (w *world) got(ticket Ticket, want error) Reply {
	w.t.Helper()
	r, ok := w.replies[ticket]
	if !ok {
		w.t.Fatalf("no reply yet; want one with error %v", want)
	}
	if !errors.Is(r.Err, want) {
		w.t.Fatalf("reply has error %v, want %v", r.Err, want)
	}
	return r
}

func (w *world) parked(ticket Ticket) {
	w.t.Helper()
	if r, ok := w.replies[ticket]; ok {
		w.t.Fatalf("answered with %+v, want it held", r)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s is %+v, want %+v", what, got, want)
	}
}

// peer is what a client remembers of its membership.
type peer struct {
	Identity
	generation int32
}

func static(instance string) peer { return peer{Identity: Identity{InstanceID: &instance}} }

func (p peer) join() Join {
	return Join{
		Group: billing, Member: p.Identity, Client: Client{ID: "app", Host: "/127.0.0.1"},
		SessionTimeout: sessionTimeout, RebalanceTimeout: rebalanceTimeout,
		ProtocolType: "consumer", Protocols: []Protocol{{Name: "range", Metadata: subscribedTo("orders")}},
	}
}

func (p peer) sync(assignments map[string][]byte) Sync {
	return Sync{Group: billing, Member: p.Identity, Generation: p.generation, Assignments: assignments}
}

func (p peer) heartbeat() Heartbeat {
	return Heartbeat{Group: billing, Member: p.Identity, Generation: p.generation}
}

func (p peer) leave() Leave { return Leave{Group: billing, Members: []Leaver{{Identity: p.Identity}}} }

func (p peer) commit(topic metapb.TopicID, offset int64) Commit {
	return Commit{Group: billing, Member: p.Identity, Generation: p.generation,
		Cursors: []PartitionCursor{{Partition: Partition{Topic: topic}, Cursor: Cursor{Offset: offset}}}}
}

// joined has p learn from the reply to its join.
func (w *world) joined(p *peer, ticket Ticket) Joined {
	w.t.Helper()
	joined := w.got(ticket, nil).Joined
	p.MemberID, p.generation = joined.MemberID, joined.Generation
	return joined
}

// gather brings the peers to the end of the joins, the first as leader.
func (w *world) gather(peers ...*peer) {
	w.t.Helper()
	w.joined(peers[0], w.ask(peers[0].join()))
	tickets := make([]Ticket, len(peers))
	for i := len(peers) - 1; i >= 0; i-- {
		tickets[i] = w.ask(peers[i].join())
	}
	for i, p := range peers {
		w.joined(p, tickets[i])
	}
}

// form makes a stable group in which peer i consumes partition i of orders.
func (w *world) form(peers ...*peer) {
	w.t.Helper()
	w.gather(peers...)
	assignments := make(map[string][]byte)
	for i, p := range peers {
		assignments[p.MemberID] = assigned("orders", int32(i))
	}
	for _, p := range peers {
		w.got(w.ask(p.sync(assignments)), nil)
	}
}

// stayAlive advances the clock with the peers sending heartbeats.
func (w *world) stayAlive(d time.Duration, peers ...*peer) {
	for ; d > 0; d -= sessionTimeout / 2 {
		for _, p := range peers {
			w.ask(p.heartbeat())
		}
		w.advance(min(d, sessionTimeout/2))
	}
}

func (w *world) wantGroup(state State, peers ...*peer) {
	w.t.Helper()
	d, err := w.m.Describe(billing)
	if err != nil {
		w.t.Fatal(err)
	}
	var got, want []string
	for _, m := range d.Members {
		got = append(got, m.MemberID)
	}
	for _, p := range peers {
		want = append(want, p.MemberID)
	}
	slices.Sort(got)
	slices.Sort(want)
	equal(w.t, "the state", d.State, state)
	equal(w.t, "the members", got, want)
}

// active returns the consumer of each partition of orders, as an operator is shown it.
func (w *world) active() map[int32]string {
	w.t.Helper()
	d, err := w.m.Overview(w.env(), billing, true)
	if err != nil {
		w.t.Fatal(err)
	}
	active := make(map[int32]string)
	for _, sub := range d.Subscriptions {
		if metapb.TopicID(sub.TopicId) != orders {
			continue
		}
		for _, c := range sub.Consumers {
			for _, index := range c.Partitions {
				if other, taken := active[index]; taken {
					w.t.Fatalf("both %s and %s consume partition %d", other, c.MemberId, index)
				}
				active[index] = string(c.MemberId)
			}
		}
	}
	return active
}

func (w *world) wantNoGroup() {
	w.t.Helper()
	if d, err := w.m.Describe(billing); !errors.Is(err, ErrGroupNotFound) {
		w.t.Fatalf("the group is %+v, want none", d)
	}
}

func (w *world) wantOffset(topic metapb.TopicID, want int64) {
	w.t.Helper()
	equal(w.t, "the offset", w.m.Cursors(billing, []Partition{{Topic: topic}})[0].Offset, want)
}

func (w *world) wantAssignment(ticket Ticket, want []byte) {
	w.t.Helper()
	if got := w.got(ticket, nil).Synced.Assignment; !bytes.Equal(got, want) {
		w.t.Fatalf("the assignment is %q, want %q", got, want)
	}
}

func appendTopic(b []byte, topic string) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(topic))), topic...)
}

func subscribedTo(topic string) []byte { return appendTopic([]byte{0, 0, 0, 0, 0, 1}, topic) }

func assigned(topic string, partitions ...int32) []byte {
	b := binary.BigEndian.AppendUint32(subscribedTo(topic), uint32(len(partitions)))
	for _, p := range partitions {
		b = binary.BigEndian.AppendUint32(b, uint32(p))
	}
	return b
}
