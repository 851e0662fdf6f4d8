package machine

import (
	"iter"
	"maps"
	"slices"

	"github.com/quiremq/quire/internal/groupcoord/internal/grouppb"
	"github.com/quiremq/quire/internal/runs"
	"github.com/quiremq/quire/internal/subpb"
)

// rangesInRecord cuts a snapshot's records to about recordBytes.
const rangesInRecord = 4096

// beyond is what a share group's cursor has besides its offset. The partition's
// owner decides it all, and bounds it: the coordinator only keeps it.
type beyond struct {
	marks      runs.Map[subpb.Mark]
	ownerEpoch int32
	// token is 0 while nobody has a claim.
	token, serial uint64
}

// Claim makes a partition's owner the only one who may change a share group's cursor there.
type Claim struct {
	Group      GroupID
	Partition  Partition
	OwnerEpoch int32
	Token      uint64
}

// Claimed answers a Claim.
type Claimed struct {
	Keyed    bool
	Progress *subpb.Progress
	// Members is how many have been assigned the partition. It is given only with Keyed.
	Members int32
}

// asClaimed takes a cursor that is claimed.
func (g *group) asClaimed(p Partition, progress *subpb.Progress) Claimed {
	c := Claimed{Keyed: g.storedConsumer.header.Keyed, Progress: progress}
	if c.Keyed && g.consumer != nil {
		for _, m := range g.consumer.members {
			if _, assigned := m.grantOf(p); assigned {
				c.Members++
			}
		}
	}
	return c
}

func (in Claim) run(s *step) {
	g, topic := s.groups[in.Group], s.Topics.TopicIn(in.Group.Namespace, in.Partition.Topic)
	switch {
	case g == nil:
		s.answer(ErrGroupNotFound)
		return
	case !g.isShare():
		s.answer(errNotShareGroup)
		return
	case topic == nil || g.subscriptions[in.Partition.Topic] == nil && !g.consumer.interest.includes(topic.Name):
		s.answer(ErrNotSubscribed)
		return
	}
	reply := Reply{Ticket: s.ticket}
	s.write(g, cursorClaimed(in.Partition, in.OwnerEpoch, in.Token), func(s *step, refusal error) {
		c, err := g.claimed(in.Partition, in.Token)
		if reply.Err = err; refusal != nil {
			reply.Err = refusal
		} else if err == nil {
			reply.Claimed = g.asClaimed(in.Partition, subpb.ProgressOf(c.Offset, &c.beyond.marks))
		}
		s.reply(reply)
	})
}

// StoreProgress stores a change under a claim. It is safe to repeat, however late. The
// reply is CheckClaim's.
type StoreProgress struct {
	Group         GroupID
	Partition     Partition
	Token, Serial uint64
	Change        *subpb.Progress
}

func (in StoreProgress) run(s *step) {
	g := s.groups[in.Group]
	if _, err := g.claimed(in.Partition, in.Token); err != nil {
		s.answer(err)
		return
	}
	reply := Reply{Ticket: s.ticket}
	s.write(g, cursorProgressed(in.Partition, in.Token, in.Serial, in.Change), func(s *step, refusal error) {
		if reply.Err = refusal; refusal == nil {
			reply.Claimed, reply.Err = s.CheckClaim(in.Group, in.Partition, in.Token)
		}
		s.reply(reply)
	})
}

// CheckClaim returns a cursor, without its ranges, if the claim still holds.
func (m *Machine) CheckClaim(id GroupID, p Partition, token uint64) (Claimed, error) {
	c, err := m.groups[id].claimed(p, token)
	if err != nil {
		return Claimed{}, err
	}
	return m.groups[id].asClaimed(p, &subpb.Progress{Start: c.Offset}), nil
}

// claimed takes a group that may be nil.
func (g *group) claimed(p Partition, token uint64) (storedCursor, error) {
	if g != nil && token != 0 {
		if c := g.subscriptions[p.Topic][p.Index]; c.beyond != nil && c.beyond.token == token {
			return c, nil
		}
	}
	return storedCursor{}, ErrUnclaimed
}

