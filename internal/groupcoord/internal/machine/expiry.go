package machine

import (
	"cmp"
	"fmt"

	"github.com/quiremq/quire/internal/groupcoord/internal/grouppb"
	"github.com/quiremq/quire/internal/metapb"
)

// Expire removes the cursors whose retention has run out, and the empty groups
// that are left with none. As in Kafka, share groups stay, unless their
// namespace has been deleted. What the log refuses waits for the next Expire.
type Expire struct{}

func (Expire) run(s *step) {
	for _, g := range s.sortedGroups() {
		switch {
		case g.stored == nil || g.classic.unsaved:
		case g.id.Incarnation != s.Topics.Namespace(g.id.Namespace).GetIncarnation():
			if g.membership().empty() { // Nobody can reach it, so its members' sessions end.
				s.note(g, "group expiring", "its namespace has been deleted")
				s.write(g, groupRemoved(false), nil)
			}
		case !g.isShare():
			s.expire(g)
		}
	}
}

func (s *step) expire(g *group) {
	inUse, idleSinceMs := g.membership().usage()
	nowMs, retentionMs := s.Now.UnixMilli(), s.Settings.OffsetsRetention.Milliseconds()
	needed := func(topic *metapb.Topic) bool {
		known := s.Topics.TopicIn(g.id.Namespace, topic.ID())
		return known != nil && inUse(known.Name) || topic.Namespace == g.id.Namespace && s.HoldsData(topic)
	}
	kept, expired := 0, 0
	packs := g.packCursors(func(p Partition, c storedCursor) bool {
		deadlineMs := c.expiresAtMs
		if deadlineMs == 0 {
			deadlineMs = cmp.Or(idleSinceMs, c.committedAtMs) + retentionMs
		}
		// A share that is withdrawn may come back, so its cursors wait out their time.
		if topic := s.Topics.Topic(p.Topic); topic != nil && (nowMs < deadlineMs || g.pending.has(p) || needed(topic)) {
			kept++
			return false
		}
		expired++
		return true
	})
	for _, topics := range packs {
		s.write(g, cursorsExpired(topics), nil)
	}
	if expired > 0 {
		s.note(g, "cursors expiring", fmt.Sprintf("%d of %d are past their retention", expired, expired+kept))
	}
	if kept == 0 && len(g.pending) == 0 && g.membership().empty() {
		s.note(g, "group expiring", "it has no members and no cursors")
		s.write(g, groupRemoved(true), nil)
	}
}

func cursorsExpired(topics []*grouppb.TopicCursors) *grouppb.Record {
	return &grouppb.Record{Change: &grouppb.Record_CursorsExpired{CursorsExpired: &grouppb.CursorsExpired{Topics: topics}}}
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
