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

func admitted(t *testing.T, raw []byte, rules Rules) Batch {
	t.Helper()
	b, err := Admit(raw, rules)
	if err != nil {
		t.Fatalf("refused: %v", err)
	}
	if !sealed(b) {
		t.Fatal("the admitted batch has a wrong length or checksum")
	}
	return b
}

func refused(t *testing.T, raw []byte, rules Rules, want error) {
	t.Helper()
	before := slices.Clone(raw)
	if _, err := Admit(raw, rules); !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
	if !bytes.Equal(raw, before) {
		t.Error("a refused batch was changed")
	}
}

func refusedAt(t *testing.T, raw []byte, rules Rules, want error, index int32) {
	t.Helper()
	_, err := Admit(raw, rules)
	if recordErr, ok := errors.AsType[*RecordError](err); !ok || recordErr.Index != index || !errors.Is(err, want) {
		t.Errorf("got %v, want %v at record %d", err, want, index)
	}
}

func eachEncoding(t *testing.T, list []encoding, test func(*testing.T, encoding)) {
	for _, e := range list {
		t.Run(e.name, func(t *testing.T) { test(t, e) })
	}
}

func variedRecords() []kmsg.Record {
	records := at(0, -5, 1<<40, 3, 200)
	records[0].Key, records[0].Value = nil, nil
	records[1].Key, records[1].Value = []byte{}, []byte{}
	records[2].Headers = []kmsg.Header{{Key: "a", Value: []byte("b")}, {Key: "null"}, {Key: "", Value: []byte{}}}
	records[3].Value = bytes.Repeat([]byte("long "), 40)
	return records
}

func TestValidBatchesPassUnchanged(t *testing.T) {
	records := variedRecords()
	records[4].Value = bytes.Repeat([]byte("spans several chunks "), 7000)
	byteAtATime := encoding{"one-byte chunks", Snappy, xerial(1)}
	eachEncoding(t, append([]encoding{byteAtATime}, encodings...), func(t *testing.T, e encoding) {
		raw := e.batch(records)
		if b := admitted(t, slices.Clone(raw), lenientRules()); !bytes.Equal(b, raw) {
			t.Error("the bytes changed")
		}
	})
}

func TestHeaderFieldsAndStamp(t *testing.T) {
	b := admitted(t, plain.batch(at(0, 9, 2), func(b *kmsg.RecordBatch) {
		b.ProducerID, b.ProducerEpoch, b.FirstSequence, b.Attributes = 7, 8, 9, 0x10
	}), lenientRules())
	b.Stamp(1<<40, 12)
	got := []int64{b.BaseOffset(), int64(b.LeaderEpoch()), int64(b.Count()), b.MaxTimestamp(), b.ProducerID(), int64(b.ProducerEpoch()), int64(b.BaseSequence())}
	if want := []int64{1 << 40, 12, 3, now + 9, 7, 8, 9}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if !b.Transactional() || b.Codec() == Zstd || b.LogAppendTime() || !sealed(b) {
		t.Error("wrong flags, or stamping broke the checksum")
	}
}

func TestLeaderEpochAndSequenceWithoutProducerAreIgnored(t *testing.T) {
	admitted(t, plain.batch(at(0), func(b *kmsg.RecordBatch) {
		b.PartitionLeaderEpoch, b.ProducerEpoch, b.FirstSequence = 0, 0, 0
	}), lenientRules())
}

func TestMaxTimestampIsWorkedOutFromTheRecords(t *testing.T) {
	eachEncoding(t, encodings, func(t *testing.T, e encoding) {
		for _, claimed := range []int64{-1, now + 20, now + 999} {
			raw := e.batch(at(10, 30, 20), func(b *kmsg.RecordBatch) { b.MaxTimestamp = claimed })
			if got := admitted(t, raw, lenientRules()).MaxTimestamp(); got != now+30 {
				t.Errorf("claimed %d, got %d", claimed, got)
			}
		}
	})
}

