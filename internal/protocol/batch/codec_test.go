package batch

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func oneValue(value []byte) []kmsg.Record { return []kmsg.Record{{Value: value}} }

func bytesAllocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestExpansionLimitIsExact(t *testing.T) {
	records := oneValue(make([]byte, 300_000))
	eachEncoding(t, compressed, func(t *testing.T, e encoding) {
		raw, rules := e.batch(records), lenientRules()
		rules.MaxExpandedBytes = int64(len(encodeRecords(records)))
		admitted(t, raw, rules)
		rules.MaxExpandedBytes--
		refused(t, raw, rules, ErrTooLarge)
	})
}

func TestBombsAreRefusedWithoutBeingHeld(t *testing.T) {
	records, rules := oneValue(make([]byte, 8<<20)), lenientRules()
	rules.MaxExpandedBytes = 6 << 20
	eachEncoding(t, compressed, func(t *testing.T, e encoding) {
		raw := e.batch(records)
		if n := bytesAllocated(func() { refused(t, raw, rules, ErrTooLarge) }); n > 4<<20 {
			t.Errorf("allocated %d bytes", n)
		}
	})
}

// storedZstd is a frame with the given header after its magic, and one raw block.
func storedZstd(content []byte, header ...byte) []byte {
	block := binary.LittleEndian.AppendUint32(nil, uint32(len(content)<<3|1))[:3]
	return slices.Concat([]byte{0x28, 0xb5, 0x2f, 0xfd}, header, block, content)
}

func TestClaimedSizesAllocateNothing(t *testing.T) {
	const claim = 30 << 20
	content, claimBytes := encodeRecords(at(0)), binary.LittleEndian.AppendUint32(nil, claim)
	rawSnappy := append(binary.AppendUvarint(nil, claim), 0, 'x')
	// A header that announces the size of other content.
	lz4Header := lz4With(lz4.BlockSizeOption(lz4.Block64Kb), lz4.SizeOption(claim))(make([]byte, claim))[:15]
	for name, tc := range map[string]struct {
		codec   Codec
		payload []byte
		want    error
	}{
		"snappy block":      {Snappy, rawSnappy, ErrInvalid},
		"xerial block":      {Snappy, append(xerial(1)(nil), 0x7f, 0, 0, 0, 1), ErrInvalid},
		"lz4 content":       {LZ4, slices.Concat(lz4Header, lz4With()(content)[7:]), ErrInvalid},
		"lz4 block":         {LZ4, slices.Concat(lz4With()(content)[:7], claimBytes, content), ErrInvalid},
		"zstd content":      {Zstd, storedZstd(content, append([]byte{0xa0}, claimBytes...)...), ErrInvalid},
		"zstd past limit":   {Zstd, storedZstd(content, 0xa0, 0, 0, 0, 0x7f), ErrTooLarge},
		"zstd second frame": {Zstd, slices.Concat(storedZstd(content[:1], 0, 0), storedZstd(content[1:], 0, 18<<3)), ErrInvalid},
	} {
		t.Run(name, func(t *testing.T) {
			raw := encoding{name, tc.codec, plain.compress}.batch(at(0), payload(tc.payload))
			if n := bytesAllocated(func() { refused(t, raw, lenientRules(), tc.want) }); n > zstdMaxWindow+2<<20 {
				t.Errorf("allocated %d bytes", n)
			}
		})
	}
}

func TestZstdWindowCountsOnlyIfItIsUsed(t *testing.T) {
	const window128MiB = 17 << 3
	highLevel := encoding{"", Zstd, func(b []byte) []byte { return storedZstd(b, 0, window128MiB) }}
	if n := bytesAllocated(func() { admitted(t, highLevel.batch(at(0)), lenientRules()) }); n > zstdMaxWindow+2<<20 {
		t.Errorf("allocated %d bytes", n)
	}

	oneSegment := encoding{"", Zstd, func(b []byte) []byte {
		encoder := must(zstd.NewWriter(nil, zstd.WithSingleSegment(true), zstd.WithWindowSize(16<<20), zstd.WithEncoderConcurrency(1)))
		return encoder.EncodeAll(b, nil)
	}}
	value := make([]byte, zstdMaxWindow+1<<20)
	admitted(t, oneSegment.batch(oneValue(value)), lenientRules())

	noise := value[:4096]
	must(rand.NewChaCha8([32]byte{}).Read(noise))
	copy(value[len(value)-len(noise):], noise)
	refused(t, oneSegment.batch(oneValue(value)), lenientRules(), ErrTooLarge)
}

func TestLZ4FrameOptions(t *testing.T) {
	size := uint64(len(encodeRecords(variedRecords())))
	all := lz4With(lz4.ChecksumOption(true), lz4.BlockChecksumOption(true), lz4.SizeOption(size))
	admitted(t, encoding{"", LZ4, all}.batch(variedRecords()), lenientRules())
}

// Storing any of these would stop every consumer that reaches it.
func TestStreamsThatOnlyOurLibrariesReadAreRefused(t *testing.T) {
	var text []byte
	for i := range 200 {
		text = append(append(text, "the same words over and over again "...), byte(i))
	}
	eachEncoding(t, []encoding{
		{"s2", Snappy, func(b []byte) []byte { return s2.Encode(nil, b) }},
		{"legacy lz4", LZ4, lz4With(lz4.LegacyOption(true))},
		{"two lz4 frames", LZ4, func(b []byte) []byte { return append(lz4With()(b[:9]), lz4With()(b[9:])...) }},
	}, func(t *testing.T, e encoding) {
		refused(t, e.batch(oneValue(text)), lenientRules(), ErrInvalid)
	})
}

func TestEveryTruncationIsRefusedAndHarmsNoLaterBatch(t *testing.T) {
	eachEncoding(t, encodings, func(t *testing.T, e encoding) {
		good := e.batch(variedRecords())
		for size := headerSize; size < len(good); size++ {
			refused(t, seal(slices.Clone(good[:size])), lenientRules(), ErrInvalid)
			admitted(t, good, lenientRules())
		}
	})
	if len(decoderTurns) != 0 {
		t.Errorf("%d decoders were not returned", len(decoderTurns))
	}
}

func TestCodecChecksumsAreVerified(t *testing.T) {
	eachEncoding(t, []encoding{compressed[0], {"lz4", LZ4, lz4With()}, {"zstd", Zstd, zstdWith()}}, func(t *testing.T, e encoding) {
		raw := e.batch(at(0))
		raw[len(raw)-1] ^= 1
		refused(t, seal(raw), lenientRules(), ErrInvalid)
	})
}

func TestMoreCallersThanDecoders(t *testing.T) {
	var callers sync.WaitGroup
	for i := range 4 * cap(decoderTurns) {
		raw := compressed[i%len(compressed)].batch(oneValue(bytes.Repeat([]byte{byte(i)}, 100_000)))
		callers.Go(func() {
			for range 5 {
				if _, err := Admit(raw, lenientRules()); err != nil {
					t.Error(err)
				}
			}
		})
	}
	callers.Wait()
}