func (g *group) voidClaims() {
	for _, sub := range g.subscriptions {
		for _, c := range sub {
			if c.beyond != nil {
				c.beyond.token = 0
			}
		}
	}
}

func cursorClaimed(p Partition, ownerEpoch int32, token uint64) *grouppb.Record {
	return &grouppb.Record{Change: &grouppb.Record_CursorClaimed{CursorClaimed: &grouppb.CursorClaimed{
		TopicId: p.Topic[:], Partition: p.Index, OwnerEpoch: ownerEpoch, Token: token,
	}}}
}

func cursorProgressed(p Partition, token, serial uint64, change *subpb.Progress) *grouppb.Record {
	return &grouppb.Record{Change: &grouppb.Record_CursorProgressed{CursorProgressed: &grouppb.CursorProgressed{
		TopicId: p.Topic[:], Partition: p.Index, Token: token, Serial: serial, Change: change,
	}}}
}

func (m *Machine) applyCursorClaimed(g *group, change *grouppb.CursorClaimed) error {
	topic, err := topicID(change.TopicId)
	if err != nil || !g.storedAsShare() {
		return err
	}
	m.open(g, topic, change.Partition)
	c := g.subscriptions[topic][change.Partition]
	if c.beyond == nil {
		c.beyond = new(beyond)
		g.subscriptions[topic][change.Partition] = c
	}
	// A claim that is repeated must not let old changes count again.
	if b := c.beyond; change.OwnerEpoch > b.ownerEpoch || change.OwnerEpoch == b.ownerEpoch && change.Token != b.token {
		b.ownerEpoch, b.token, b.serial = change.OwnerEpoch, change.Token, 0
	}
	return nil
}

func applyCursorProgressed(g *group, change *grouppb.CursorProgressed) error {
	topic, err := topicID(change.TopicId)
	if err != nil || g == nil {
		return err
	}
	c := g.subscriptions[topic][change.Partition]
	if c.beyond == nil || c.beyond.token != change.Token || c.beyond.serial > change.Serial {
		return nil
	}
	c.beyond.serial = change.Serial
	for _, r := range change.Change.GetRanges() {
		c.beyond.marks.Set(r.First, r.Last, r.Mark())
	}
	g.subscriptions[topic][change.Partition] = c.movedUpTo(change.Change.GetStart())
	return nil
}

// movedUpTo never moves a cursor back, and passes over what is done with.
func (c storedCursor) movedUpTo(offset int64) storedCursor {
	if c.Offset = max(c.Offset, offset); c.beyond != nil {
		if r, ok := c.beyond.marks.From(c.Offset); ok && r.First <= c.Offset && r.Value.State == subpb.State_DONE {
			c.Offset = r.Last + 1
		}
		c.beyond.marks.Clear(0, c.Offset-1)
	}
	return c
}

func doneIn(marks iter.Seq[runs.Run[subpb.Mark]]) (records int64) {
	for r := range marks {
		if r.Value.State == subpb.State_DONE {
			records += r.Len()
		}
	}
	return records
}

func (g *group) snapshotClaims(emit func(record []byte)) {
	if !g.storedAsShare() {
		return
	}
	for _, topic := range sortedTopics(g.subscriptions) {
		sub := g.subscriptions[topic]
		for _, index := range slices.Sorted(maps.Keys(sub)) {
			c, p := sub[index], Partition{Topic: topic, Index: index}
			if c.beyond == nil {
				continue
			}
			emit(encode(g.id, cursorClaimed(p, c.beyond.ownerEpoch, c.beyond.token)))
			for ranges, first := subpb.ProgressOf(c.Offset, &c.beyond.marks).Ranges, true; first || len(ranges) > 0; first = false {
				n := min(len(ranges), rangesInRecord)
				emit(encode(g.id, cursorProgressed(p, c.beyond.token, c.beyond.serial, &subpb.Progress{Start: c.Offset, Ranges: ranges[:n]})))
				ranges = ranges[n:]
			}
		}
	}
}
