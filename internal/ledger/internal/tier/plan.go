package tier

import (
	"cmp"
	"slices"

	"github.com/quiremq/quire/internal/metapb"
)

const (
	// A ledger of aloneBytes gets an object of its own. Smaller ones wait until they have as much together.
	aloneBytes = 16 << 20
	// maxPackLedgers keeps a commit's command small.
	maxPackLedgers = 4096
)

// Policy says when a topic's ledgers move. Times are in milliseconds, and a limit of -1 is none.
type Policy struct {
	// Enabled allows eviction, and Uploads the uploads.
	Enabled, Uploads bool
	// DeletesEvicted says that to evict a ledger is to delete it.
	DeletesEvicted bool
	// A ledger is uploaded once it is LagMs old, or LagBytes follow it, or it is due for eviction.
	LagMs, LagBytes int64
	// A ledger is evicted once it is older than LocalMs, or LocalBytes follow it on the bookies.
	LocalMs, LocalBytes int64
	// RetentionMs lets ledgers share objects with those that will go at about the same time.
	RetentionMs int64
}

// Chain is a chain as its owner sees it at one moment.
type Chain struct {
	Topic *metapb.Topic
	// Ledgers are in order. The first Movable lie before the one with the newest checkpoint.
	Ledgers []*metapb.Ledger
	Movable int
	// Open describes the last ledger so far, if this broker is writing it. Its ClosedAtMs is when it was opened.
	Open *metapb.LedgerEnd
}

// Work is what a chain's policy asks for now.
type Work struct {
	Upload, Evict []*metapb.Ledger
	// Spare are uploaded, and Held are not yet due for that. They can go early to make room.
	Spare, Held []*metapb.Ledger
	// Roll asks for a new last ledger, so that the present one can move. Close asks only for its end.
	Roll, Close bool
	// LastBytes is what a roll would let move.
	LastBytes int64
}

// newestMs dates a ledger. A timestamp in the future must not keep it on the disks.
func newestMs(end *metapb.LedgerEnd) int64 {
	if end.MaxTime < 0 {
		return end.ClosedAtMs
	}
	return min(end.MaxTime, end.ClosedAtMs)
}

func reached(value, limit int64) bool { return limit >= 0 && value >= limit }

// Review decides for one chain. A ledger that is being written is not rolled for its age before it is youngestMs old.
func (p Policy) Review(c Chain, nowMs, youngestMs int64) (w Work) {
	if !p.Enabled || len(c.Ledgers) == 0 {
		return w
	}
	following := c.Open.GetBytes()
	for _, l := range c.Ledgers {
		if !l.Evicted() {
			following += l.End.GetBytes()
		}
	}
	// As with Kafka's segments, none leaves the disks for its age before those ahead of it.
	inTurn := true
	for _, l := range c.Ledgers[:c.Movable] {
		if l.Evicted() {
			continue
		}
		following -= l.End.Bytes
		age := nowMs - newestMs(l.End)
		inTurn = inTurn && (reached(age, p.LocalMs) || reached(following, p.LocalBytes))
		leaves := inTurn || l.Id < c.Topic.EvictBefore
		switch {
		case l.Offload != nil && leaves:
			w.Evict = append(w.Evict, l)
		case l.Offload != nil:
			w.Spare = append(w.Spare, l)
		case !p.Uploads:
		case leaves || l.Id < c.Topic.OffloadBefore || reached(age, p.LagMs) || reached(following, p.LagBytes):
			w.Upload = append(w.Upload, l)
		default:
			w.Held = append(w.Held, l)
		}
	}
	if p.Uploads {
		p.reviewLast(c, &w, inTurn, nowMs, youngestMs)
	}
	return w
}

// reviewLast sees to it that the records of an idle partition move too.
func (p Policy) reviewLast(c Chain, w *Work, inTurn bool, nowMs, youngestMs int64) {
	last := c.Ledgers[len(c.Ledgers)-1]
	end, forced := cmp.Or(last.End, c.Open), last.Id < c.Topic.OffloadBefore
	switch {
	case end == nil: // It is being opened or recovered.
	case end.Bytes == 0:
		// Only once it is closed does the metadata show that it has nothing to upload.
		w.Close = forced && last.End == nil
	default:
		newest := newestMs(end)
		if last.End == nil && end.MaxTime >= 0 && end.MaxTime <= nowMs {
			newest = end.MaxTime
		}
		w.LastBytes = end.Bytes
		w.Roll = forced || inTurn && reached(nowMs-newest, p.LocalMs) && nowMs-end.ClosedAtMs >= youngestMs
	}
}

// Candidate is a ledger that is to be uploaded, for the first time or again.
type Candidate struct {
	Ledger    *metapb.Ledger
	Namespace string
	// RetentionMs is its policy's.
	RetentionMs int64
	// Urgent is set if it should wait for no others.
	Urgent bool
}

// Pack groups ledgers into objects, the most pressing first. Namespaces share none. Small ledgers
// that fill no object are left out, until one of them is urgent or was closed before a time.
func Pack(candidates []Candidate, closedBeforeMs int64) (packs [][]Candidate) {
	slices.SortFunc(candidates, func(a, b Candidate) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.RetentionMs, b.RetentionMs),
			slices.Compare(a.Ledger.TopicId, b.Ledger.TopicId), cmp.Compare(a.Ledger.Index, b.Ledger.Index), cmp.Compare(a.Ledger.Id, b.Ledger.Id))
	})
	var pack []Candidate
	var bytes int64
	due := false
	for i, c := range candidates {
		if c.Ledger.End.Bytes >= aloneBytes {
			packs = append(packs, []Candidate{c})
		} else {
			pack, bytes, due = append(pack, c), bytes+c.Ledger.End.Bytes, due || c.Urgent || c.Ledger.End.ClosedAtMs <= closedBeforeMs
		}
		full := bytes >= aloneBytes || len(pack) == maxPackLedgers
		if full || i+1 == len(candidates) || candidates[i+1].Namespace != c.Namespace {
			if full || due {
				packs = append(packs, pack)
			}
			pack, bytes, due = nil, 0, false
		}
	}
	// A first upload frees a disk, and so goes before one that only moves a ledger to another object.
	rank := func(pack []Candidate) (again uint64, closedAtMs int64) {
		return min(pack[0].Ledger.Offload.GetObject(), 1), pack[0].Ledger.End.ClosedAtMs
	}
	slices.SortStableFunc(packs, func(a, b []Candidate) int {
		againA, closedA := rank(a)
		againB, closedB := rank(b)
		return cmp.Or(cmp.Compare(againA, againB), cmp.Compare(closedA, closedB))
	})
	return packs
}
