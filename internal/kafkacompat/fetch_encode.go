package kafkacompat

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/protocol"
	"github.com/quiremq/quire/internal/protocol/batch"
)

// encodedPartitionBytes is about what a partition takes of a reply, with a placeholder for its records.
const encodedPartitionBytes = 80

// recordsPlaceholder stands for a partition's records while kmsg encodes a
// Fetch or ShareFetch reply. It is random and never sent, so no client can put it in a name.
var recordsPlaceholder = []byte(rand.Text())

// encodeFetch encodes a reply with each placeholder replaced by the next of
// batches. The records themselves are not copied.
func encodeFetch(resp kmsg.Response, batches [][]entry.Entry) [][]byte {
	appendLength := func(to []byte, n int) []byte {
		if resp.IsFlexible() {
			return binary.AppendUvarint(to, uint64(n)+1)
		}
		return binary.BigEndian.AppendUint32(to, uint32(n))
	}
	placeholder := append(appendLength(nil, len(recordsPlaceholder)), recordsPlaceholder...)

	count := 1 + len(batches)
	for _, partition := range batches {
		count += len(partition)
	}
	segments := make([][]byte, 0, count)
	rest := resp.AppendTo(make([]byte, 0, encodedPartitionBytes*(1+len(batches))))
	for _, partition := range batches {
		size := 0
		for i := range partition {
			size += len(partition[i].Payload)
		}
		var before []byte
		before, rest, _ = bytes.Cut(rest, placeholder)
		// The true length overwrites the placeholder, which is longer.
		segments = append(segments, appendLength(before, size))
		for i := range partition {
			segments = append(segments, partition[i].Payload)
		}
	}
	return append(segments, rest)
}

// replyWithRecords counts a fetch's records, and encodes its reply. The caller has counted its errors.
func (b *Broker) replyWithRecords(resp kmsg.Response, batches [][]entry.Entry, release func()) protocol.Reply {
	var bytes, records int64
	for _, partition := range batches {
		for i := range partition {
			bytes += int64(len(partition[i].Payload))
			if header, ok := batch.Peek(partition[i].Payload); ok && !header.Control() {
				records += int64(header.Records())
			}
		}
	}
	b.traffic.Fetched(bytes, records)
	return protocol.Reply{Segments: encodeFetch(resp, batches), Release: release}
}
