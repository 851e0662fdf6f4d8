// Package catalog keeps the index true to the log: it applies each synced group,
// at start-up and while running alike, and counts what each file still holds.
//
// Invariants:
//   - Only synced groups are applied, in the log's order.
//   - The newest copy of an entry replaces any other.
//   - A file's Items is exactly the number of runs and notes that point to it,
//     in memory and after every batch of the index.
//
// All methods are safe for concurrent use. After an error the index is frozen.
package catalog

import (
	"maps"
	"slices"
	"sync"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/decide"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/index"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logfile"
)

// Catalog is the index and its summary in memory.
type Catalog struct {
	index.Index

	mu       sync.Mutex
	contents index.Contents
	// changedFiles are the files that the open batch must store.
	changedFiles map[uint32]struct{}
}

// load reads the summary from the index.
func load(idx index.Index) (*Catalog, error) {
	contents, err := idx.Load()
	return &Catalog{Index: idx, contents: contents, changedFiles: map[uint32]struct{}{}}, err
}

// Progress returns how much of the log has been applied.
func (c *Catalog) Progress() index.Progress {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.contents.Progress
}

// Ledger returns a ledger's state and damage.
func (c *Catalog) Ledger(id uint64) (index.Ledger, *decide.Damage) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l, _ := c.ledger(id)
	return l, c.contents.Damage[id]
}

func (c *Catalog) ledger(id uint64) (l index.Ledger, known bool) {
	if l, known = c.contents.Ledgers[id]; !known {
		l.Last, l.LAC = entry.None, entry.None
	}
	return l, known
}

// EachLedger visits all ledgers with the catalog locked.
func (c *Catalog) EachLedger(visit func(id uint64, l index.Ledger, damaged bool)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, l := range c.contents.Ledgers {
		visit(id, l, c.contents.Damage[id] != nil)
	}
}

// File returns a file that is part of the log.
func (c *Catalog) File(number uint32) (decide.File, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f, ok := c.contents.Files[number]
	return f, ok
}

// Files returns the numbers of the log's files, in order.
func (c *Catalog) Files() []uint32 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.contents.Files))
}

// Sealed returns the files that may be cleaned, in no order: all but that of
// the last group, and those that are evidence of damage.
func (c *Catalog) Sealed() []decide.File {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sealed()
}

func (c *Catalog) sealed() []decide.File {
	kept := map[uint32]bool{c.contents.Progress.File: true}
	for _, damage := range c.contents.Damage {
		for _, evidence := range damage.Files {
			kept[evidence] = true
		}
	}
	files := make([]decide.File, 0, len(c.contents.Files))
	for number, f := range c.contents.Files {
		if !kept[number] {
			files = append(files, f)
		}
	}
	return files
}

// adopt enters a file that holds nothing needed, so that a sweep removes it.
func (c *Catalog) adopt(number uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, known := c.contents.Files[number]; !known {
		c.contents.Files[number] = decide.File{Number: number}
	}
}

// MarkDamaged records that a read found an entry damaged, and reports whether that is news.
func (c *Catalog) MarkDamaged(id uint64, entryID int64, file uint32) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	span := decide.Span{First: entryID, Last: entryID}
	l, known := c.ledger(id)
	if !known || c.contents.Damage[id].Touches(span) {
		return false, nil
	}
	c.contents.Damage[id] = c.contents.Damage[id].With(span, file)
	batch := c.NewBatch(false)
	batch.PutLedger(id, l, c.contents.Damage[id])
	return true, c.commit(batch)
}

// weight estimates the bytes that the entries of a run would take if rewritten.
func weight(run index.Run) int64 {
	return int64(run.Bytes)*(run.Last-run.First+1)/(run.Records.Last-run.Records.First+1) + logfile.ItemOverhead
}

// count adds items, and the bytes that they weigh, to a file. Both may be negative.
func (c *Catalog) count(number uint32, items, bytes int64) {
	f := c.contents.Files[number]
	f.Number = number
	f.Items += items
	f.Live += bytes
	c.contents.Files[number], c.changedFiles[number] = f, struct{}{}
}

func (c *Catalog) commit(batch index.Batch) error {
	for number := range c.changedFiles {
		batch.PutFile(c.contents.Files[number])
	}
	clear(c.changedFiles)
	err := batch.Commit(c.contents.Progress)
	if err != nil {
		c.Freeze(err)
	}
	return err
}
