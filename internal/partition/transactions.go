package partition

import (
	"slices"
	"sync/atomic"
)

const (
	// maxLedgerAborts bounds the aborted index of a ledger, and so a checkpoint:
	// the ledger rolls over when it has that many.
	maxLedgerAborts = 8192
	// maxOpenTransactions leaves producers that can be evicted.
	maxOpenTransactions = maxProducers / 2

	noOffset int64 = -1
)

// transactions is what a partition knows of them beside its producers' state.
type transactions struct {
	// unstable are those that are open or whose marker is not confirmed yet, by first offset.
	unstable []unstableTransaction
	aborted  abortedIndex
	// crowded asks for a rollover. It is read without the chain's lock.
	crowded atomic.Bool
}

type unstableTransaction struct {
	first, marker int64 // marker is noOffset while it is open
}

func (t *transactions) begin(first int64) {
	t.unstable = append(t.unstable, unstableTransaction{first: first, marker: noOffset})
}

// end notes a marker that has its offset. The transaction stays unstable until it is settled.
func (t *transactions) end(producerID, first, marker int64, commit bool) {
	t.unstable[slices.IndexFunc(t.unstable, func(u unstableTransaction) bool { return u.first == first })].marker = marker
	if commit {
		return
	}
	t.aborted.list = append(t.aborted.list, Aborted{ProducerID: producerID, First: first, Marker: marker, stable: t.stable(marker + 1)})
	t.aborted.quietFrom = marker + 1
	t.crowded.Store(len(t.aborted.list) >= maxLedgerAborts)
}

// settle forgets the transactions whose markers lie before a confirmed end.
func (t *transactions) settle(end int64) {
	t.unstable = slices.DeleteFunc(t.unstable, func(u unstableTransaction) bool { return u.decidedBy(end) })
	if len(t.unstable) == 0 {
		t.unstable = nil
	}
}

func (u unstableTransaction) decidedBy(end int64) bool { return u.marker != noOffset && u.marker < end }

// stable returns the last stable offset of the log up to end.
func (t *transactions) stable(end int64) int64 {
	for _, u := range t.unstable {
		if !u.decidedBy(end) {
			return min(u.first, end)
		}
	}
	return end
}

// enterLedger leaves the aborts before a ledger to the ledgers that hold them.
func (t *transactions) enterLedger(first int64) {
	t.aborted.anchor(first)
	if first > t.aborted.since {
		t.aborted.list, t.aborted.since = nil, first
		t.crowded.Store(false)
	}
}