func TestTheTopicDecidesTheTimestampType(t *testing.T) {
	claimsAppendTime := func(b *kmsg.RecordBatch) { b.Attributes |= 0x08 }
	if b := admitted(t, plain.batch(at(5), claimsAppendTime), lenientRules()); b.LogAppendTime() {
		t.Error("a producer set the timestamp type")
	}
	rules := lenientRules()
	rules.LogAppendTime, rules.MaxBeforeMs, rules.MaxAfterMs = true, 0, 0
	if b := admitted(t, plain.batch(at(-5, 5)), rules); !b.LogAppendTime() || b.MaxTimestamp() != now {
		t.Errorf("append time %v, timestamp %d", b.LogAppendTime(), b.MaxTimestamp())
	}
	refused(t, plain.batch(at(5), claimsAppendTime), rules, ErrTimestamp)
}

func TestRecordRulesNameTheRecordAtFault(t *testing.T) {
	eachEncoding(t, encodings, func(t *testing.T, e encoding) {
		rules := lenientRules()
		rules.MaxBeforeMs, rules.MaxAfterMs, rules.RequireKeys = 100, 10, true
		const none = -1 - now
		records := at(-100, 10, none)
		records[0].Key = []byte{}
		admitted(t, e.batch(records), rules)

		refusedAt(t, e.batch(at(0, -101)), rules, ErrTimestamp, 1)
		refusedAt(t, e.batch(at(0, 0, 11)), rules, ErrTimestamp, 2)
		records[1].Key = nil
		refusedAt(t, e.batch(records), rules, ErrInvalid, 1)
		records[2].OffsetDelta = 1
		refusedAt(t, e.batch(records), lenientRules(), ErrInvalid, 2)
	})
}

func TestBadHeadersGetKafkasErrors(t *testing.T) {
	good := plain.batch(at(0, 1))
	edited := func(edit func(*kmsg.RecordBatch)) []byte { return plain.batch(at(0, 1), edit) }
	withLength := func(length int32) []byte {
		raw := slices.Clone(good)
		binary.BigEndian.PutUint32(raw[8:], uint32(length))
		return raw
	}
	flipped := slices.Clone(good)
	flipped[len(flipped)-2] ^= 1
	oldMessage := (&kmsg.MessageV1{MessageSize: 23, Magic: 1, Value: []byte("v")}).AppendTo(nil)

	for name, tc := range map[string]struct {
		raw  []byte
		want error
	}{
		"null":              {nil, ErrInvalid},
		"cut short":         {good[:len(good)-1], ErrInvalid},
		"two batches":       {slices.Concat(good, good), ErrInvalid},
		"huge length":       {withLength(math.MaxInt32), ErrInvalid},
		"negative length":   {withLength(-1), ErrCorrupt},
		"half a header":     {seal(slices.Clone(good[:40])), ErrCorrupt},
		"flipped bit":       {flipped, ErrCorrupt},
		"old format":        {oldMessage, ErrInvalid},
		"future format":     {edited(func(b *kmsg.RecordBatch) { b.Magic = 3 }), ErrCorrupt},
		"base offset":       {edited(func(b *kmsg.RecordBatch) { b.FirstOffset = 5 }), ErrInvalid},
		"no records":        {plain.batch(nil), ErrInvalid},
		"count not delta":   {edited(func(b *kmsg.RecordBatch) { b.NumRecords = 1 }), ErrInvalid},
		"count overflows":   {edited(func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = math.MinInt32, math.MaxInt32 }), ErrInvalid},
		"count too high":    {edited(func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = math.MaxInt32, math.MaxInt32-1 }), ErrInvalid},
		"control batch":     {edited(func(b *kmsg.RecordBatch) { b.Attributes = 0x20 }), ErrInvalid},
		"negative sequence": {edited(func(b *kmsg.RecordBatch) { b.ProducerID = 0 }), ErrInvalid},
		"unknown codec":     {edited(func(b *kmsg.RecordBatch) { b.Attributes = 5 }), ErrCodec},
	} {
		t.Run(name, func(t *testing.T) { refused(t, tc.raw, lenientRules(), tc.want) })
	}
}

