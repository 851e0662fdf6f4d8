package batch

import (
	"errors"
	"fmt"
	"iter"
)

// ErrNewerFormat refuses a stored batch that this release could only guess at.
var ErrNewerFormat = errors.New("a newer release of Quire wrote it: run that release or a later one")

// Stored returns a view of a batch that comes from a partition's ledgers, if this release can read it.
// Whatever looks into such a batch gets it here. The bookies' checksums have vouched for its bytes.
func Stored(payload []byte) (Batch, error) {
	b := Batch(payload)
	switch {
	case len(b) > atMagic && b[atMagic] > currentMagic:
		return nil, fmt.Errorf("a stored batch has magic %d, and this release reads %d; %w", b[atMagic], currentMagic, ErrNewerFormat)
	case len(b) < headerSize || b[atMagic] != currentMagic:
		return nil, fmt.Errorf("%w: %d stored bytes do not start with a batch's header", ErrCorrupt, len(b))
	case b.Codec() > Zstd:
		return nil, fmt.Errorf("the batch at offset %d has the unknown codec %d; %w", b.BaseOffset(), b.Codec(), ErrNewerFormat)
	case b.Control() && !b.isKnownMarker():
		return nil, fmt.Errorf("the control batch at offset %d is not a commit or abort marker of version 0; %w", b.BaseOffset(), ErrNewerFormat)
	}
	return b, nil
}

// Peek returns a view of bytes that have not passed Admit, if they start with a
// header. Only the header's fields may be read, and nothing vouches for them.
func Peek(raw []byte) (Batch, bool) {
	if len(raw) < headerSize || raw[atMagic] != currentMagic {
		return nil, false
	}
	return Batch(raw[:headerSize]), true
}

// Split yields the stored batches that lie one after another, as in the reply to a Fetch. Each is for Stored.
func Split(batches []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := Batch(batches); len(rest) >= headerSize; {
			size := atLeaderEpoch + int(rest.int32At(atLength))
			if size < headerSize || size > len(rest) || !yield(rest[:size:size]) {
				return
			}
			rest = rest[size:]
		}
	}
}
