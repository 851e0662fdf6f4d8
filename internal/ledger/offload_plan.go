package ledger

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/placement"
	"github.com/quiremq/quire/internal/ledger/internal/replication"
	"github.com/quiremq/quire/internal/ledger/internal/tier"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

const (
	// Unless a disk or an operator is waiting, uploads go at the rate that would clear
	// the backlog in uploadHorizon. That follows the writes, and spares them bursts.
	uploadHorizon   = 20 * time.Second
	leastUploadRate = 16 << 20

	// A bookie is short of room with less free than the tiered ledgers take, or than wantedRoom if that is less.
	wantedRoom = 4 << 30
	// leastRolledBytes is worth a rollover to make room.
	leastRolledBytes = 1 << 20
	// deletedDataLifetime bounds how long a deleted ledger stays in an object that others keep alive.
	deletedDataLifetime = 24 * time.Hour
)

type thinning struct{ some, most time.Time }

// offloadPlan is what one round finds to do.
type offloadPlan struct {
	view   *raftmeta.View
	now    time.Time
	limits OffloadLimits

	uploads   []tier.Candidate
	evictions []*metapb.Ledger
	rolls     []lastLedger
	stats     TierStats
	hurried   bool
	// doubted are the uploaded ledgers that the bookies cannot serve, and that their object may not either.
	doubted map[*metapb.Ledger]struct{}

	// These can move early, to make room.
	spare    []*metapb.Ledger
	held     []tier.Candidate
	rollable []sizedLedger
	// tieredBytes is what the tiered topics have on the bookies.
	tieredBytes int64

	thinnedBefore, thinned map[uint64]thinning
	missing, unreadable    map[uint64]bool
}

type sizedLedger struct {
	*metapb.Ledger
	bytes int64
}

func (o *offloader) plan(view *raftmeta.View, now time.Time) *offloadPlan {
	p := &offloadPlan{
		view: view, now: now, limits: o.cfg.Limits(), doubted: map[*metapb.Ledger]struct{}{},
		thinnedBefore: o.thinned, thinned: map[uint64]thinning{}, unreadable: o.repairs.troubled(),
	}
	o.mu.Lock()
	maps.DeleteFunc(o.missing, func(id uint64, _ bool) bool { return view.ObjectReleased(id) })
	p.missing = maps.Clone(o.missing)
	o.mu.Unlock()

	var chain tier.Chain
	var policy TierPolicy
	for record := range view.Chains() {
		if len(record.Ledgers) == 0 || !view.Owns(o.session, record) {
			continue
		}
		if chain.Topic == nil || chain.Topic.ID() != record.ID().Topic {
			chain.Topic = view.Topic(record.ID().Topic)
			policy = o.cfg.Policy(chain.Topic)
		}
		if chain.Topic.Namespace != raftmeta.SystemNamespace {
			o.describeChain(view, record, &chain)
			p.add(&chain, policy)
		}
	}
	o.thinned = p.thinned
	p.makeRoom(o.registered(view))
	return p
}

// describeChain fills in all but the topic.
func (o *offloader) describeChain(view *raftmeta.View, record *metapb.Chain, c *tier.Chain) {
	c.Ledgers, c.Open = c.Ledgers[:0], nil
	for _, id := range record.Ledgers {
		c.Ledgers = append(c.Ledgers, view.Ledger(id))
	}
	last := c.Ledgers[len(c.Ledgers)-1]
	if c.Movable = len(c.Ledgers) - 1; last.End != nil {
		return
	}
	if chain := o.held.chain(record.ID()); chain != nil {
		if state, ok := chain.writing(last.Id); ok && state.confirmed.Checkpoint != entry.None && state.confirmed.ID != entry.None {
			c.Open = replication.EndAt(state.confirmed, state.openedAt.UnixMilli())
			return
		}
	}
	// The last may turn out to have no checkpoint, and a takeover must not depend on the object store.
	c.Movable = max(c.Movable-1, 0)
}

