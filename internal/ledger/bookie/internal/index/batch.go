package index

import (
	"github.com/cockroachdb/pebble/v2"

	"github.com/quiremq/quire/internal/ledger/bookie/internal/decide"
)

type batch struct {
	store   *store
	changes *pebble.Batch
	err     error
	// key and value are scratch space.
	key   [runKeyBytes]byte
	value [96]byte
}

func (b *batch) keep(err error) {
	if b.err == nil {
		b.err = err
	}
}

func (b *batch) set(key, value []byte) { b.keep(b.changes.Set(key, value, nil)) }
func (b *batch) delete(key []byte)     { b.keep(b.changes.Delete(key, nil)) }

func (b *batch) Runs(ledger uint64) Cursor { return b.store.cursor(b.changes, ledger) }

func (b *batch) PutRun(ledger uint64, run Run) {
	b.set(appendRunKey(b.key[:0], ledger, run.Last), appendRun(b.value[:0], run))
}

func (b *batch) DeleteRun(ledger uint64, last int64) { b.delete(appendRunKey(b.key[:0], ledger, last)) }

func (b *batch) DeleteRuns(ledger uint64) {
	b.keep(b.changes.DeleteRange(appendRunKey(b.key[:0], ledger, 0), appendRunsEnd(b.value[:0], ledger), nil))
}

func (b *batch) PutLedger(id uint64, l Ledger, damage *decide.Damage) {
	b.set(appendKey(b.key[:0], ledgerTag, id), appendLedger(b.value[:0], l, damage))
}

func (b *batch) DeleteLedger(id uint64) { b.delete(appendKey(b.key[:0], ledgerTag, id)) }

func (b *batch) PutFile(f decide.File) {
	b.set(appendKey(b.key[:0], fileTag, uint64(f.Number)), appendFile(b.value[:0], f))
}

func (b *batch) DeleteFile(number uint32) { b.delete(appendKey(b.key[:0], fileTag, uint64(number))) }

func (b *batch) Commit(p Progress) error {
	defer b.Discard()
	b.set(append(b.key[:0], progressTag), appendProgress(b.value[:0], p))
	// A frozen index would grow in memory without bound.
	if b.keep(b.store.Err()); b.err != nil {
		return b.err
	}
	return b.changes.Commit(pebble.NoSync)
}

func (b *batch) Discard() { _ = b.changes.Close() }

type cursor struct {
	store *store
	// iter is nil if it could not be made.
	iter   *pebble.Iterator
	ledger uint64
	err    error
	// These are scratch space.
	lower, upper, key [runKeyBytes]byte
}

func (s *store) cursor(source pebble.Reader, ledger uint64) *cursor {
	c := &cursor{store: s, ledger: ledger}
	c.iter, c.err = source.NewIter(&pebble.IterOptions{
		LowerBound: appendRunKey(c.lower[:0], ledger, 0),
		UpperBound: appendRunsEnd(c.upper[:0], ledger),
	})
	return c
}

func (c *cursor) moveTo(ledger uint64) {
	if c.ledger = ledger; c.err == nil {
		c.iter.SetBounds(appendRunKey(c.lower[:0], ledger, 0), appendRunsEnd(c.upper[:0], ledger))
	}
}

func (c *cursor) From(id int64) (Run, bool) {
	return c.run(c.err == nil && c.iter.SeekGE(appendRunKey(c.key[:0], c.ledger, max(id, 0))))
}

func (c *cursor) Next() (Run, bool) { return c.run(c.err == nil && c.iter.Next()) }
func (c *cursor) Last() (Run, bool) { return c.run(c.err == nil && c.iter.Last()) }

// run keeps the first error, which Pebble would forget at the next seek.
func (c *cursor) run(valid bool) (Run, bool) {
	if !valid {
		if c.err == nil {
			c.err = c.iter.Error()
		}
		return Run{}, false
	}
	run, err := decodeRun(c.iter.Key(), c.iter.Value())
	if err != nil {
		c.err = c.store.damaged(err)
	}
	return run, err == nil
}

func (c *cursor) Close() error {
	if c.iter != nil {
		if err := c.iter.Close(); c.err == nil {
			return err
		}
	}
	return c.err
}
