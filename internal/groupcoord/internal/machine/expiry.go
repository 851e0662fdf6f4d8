package machine

import (
	"cmp"
	"fmt"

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

// DropTopics removes the subscriptions to topics that the catalog lacks. The
// catalog must be at least as new as any that a commit was checked against.
type DropTopics struct{}

func (DropTopics) run(s *step) {
	gone := make(map[metapb.TopicID]struct{})
	for topic := range s.subscribers {
		if s.Topics.Topic(topic) == nil {
			gone[topic] = struct{}{}
		}
	}
	for _, topic := range sortedTopics(gone) {
		s.write(nil, topicDropped(topic), nil)
	}
}
