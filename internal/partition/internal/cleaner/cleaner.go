// Package cleaner decides what compaction keeps, and when it runs. It has no
// goroutine or clock, and reaches storage only through Log.
//
// Invariants:
//   - A record goes only if its transaction was aborted, it has no key, a later
//     committed record has its key, or it is a tombstone past its delete horizon.
//   - Ledgers are replaced oldest first. So wherever a pass is cut short, a
//     tombstone has a horizon only if the older records of its key are gone, and
//     a marker only if the records of its transaction are.
//   - A ledger that is written holds no aborted record.
//   - Memory does not grow with the number of keys.
package cleaner

import (
	"context"

	"github.com/quiremq/quire/internal/protocol/batch"
	"github.com/quiremq/quire/internal/settings"
)

// Ledger is a closed ledger in which every transaction is decided.
type Ledger struct {
	// First and End delimit its offsets.
	First, End int64
	Bytes      int64
	// NewestMs is its largest timestamp, or if it has none the time of its last write.
	NewestMs int64
}

// Partition is a partition at one moment.
type Partition struct {
	Topic *settings.Topic
	NowMs int64
	// Ledgers may be replaced. They are in order, and the first holds Start.
	Ledgers []Ledger
	Start   int64
	Progress
}

// Progress is what one pass leaves to the next.
type Progress struct {
	// Clean is an offset before which no key occurs twice.
	Clean int64
	// RevisitMs is when a pass is due although nothing has been written, or 0.
	RevisitMs int64
}

// Log is the storage behind a Partition.
type Log interface {
	// Scan visits, in order, the batches that have offsets from from up to, but
	// without, to, until visit fails. A batch is valid during the call.
	Scan(ctx context.Context, from, to int64, visit func(b batch.Batch, aborted bool) error) error
	// LatestStart returns the first offset now. Ledgers that end there or before may be gone.
	LatestStart() int64
	// Draft starts a replacement for ledgers, from the one at that index on, and discards any other.
	Draft(ctx context.Context, first int) (Draft, error)
}

// Draft is a ledger in the making. One that is not swapped has no effect.
type Draft interface {
	Append(ctx context.Context, b batch.Batch) error
	// Swap puts the draft in the place of so many ledgers.
	Swap(ctx context.Context, ledgers int) error
}

// FirstDirty returns the offset at which the next pass starts to note keys.
func (p *Partition) FirstDirty() int64 { return max(p.Clean, p.Start) }

// cleanable returns the ledgers before the first dirty one that min.compaction.lag.ms protects.
func (p *Partition) cleanable() []Ledger {
	lag := p.Topic.MinCompactionLagMs
	for i, l := range p.Ledgers {
		if lag > 0 && l.End > max(l.First, p.FirstDirty()) && p.NowMs-l.NewestMs < lag {
			return p.Ledgers[:i]
		}
	}
	return p.Ledgers
}

// Due reports whether a pass should run, and the share of the cleanable bytes
// that is dirty. With overdue, a dirty record is past max.compaction.lag.ms.
func (p *Partition) Due(overdue bool) (dirtyRatio float64, due bool) {
	var dirty, all float64
	var unseen bool // A pass that was cut short can leave dirty ledgers without a byte.
	for _, l := range p.cleanable() {
		all += float64(l.Bytes)
		if from := max(l.First, p.FirstDirty()); from < l.End {
			dirty += float64(l.Bytes) * float64(l.End-from) / float64(l.End-l.First)
			unseen = true
		}
	}
	if dirty > 0 {
		dirtyRatio = dirty / all
	}
	revisit := p.RevisitMs != 0 && p.RevisitMs <= p.NowMs
	return dirtyRatio, dirtyRatio > p.Topic.MinCleanableDirtyRatio || overdue && unseen || revisit
}
