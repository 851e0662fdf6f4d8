package batch

import (
	"bytes"
	"encoding/binary"
	"math"
)

// Record is what Walk and Rewrite show of one.
type Record struct {
	// Timestamp is the one that consumers see: the batch's under LogAppendTime.
	Offset, Timestamp int64
	// Key is nil if it is null. It is valid only during the call that is given it.
	Key []byte
	// Tombstone says that the value is null.
	Tombstone bool
}

// Walk shows the records to visit, in order, until it returns false. Of the
// expanded batch it holds one key at a time.
//
// The walk may hold one of the process's few decoders, so visit must not wait
// for long, nor read another batch.
func (b Batch) Walk(visit func(Record) bool) error {
	w, err := b.walker()
	if err != nil {
		return err
	}
	defer w.close()
	for range b.Records() {
		if err := w.advance(); err != nil {
			return err
		}
		if !visit(w.record) {
			break
		}
	}
	return nil
}

// walker stops in each record of a stored batch just before the value, so that
// the rest can be copied or skipped.
type walker struct {
	batch  Batch
	reader recordReader
	// splitKey holds a key that does not lie in one chunk.
	splitKey output

	record      Record
	attributes  byte
	createTime  int64
	valueLength int64
	end         int64 // the reader's position after the record
}

func (b Batch) walker() (walker, error) {
	if b.Records() == 0 {
		return walker{batch: b}, nil
	}
	// The limit was checked on admission, and may have been lowered since.
	reader, err := b.records(math.MaxInt64, decoderTurns)
	return walker{batch: b, reader: reader, splitKey: output{limit: math.MaxInt32}}, err
}

func (w *walker) close() {
	w.reader.close()
	w.splitKey.discard()
}

func (w *walker) advance() error {
	r := &w.reader
	r.skip(w.rest())
	length := r.varint(maxVarintBytes)
	w.end = r.position() + length
	if attributes := r.piece(1); len(attributes) > 0 {
		w.attributes = attributes[0]
	}
	w.createTime = w.batch.int64At(atBaseTimestamp) + r.varint(maxVarlongBytes)
	w.record = Record{Offset: w.batch.BaseOffset() + r.varint(maxVarintBytes), Timestamp: w.createTime}
	if w.batch.LogAppendTime() {
		w.record.Timestamp = w.batch.MaxTimestamp()
	}
	w.record.Key = w.readKey(r.varint(maxVarintBytes))
	w.valueLength = r.varint(maxVarintBytes)
	w.record.Tombstone = w.valueLength < 0
	if w.rest() <= max(w.valueLength, 0) {
		r.fail(errMalformed)
	}
	return r.err
}

// rest is how many bytes of the record are unread: its value and headers.
func (w *walker) rest() int64 { return w.end - w.reader.position() }

func (w *walker) readKey(length int64) []byte {
	r := &w.reader
	switch {
	case length < 0:
		return nil
	case length == 0:
		return []byte{}
	case length+maxVarintBytes <= int64(len(r.chunk)-r.at):
		// The value's length is in this chunk too, so reading it keeps the key valid.
		return r.piece(length)
	}
	w.splitKey.truncate()
	for length > 0 && r.err == nil {
		piece := r.piece(length)
		length -= int64(len(piece))
		if _, err := w.splitKey.Write(piece); err != nil {
			r.fail(err)
		}
	}
	return w.splitKey.bytes()
}

// copyTo writes the record, with its timestamp counted from another base.
func (w *walker) copyTo(c *compressor, baseTimestamp int64) error {
	keyLength := int64(len(w.record.Key))
	if w.record.Key == nil {
		keyLength = -1
	}
	var scratch [1 + maxVarlongBytes + 3*maxVarintBytes]byte
	fields := append(scratch[:0], w.attributes)
	fields = binary.AppendVarint(fields, w.createTime-baseTimestamp)
	fields = binary.AppendVarint(fields, w.record.Offset-w.batch.BaseOffset())
	fields = binary.AppendVarint(fields, keyLength)
	beforeKey := len(fields)
	fields = binary.AppendVarint(fields, w.valueLength)

	length := int64(len(fields)+len(w.record.Key)) + w.rest()
	c.write(append(binary.AppendVarint(c.spare(), length), fields[:beforeKey]...))
	c.write(w.record.Key)
	c.write(append(c.spare(), fields[beforeKey:]...))
	for w.reader.err == nil && w.rest() > 0 {
		c.write(w.reader.piece(w.rest()))
	}
	return w.reader.err
}

// WalkValues is Walk for the records from first to last, with their values. A
// value that is null, or longer than maxBytes, is nil. It is the caller's to keep.
func (b Batch) WalkValues(first, last, maxBytes int64, visit func(r Record, value []byte) bool) error {
	w, err := b.walker()
	if err != nil {
		return err
	}
	defer w.close()
	for range b.Records() {
		if err := w.advance(); err != nil || w.record.Offset > last {
			return err
		}
		if w.record.Offset < first {
			continue
		}
		record := w.record
		record.Key = bytes.Clone(record.Key) // Reading on may move it.
		var value []byte
		if !record.Tombstone && w.valueLength <= maxBytes {
			for value = []byte{}; int64(len(value)) < w.valueLength && w.reader.err == nil; {
				value = append(value, w.reader.piece(w.valueLength-int64(len(value)))...)
			}
		}
		if w.reader.err != nil || !visit(record, value) {
			break
		}
	}
	return w.reader.err
}
