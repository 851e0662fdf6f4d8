package batch

import "bytes"

// PartOverheadBytes is what Parts counts for a record, and for each header, beside their bytes.
const PartOverheadBytes = 256

// Field is a key, a value or a header's name.
type Field struct {
	// Bytes is nil if it is null, and shorter than Size if it was cut.
	Bytes []byte
	Size  int
}

// HeaderFields is a header among Parts.
type HeaderFields struct{ Name, Value Field }

// Parts is a copy of what a record holds.
type Parts struct {
	Key, Value Field
	// Headers are whole. HeadersLeftOut counts those after them.
	Headers        []HeaderFields
	HeadersLeftOut int
	// Bytes is what the copy takes. If that is above the limit it was cut, and Bytes is a limit that would do.
	Bytes int
}

// WalkParts is Walk for the records from first on. While it is shown one, visit may
// once ask for a copy of it within a limit. The copy is the caller's to keep.
func (b Batch) WalkParts(first int64, visit func(r Record, parts func(maxBytes int) (Parts, error)) bool) error {
	w, err := b.walker()
	if err != nil {
		return err
	}
	defer w.close()
	parts := w.parts
	for range b.Records() {
		if err := w.advance(); err != nil {
			return err
		}
		if w.record.Offset >= first && !visit(w.record, parts) {
			break
		}
	}
	return w.reader.err
}

func (w *walker) parts(maxBytes int) (Parts, error) {
	r, key := &w.reader, w.record.Key
	p := Parts{Bytes: PartOverheadBytes}
	read := func(length int64) Field {
		if length > w.rest() {
			r.fail(errMalformed)
		}
		if length < 0 || r.err != nil {
			return Field{}
		}
		kept := make([]byte, 0, min(int(length), max(maxBytes-p.Bytes, 0)))
		for len(kept) < cap(kept) && r.err == nil {
			kept = append(kept, r.piece(int64(cap(kept)-len(kept)))...)
		}
		r.skip(length - int64(len(kept)))
		p.Bytes += int(length)
		return Field{kept, int(length)}
	}
	p.Key = Field{bytes.Clone(key[:min(len(key), max(maxBytes-p.Bytes, 0))]), len(key)}
	p.Bytes += len(key)
	p.Value = read(w.valueLength)
	for left := r.varint(maxVarintBytes); left > 0 && r.err == nil; left-- {
		p.Bytes += PartOverheadBytes
		header := HeaderFields{Name: read(r.varint(maxVarintBytes))}
		if header.Value = read(r.varint(maxVarintBytes)); p.Bytes > maxBytes {
			// The rest are not looked at, as there may be millions.
			p.HeadersLeftOut, p.Bytes = int(left), p.Bytes+int(left-1)*PartOverheadBytes+int(max(w.rest(), 0))
			break
		}
		p.Headers = append(p.Headers, header)
	}
	return p, r.err
}
