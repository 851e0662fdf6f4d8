package machine

import (
	"maps"
	"slices"
	"time"

	"github.com/quiremq/quire/internal/groupcoord/internal/grouppb"
)

// edit is what the present step has changed in a consumer group. The record is
// made from it, and if the log refuses that, it takes the group back.
type edit struct {
	header consumerHeader             // as it was before
	before map[string]*consumerMember // copies of the members touched; nil for those that are new
	// replaced is set if the group was classic, or did not exist, before.
	replaced *classic
	// downgrade is set if the group is to become classic.
	downgrade *downgrade
}

// flight is a consumer group's record on its way to the log, with the replies that wait for it.
type flight struct {
	replies []Reply
	landed  bool
}

// touch must precede any change to a member that is stored.
func (c *consumer) touch(id string) {
	if _, touched := c.edit.before[id]; touched {
		return
	}
	if c.edit.before == nil {
		c.edit.before = make(map[string]*consumerMember)
	}
	c.edit.before[id] = nil
	if m := c.members[id]; m != nil {
		c.edit.before[id] = new(*m)
	}
}

// endEdit makes the present state the one that the next record is a change to.
func (c *consumer) endEdit() edit {
	ended := c.edit
	c.edit = edit{header: c.consumerHeader}
	return ended
}

// saveConsumer writes what the step has changed, if anything, and holds the reply
// until the log has all that it could tell of. A reply without a ticket is dropped.
func (s *step) saveConsumer(g *group, reply Reply) {
	c := g.consumer
	if e := c.endEdit(); len(e.before) > 0 || e.header != c.consumerHeader {
		var record *grouppb.Record
		if e.downgrade != nil {
			record = s.downgrade(g, e.downgrade)
		} else {
			record = c.changeRecord(e.before)
		}
		previous, f := c.flight, &flight{}
		c.flight = f
		s.write(g, record, func(s *step, refusal error) {
			if refusal != nil {
				c.flight = previous
				s.undo(g, c, e)
			}
			for _, reply := range f.replies {
				reply.Err = refusal
				s.reply(reply)
			}
			*f = flight{landed: true}
		})
	}
	switch {
	case reply.Ticket == 0:
	case c.flight == nil || c.flight.landed:
		s.reply(reply)
	default:
		c.flight.replies = append(c.flight.replies, reply)
	}
}

// undo takes back the group's last edit.
func (s *step) undo(g *group, c *consumer, e edit) {
	if e.replaced != nil {
		g.consumer, g.classic = nil, *e.replaced
		return
	}
	g.consumer, g.classic = c, classic{}
	ids := slices.Collect(maps.Keys(e.before))
	for _, id := range ids {
		if m := c.members[id]; m != nil {
			c.remove(m)
		}
	}
	for _, id := range ids {
		if m := e.before[id]; m != nil {
			c.add(m)
			s.wakeAgain(g, &m.sessionEnd)
			s.wakeAgain(g, &m.deadline)
		}
	}
	c.consumerHeader = e.header
	c.endEdit()
}

// wakeAgain watches a deadline that has come back, and puts it off a little if it has passed.
func (s *step) wakeAgain(g *group, deadline *time.Time) {
	if s.passed(*deadline) {
		*deadline = s.Now.Add(retryDelay)
	}
	s.wakeBy(g, *deadline)
}
