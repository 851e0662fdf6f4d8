package tier

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
)

func randomSample(random *rand.Rand, id uint64) *sample {
	s, largest := newSample(id), []int{100, 5000, 150_000}[random.IntN(3)]
	for mayLose, n := true, random.IntN(40); n > 0; n-- {
		choice := random.IntN(40)
		switch {
		case choice < 3 && mayLose:
			s.lose(1 + random.Int64N(5))
		case choice < 6:
			s.add(entry.CheckpointPart, random.IntN(largest), 0, entry.NoTime)
			s.add(entry.CheckpointEnd, random.IntN(largest), 0, entry.NoTime)
		case choice < 9: // Compaction has left nothing of these positions.
			s.add(entry.Data, 0, 1+random.Int64N(1<<40), entry.NoTime)
		case choice == 9 && largest > 5000:
			s.add(entry.Data, blockBytes+random.IntN(blockBytes), 1, random.Int64N(1000))
		default:
			s.add(entry.Data, 1+random.IntN(largest), 1+random.Int64N(9), random.Int64N(1000))
		}
		mayLose = choice >= 3
	}
	return s
}

// expectSeek compares a read with a search of all entries.
func (r *rig) expectSeek(s *sample, read entry.Read, matches func(entry.Entry) bool) {
	at := slices.IndexFunc(s.entries, matches)
	ids, err := r.read(s, read, patient)
	if at < 0 || s.entries[at].ID > read.Last {
		if !errors.Is(err, entry.ErrNoSuchEntry) {
			r.t.Fatalf("%+v got %v and %v, where there is no such entry", read, ids, err)
		}
		return
	}
	if err != nil || ids[0] != s.entries[at].ID || ids[len(ids)-1] > read.Last {
		r.t.Fatalf("%+v got %v and %v, want entry %d first", read, ids, err, s.entries[at].ID)
	}
	size := 0
	for _, e := range s.entries[at:][:len(ids)] {
		size += len(e.Payload)
	}
	if len(ids) > 1 && size > read.MaxBytes {
		r.t.Fatalf("%+v got %d bytes", read, size)
	}
}

func TestEveryEntryIsFoundAsItWasWritten(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		samples := []*sample{randomSample(random, 1), randomSample(random, 2), newSample(3), randomSample(random, 4)}
		r := newRig(t, 16*mib, objectOf(t, samples...))
		for _, s := range samples {
			must(t, r.readAll(s, func() {}))
			for range 20 {
				read := entry.Read{Last: s.End.LastEntry - random.Int64N(3), MaxBytes: random.IntN(3) * random.IntN(10_000)}
				read.Seek, read.Key = entry.ByID, random.Int64N(s.End.LastEntry+3)
				r.expectSeek(s, read, func(e entry.Entry) bool { return e.ID >= read.Key })
				read.Seek, read.Key = entry.ByTime, random.Int64N(1100)
				r.expectSeek(s, read, func(e entry.Entry) bool { return e.MaxTime >= read.Key })
				if read.Seek, read.Key = entry.ByPosition, s.last.End; len(s.entries) > 0 {
					read.Key = s.entries[random.IntN(len(s.entries))].End - random.Int64N(2)
				}
				r.expectSeek(s, read, func(e entry.Entry) bool { return e.End > read.Key })
			}
		}
		if r.stop(); t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}

func TestEveryFlippedByteOfALedgerIsFoundAndSparesItsNeighbour(t *testing.T) {
	first, second := evenSample(1, 2, 10), evenSample(2, 2, 10)
	first.lose(2) // It begins another block.
	first.add(entry.CheckpointEnd, 5, 0, entry.NoTime)
	object := objectOf(t, first, second)
	for at := range int64(len(object)) {
		flipped := slices.Clone(object)
		flipped[at] ^= 1 << (at % 8)
		r, damages := newRig(t, mib, flipped), 0
		for _, s := range []*sample{first, second} {
			hit := at >= s.Offload.Offset && at < s.Offload.Offset+s.Offload.Bytes()
			if err := r.readAll(s, func() {}); hit != errors.Is(err, entry.ErrDamaged) || !hit && err != nil {
				t.Fatalf("with byte %d flipped, ledger %d at %v reads with %v", at, s.Id, s.Offload, err)
			} else if hit {
				damages++
			}
		}
		if r.stop(); len(r.reported) != damages {
			t.Fatalf("byte %d is reported as %v", at, r.reported)
		}
	}
}

