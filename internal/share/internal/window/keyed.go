package window

import (
	"github.com/tidwall/btree"
)

// Record is one that a key_shared subscription must deliver.
type Record struct {
	Offset int64
	// Key is a hash, which is 0 only for no key. Two keys that share one merely wait for each other.
	Key uint64
}

// keyIndex orders the records that have been scanned. It follows from the log, and is never stored.
type keyIndex struct {
	// heads has, by offset, each key's oldest record that is still wanted, and all those without a key.
	heads btree.Map[int64, uint64]
	// ready are the heads that are not in flight.
	ready btree.Set[int64]
	// behind has an entry for each key with a head: the offsets that wait for it.
	behind map[uint64][]int64
}

func newKeyIndex() *keyIndex { return &keyIndex{behind: make(map[uint64][]int64)} }

// horizon is the last offset that may be delivered.
func (w *Window) horizon(env Env) int64 { return w.start + env.Lookahead }

// NeedsScan reports whether records from End on should be scanned before a demand is served.
func (w *Window) NeedsScan(env Env, d Demand) bool {
	return w.end <= w.horizon(env) && w.locks < env.MaxLocks && int64(w.keys.ready.Len()) < min(d.Records, env.MaxLocks)
}

// Scan takes in the records that a read has found from one offset up to another. The other offsets have none.
func (w *Window) Scan(from, to int64, records []Record) {
	next := max(from, w.end)
	for _, r := range records {
		if r.Offset < next {
			continue
		}
		w.scanGap(next, r.Offset-1)
		next = r.Offset + 1
		if waiting, busy := w.keys.behind[r.Key]; busy {
			w.keys.behind[r.Key] = append(waiting, r.Offset)
		} else {
			w.promote(r.Key, []int64{r.Offset})
		}
	}
	w.scanGap(next, to-1)
	w.end = max(w.end, to)
}

// scanGap takes a record that an earlier owner has delivered, and that has since been removed, as one with no key.
func (w *Window) scanGap(first, last int64) {
	if first > last {
		return
	}
	w.PassOver(first, last)
	for _, r := range w.openRuns(first, last, isAcquired) {
		for offset := r.First; offset <= r.Last; offset++ {
			w.promote(0, []int64{offset})
		}
	}
}

// promote makes the first of a key's offsets that is still wanted its head.
func (w *Window) promote(key uint64, offsets []int64) {
	delete(w.keys.behind, key)
	for i, offset := range offsets {
		state, wanted := w.stateOf(offset)
		if !wanted {
			continue
		}
		if w.keys.heads.Set(offset, key); state.State == available {
			w.keys.ready.Insert(offset)
		}
		if key != 0 {
			w.keys.behind[key] = offsets[i+1:]
		}
		return
	}
}

// stateOf reports false for a record that no consumer will see again.
func (w *Window) stateOf(offset int64) (_ standing, wanted bool) {
	if _, finished := w.done.At(offset); finished || offset < w.start {
		return standing{}, false
	}
	s, _ := w.open.At(offset)
	return s, s.State == available || s.State == acquired
}

// followKeys brings the heads among offsets into line with their new state.
func (w *Window) followKeys(first, last int64) {
	var heads []Record
	w.keys.heads.Ascend(first, func(offset int64, key uint64) bool {
		if offset <= last {
			heads = append(heads, Record{offset, key})
		}
		return offset < last
	})
	for _, head := range heads {
		w.keys.heads.Delete(head.Offset)
		w.keys.ready.Delete(head.Offset)
		if _, wanted := w.stateOf(head.Offset); wanted {
			w.keys.heads.Set(head.Offset, head.Key)
			if s, _ := w.open.At(head.Offset); s.State == available {
				w.keys.ready.Insert(head.Offset)
			}
		} else {
			w.promote(head.Key, w.keys.behind[head.Key])
		}
	}
}

// leastShare is what a member may take, however many others have yet to fetch.
const leastShare = 16

// Ready returns the offsets that a member should get, oldest first. It may hold its fair
// share among those that are present or expected, or the first to ask would take all keys.
func (w *Window) Ready(env Env, d Demand, present, expected int) (offsets []int64) {
	among := func(members int) int64 { return (int64(w.keys.ready.Len())+w.locks-1)/int64(max(members, 1)) + 1 }
	share := min(among(present), max(among(expected), leastShare))
	most := min(d.Records, max(share-w.held[d.Member], 1), env.MaxLocks-w.locks)
	w.keys.ready.Scan(func(offset int64) bool {
		s, _ := w.open.At(offset)
		alone := isLastChance(env, s)
		if int64(len(offsets)) >= most || offset > w.horizon(env) || alone && len(offsets) > 0 {
			return false
		}
		offsets = append(offsets, offset)
		return !alone
	})
	return offsets
}

// AcquireReady hands out those of the offsets that are still ready.
func (w *Window) AcquireReady(env Env, member string, offsets []int64) (grants []Grant) {
	for _, offset := range offsets {
		if !w.keys.ready.Contains(offset) {
			continue
		}
		s, _ := w.open.At(offset)
		g := w.acquire(env, member, run{First: offset, Last: offset, Value: s})
		if n := len(grants) - 1; n >= 0 && grants[n].Last+1 == offset && grants[n].Deliveries == g.Deliveries {
			grants[n].Last = offset
		} else {
			grants = append(grants, g)
		}
	}
	return grants
}

// Blocked reports whether records before an offset wait for acknowledgements.
func (w *Window) Blocked(env Env, logEnd int64) bool {
	if w.Keyed() {
		return w.end < logEnd || w.end-w.start > w.open.Offsets()+w.done.Offsets()
	}
	return w.end < logEnd && w.end-w.start >= env.MaxLocks
}
