package batch

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
)

var compressions = []Compression{{Uncompressed, 0}, {Gzip, -1}, {Snappy, 0}, {LZ4, 9}, {Zstd, 3}}

func recoded(t *testing.T, b Batch, to Compression) Batch {
	t.Helper()
	out, err := b.Recode(to, math.MaxInt32)
	if err != nil {
		t.Fatal(err)
	}
	defer out.Release()
	return slices.Clone(out.Bytes)
}

func TestRecodeChangesOnlyTheCodec(t *testing.T) {
	original := stored(t, plain, mixedRecords(), true)
	want, _ := consume(t, original)
	eachEncoding(t, encodings, func(t *testing.T, e encoding) {
		b := stored(t, e, mixedRecords(), true)
		for _, to := range compressions {
			out := recoded(t, b, to)
			got, _ := consume(t, out)
			sameRecords(t, got, want)
			if out.Codec() != to.Codec || !bytes.Equal(recoded(t, out, Compression{}), original) {
				t.Fatalf("%+v does not lead back to the original", to)
			}
		}
	})
}

func TestRecodeLimitIsExactAndLeavesTheEncoderUsable(t *testing.T) {
	b := Batch(compressed[0].batch(mixedRecords()))
	for _, to := range compressions {
		want := recoded(t, b, to)
		for _, limit := range []int{0, headerSize, len(want) / 2, len(want) - 1} {
			if _, err := b.Recode(to, limit); !errors.Is(err, ErrTooLarge) {
				t.Fatalf("%+v within %d of %d bytes: %v", to, limit, len(want), err)
			}
			out, err := b.Recode(to, len(want))
			if err != nil || !bytes.Equal(out.Bytes, want) {
				t.Fatalf("%+v differs after a failure: %v", to, err)
			}
			out.Release()
		}
	}
}

func TestHigherLevelsCompressBetter(t *testing.T) {
	var text []byte
	for i := range 4000 {
		text = fmt.Appendf(text, `{"id":%d,"user":"u%d","page":"/items/%d"}`, i, i*i%97, i*i*i%1013)
	}
	b := Batch(plain.batch(oneValue(text)))
	for codec, levels := range map[Codec][2]int{Gzip: {1, 9}, LZ4: {9, 17}, Zstd: {-131072, 9}} {
		quick, thorough := recoded(t, b, Compression{codec, levels[0]}), recoded(t, b, Compression{codec, levels[1]})
		admitted(t, quick, lenientRules())
		admitted(t, thorough, lenientRules())
		if len(thorough) >= len(quick) {
			t.Errorf("codec %d at levels %v gives %d and %d bytes", codec, levels, len(quick), len(thorough))
		}
	}
}

func TestRecordLimitIsExactAndOnlyForCompressedBatches(t *testing.T) {
	for size, length := range map[int]int64{993: 1000, 100_000: 100_008} {
		records, rules := oneValue(make([]byte, size)), lenientRules()
		eachEncoding(t, compressed, func(t *testing.T, e encoding) {
			rules := rules
			rules.MaxExpandedRecordBytes = length
			admitted(t, e.batch(records), rules)
			rules.MaxExpandedRecordBytes--
			refused(t, e.batch(records), rules, ErrInvalid)
			admitted(t, plain.batch(records), rules)
		})
	}
}
