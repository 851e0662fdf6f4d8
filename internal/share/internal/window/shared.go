package window

import (
	"math"
	"slices"

	"github.com/quiremq/quire/internal/subpb"
)

// Demand is what a member asks for.
type Demand struct {
	Member string
	// Records may be exceeded to reach the end of a batch or a lot, unless Strict is set.
	Records int64
	Strict  bool
	// LotSize is about how many records the member wants to acknowledge together.
	LotSize int64
}

// Grant is records that a member has acquired.
type Grant struct {
	First, Last int64
	Deliveries  int32
}

// Batch is the offsets that a record batch spans.
type Batch struct {
	First, Last int64
	// Void is set if none of its records is for the subscription.
	Void bool
}

// limit returns how many records a demand gets, and whether any may be new.
func (w *Window) limit(env Env, d Demand) (records int64, fresh bool) {
	if room := env.MaxLocks - (w.end - w.start); room > 0 {
		return min(d.Records, room), true
	}
	return d.Records, false
}

// Wanted returns the offsets that a shared subscription must read to serve a demand, if the log has them.
func (w *Window) Wanted(env Env, d Demand) (first, last int64, ok bool) {
	left, fresh := w.limit(env, d)
	first = w.end
	var reached lot
	for r := range w.open.All() {
		if r.Value.State != available {
			continue
		}
		if left <= 0 && (d.Strict || r.Value.lot != reached) {
			break
		}
		first, last, reached, ok = min(first, r.First), r.Last, r.Value.lot, true
		left -= r.Len()
	}
	if fresh && left > 0 {
		return first, w.end + left - 1, true
	}
	return first, last, ok
}

// Acquire hands out records of the batches that a read from an offset has found.
func (w *Window) Acquire(env Env, d Demand, from int64, batches []Batch) (grants []Grant) {
	w.PassOver(from, batches[0].First-1)
	w.end = max(w.end, batches[0].First)
	left, fresh := w.limit(env, d)
	first, last := batches[0].First, batches[len(batches)-1].Last
	grants, left = w.acquireLots(env, d, first, min(last, w.end-1), left)
	if first = w.end; !fresh || left <= 0 || first > last {
		return grants
	}
	w.addLots(d, batches, left)
	for _, b := range batches {
		if b.Void {
			w.PassOver(b.First, min(b.Last, w.end-1))
		}
	}
	more, _ := w.acquireLots(env, d, first, w.end-1, left)
	return append(grants, more...)
}

// addLots moves the end over that many records, and on to the end of a batch.
func (w *Window) addLots(d Demand, batches []Batch, records int64) {
	last := min(w.end+records-1, batches[len(batches)-1].Last)
	for _, b := range batches {
		if b.First > last {
			break
		}
		if !d.Strict && b.First-w.end >= max(d.LotSize, 1) {
			w.addLot(w.end, b.First-1)
			w.end = b.First
		}
		last = max(last, b.Last)
	}
	w.addLot(w.end, last)
	w.end = last + 1
}

func (w *Window) addLot(first, last int64) {
	w.set(first, last, standing{lot: lot{first, last - first + 1}})
}

// acquireLots returns how many more records may follow.
func (w *Window) acquireLots(env Env, d Demand, first, last, left int64) (grants []Grant, _ int64) {
	ready := w.openRuns(first, last, func(s standing) bool { return s.State == available })
	for len(ready) > 0 && left > 0 {
		n := 1
		for n < len(ready) && ready[n].Value.lot == ready[0].Value.lot {
			n++
		}
		failing := slices.ContainsFunc(ready[:n], func(r run) bool { return r.Value.Deliveries >= suspectFrom(env) })
		if failing && len(grants) > 0 {
			return grants, 0
		}
		quota := int64(math.MaxInt64)
		if d.Strict {
			quota = left
		}
		for _, g := range shareOf(env, ready[:n], quota) {
			grants, left = append(grants, w.acquire(env, d.Member, g)), left-g.Len()
		}
		if failing {
			return grants, 0
		}
		ready = ready[n:]
	}
	return grants, left
}

// suspectFrom is the number of deliveries after which a lot is halved with each further one, as in Kafka.
// A record that kills its consumers then takes no others with it to the limit.
func suspectFrom(env Env) int32 { return max(2, (env.DeliveryLimit+1)/2) }

// isLastChance reports whether a record's next delivery is its last, which it makes alone.
func isLastChance(env Env, s standing) bool {
	return env.DeliveryLimit > 2 && s.Deliveries == env.DeliveryLimit-1
}

// shareOf returns what one delivery takes of a lot's available runs.
func shareOf(env Env, ready []run, quota int64) (share []run) {
	taken, halved := int64(0), false
	for _, r := range ready {
		switch excess := r.Value.Deliveries - suspectFrom(env); {
		case isLastChance(env, r.Value):
			quota = 1
		case excess >= 0 && !halved:
			// As in Kafka, the half does not count if the records before have already filled it.
			if half := max(1, r.Value.lot.size>>(excess+1)); taken < half {
				quota = min(quota, half)
			}
			halved = true
		}
		if taken >= quota {
			break
		}
		r.Last = r.First + min(r.Len(), quota-taken) - 1
		share, taken = append(share, r), taken+r.Len()
	}
	return share
}

func (w *Window) acquire(env Env, member string, r run) Grant {
	r.Value.Mark = subpb.Mark{State: acquired, Deliveries: r.Value.Deliveries + 1, Holder: member, LockEndsAtMs: lockEnd(env)}
	w.set(r.First, r.Last, r.Value)
	return Grant{r.First, r.Last, r.Value.Deliveries}
}

func lockEnd(env Env) int64 { return env.NowMs + env.LockDuration.Milliseconds() }
