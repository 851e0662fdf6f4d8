package catalog

import (
	"slices"

	"github.com/quiremq/quire/internal/ledger/bookie/internal/logfile"
)

const (
	// maxSingleDeletes is the most runs of a ledger that are deleted one by one.
	maxSingleDeletes = 128
	// dropBatchLedgers bounds how long a drop keeps groups from being applied.
	dropBatchLedgers = 128
)

// remains is what a ledger leaves in the index.
type remains struct {
	ledger uint64
	// lasts are the runs' keys, up to one more than maxSingleDeletes.
	lasts []int64
}

type tally struct{ items, bytes int64 }

// Drop takes ledgers out of the index. Nothing may be written to them meanwhile.
func (c *Catalog) Drop(ledgers []uint64) error {
	for len(ledgers) > 0 {
		n := min(len(ledgers), dropBatchLedgers)
		if err := c.dropBatch(ledgers[:n]); err != nil {
			return err
		}
		ledgers = ledgers[n:]
	}
	return nil
}

func (c *Catalog) dropBatch(ledgers []uint64) error {
	// The walk may be long, and needs no lock as these ledgers do not change.
	dropped := make([]remains, len(ledgers))
	freed := map[uint32]tally{}
	for i, id := range ledgers {
		dropped[i].ledger = id
		runs := c.Runs(id)
		for run, ok := runs.From(0); ok; run, ok = runs.Next() {
			freed[run.File] = tally{freed[run.File].items + 1, freed[run.File].bytes + weight(run)}
			if len(dropped[i].lasts) <= maxSingleDeletes {
				dropped[i].lasts = append(dropped[i].lasts, run.Last)
			}
		}
		if err := runs.Close(); err != nil {
			return err
		}
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	batch := c.NewBatch(false)
	for file, t := range freed {
		c.count(file, -t.items, -t.bytes)
	}
	for _, r := range dropped {
		if len(r.lasts) > maxSingleDeletes {
			batch.DeleteRuns(r.ledger)
		} else {
			for _, last := range r.lasts {
				batch.DeleteRun(r.ledger, last)
			}
		}
		if file := c.contents.Ledgers[r.ledger].NoteFile; file != 0 {
			c.count(file, -1, -logfile.ItemOverhead)
		}
		batch.DeleteLedger(r.ledger)
		delete(c.contents.Ledgers, r.ledger)
		delete(c.contents.Damage, r.ledger)
	}
	return c.commit(batch)
}

// Sweep takes the sealed files that hold nothing needed out of the index. They
// may be deleted once that is flushed, and the count of sweeps is in the identity.
func (c *Catalog) Sweep() (dead []uint32, sweeps uint64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range c.sealed() {
		if f.Items == 0 {
			dead = append(dead, f.Number)
		}
	}
	if len(dead) == 0 {
		return nil, c.contents.Progress.Sweeps, nil
	}
	slices.Sort(dead)
	batch := c.NewBatch(false)
	for _, number := range dead {
		batch.DeleteFile(number)
		delete(c.contents.Files, number)
	}
	c.contents.Progress.Sweeps++
	return dead, c.contents.Progress.Sweeps, c.commit(batch)
}

// catchUp records that the index has all that the log has after so many sweeps.
func (c *Catalog) catchUp(sweeps uint64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.contents.Progress.Sweeps >= sweeps {
		return nil
	}
	c.contents.Progress.Sweeps = sweeps
	return c.commit(c.NewBatch(false))
}
