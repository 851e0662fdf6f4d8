package machine

import (
	"maps"
	"slices"

	"github.com/quiremq/quire/internal/groupcoord/internal/grouppb"
	"github.com/quiremq/quire/internal/metapb"
)

// appendCursor adds a cursor to a record's list. Neighbours share their topic's id.
func appendCursor(topics []*grouppb.TopicCursors, p Partition, c storedCursor) []*grouppb.TopicCursors {
	if len(topics) == 0 || metapb.TopicID(topics[len(topics)-1].TopicId) != p.Topic {
		topics = append(topics, &grouppb.TopicCursors{TopicId: slices.Clone(p.Topic[:])})
	}
	last := topics[len(topics)-1]
	last.Cursors = append(last.Cursors, &grouppb.Cursor{
		Partition:      p.Index,
		Offset:         c.Offset,
		LeaderEpoch:    c.LeaderEpoch,
		Metadata:       []byte(c.Metadata),
		CommittedAtMs:  c.committedAtMs,
		ExpiresAtMs:    c.expiresAtMs,
		EvictedTo:      c.evicted.to,
		EvictedRecords: c.evicted.records,
	})
	return topics
}

func decodeCursor(c *grouppb.Cursor) storedCursor {
	return storedCursor{
		Cursor:        Cursor{Offset: c.Offset, LeaderEpoch: c.LeaderEpoch, Metadata: string(c.Metadata)},
		committedAtMs: c.CommittedAtMs,
		expiresAtMs:   c.ExpiresAtMs,
		evicted:       evictions{to: c.EvictedTo, records: c.EvictedRecords},
	}
}

// packCursors returns the cursors that pass the filter, a record's worth to an element.
func (g *group) packCursors(filter func(Partition, storedCursor) bool) [][]*grouppb.TopicCursors {
	var packs [][]*grouppb.TopicCursors
	room := 0
	for _, topic := range sortedTopics(g.subscriptions) {
		sub := g.subscriptions[topic]
		for _, index := range slices.Sorted(maps.Keys(sub)) {
			partition, c := Partition{Topic: topic, Index: index}, sub[index]
			if !filter(partition, c) {
				continue
			}
			if room <= 0 {
				packs, room = append(packs, nil), recordBytes
			}
			room -= cursorBytes + len(c.Metadata)
			last := &packs[len(packs)-1]
			*last = appendCursor(*last, partition, c)
		}
	}
	return packs
}
