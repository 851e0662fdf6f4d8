package records

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/quiremq/quire/internal/admin/adminpb"
	"github.com/quiremq/quire/internal/protocol/batch"
)

// unpacker does with the reply to a Fetch what a consumer does, and expands no more than fits its own reply.
type unpacker struct {
	// limit is the most records of one partition, and share the bytes after which it gets no further one.
	limit, share int
	// room is the bytes that are left. A record is cut only if it has a room of the largest size to itself.
	room, largest int
	used          bool
}

// unpack gives a partition its records, and moves it past them and past what is not to be shown.
func (u *unpacker) unpack(fetched *kmsg.FetchResponseTopicPartition, p *partitionRead) {
	aborts, aborting := fetched.AbortedTransactions, map[int64]bool{}
	at, shareEnd := p.Position, max(u.room-u.share, 0)
	hasEnough := func() bool { return len(p.Records) >= u.limit || u.room <= shareEnd }
	for payload := range batch.Split(fetched.RecordBatches) {
		b, err := batch.Stored(payload)
		if err != nil {
			at.Failure = err.Error()
			return
		}
		end, whole := b.BaseOffset()+int64(b.Count()), true
		for ; len(aborts) > 0 && aborts[0].FirstOffset < end; aborts = aborts[1:] {
			aborting[aborts[0].ProducerID] = true
		}
		switch {
		case b.Control():
			if commit, _, isMarker := b.Marker(); isMarker && !commit {
				delete(aborting, b.ProducerID())
			}
		case b.Transactional() && aborting[b.ProducerID()]:
		case hasEnough():
			return
		default:
			err := b.WalkParts(at.Next, func(r batch.Record, parts func(int) (batch.Parts, error)) bool {
				at.Next = r.Offset
				if whole = !hasEnough() && u.add(p, r, parts); whole {
					at.Next++ // The next one may be unreadable.
				}
				return whole
			})
			if err != nil {
				at.Failure = fmt.Sprintf("the batch at offset %d cannot be read (%v): go on from offset %d", b.BaseOffset(), err, end)
				return
			}
		}
		if !whole {
			return
		}
		at.Next = max(at.Next, end)
	}
}

// add reports false if the record does not fit, which ends the reply.
func (u *unpacker) add(p *partitionRead, r batch.Record, copyParts func(int) (batch.Parts, error)) bool {
	parts, err := copyParts(u.room)
	if err != nil {
		return false
	}
	if parts.Bytes > u.room && u.room < u.largest {
		if !u.used {
			p.NeedsBytes = int64(min(parts.Bytes, u.largest))
		}
		u.room = 0
		return false
	}
	record := &adminpb.Record{
		Partition: p.Position.Partition, Offset: r.Offset, TimeMs: r.Timestamp,
		Key: stored(parts.Key), Value: stored(parts.Value), HeadersLeftOut: int32(parts.HeadersLeftOut),
	}
	for _, h := range parts.Headers {
		header := &adminpb.Header{Name: strings.ToValidUTF8(string(h.Name.Bytes), "\uFFFD"), Value: stored(h.Value)}
		if !utf8.Valid(h.Name.Bytes) {
			header.BinaryName = h.Name.Bytes
		}
		record.Headers = append(record.Headers, header)
	}
	p.Records, u.room, u.used = append(p.Records, record), max(u.room-parts.Bytes, 0), true
	return true
}

func stored(f batch.Field) *adminpb.Payload {
	if f.Bytes == nil {
		return nil
	}
	return &adminpb.Payload{Content: &adminpb.Payload_Binary{Binary: f.Bytes}, Size: int32(f.Size), Cut: len(f.Bytes) < f.Size}
}

// bytesOf is about the memory that a record takes.
func bytesOf(r *adminpb.Record) int64 {
	size := func(p *adminpb.Payload) int { return len(p.GetBinary()) + len(p.GetText()) + len(p.GetJson()) }
	bytes := batch.PartOverheadBytes + size(r.Key) + size(r.Value)
	for _, h := range r.Headers {
		bytes += batch.PartOverheadBytes + len(h.Name) + size(h.Value)
	}
	return int64(bytes)
}