func TestReadingBackFindsAnyChange(t *testing.T) {
	var object bytes.Buffer
	w, s := NewWriter(&object, objectID), evenSample(1, 2, 10)
	_, err := w.Add(s.Ledger, s.each)
	must(t, err)
	sum, err := w.Finish()
	must(t, err)
	verify := func(data []byte) error { return sum.Verify(bytes.NewReader(data), func(int) error { return nil }) }
	must(t, verify(object.Bytes()))
	for at := range object.Len() {
		flipped := slices.Clone(object.Bytes())
		if flipped[at] ^= 0x10; !errors.Is(verify(flipped), entry.ErrDamaged) || verify(object.Bytes()[:at]) == nil {
			t.Fatalf("an object passes that is changed or cut off at byte %d", at)
		}
	}
}

func TestVersionOneKeepsItsBytes(t *testing.T) {
	s := newSample(5)
	s.add(entry.Data, 2, 3, 64)
	s.entries[0].Payload = []byte("hi")
	be := binary.BigEndian
	decode := func(text string) []byte {
		data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
		must(t, err)
		return data
	}
	block := decode("01 00 d00f d60f 04 8001 01 04 6869")
	index := slices.Concat(decode("01 0000000000000005 09090909090909090909090909090909 00000003 0000000d"),
		be.AppendUint32(nil, checksum(block)), decode("0000000000000000 00000000000003eb 0000000000000040"))
	want := slices.Concat([]byte("QOBJ"), decode("00000001 000000000000004d"), block, index,
		decode("0000000000000010 000000000000000d 0000003d"), be.AppendUint32(nil, checksum(index)), decode("00000001"))
	if got := objectOf(t, s); !bytes.Equal(got, want) || checksum([]byte("123456789")) != 0xe3069283 {
		t.Errorf("got  %x\nwant %x", got, want)
	}
}

func TestTheDirectoryListsOnlyLedgersThatWereCopiedWhole(t *testing.T) {
	var object bytes.Buffer
	w := NewWriter(&object, objectID)
	good, failing, short := []*sample{evenSample(1, 3, 10), evenSample(4, 2, 700_000)}, evenSample(2, 3, 10), evenSample(3, 3, 10)
	short.End.LastEntry++
	for _, s := range good {
		_, failure := w.Add(failing.Ledger, func(add func(*entry.Entry) error) error { return errors.Join(failing.each(add), io.ErrNoProgress) })
		if _, err := w.Add(short.Ledger, short.each); err == nil || !errors.Is(failure, io.ErrNoProgress) {
			t.Fatalf("ledgers that end early are added with %v and %v", err, failure)
		}
		var err error
		s.Offload, err = w.Add(s.Ledger, s.each)
		must(t, err)
	}
	_, err := w.Finish()
	must(t, err)

	be, data := binary.BigEndian, object.Bytes()
	if count := be.Uint32(data[len(data)-4:]); count != 2 {
		t.Fatalf("the directory lists %d ledgers", count)
	}
	r := newRig(t, 4*mib, data)
	for i, s := range good {
		raw := data[len(data)-4-24*(2-i):]
		listed := &metapb.Offload{
			Object: be.Uint64(data[8:]), Offset: int64(be.Uint64(raw)), BlockBytes: int64(be.Uint64(raw[8:])),
			IndexBytes: int32(be.Uint32(raw[16:])), IndexChecksum: be.Uint32(raw[20:]),
		}
		if !proto.Equal(listed, s.Offload) {
			t.Errorf("ledger %d is listed at %v, and lies at %v", s.Id, listed, s.Offload)
		}
		must(t, r.readAll(s, func() {}))
	}
}

