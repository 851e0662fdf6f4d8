package batch

import (
	"encoding/binary"
	"math"

	"github.com/quiremq/quire/internal/buffer"
)

// NoHorizon asks Rewrite to set no delete horizon.
const NoHorizon int64 = -1

// DeleteHorizon is the time from which compaction may remove the batch's
// tombstones, or the batch itself if it is a marker (KIP-534).
func (b Batch) DeleteHorizon() (ms int64, ok bool) {
	if b.attributes()&deleteHorizonFlag == 0 {
		return NoHorizon, false
	}
	return b.int64At(atBaseTimestamp), true
}

// Rewrite returns a buffer, for the caller to release, that holds the batch with
// only the records that keep picks. They have their offsets and timestamps
// still, and the batch its span of offsets, codec, producer and leader epoch.
// With no record left it is a bare header. It can be larger than the original.
//
// A batch with no delete horizon gets horizonMs, unless that is NoHorizon.
// What Walk asks of its function holds for keep too.
func (b Batch) Rewrite(keep func(Record) bool, horizonMs int64) (*buffer.Buffer, error) {
	attributes, baseTimestamp := b.attributes(), b.int64At(atBaseTimestamp)
	if horizonMs != NoHorizon && attributes&deleteHorizonFlag == 0 {
		attributes, baseTimestamp = attributes|deleteHorizonFlag, horizonMs
	}
	c, err := compress(b, Compression{Codec: b.Codec()}, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	defer c.close()
	kept, maxTimestamp, err := b.copyRecords(c, keep, baseTimestamp)
	if err != nil {
		return nil, err
	}
	out, err := c.finish()
	if err != nil {
		return nil, err
	}
	if kept == 0 {
		out.Bytes, attributes = out.Bytes[:headerSize], attributes&^codecMask
	}
	binary.BigEndian.PutUint64(out.Bytes[atBaseTimestamp:], uint64(baseTimestamp))
	binary.BigEndian.PutUint64(out.Bytes[atMaxTimestamp:], uint64(maxTimestamp))
	binary.BigEndian.PutUint32(out.Bytes[atRecordCount:], uint32(kept))
	Batch(out.Bytes).reseal(attributes)
	return out, nil
}

func (b Batch) copyRecords(c *compressor, keep func(Record) bool, baseTimestamp int64) (kept int32, maxTimestamp int64, err error) {
	w, err := b.walker()
	if err != nil {
		return 0, 0, err
	}
	defer w.close()
	maxTimestamp = noTimestamp
	for range b.Records() {
		if err := w.advance(); err != nil {
			return 0, 0, err
		}
		if !keep(w.record) {
			continue
		}
		if err := w.copyTo(c, baseTimestamp); err != nil {
			return 0, 0, err
		}
		kept, maxTimestamp = kept+1, max(maxTimestamp, w.record.Timestamp)
	}
	return kept, maxTimestamp, nil
}

// reseal completes the header of a batch whose records were written anew.
func (b Batch) reseal(attributes uint16) {
	binary.BigEndian.PutUint16(b[atAttributes:], attributes)
	binary.BigEndian.PutUint32(b[atLength:], uint32(len(b)-atLeaderEpoch))
	binary.BigEndian.PutUint32(b[atCRC:], b.checksum())
}