func (p *offloadPlan) add(c *tier.Chain, policy TierPolicy) {
	candidate := func(l *metapb.Ledger) tier.Candidate {
		return tier.Candidate{Ledger: l, Namespace: c.Topic.Namespace, RetentionMs: policy.RetentionMs, Urgent: l.Offload != nil || l.Id < c.Topic.OffloadBefore}
	}
	local := c.Open.GetBytes()
	for i, l := range c.Ledgers {
		if !l.Evicted() {
			local += l.End.GetBytes()
		}
		if l.Offload == nil {
			continue
		}
		p.stats.RemoteBytes += l.End.Bytes
		if p.unreadable[l.Id] || l.Evicted() && p.missing[l.Offload.Object] {
			p.doubted[l] = struct{}{}
		}
		// One that an accepted loss has made the last cannot be placed until another follows it.
		if again := p.missing[l.Offload.Object] && !l.Evicted() || p.wastes(p.view.Object(l.Offload.Object)); again && i+1 < len(c.Ledgers) {
			p.uploads = append(p.uploads, candidate(l))
		}
	}
	if p.stats.LocalBytes += local; policy.Enabled {
		p.tieredBytes += local
	}

	work, last := policy.Review(*c, p.now.UnixMilli(), p.limits.Settle.Milliseconds()), c.Ledgers[len(c.Ledgers)-1]
	for _, l := range work.Upload {
		p.uploads, p.hurried = append(p.uploads, candidate(l)), p.hurried || l.Id < c.Topic.OffloadBefore
		p.stats.LagBytes, p.stats.Lag = p.stats.LagBytes+l.End.Bytes, max(p.stats.Lag, p.now.Sub(time.UnixMilli(l.End.ClosedAtMs)))
	}
	for _, l := range work.Held {
		p.held = append(p.held, candidate(l))
	}
	p.evictions = append(p.evictions, work.Evict...)
	p.spare = append(p.spare, work.Spare...)
	// Whether or not the topic is still tiered, the object is the better copy of these. Repair could not replace the bookies'.
	for _, l := range c.Ledgers {
		if p.unreadable[l.Id] && l.Offload != nil && !l.Evicted() && !policy.DeletesEvicted {
			p.evictions = append(p.evictions, l)
		}
	}
	if work.Roll || work.Close {
		p.rolls = append(p.rolls, lastLedger{last, work.Close})
	} else if work.LastBytes > 0 {
		p.rollable = append(p.rollable, sizedLedger{last, work.LastBytes})
	}
}

// wastes reports whether an object's remaining ledgers should move to another, so that it can be deleted.
func (p *offloadPlan) wastes(object *metapb.Object) bool {
	if object.LiveBytes == object.PlacedBytes {
		return false
	}
	since := p.thinnedBefore[object.Id]
	if since.some = cmp.Or(since.some, p.now); 2*object.LiveBytes < object.PlacedBytes {
		since.most = cmp.Or(since.most, p.now)
	}
	p.thinned[object.Id] = since
	return p.now.Sub(since.some) >= deletedDataLifetime || !since.most.IsZero() && p.now.Sub(since.most) >= p.limits.Settle
}

// makeRoom moves ledgers early, oldest first, from the bookies that are short of room. To read from the store is better than to refuse writes.
func (p *offloadPlan) makeRoom(bookies placement.Cluster) {
	var short []entry.BookieID
	var lacking int64
	least := int64(leastRolledBytes)
	for _, b := range bookies {
		wants := min(p.tieredBytes, wantedRoom) - b.FreeBytes
		if b.Fitness == placement.Full {
			wants, least = max(wants, p.tieredBytes/4), 1
		} else if b.FreeBytes == 0 {
			continue // It has yet to answer a ping, as just after a start.
		}
		if wants > 0 && b.Fitness != placement.Unwritable {
			short, lacking = append(short, b.ID), max(lacking, wants)
		}
	}
	if len(short) == 0 {
		return
	}
	// frees reports whether a ledger is needed to make room, and counts it as gone.
	frees := func(l *metapb.Ledger, bytes int64) bool {
		needed := lacking > 0 && slices.ContainsFunc(short, l.Names)
		if needed {
			lacking -= bytes
		}
		return needed
	}
	for _, l := range p.evictions {
		frees(l, l.End.Bytes)
	}
	slices.SortFunc(p.spare, func(a, b *metapb.Ledger) int { return cmp.Compare(a.End.ClosedAtMs, b.End.ClosedAtMs) })
	for _, l := range p.spare {
		if frees(l, l.End.Bytes) {
			p.evictions = append(p.evictions, l)
		}
	}
	for i := range p.uploads {
		if c := &p.uploads[i]; c.Ledger.Offload == nil && slices.ContainsFunc(short, c.Ledger.Names) {
			c.Urgent, p.hurried, lacking = true, true, lacking-c.Ledger.End.Bytes
		}
	}
	for _, c := range p.held {
		if c.Urgent = true; frees(c.Ledger, c.Ledger.End.Bytes) {
			p.uploads, p.hurried = append(p.uploads, c), true
		}
	}
	slices.SortFunc(p.rollable, func(a, b sizedLedger) int { return cmp.Compare(b.bytes, a.bytes) })
	for _, l := range p.rollable {
		if l.bytes >= least && frees(l.Ledger, l.bytes) {
			p.rolls = append(p.rolls, lastLedger{Ledger: l.Ledger})
		}
	}
}

// rate returns the uploads' in bytes a second, or 0 for no limit.
func (p *offloadPlan) rate() int64 {
	most := p.limits.BytesPerSecond
	if p.hurried {
		return most
	}
	paced := max(p.stats.LagBytes/int64(uploadHorizon.Seconds()), leastUploadRate)
	return min(paced, cmp.Or(most, paced))
}
