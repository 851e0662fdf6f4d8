package batch

import (
	"encoding/binary"
	"hash/crc32"
)

// Empty returns a batch with no records that ends at an offset, as compaction
// leaves them. A consumer that reads it moves on to the offset after.
func Empty(lastOffset int64) Batch {
	b := make(Batch, headerSize)
	// Timestamps, producer and sequence are all absent, which is -1.
	for i := atBaseTimestamp; i < atRecordCount; i++ {
		b[i] = 0xff
	}
	b[atMagic] = currentMagic
	binary.BigEndian.PutUint32(b[atLength:], headerSize-atLeaderEpoch)
	binary.BigEndian.PutUint32(b[atCRC:], crc32.Checksum(b[atAttributes:], castagnoli))
	b.Stamp(lastOffset, -1)
	return b
}
