package batch

import (
	"bytes"
	"math"
	"reflect"
	"slices"
	"testing"
)

func TestBuiltRecordsAreAdmittedAndTheirValuesReadBackUnderEveryCodec(t *testing.T) {
	values := [][]byte{[]byte("skipped"), nil, {}, bytes.Repeat([]byte("long"), 100_000), []byte("last")}
	var b Builder
	for i, value := range values {
		if !b.Add([]byte{byte(i)}, value, []Header{{Key: "name", Value: "text"}}, 1<<20) {
			t.Fatalf("record %d does not fit", i)
		}
	}
	size := len(b.Bytes(7))
	if b.Add(nil, nil, nil, size+1) || len(b.Bytes(7)) != size {
		t.Error("a record was added beyond the limit")
	}
	built, err := Admit(b.Bytes(7), Rules{MaxBytes: size, NowMs: 7, MaxExpandedBytes: math.MaxInt64})
	if err != nil {
		t.Fatal(err)
	}
	for codec := range Zstd + 1 {
		recoded, err := built.Recode(Compression{Codec: codec}, 1<<20)
		if err != nil {
			t.Fatal(err)
		}
		next := int64(1)
		err = Batch(recoded.Bytes).WalkValues(1, 3, 1<<20, func(r Record, value []byte) bool {
			if want := values[next]; r.Offset != next || r.Key[0] != byte(next) || r.Timestamp != 7 || !bytes.Equal(value, want) || (value == nil) != (want == nil) {
				t.Errorf("codec %d: got %+v with %d bytes", codec, r, len(value))
			}
			next++
			return true
		})
		if recoded.Release(); err != nil || next != 4 {
			t.Errorf("codec %d: stopped at %d with %v", codec, next, err)
		}
	}
}

func TestPartsAreCopiedWithinTheirLimitUnderEveryCodec(t *testing.T) {
	long := bytes.Repeat([]byte("long"), 50_000)
	var b Builder
	b.Add([]byte("skipped"), nil, nil, math.MaxInt)
	for range 3 {
		b.AddLater(5, []byte{}, long, []Header{{Key: "a", Null: true}, {Key: "b", Value: "text"}}, math.MaxInt)
	}
	headers := []HeaderFields{{Name: Field{[]byte("a"), 1}}, {Field{[]byte("b"), 1}, Field{[]byte("text"), 4}}}
	whole := Parts{Key: Field{[]byte{}, 0}, Value: Field{long, len(long)}, Headers: headers, Bytes: 3*PartOverheadBytes + len(long) + 6}
	limits := []int{PartOverheadBytes + 3, whole.Bytes - 1, whole.Bytes}
	for codec := range Zstd + 1 {
		recoded, err := Batch(b.Bytes(7)).Recode(Compression{Codec: codec}, 1<<20)
		if err != nil {
			t.Fatal(err)
		}
		var got []Parts
		for stored := range Split(slices.Concat(recoded.Bytes, recoded.Bytes[:headerSize+1])) { // The second is not whole.
			err = must(Stored(stored)).WalkParts(1, func(r Record, parts func(int) (Parts, error)) bool {
				p, err := parts(limits[r.Offset-1])
				got = append(got, p)
				return err == nil && r.Timestamp == 12
			})
		}
		switch recoded.Release(); {
		case err != nil || len(got) != 3:
			t.Fatalf("codec %d: got %d records and %v", codec, len(got), err)
		case string(got[0].Value.Bytes) != "lon" || got[0].Value.Size != len(long) || got[0].HeadersLeftOut != 2 || got[0].Bytes < whole.Bytes:
			t.Errorf("codec %d: with room for 3 bytes, got %+v", codec, got[0])
		case !reflect.DeepEqual(got[1].Headers, headers[:1]) || got[1].HeadersLeftOut != 1:
			t.Errorf("codec %d: one byte short, got the headers %v", codec, got[1].Headers)
		case !reflect.DeepEqual(got[2], whole):
			t.Errorf("codec %d: the record is not whole at its own size", codec)
		}
	}
}
