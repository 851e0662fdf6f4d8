package tier

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
)

const copyBytes = 256 << 10

// Writer writes one object, as a stream. It does nothing after its first error.
type Writer struct {
	out    *bufio.Writer
	object uint64
	sum    Sum
	err    error

	scratch []byte
	// rows are those of the ledger that is being added.
	rows   []row
	places []*metapb.Offload
}

// Sum is the size and the CRC-32C of a whole object.
type Sum struct {
	Bytes    int64
	Checksum uint32
}

// Write adds bytes to the sum.
func (s *Sum) Write(data []byte) (int, error) {
	s.Bytes, s.Checksum = s.Bytes+int64(len(data)), crc32.Update(s.Checksum, castagnoli, data)
	return len(data), nil
}

// Verify reads an object back, and calls progress as it goes.
func (s Sum) Verify(object io.Reader, progress func(bytes int) error) error {
	var read Sum
	for chunk := make([]byte, min(s.Bytes, copyBytes)); read.Bytes < s.Bytes; {
		n, err := io.ReadFull(object, chunk[:min(int64(len(chunk)), s.Bytes-read.Bytes)])
		if err == nil {
			err = progress(n)
		}
		if err != nil {
			return err
		}
		_, _ = read.Write(chunk[:n])
	}
	if read != s {
		return damaged("it reads back with the checksum %08x, and was written with %08x", read.Checksum, s.Checksum)
	}
	return nil
}

// NewWriter starts the object with an id.
func NewWriter(to io.Writer, object uint64) *Writer {
	w := &Writer{out: bufio.NewWriterSize(to, copyBytes), object: object}
	w.write(appendHeader(nil, object))
	return w
}

// Err returns the failure to write, if there was one.
func (w *Writer) Err() error { return w.err }

func (w *Writer) write(data []byte) {
	if w.err == nil {
		_, _ = w.sum.Write(data)
		_, w.err = w.out.Write(data)
	}
}

// Add writes the entries that each shows it, in order, and returns their place. If each
// fails, what it has shown stays in the object unused, and another ledger can follow.
func (w *Writer) Add(l *metapb.Ledger, each func(visit func(*entry.Entry) error) error) (*metapb.Offload, error) {
	place := &metapb.Offload{Object: w.object, Offset: w.sum.Bytes}
	w.rows = w.rows[:0]
	if err := each(w.addEntry); err != nil {
		return nil, err
	}
	if err := checkWhole(l, w.rows); err != nil {
		return nil, err
	}
	w.scratch = appendIndex(w.scratch[:0], l, w.rows)
	place.BlockBytes, place.IndexBytes, place.IndexChecksum = w.sum.Bytes-place.Offset, int32(len(w.scratch)), checksum(w.scratch)
	w.write(w.scratch)
	w.places = append(w.places, place)
	return place, w.err
}

// checkWhole keeps a copy that ends early from ever taking the place of the bookies'.
func checkWhole(l *metapb.Ledger, rows []row) error {
	wanted, last := l.End.LastEntry, entry.None
	if n := len(l.Lost); n > 0 && l.Lost[n-1].LastEntry == wanted {
		wanted = l.Lost[n-1].FirstEntry - 1
	}
	if len(rows) > 0 {
		last = rows[len(rows)-1].lastID
	}
	if last != wanted {
		return fmt.Errorf("the copy of ledger %d ends at entry %d, and not at %d", l.Id, last, wanted)
	}
	return nil
}

func (w *Writer) addEntry(e *entry.Entry) error {
	w.scratch = appendEntryHeader(w.scratch[:0], e)
	size := len(w.scratch) + len(e.Payload)
	if n := len(w.rows); n == 0 || w.rows[n-1].size+size > blockBytes || w.rows[n-1].lastID != e.ID-1 {
		w.rows = append(w.rows, row{})
	}
	r := &w.rows[len(w.rows)-1]
	r.checksum = crc32.Update(crc32.Update(r.checksum, castagnoli, w.scratch), castagnoli, e.Payload)
	r.size, r.lastID, r.end, r.maxTime = r.size+size, e.ID, e.End, e.MaxTime
	w.write(w.scratch)
	w.write(e.Payload)
	return w.err
}

// Finish ends the object.
func (w *Writer) Finish() (Sum, error) {
	be, directory := binary.BigEndian, w.scratch[:0]
	for _, p := range w.places {
		directory = be.AppendUint64(be.AppendUint64(directory, uint64(p.Offset)), uint64(p.BlockBytes))
		directory = be.AppendUint32(be.AppendUint32(directory, uint32(p.IndexBytes)), p.IndexChecksum)
	}
	if w.write(be.AppendUint32(directory, uint32(len(w.places)))); w.err == nil {
		w.err = w.out.Flush()
	}
	return w.sum, w.err
}
