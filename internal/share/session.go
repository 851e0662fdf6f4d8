package share

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/quiremq/quire/internal/groupcoord"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/share/internal/window"
)

// The epochs with which a request opens and closes its session.
const (
	OpenEpoch  = 0
	CloseEpoch = -1
)

// ErrTopicDeleted refuses a fetch from a topic that existed when its session added it.
var ErrTopicDeleted = errors.New("the topic has been deleted")

// maxSessionPartitions bounds the partitions of a namespace's sessions together.
const maxSessionPartitions = 1 << 20

// Member names a session.
type Member struct {
	Group groupcoord.GroupID
	ID    string
}

// session is the partitions that a member fetches from this broker. Manager.mu guards it.
type session struct {
	epoch      int32
	partitions []partition.ID
	// strangers are the partitions whose topics were unknown when they were added.
	strangers map[partition.ID]bool
	// deliveredAt is when it last got records.
	deliveredAt time.Time
	ended       chan struct{}
	unwatch     func() bool
}

// visit is one request's view of its session.
type visit struct {
	*session
	// order has the partitions as they are to be served, and added those that are new to the session.
	order, added []partition.ID
}

// enter checks a request's epoch, and updates its session. That lasts no longer than the connection that opened it.
func (m *Manager) enter(connection context.Context, who Member, epoch int32, add, forget []partition.ID) (visit, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sessions[who]
	switch {
	case epoch == OpenEpoch:
		m.removeLocked(who)
		if !m.room.sessions.TryTake(who.Group.Namespace, 1) {
			return visit{}, ErrTooManySessions
		}
		s = &session{strangers: make(map[partition.ID]bool), ended: make(chan struct{})}
		s.unwatch = context.AfterFunc(connection, func() { m.leave(who, s, false) })
		m.sessions[who] = s
	case s == nil:
		return visit{}, ErrNoSession
	case epoch == CloseEpoch:
		return visit{session: s}, nil
	case epoch != s.epoch:
		return visit{}, ErrSessionEpoch
	}
	s.epoch = s.epoch%math.MaxInt32 + 1

	v := visit{session: s}
	if len(add)+len(forget) > 0 {
		updated, kept := updatedList(s.partitions, add, forget)
		v.added = updated[kept:]
		s.noteStrangers(m.cfg.Meta.View(), who.Group.Namespace, v.added, forget)
		if !m.room.sessionPartitions.TryTake(who.Group.Namespace, int64(len(updated)-len(s.partitions))) {
			m.removeLocked(who)
			return visit{}, ErrTooManySessions
		}
		s.partitions = updated
	}
	// Each request starts at another partition, so that none is starved.
	turn := int(epoch) % max(len(s.partitions), 1)
	v.order = slices.Concat(s.partitions[turn:], s.partitions[:turn])
	return v, nil
}

func (s *session) noteStrangers(view *raftmeta.View, namespace string, added, forgotten []partition.ID) {
	for _, id := range forgotten {
		delete(s.strangers, id)
	}
	for _, id := range added {
		if view.TopicIn(namespace, id.Topic) == nil {
			s.strangers[id] = true
		}
	}
}

// markDeleted tells the topics that have gone during a session from those that it never knew, as Kafka does.
func (m *Manager) markDeleted(s *session, outcomes []*Outcome) {
	for _, o := range outcomes {
		if !errors.Is(o.Err, ErrUnknownTopic) {
			continue
		}
		m.mu.Lock()
		if !s.strangers[o.Partition] {
			o.Err = ErrTopicDeleted
		}
		m.mu.Unlock()
	}
}

// updatedList also returns how many it has kept of those present. They come first.
func updatedList(present, add, forget []partition.ID) (updated []partition.ID, kept int) {
	skip := make(map[partition.ID]bool, len(present)+len(add))
	for _, id := range forget {
		skip[id] = true
	}
	for i, id := range slices.Concat(present, add) {
		if skip[id] {
			continue
		}
		if updated, skip[id] = append(updated, id), true; i < len(present) {
			kept++
		}
	}
	return updated, kept
}

func (m *Manager) removeLocked(who Member) {
	if s := m.sessions[who]; s != nil {
		s.unwatch()
		close(s.ended)
		m.room.sessions.Add(who.Group.Namespace, -1)
		m.room.sessionPartitions.Add(who.Group.Namespace, -int64(len(s.partitions)))
		delete(m.sessions, who)
	}
}

// leave ends a session, and releases the member's records. Under key_shared it does so
// only if the member has asked: one that has lost its connection may still be working on them.
func (m *Manager) leave(who Member, s *session, asked bool) {
	m.mu.Lock()
	present := m.sessions[who] == s
	if present {
		m.removeLocked(who)
	}
	m.mu.Unlock()
	for i := 0; present && i < len(s.partitions); i++ {
		d := m.existing(dispatcherKey{who.Group, s.partitions[i]})
		if d == nil {
			continue
		}
		// A dispatcher that has ended or is loading has no locks.
		_ = d.change(func(w *window.Window) {
			if delete(d.fetchedAt, who.ID); w.Holds(who.ID) && (asked || !w.Keyed()) {
				w.ReleaseAll(d.env(), who.ID)
				d.wakeLocked()
				pace.Nudge(d.due)
			}
		})
	}
}
