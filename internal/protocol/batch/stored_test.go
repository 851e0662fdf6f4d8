package batch

import (
	"errors"
	"slices"
	"testing"
)

func TestStoredTakesWhatThisReleaseWrites(t *testing.T) {
	late := must(Marker(7, 1, true, 3, 1e12).Rewrite(func(Record) bool { return true }, 2e12))
	defer late.Release()
	written := []Batch{Empty(9), Marker(7, 1, false, -1, 1e12), Marker(7, 1, true, 3, 1e12), late.Bytes}
	for _, e := range encodings {
		written = append(written, e.batch(textRecords(3, 10)))
	}
	for _, b := range written {
		if _, err := Stored(b); err != nil {
			t.Errorf("%x: %v", b, err)
		}
	}
}

func TestStoredRefusesWhatItCouldOnlyGuessAt(t *testing.T) {
	marker := Marker(7, 1, true, 3, 1e12)
	with := func(b Batch, at int, value byte) Batch {
		b = slices.Clone(b)
		b[at] = value
		return b
	}
	const atKey, atValue = headerSize + 5, headerSize + 10
	longerValue := slices.Insert(with(with(marker, headerSize, 17<<1), atValue-1, 7<<1), MarkerBytes-1, 0)
	for name, b := range map[string]Batch{
		"magic":         with(Empty(0), atMagic, 3),
		"shorter magic": with(Empty(0), atMagic, 3)[:atMagic+1],
		"codec":         with(Empty(0), atAttributes+1, 5),
		"key version":   with(marker, atKey+1, 1),
		"type":          with(marker, atKey+3, 2),
		"value version": with(marker, atValue+1, 1),
		"longer value":  longerValue,
		"two records":   with(marker, atRecordCount+3, 2),
		"bytes after":   append(slices.Clone(marker), 0),
	} {
		if _, err := Stored(b); !errors.Is(err, ErrNewerFormat) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	for size := range MarkerBytes {
		if _, err := Stored(marker[:size]); err == nil {
			t.Errorf("the first %d bytes of a marker pass", size)
		}
	}
}
