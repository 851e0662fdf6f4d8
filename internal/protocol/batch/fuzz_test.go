package batch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// FuzzAdmit mends the length and checksum, or no mutation would get past them.
func FuzzAdmit(f *testing.F) {
	for _, e := range encodings {
		f.Add(e.batch(variedRecords()), true)
		f.Add(e.batch(at(0)), false)
	}
	f.Fuzz(func(t *testing.T, input []byte, mend bool) {
		raw, rules := slices.Clone(input), lenientRules()
		rules.MaxExpandedBytes = 1 << 20
		if mend && len(raw) >= headerSize {
			seal(raw)
		}
		b, err := Admit(raw, rules)
		if err != nil {
			kinds := []error{ErrCorrupt, ErrInvalid, ErrTooLarge, ErrTimestamp, ErrCodec}
			if !slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) }) {
				t.Fatalf("%v has no error code", err)
			}
			return
		}
		if again := admitted(t, slices.Clone(b), rules); !bytes.Equal(again, b) {
			t.Fatal("admitting a batch again changed it")
		}
		if _, found, ok, err := b.FirstAtOrAfter(b.MaxTimestamp(), 0); b.MaxTimestamp() >= 0 && (!ok || found != b.MaxTimestamp()) {
			t.Fatalf("no record has the largest timestamp: %v", err)
		}
	})
}

// FuzzRecords checks that chunk boundaries make no difference, and that a
// consumer can read whatever is admitted, as an inspector has seen it.
func FuzzRecords(f *testing.F) {
	f.Add(encodeRecords(variedRecords()), uint8(5), uint8(3))
	f.Add(encodeRecords(at(0)), uint8(1), uint8(0))
	f.Fuzz(func(t *testing.T, records []byte, count, chunkSize uint8) {
		header := at(make([]int64, count)...)
		chunked := encoding{"", Snappy, xerial(int(chunkSize) + 1)}
		_, wholeErr := Admit(plain.batch(header, payload(records)), lenientRules())
		_, chunkedErr := Admit(chunked.batch(header, payload(chunked.compress(records))), lenientRules())
		if (wholeErr == nil) != (chunkedErr == nil) {
			t.Fatalf("whole: %v; in chunks: %v", wholeErr, chunkedErr)
		}
		var ofWhole, ofChunks witness
		_, inspectedErr := Admit(plain.batch(header, payload(records)), ofWhole.rules())
		_, gatheredErr := Admit(chunked.batch(header, payload(chunked.compress(records))), ofChunks.rules())
		if (wholeErr == nil) != (inspectedErr == nil) || (wholeErr == nil) != (gatheredErr == nil) {
			t.Fatalf("whole: %v; inspected: %v; inspected in chunks: %v", wholeErr, inspectedErr, gatheredErr)
		}
		if wholeErr != nil {
			return
		}
		copies := partsIn(t, chunked.batch(header, payload(chunked.compress(records))))
		for i := range int32(count) {
			length, n := binary.Varint(records)
			var r kmsg.Record
			if err := r.ReadFrom(records[:n+int(length)]); err != nil || r.OffsetDelta != i {
				t.Fatalf("record %d reads as %+v, %v", i, r, err)
			}
			if !ofWhole.saw(int(i), r) || !ofChunks.saw(int(i), r) {
				t.Fatalf("record %d reads as %+v, and was seen as %+v and %+v", i, r, ofWhole.seen[i], ofChunks.seen[i])
			}
			if c := copies[i]; !bytes.Equal(c.Key.Bytes, r.Key) || !bytes.Equal(c.Value.Bytes, r.Value) || len(c.Headers) != len(r.Headers) {
				t.Fatalf("record %d reads as %+v, and was copied as %+v", i, r, c)
			}
			records = records[n+int(length):]
		}
		if len(records) > 0 {
			t.Fatalf("%d bytes are left", len(records))
		}
	})
}

func partsIn(t *testing.T, b Batch) (copies []Parts) {
	t.Helper()
	err := b.WalkParts(0, func(_ Record, parts func(int) (Parts, error)) bool {
		p, err := parts(math.MaxInt)
		copies = append(copies, p)
		return err == nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return copies
}
