package machine

import (
	"errors"
	"fmt"

	"github.com/quiremq/quire/internal/fair"
)

// freePending is how many transactions may have a cursor pending in a partition without asking for room.
const freePending = 2

// ErrNoRoom refuses a request that would add to what is at its limit. Nothing that is there is touched.
var ErrNoRoom = errors.New("--memory allows the namespace no more on this broker")

var (
	errStoredFull  = fmt.Errorf("too many groups and committed offsets: %w", ErrNoRoom)
	errMembersFull = fmt.Errorf("too many members, or too large ones: %w", ErrNoRoom)
)

// Room is the memory that a node's shards share, by namespace. Members count apart from groups and
// their cursors, so that however many of those there are, each group can go on. The zero Room has no limits.
type Room struct {
	Stored, Members *fair.Pool
}

// Within has an empty machine count against room, until Vacate. A replay is counted, and never refused.
func (m *Machine) Within(room Room) *Machine {
	m.room = room
	return m
}

// Vacate is the last call.
func (m *Machine) Vacate() {
	for _, g := range m.groups {
		m.setWeight(g, weight{})
	}
}

// checkRoom comes before a step.
func (s *step) checkRoom(input Input) error {
	var id GroupID
	var more weight
	switch in := input.(type) {
	case Commit:
		id, more.stored = in.Group, s.cursorsGrowth(in.Group, in.Cursors, false)
	case TransactionalCommit:
		id, more.stored = in.Group, s.cursorsGrowth(in.Group, in.Cursors, true)
	case Seek:
		id, more.stored = in.Group, s.cursorsGrowth(in.Group, in.Cursors, false)
	case Join:
		id, more = in.Group, s.joinGrowth(&in)
	case Sync:
		id, more.members = in.Group, s.syncGrowth(&in)
	case ConsumerHeartbeat:
		id, more = in.Group, s.heartbeatGrowth(&in)
	case ShareHeartbeat:
		id, more = in.Group, s.shareGrowth(&in)
	}
	var err error
	switch {
	case !s.room.Stored.Fits(id.Namespace, int64(more.stored)):
		err = errStoredFull
	case !s.room.Members.Fits(id.Namespace, int64(more.members)):
		err = errMembersFull
	default:
		return nil
	}
	// Most of these replies have no room for a reason.
	id.Name = id.Name[:min(len(id.Name), maxIDPrefixBytes)]
	s.out.Notes = append(s.out.Notes, Note{Group: id, Event: "request refused", Reason: err.Error()})
	return err
}

// groupOrNew returns a blank group, and the weight of making it, if there is none.
func (s *step) groupOrNew(id GroupID) (g *group, growth int) {
	if g := s.groups[id]; g != nil {
		return g, 0
	}
	return &group{}, groupWeight + len(id.Name)
}

func (s *step) cursorsGrowth(id GroupID, cursors []PartitionCursor, pending bool) int {
	g, growth := s.groupOrNew(id)
	for i := range cursors {
		c := &cursors[i]
		growth += c.weigh()
		old, known := g.subscriptions[c.Partition.Topic][c.Partition.Index]
		if known && (!pending || len(g.pending[c.Partition.Topic][c.Partition.Index]) < freePending) {
			growth -= min(old.weigh(), c.weigh())
		}
	}
	return growth
}

func (s *step) joinGrowth(in *Join) (more weight) {
	g, growth := s.groupOrNew(in.Group)
	more.stored = growth + 2*max(len(in.ProtocolType)-len(g.classic.protocolType)-freeMetadataBytes, 0)
	more.members = classicWeight(in.Member, in.Client, in.Protocols)
	known := g.classic.byID[in.Member.MemberID]
	if in.Member.InstanceID != nil {
		known = g.classic.byInstance[*in.Member.InstanceID]
	}
	if known != nil {
		// A rejoin's metadata differs a little, as it has what the member owns.
		more.members -= classicWeight(known.Identity, known.client, known.protocols) + 2*max(len(known.assignment), freeAssignmentBytes)
	} else if m := g.consumerMember(in.Member); m != nil {
		more.members -= m.weigh(m.id) + assignedWeight*len(m.held)
	}
	return more
}

// syncGrowth lets a group deal out again as much as its stored generation has. The live
// members lack what those who left had, and lose all when a rebalance starts over.
func (s *step) syncGrowth(in *Sync) int {
	g := s.groups[in.Group]
	if g == nil || len(in.Assignments) == 0 {
		return 0
	}
	var overLive, overStored int
	for _, m := range g.classic.members {
		assignment := in.Assignments[m.MemberID]
		overLive += assignmentWeight(assignment) - assignmentWeight(m.assignment)
		overStored += len(assignment)
	}
	for _, m := range g.stored.GetMembers() {
		overStored -= len(m.Assignment)
	}
	return min(overLive, overStored)
}

func (s *step) heartbeatGrowth(in *ConsumerHeartbeat) (more weight) {
	g, growth := s.groupOrNew(in.Group)
	m := g.consumerMember(in.Member)
	switch {
	case m == nil && in.Epoch == JoinEpoch:
		joining := in.updated(profile{})
		return weight{stored: growth, members: joining.weigh(in.Member.MemberID)}
	case m == nil || in.Epoch < JoinEpoch:
		return more
	case in.Topics == nil && in.Pattern == nil && in.Rack == nil && in.Member.InstanceID == nil && in.Client == m.client:
		return more
	}
	next := in.updated(m.profile)
	if more.members = next.weigh(m.id) - m.weigh(m.id); !next.sameSubscription(&m.profile) {
		// What it will be assigned is not known yet.
		more.members = max(more.members, 1)
	}
	return more
}

func (s *step) shareGrowth(in *ShareHeartbeat) weight {
	more := s.heartbeatGrowth(&ConsumerHeartbeat{
		Group: in.Group, Member: Identity{MemberID: in.MemberID}, Epoch: in.Epoch, Client: in.Client, Rack: in.Rack, Topics: in.Topics,
	})
	if more.members == 0 {
		return more
	}
	g, _ := s.groupOrNew(in.Group)
	for _, name := range distinct(in.Topics) {
		if topic := s.Topics.TopicByName(in.Group.Namespace, name); topic != nil && g.subscriptions[topic.ID()] == nil {
			more.stored += subscriptionWeight + cursorWeight*int(topic.Partitions)
		}
	}
	return more
}

// consumerMember returns the member that a request speaks for or takes the place of, if any.
func (g *group) consumerMember(who Identity) *consumerMember {
	if g.consumer == nil {
		return nil
	}
	if m := g.consumer.instance(who.InstanceID); m != nil {
		return m
	}
	return g.consumer.members[who.MemberID]
}
