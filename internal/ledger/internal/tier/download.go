package tier

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/objectstore"
)

const (
	// stallTimeout ends a download that gets no further.
	stallTimeout = 20 * time.Second
	// A ledger of up to smallBytes comes with its index in one request.
	smallBytes = 256 << 10
	maxDamages = 1024
)

var errClosed = errors.New("the node is stopping")

// Damage is a part of an object that is missing or wrong.
type Damage struct {
	Ledger, Object uint64
	Err            error
}

// Damages returns what has been found and not been read well since, and forgets that for which still reports false.
func (c *Cache) Damages(still func(Damage) bool) []Damage {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.damage, func(_ pieceKey, d Damage) bool { return !still(d) })
	return slices.Collect(maps.Values(c.damage))
}

// indexLocked returns the piece with a ledger's index, or nil if there is no room for it.
// If no reader awaits it, the blocks that the read wants follow.
func (c *Cache) indexLocked(l *metapb.Ledger, read *entry.Read, awaited bool) *piece {
	place := l.Offload
	key := pieceKey{place.Object, place.Offset + place.BlockBytes}
	if p := c.findLocked(key); p != nil {
		return p
	}
	from := key.offset
	if place.Bytes() <= smallBytes {
		from = place.Offset
	}
	size := place.Offset + place.Bytes() - from
	p := c.admitLocked(key, size, awaited)
	if p == nil {
		return nil
	}
	wanted := *read
	c.startLocked(l, from, size, []*piece{p}, func(body io.Reader, _ int) outcome {
		data := make([]byte, size)
		if _, err := io.ReadFull(body, data); err != nil {
			return outcome{err: err}
		}
		rows, err := parseIndex(data[key.offset-from:], l)
		if err != nil {
			return outcome{err: err}
		}
		x := &index{ledger: l, rows: rows, streaks: make([]uint8, len(rows))}
		if from == place.Offset {
			c.keepBlocks(x, data, awaited)
		} else if !awaited {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.prefetchLocked(x, &wanted)
		}
		return outcome{index: x}
	})
	return p
}

// keepBlocks takes those of a small ledger. One that is damaged is found so when it is asked for.
func (c *Cache) keepBlocks(x *index, data []byte, awaited bool) {
	for i, r := range x.rows {
		held := buffer.Get(r.size)
		copy(held.Bytes, data[r.offset-x.ledger.Offload.Offset:])
		o := blockIn(held, x.ledger.Id, r)
		c.mu.Lock()
		var p *piece
		if o.err == nil && c.findLocked(x.key(i)) == nil {
			p = c.admitLocked(x.key(i), int64(r.size), awaited)
		}
		if p != nil {
			delete(c.damage, p.pieceKey)
			c.settleLocked(p, o)
		} else {
			o.buffer.Release()
		}
		c.mu.Unlock()
	}
}

// blockIn takes over the buffer.
func blockIn(held *buffer.Buffer, ledger uint64, r row) outcome {
	entries, err := parseBlock(held.Bytes, ledger, r)
	if err != nil {
		held.Release()
		return outcome{err: err}
	}
	return outcome{entries: entries, buffer: held}
}

// startBlocksLocked downloads consecutive blocks, each of which can be read as soon as it has arrived.
func (c *Cache) startBlocksLocked(x *index, first int, run []*piece) {
	rows := x.rows[first : first+len(run)]
	last := rows[len(rows)-1]
	c.startLocked(x.ledger, rows[0].offset, last.offset+int64(last.size)-rows[0].offset, run, func(body io.Reader, i int) outcome {
		held := buffer.Get(rows[i].size)
		if _, err := io.ReadFull(body, held.Bytes); err != nil {
			held.Release()
			return outcome{err: err}
		}
		return blockIn(held, x.ledger.Id, rows[i])
	})
}

// startLocked settles each of the pieces that lie in a range with what take makes of its bytes.
func (c *Cache) startLocked(l *metapb.Ledger, offset, size int64, pieces []*piece, take func(body io.Reader, i int) outcome) {
	d := &download{Cache: c, ledger: l, key: c.cfg.Keys.Object(l.Offload.Object), offset: offset, size: size, pieces: pieces, take: take}
	if !c.cfg.Spawn(d.run) {
		for _, p := range pieces {
			c.settleLocked(p, outcome{err: errClosed})
		}
	}
}

// download is one request.
type download struct {
	*Cache
	ledger       *metapb.Ledger
	key          string
	offset, size int64
	pieces       []*piece
	take         func(body io.Reader, i int) outcome
	// news is the damage that was not known before.
	news error
}

func (d *download) run(ctx context.Context) {
	d.downloads <- struct{}{} // Those that hold a place end with ctx.
	settled, err := d.receive(ctx)
	<-d.downloads
	for _, p := range d.pieces[settled:] {
		d.settle(p, outcome{err: err})
	}
	if d.news != nil {
		d.cfg.Damaged(ctx, Damage{d.ledger.Id, d.ledger.Offload.Object, d.news})
	}
}

// receive goes on past a piece that is damaged, and returns why the rest did not arrive.
func (d *download) receive(ctx context.Context) (settled int, err error) {
	ctx, watchdog := Watch(ctx, stallTimeout)
	defer watchdog.Stop()
	body, err := d.cfg.Store.Get(ctx, d.key, d.offset, d.size)
	if err != nil {
		return 0, d.explain(ctx, err)
	}
	defer body.Close()
	for i, p := range d.pieces {
		o := d.take(watchedReader{body, watchdog}, i)
		if o.err != nil && !errors.Is(o.err, entry.ErrDamaged) {
			return i, d.explain(ctx, o.err)
		}
		d.settle(p, o)
	}
	// Only a body that has been read to its end leaves its connection fit for another request.
	_, _ = body.Read(make([]byte, 1))
	return len(d.pieces), nil
}

// explain tells an object that is gone or short from a connection that broke.
func (d *download) explain(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, objectstore.ErrNotFound):
		return damaged("it is missing")
	case errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF):
		if size, err := d.cfg.Store.Size(ctx, d.key); err == nil && size < d.offset+d.size {
			return damaged("it is cut off after %d bytes", size)
		}
	}
	return err
}

func (d *download) settle(p *piece, o outcome) {
	d.mu.Lock()
	defer d.mu.Unlock()
	isDamage := errors.Is(o.err, entry.ErrDamaged)
	if d.failing = o.err != nil && !isDamage; !d.failing {
		d.quietSince = time.Now()
	}
	if _, known := d.damage[p.pieceKey]; o.err == nil {
		delete(d.damage, p.pieceKey)
	} else if isDamage && !known && len(d.damage) < maxDamages {
		d.damage[p.pieceKey], d.news = Damage{d.ledger.Id, p.object, o.err}, o.err
	}
	d.settleLocked(p, o)
}