func TestAWriterReportsThatItsDestinationHasFailed(t *testing.T) {
	for _, size := range []int{10, 2 * copyBytes} {
		reader, to := io.Pipe()
		must(t, reader.Close())
		w, s := NewWriter(to, objectID), evenSample(1, 1, size)
		_, _ = w.Add(s.Ledger, s.each) // A small one is only buffered.
		if _, err := w.Finish(); !errors.Is(err, io.ErrClosedPipe) || !errors.Is(w.Err(), err) {
			t.Errorf("an entry of %d bytes ends in %v", size, err)
		}
	}
}

func TestAnIndexMustBeItsLedgersAndOfAKnownVersion(t *testing.T) {
	s := evenSample(1, 2, 10)
	index := objectOf(t, s)[s.Offload.Offset+s.Offload.BlockBytes:][:s.Offload.IndexBytes]
	for at, want := range map[int]string{0: "is newer than", 8: "not that ledger's", indexHeaderBytes + 3: "does not match"} {
		changed := slices.Clone(index)
		changed[at]++
		s.Offload.IndexChecksum = checksum(changed)
		if _, err := parseIndex(changed, s.Ledger); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("byte %d: got %v, want %q", at, err, want)
		}
	}
}

func TestOnlyAClustersOwnObjectsHaveIDs(t *testing.T) {
	keys := Keys{"ab"}
	if id, ok := keys.ObjectID(keys.Object(1 << 63)); !ok || id != 1<<63 {
		t.Errorf("got %d and %v", id, ok)
	}
	for _, key := range []string{keys.Marker(1), Keys{"abc"}.Object(1), keys.Object(1) + ".tmp", "0000000000000001", "ab/1", "ab/000000000000000A", "ab/", ""} {
		if _, ok := keys.ObjectID(key); ok {
			t.Errorf("%q passes for an object", key)
		}
	}
}

// FuzzParse gives its input the right checksum, which no search would find.
func FuzzParse(f *testing.F) {
	s := evenSample(1, 3, 10)
	ledger := objectOf(f, s)[s.Offload.Offset:][:s.Offload.Bytes()]
	f.Add(ledger[:s.Offload.BlockBytes])
	f.Add(ledger[s.Offload.BlockBytes:])
	f.Add(ledger[:s.Offload.BlockBytes-1])
	f.Add([]byte{1, 0, 0, 0, 0, 0, 0, 1})
	f.Fuzz(func(t *testing.T, data []byte) {
		l := &metapb.Ledger{Id: 1, TopicId: s.TopicId, Offload: &metapb.Offload{BlockBytes: s.Offload.BlockBytes, IndexChecksum: checksum(data)}}
		if rows, err := parseIndex(data, l); err == nil && !bytes.Equal(appendIndex(nil, l, rows)[indexHeaderBytes:], data[indexHeaderBytes:]) {
			t.Errorf("the rows %v are not those of the index", rows)
		}
		entries, err := parseBlock(data, 1, row{checksum: checksum(data)})
		if err != nil && !errors.Is(err, entry.ErrDamaged) {
			t.Errorf("got %v", err)
		}
		var again []byte
		for i := range entries {
			again = append(appendEntryHeader(again, &entries[i]), entries[i].Payload...)
		}
		same := func(a, b entry.Entry) bool { return a.Header == b.Header && bytes.Equal(a.Payload, b.Payload) }
		if twice, err := parseBlock(again, 1, row{checksum: checksum(again)}); err != nil || len(again) > len(data) || !slices.EqualFunc(entries, twice, same) {
			t.Errorf("%v is written and read as %v, with %v", entries, twice, err)
		}
	})
}
