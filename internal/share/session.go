package share

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/quiremq/quire/groupcoord"
	"github.com/quiremq/quire/internal/partition"
	"github.com/quiremq/quire/internal/share/internal/window"
)

// The epochs with which a request opens and closes its session.
const (
	OpenEpoch  = 0
	CloseEpoch = -1
)

// maxSessionPartitions bounds the partitions of all sessions together.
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
	// deliveredAt is when it last got records.
	deliveredAt time.Time
	ended       chan struct{}
	unwatch     func() bool
}

// enter checks a request's epoch, and returns its session with the partitions in the order in which to serve them.
// A session lasts no longer than the connection that opened it.
func (m *Manager) enter(connection context.Context, who Member, epoch int32, add, forget []partition.ID) (*session, []partition.ID, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	s := m.sessions[who]
	switch {
	case epoch == OpenEpoch:
		m.removeLocked(who)
		if len(m.sessions) >= m.cfg.Settings.Values().ShareSessions {
			return nil, nil, ErrTooManySessions
		}
		s = &session{ended: make(chan struct{})}
		s.unwatch = context.AfterFunc(connection, func() { m.leave(who, s, false) })
		m.sessions[who] = s
	case s == nil:
		return nil, nil, ErrNoSession
	case epoch == CloseEpoch:
		return s, nil, nil
	case epoch != s.epoch:
		return nil, nil, ErrSessionEpoch
	}
	s.epoch = s.epoch%math.MaxInt32 + 1

	if len(add)+len(forget) > 0 {
		updated := updatedList(s.partitions, add, forget)
		m.sessionPartitions += len(updated) - len(s.partitions)
		if s.partitions = updated; m.sessionPartitions > maxSessionPartitions {
			m.removeLocked(who)
			return nil, nil, ErrTooManySessions
		}
	}
	// Each request starts at another partition, so that none is starved.
	turn := int(epoch) % max(len(s.partitions), 1)
	return s, slices.Concat(s.partitions[turn:], s.partitions[:turn]), nil
}

func updatedList(present, add, forget []partition.ID) (updated []partition.ID) {
	skip := make(map[partition.ID]bool, len(present)+len(add))
	for _, id := range forget {
		skip[id] = true
	}
	for _, id := range slices.Concat(present, add) {
		if !skip[id] {
			updated, skip[id] = append(updated, id), true
		}
	}
	return updated
}

func (m *Manager) removeLocked(who Member) {
	if s := m.sessions[who]; s != nil {
		s.unwatch()
		close(s.ended)
		m.sessionPartitions -= len(s.partitions)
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
				nudge(d.due)
			}
		})
	}
}
