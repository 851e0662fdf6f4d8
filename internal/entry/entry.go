// Package entry is the vocabulary that ledger clients and bookies share: the
// entry (entry.go), and the requests about it and their refusals (bookie.go).
//
// An entry never changes once it is sent, so all copies of it are alike. Whoever
// keeps one holds its Buffer.
package entry

import "github.com/quiremq/quire/internal/buffer"

// None stands for "no entry" wherever an entry id is expected.
const None int64 = -1

// NoTime is the MaxTime of a ledger that holds no timestamp yet.
const NoTime int64 = -1

// MaxPayloadBytes is the largest payload that a bookie stores.
const MaxPayloadBytes = 128 << 20

// Kind says what an entry's payload is. The values are stored.
type Kind uint8

const (
	// Data covers one position or more.
	Data Kind = 1
	// CheckpointPart is a piece of a checkpoint that continues in the next entry.
	CheckpointPart Kind = 2
	// CheckpointEnd is a checkpoint's last, or only, piece.
	CheckpointEnd Kind = 3
)

// Header describes an entry and its ledger up to and including that entry.
// Within a ledger First, End, Bytes and MaxTime never fall as ID rises, which
// is what makes them searchable.
type Header struct {
	Ledger uint64
	ID     int64
	// LAC is the last entry that was confirmed when this one was first sent.
	LAC  int64
	Kind Kind
	// The entry covers the positions from First up to, but without, End. First
	// is the End of the entry before. A checkpoint covers none.
	First, End int64
	// Bytes totals the payloads of the ledger's Data entries.
	Bytes int64
	// MaxTime is the largest timestamp in the ledger, or NoTime.
	MaxTime int64
	// Checkpoint is the first entry of the ledger's last complete checkpoint, or None.
	Checkpoint int64
}

// Entry is the unit of replication.
type Entry struct {
	Header
	Payload []byte
	// Buffer is the memory behind Payload, or nil if it is not pooled. A
	// function that keeps an entry it was given retains Buffer. A function that
	// returns entries hands over one hold for each.
	Buffer *buffer.Buffer
}

// Release gives up the hold that came with each entry.
func Release(entries []Entry) {
	for i := range entries {
		entries[i].Buffer.Release()
	}
}

// PayloadBytes totals the entries' payloads.
func PayloadBytes(entries []Entry) (bytes int) {
	for i := range entries {
		bytes += len(entries[i].Payload)
	}
	return bytes
}

// CopyPayloads moves the payloads into one buffer of their own size, and returns it with one hold, which is
// the caller's. It leaves each Buffer as it was. It is for a few entries that would pin a far larger buffer.
func CopyPayloads(entries []Entry) *buffer.Buffer {
	dense := buffer.Get(PayloadBytes(entries))
	free := dense.Bytes
	for i := range entries {
		n := copy(free, entries[i].Payload)
		entries[i].Payload, free = free[:n:n], free[n:]
	}
	return dense
}
