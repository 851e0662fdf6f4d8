package partition

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/protocol/batch"
)

const (
	// refusalLifeMs outlasts the requests that a client has already sent behind a failed one.
	refusalLifeMs = 60_000
	// maxRefusals bounds each of the two generations.
	maxRefusals = 1 << 14
)

// Destination is where a client sent a batch. It has the topic's id. If the client's
// namespace has no such topic, it has that namespace, and the id or the name that was sent.
type Destination struct {
	TopicID         metapb.TopicID
	Namespace, Name string
	Index           int32
}

// NoteRefusal tells of a batch that was refused before it reached a partition,
// as when this broker had yet to learn that it is the owner. Only its header is read.
func (m *Manager) NoteRefusal(to Destination, b batch.Batch) {
	m.refusals.note(to, b, time.Now().UnixMilli())
}

func (p *Partition) destination() Destination {
	return Destination{TopicID: p.id.Topic, Index: p.id.Index}
}

// checkRefusals decides on the batch of a producer with no state.
func (p *Partition) checkRefusals(b batch.Batch, alias *metapb.Alias, nowMs int64) error {
	// The topic or its alias may have been refused while it was still unknown here.
	topic := p.config.Load().record
	byName := Destination{Namespace: topic.GetNamespace(), Name: topic.GetName(), Index: p.id.Index}
	if alias != nil {
		byName.Namespace, byName.Name = alias.Namespace, alias.Name
	}
	byID := Destination{TopicID: p.id.Topic, Namespace: byName.Namespace, Index: p.id.Index}
	for _, to := range [...]Destination{p.destination(), byName, byID} {
		if err := p.refusals.check(to, b, nowMs); err != nil {
			return err
		}
	}
	return nil
}

// refusals remembers batches that failed and will be retried. A producer with
// no state may start at any sequence, so without this its second batch could
// overtake a first that met a full disk, and the first would be refused for good.
//
// It is the broker's, because a refusal may come before the partition is
// known or owned, and must outlive a reload or a new epoch.
type refusals struct {
	// held spares every batch the lock while nothing is remembered.
	held atomic.Bool

	mu sync.Mutex
	// The older generation is dropped when the newer is full, or as old as a refusal gets.
	newer, older map[sender]refusal
	newerSinceMs int64
}

type sender struct {
	to         Destination
	producerID int64
}

type refusal struct {
	epoch    int16
	sequence int32
	atMs     int64
}

// precedes reports whether the refused batch must be written before b.
func (r refusal) precedes(b batch.Batch, nowMs int64) bool {
	return r.epoch == b.ProducerEpoch() && r.sequence < b.BaseSequence() && nowMs-r.atMs <= refusalLifeMs
}

func (rs *refusals) note(to Destination, b batch.Batch, nowMs int64) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	key := sender{to, b.ProducerID()}
	if earlier, ok := rs.findLocked(key); ok && earlier.precedes(b, nowMs) {
		return
	}
	if rs.ageLocked(nowMs); rs.newer == nil {
		rs.newer = make(map[sender]refusal)
	}
	rs.newer[key] = refusal{epoch: b.ProducerEpoch(), sequence: b.BaseSequence(), atMs: nowMs}
	rs.held.Store(true)
}

// check refuses a batch that would overtake, and otherwise forgets its producer's refusal.
func (rs *refusals) check(to Destination, b batch.Batch, nowMs int64) error {
	if !rs.held.Load() {
		return nil
	}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	key := sender{to, b.ProducerID()}
	if r, ok := rs.findLocked(key); ok && r.precedes(b, nowMs) {
		return outOfOrder(b.BaseSequence(), r.sequence)
	}
	rs.forgetLocked(key, nowMs)
	return nil
}

func (rs *refusals) forget(to Destination, producerID, nowMs int64) {
	if rs.held.Load() {
		rs.mu.Lock()
		defer rs.mu.Unlock()
		rs.forgetLocked(sender{to, producerID}, nowMs)
	}
}

func (rs *refusals) findLocked(key sender) (refusal, bool) {
	r, ok := rs.newer[key]
	if !ok {
		r, ok = rs.older[key]
	}
	return r, ok
}

func (rs *refusals) forgetLocked(key sender, nowMs int64) {
	delete(rs.newer, key)
	delete(rs.older, key)
	if rs.ageLocked(nowMs); len(rs.newer)+len(rs.older) == 0 {
		rs.newer, rs.older = nil, nil
		rs.held.Store(false)
	}
}

func (rs *refusals) ageLocked(nowMs int64) {
	if len(rs.newer) >= maxRefusals || nowMs-rs.newerSinceMs > refusalLifeMs {
		rs.newer, rs.older, rs.newerSinceMs = nil, rs.newer, nowMs
	}
}
