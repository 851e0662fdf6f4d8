package remote

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/entry"
)

// The heads of requests, and of the kindDone frames that answer them. Integers
// take 8 bytes, and flags and enumerations 1.
//
//	ping           (empty)                               pong: free bytes, has room, stuck
//	add            target, header, recovery, reserved    (empty)
//	fence          query                                 the LAC
//	read           query                                 a header for each entry
//	checkUnfenced  query                                 (empty)
//	holdings       query, whose key is the first id      first and last of each span
//
//	target  bookie, authorized at, length of the cluster id (1), cluster id
//	header  ledger, id, LAC, first, end, bytes, max time, checkpoint, kind, payload length (4)
//	query   target, ledger, key, last, max bytes, seek, fence
//
// A kindFailed head is a set of refusals (1) and then the error's text.
const (
	headerBytes       = 8*8 + 1 + 4
	maxClusterBytes   = math.MaxUint8
	maxErrorTextBytes = 400
)

func appendTarget(b []byte, t *entry.Target) []byte {
	b = appendInts(b, int64(t.Bookie), int64(t.AuthorizedAt))
	return append(append(b, byte(len(t.Cluster))), t.Cluster...)
}

// target allocates nothing if the cluster id is the usual one.
func (f *fields) target(usual string) entry.Target {
	t := entry.Target{Bookie: f.uint64(), AuthorizedAt: f.uint64(), Cluster: usual}
	if cluster := f.take(int(f.byte())); string(cluster) != usual {
		t.Cluster = string(cluster)
	}
	return t
}

func appendHeader(b []byte, e *entry.Entry) []byte {
	b = appendInts(b, int64(e.Ledger), e.ID, e.LAC, e.First, e.End, e.Bytes, e.MaxTime, e.Checkpoint)
	return binary.BigEndian.AppendUint32(append(b, byte(e.Kind)), uint32(len(e.Payload)))
}

func (f *fields) header() (h entry.Header, payloadBytes int64) {
	h = entry.Header{
		Ledger: f.uint64(), ID: f.int64(), LAC: f.int64(), First: f.int64(), End: f.int64(),
		Bytes: f.int64(), MaxTime: f.int64(), Checkpoint: f.int64(), Kind: entry.Kind(f.byte()),
	}
	return h, int64(f.uint32())
}

func appendAdd(b []byte, add *entry.Add) []byte {
	return appendBools(appendHeader(appendTarget(b, &add.Target), &add.Entry), add.Recovery, add.Reserved)
}

// decodeAdd leaves the payload to the caller.
func decodeAdd(from frame, usualCluster string) (entry.Add, error) {
	f := fields{rest: from.head}
	add := entry.Add{Target: f.target(usualCluster)}
	header, payloadBytes := f.header()
	add.Entry.Header, add.Recovery, add.Reserved = header, f.bool(), f.bool()
	if payloadBytes != int64(from.payloadBytes) {
		return add, fmt.Errorf("%w: an entry of %d bytes in a payload of %d", errBadFrame, payloadBytes, from.payloadBytes)
	}
	return add, f.end()
}

func appendQuery(b []byte, q *entry.Read) []byte {
	b = appendInts(appendTarget(b, &q.Target), int64(q.Ledger), q.Key, q.Last, int64(q.MaxBytes))
	return appendBools(append(b, byte(q.Seek)), q.Fence)
}

func decodeQuery(head []byte, usualCluster string) (entry.Read, error) {
	f := fields{rest: head}
	q := entry.Read{
		Target: f.target(usualCluster), Ledger: f.uint64(), Key: f.int64(), Last: f.int64(),
		MaxBytes: int(f.int64()), Seek: entry.Seek(f.byte()), Fence: f.bool(),
	}
	return q, f.end()
}

func encodeHeaders(entries []entry.Entry) []byte {
	b := make([]byte, 0, len(entries)*headerBytes)
	for i := range entries {
		b = appendHeader(b, &entries[i])
	}
	return b
}

// decodeEntries gives each entry a hold on payload, which may be nil if empty.
func decodeEntries(head []byte, payload *buffer.Buffer) ([]entry.Entry, error) {
	f := fields{rest: head}
	var rest []byte
	if payload != nil {
		rest = payload.Bytes
	}
	entries := make([]entry.Entry, len(head)/headerBytes)
	for i := range entries {
		header, size := f.header()
		if size > int64(len(rest)) {
			return nil, fmt.Errorf("%w: its entries are larger than its payload", errBadFrame)
		}
		entries[i], rest = entry.Entry{Header: header, Payload: rest[:size:size], Buffer: payload}, rest[size:]
	}
	if f.end() != nil || len(entries) == 0 || len(rest) > 0 {
		return nil, fmt.Errorf("%w: its entries do not fill it", errBadFrame)
	}
	for range entries {
		payload.Retain()
	}
	return entries, nil
}

func encodeSpans(spans []entry.Span) (b []byte) {
	for _, s := range spans {
		b = appendInts(b, s.First, s.Last)
	}
	return b
}

func decodeSpans(head []byte) (spans []entry.Span, err error) {
	f := fields{rest: head}
	for len(f.rest) > 0 {
		spans = append(spans, entry.Span{First: f.int64(), Last: f.int64()})
	}
	if err := f.end(); err != nil {
		return nil, err
	}
	return spans, nil
}

// status is what a pong tells of a bookie.
type status struct {
	freeBytes int64
	hasRoom   bool
	// stuck says that the bookie holds adds, and has long answered none.
	stuck bool
}

func appendStatus(b []byte, s status) []byte {
	return appendBools(appendInts(b, s.freeBytes), s.hasRoom, s.stuck)
}

func decodeStatus(head []byte) (status, error) {
	f := fields{rest: head}
	s := status{freeBytes: f.int64(), hasRoom: f.bool(), stuck: f.bool()}
	return s, f.end()
}

// refusals gives each error that keeps its identity a bit, by position.
var refusals = [...]error{
	entry.ErrFenced, entry.ErrNoSuchEntry, entry.ErrDamaged, entry.ErrFull, entry.ErrWrongBookie, entry.ErrUnavailable,
}

func encodeError(err error) []byte {
	var set byte
	for i, refusal := range refusals {
		if errors.Is(err, refusal) {
			set |= 1 << i
		}
	}
	text := err.Error()
	return append([]byte{set}, text[:min(len(text), maxErrorTextBytes)]...)
}

// bookieError is an error as a bookie reported it.
type bookieError struct {
	set  byte
	text string
}

func decodeError(head []byte) error {
	f := fields{rest: head}
	return &bookieError{set: f.byte(), text: string(f.rest)}
}

func (e *bookieError) Error() string { return e.text }

func (e *bookieError) Is(target error) bool {
	for i, refusal := range refusals {
		if target == refusal {
			return e.set&(1<<i) != 0
		}
	}
	return false
}