func TestSizeLimitAndZstdPermission(t *testing.T) {
	raw, rules := encoding{"", Zstd, zstdWith()}.batch(at(0)), lenientRules()
	rules.MaxBytes = len(raw)
	admitted(t, raw, rules)
	rules.MaxBytes--
	refused(t, raw, rules, ErrTooLarge)
	rules.AllowZstd = false
	refused(t, raw, rules, ErrCodec)
}

func TestMalformedRecordsAreInvalid(t *testing.T) {
	// A record of varints alone: its attributes, 0, look like one too.
	varints := func(values ...int64) (out []byte) {
		for _, v := range values {
			out = binary.AppendVarint(out, v)
		}
		return out
	}
	good := varints(6, 0, 0, 0, -1, -1, 0)
	cases := map[string][]byte{
		"nothing":               {},
		"cut short":             good[:6],
		"a byte too many":       append(slices.Clone(good), 0),
		"a record too many":     slices.Concat(good, good),
		"length too short":      varints(5, 0, 0, 0, -1, -1, 0),
		"length too long":       varints(7, 0, 0, 0, -1, -1, 0, 0),
		"negative length":       varints(-6, 0, 0, 0, -1, -1, 0),
		"huge value":            varints(10, 0, 0, 0, -1, math.MaxInt32, 0),
		"negative header count": varints(6, 0, 0, 0, -1, -1, -1),
		"huge header count":     varints(10, 0, 0, 0, -1, -1, math.MaxInt32),
		"null header name":      varints(8, 0, 0, 0, -1, -1, 1, -1, -1),
		"header value cut":      varints(9, 0, 0, 0, -1, -1, 1, 0, 1),
		"overflowing varint":    varints(10, 0, 0, 0, -1<<32, -1, 0),
		"endless varint":        bytes.Repeat([]byte{0x80}, 20),
	}
	eachEncoding(t, encodings, func(t *testing.T, e encoding) {
		admitted(t, e.batch(at(0), payload(e.compress(good))), lenientRules())
		for name, records := range cases {
			t.Run(name, func(t *testing.T) {
				refused(t, e.batch(at(0), payload(e.compress(records))), lenientRules(), ErrInvalid)
			})
		}
	})
}

func TestFirstAtOrAfterGoesInOffsetOrder(t *testing.T) {
	type lookup struct{ timestamp, minOffset, wantOffset, wantTimestamp int64 }
	check := func(t *testing.T, b Batch, lookups ...lookup) {
		b.Stamp(100, 0)
		for _, l := range lookups {
			offset, timestamp, ok, err := b.FirstAtOrAfter(now+l.timestamp, l.minOffset)
			if err != nil || ok != (l.wantOffset >= 0) || (ok && (offset != l.wantOffset || timestamp != now+l.wantTimestamp)) {
				t.Errorf("%+v: got %d, %d, %v, %v", l, offset, timestamp-now, ok, err)
			}
		}
	}
	eachEncoding(t, encodings, func(t *testing.T, e encoding) {
		rules := lenientRules()
		check(t, admitted(t, e.batch(at(10, 40, 20, 30)), rules),
			lookup{0, 0, 100, 10}, lookup{20, 0, 101, 40}, lookup{40, 0, 101, 40},
			lookup{20, 102, 102, 20}, lookup{41, 0, -1, 0}, lookup{35, 102, -1, 0})
		rules.LogAppendTime = true
		check(t, admitted(t, e.batch(at(-10, 40)), rules), lookup{0, 0, 100, 0}, lookup{-5, 101, 101, 0}, lookup{1, 0, -1, 0})
	})
}
