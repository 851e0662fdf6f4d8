package catalog

import (
	"github.com/quiremq/quire/internal/ledger/bookie/internal/decide"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/index"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logfile"
)

// Apply makes a synced group readable, and returns the ledgers whose damage it ends.
func (c *Catalog) Apply(file logfile.Header, g *logfile.Group) (repaired []uint64, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	batch := c.NewBatch(c.reachesBack(g))
	for i := range g.Lost {
		c.applyLost(batch, file.Number, &g.Lost[i])
	}
	var joints int64
	for i := range g.Items {
		it := &g.Items[i]
		wasDamaged := c.contents.Damage[it.Ledger] != nil
		joins, err := c.applyItem(batch, file.Number, it)
		if err != nil {
			batch.Discard()
			c.Freeze(err)
			return nil, err
		}
		if joins {
			joints++
		}
		if wasDamaged && c.contents.Damage[it.Ledger] == nil {
			repaired = append(repaired, it.Ledger)
		}
	}

	f := c.contents.Files[file.Number]
	f.Number, f.Salt, f.Size, f.Joints = file.Number, file.Salt, g.End(), f.Joints+joints
	c.contents.Files[f.Number], c.changedFiles[f.Number] = f, struct{}{}
	p := &c.contents.Progress
	p.Bookie, p.File, p.Offset, p.HighestLedger = file.Bookie, f.Number, f.Size, max(p.HighestLedger, g.HighestLedger)
	return repaired, c.commit(batch)
}

// reachesBack reports whether the group has entries at or below their ledger's last.
func (c *Catalog) reachesBack(g *logfile.Group) bool {
	for i := range g.Items {
		it := &g.Items[i]
		if l, _ := c.ledger(it.Ledger); it.Count > 0 && it.First <= l.Last {
			return true
		}
	}
	return false
}

func (c *Catalog) applyLost(batch index.Batch, file uint32, it *logfile.Item) {
	l, _ := c.ledger(it.Ledger)
	l.Merge(it.Standing)
	damage := c.contents.Damage[it.Ledger].With(decide.Span{First: it.First, Last: it.Last()}, file)
	c.contents.Ledgers[it.Ledger], c.contents.Damage[it.Ledger] = l, damage
	batch.PutLedger(it.Ledger, l, damage)
}

// applyItem reports whether the item is a run that continues one in the same file.
func (c *Catalog) applyItem(batch index.Batch, file uint32, it *logfile.Item) (joins bool, err error) {
	l, known := c.ledger(it.Ledger)
	before := l.Standing
	l.Merge(it.Standing)
	// An append changes nothing that its run does not tell, and so costs one key.
	changed := !known || l.Standing != before

	if it.Count == 0 {
		if l.NoteFile != 0 {
			c.count(l.NoteFile, -1, -logfile.ItemOverhead)
		}
		c.count(file, 1, logfile.ItemOverhead)
		l.NoteFile, changed = file, true
	} else {
		span := decide.Span{First: it.First, Last: it.Last()}
		l.LAC = max(l.LAC, it.LAC)
		run := index.Run{Span: span, Records: span, File: file, Offset: it.Offset, Bytes: it.Bytes, End: it.End, MaxTime: it.MaxTime, LAC: l.LAC}
		if span.First <= l.Last {
			changed, err = true, c.displace(batch, it.Ledger, run)
		}
		c.putRun(batch, it.Ledger, run)
		joins = span.First == l.Last+1 && l.LastFile == file
		if span.Last >= l.Last {
			l.Last, l.LastFile = span.Last, file
		}
		changed = c.repair(it.Ledger, span) || changed
	}
	c.contents.Ledgers[it.Ledger] = l
	if changed {
		batch.PutLedger(it.Ledger, l, c.contents.Damage[it.Ledger])
	}
	return joins, err
}

func (c *Catalog) putRun(batch index.Batch, ledger uint64, run index.Run) {
	batch.PutRun(ledger, run)
	c.count(run.File, 1, weight(run))
}

// displace takes the ids of a new run away from the runs that have them.
func (c *Catalog) displace(batch index.Batch, ledger uint64, fresh index.Run) error {
	runs := batch.Runs(ledger)
	for old, ok := runs.From(fresh.First); ok && old.First <= fresh.Last; old, ok = runs.Next() {
		batch.DeleteRun(ledger, old.Last)
		c.count(old.File, -1, -weight(old))
		if old.First < fresh.First {
			head := old
			head.Last, head.End, head.MaxTime = fresh.First-1, min(old.End, fresh.End), min(old.MaxTime, fresh.MaxTime)
			c.putRun(batch, ledger, head)
		}
		if old.Last > fresh.Last {
			tail := old
			tail.First = fresh.Last + 1
			c.putRun(batch, ledger, tail)
		}
		if old.Last >= fresh.Last {
			break
		}
	}
	return runs.Close()
}

// repair reports whether good copies of a span change the ledger's damage.
func (c *Catalog) repair(ledger uint64, span decide.Span) bool {
	damage := c.contents.Damage[ledger]
	left := damage.Without(span)
	if left != nil {
		c.contents.Damage[ledger] = left
	} else if damage != nil {
		delete(c.contents.Damage, ledger)
	}
	return left != damage
}
