package logfile

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/entry"
)

const testSalt = 0x5a17

func testEntry(ledger uint64, id int64, payload []byte) *entry.Entry {
	return &entry.Entry{Header: entry.Header{Ledger: ledger, ID: id, LAC: id - 1, Kind: entry.Data, First: id, End: id + 1}, Payload: payload}
}

// appendGroup adds a fence of ledger 1, and the entries.
func appendGroup(file []byte, salt uint64, entries ...*entry.Entry) []byte {
	var b Builder
	defer b.Release()
	b.Note(1, Standing{Fenced: true})
	for _, e := range entries {
		b.Add(e, Standing{AuthorizedAt: 7})
	}
	b.Pack()
	return append(file, b.Place(salt, int64(len(file)), 0)...)
}

func sampleFile() []byte {
	file := appendGroup(nil, testSalt, testEntry(2, 0, []byte("a")), testEntry(2, 1, nil), testEntry(3, 5, []byte("bc")))
	return appendGroup(file, testSalt, testEntry(2, 2, bytes.Repeat([]byte("d"), 5000)))
}

type summary struct {
	intact, lost, fences, gaps int
	end                        int64
}

func replay(t *testing.T, file []byte, salt uint64, synced int64) (s summary) {
	t.Helper()
	scan := Scan{File: bytes.NewReader(file), Salt: salt, Size: int64(len(file))}
	end, err := scan.Replay(synced, func(g *Group) error {
		if g.Offset < s.end {
			t.Fatalf("the group at %d overlaps the one that ends at %d", g.Offset, s.end)
		}
		s.end = g.End()
		for _, it := range g.Items {
			s.intact += int(it.Count)
			if it.Count == 0 && it.Fenced {
				s.fences++
			}
		}
		for _, it := range g.Lost {
			s.lost += int(it.Count)
		}
		if g.AfterGap {
			s.gaps++
		}
		return nil
	})
	if err != nil || end != s.end {
		t.Fatalf("the scan ended at %d with %v, and its last group at %d", end, err, s.end)
	}
	return s
}

func TestEveryFlippedByteCostsAtMostOneEntry(t *testing.T) {
	file := sampleFile()
	for at := range file {
		file[at] ^= 1 << (at % 8)
		s := replay(t, file, testSalt, int64(len(file)))
		if s.intact+s.lost != 4 || s.lost > 1 || s.fences != 2 || s.gaps != 0 || s.end != int64(len(file)) {
			t.Fatalf("byte %d: %+v", at, s)
		}
		file[at] ^= 1 << (at % 8)
	}
}

func TestAFrameAloneMarksWhatIsBeforeIt(t *testing.T) {
	file := sampleFile()
	file[frameBytes+3*itemBytes] ^= 1
	clear(file[disk.BlockBytes+frameBytes:])
	if got, want := replay(t, file, testSalt, 0), (summary{intact: 2, lost: 1, fences: 1, end: disk.BlockBytes}); got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestGapBeforeATornGroupIsCorruption(t *testing.T) {
	file := sampleFile()
	clear(file[:disk.BlockBytes])
	file[disk.BlockBytes+1000] ^= 1
	if got, want := replay(t, file, testSalt, 0), (summary{gaps: 1, end: disk.BlockBytes}); got != want {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func TestStaleOrMisplacedGroupsDoNotPass(t *testing.T) {
	if got := replay(t, sampleFile(), testSalt+1, 0); got != (summary{}) {
		t.Fatalf("under another salt: %+v", got)
	}
	if got := replay(t, append(make([]byte, disk.BlockBytes), sampleFile()...), testSalt, 0); got != (summary{}) {
		t.Fatalf("at another offset: %+v", got)
	}
}

func TestRecordPassesOnlyAsItselfInItsPlace(t *testing.T) {
	const offset = frameBytes + 2*itemBytes
	file := appendGroup(nil, testSalt, testEntry(2, 9, []byte("payload")))
	good := Records{Bytes: file[offset:], Salt: testSalt, Offset: offset, Ledger: 2, ID: 9}
	for name, change := range map[string]func(*Records){
		"salt":   func(r *Records) { r.Salt++ },
		"offset": func(r *Records) { r.Offset++ },
		"ledger": func(r *Records) { r.Bytes[8]++; r.Ledger++ },
		"id":     func(r *Records) { r.Bytes[16]++; r.ID++ },
	} {
		r := good
		r.Bytes = slices.Clone(r.Bytes)
		change(&r)
		if _, ok := r.Next(); ok {
			t.Errorf("a record passed with another %s", name)
		}
	}
	if e, ok := good.Next(); !ok || e.Header != testEntry(2, 9, nil).Header || string(e.Payload) != "payload" {
		t.Fatalf("got %+v, %v", e, ok)
	}
}

func scanHeaders(file []byte) error {
	scan := Scan{File: bytes.NewReader(file), Salt: testSalt, Size: int64(len(file))}
	return scan.Headers(func(*Group) error { return nil })
}

func TestAnUnknownFlagIsNeitherIgnoredNorCutOffAsATornWrite(t *testing.T) {
	file := appendGroup(nil, testSalt)
	file[frameBytes+itemBytes-1] |= 4
	le.PutUint32(file[4:], checksum(file[frameBytes:frameBytes+itemBytes]))
	le.PutUint32(file, checksum(file[4:frameBytes]))
	scan := Scan{File: bytes.NewReader(file), Salt: testSalt, Size: int64(len(file))}
	_, replayed := scan.Replay(0, func(*Group) error { return nil })
	for _, err := range []error{replayed, scanHeaders(file)} {
		if !errors.Is(err, entry.ErrNewerFormat) {
			t.Errorf("got %v", err)
		}
	}
}

// FuzzScan patches a valid file, and may mend the checksums of its first
// frame, so that the fuzzer gets behind them.
func FuzzScan(f *testing.F) {
	f.Add([]byte{0xff}, uint16(40), uint16(0), true)
	f.Add([]byte{1, 2, 3, 4}, uint16(frameBytes+itemBytes+24), uint16(100), true)
	f.Add(make([]byte, 200), uint16(4000), uint16(5000), false)
	f.Fuzz(func(t *testing.T, patch []byte, at, cut uint16, mend bool) {
		file := sampleFile()
		copy(file[int(at)%len(file):], patch)
		if listEnd := frameBytes + int64(le.Uint32(file[44:]))*itemBytes; mend && listEnd <= int64(len(file)) {
			le.PutUint32(file[4:], checksum(file[frameBytes:listEnd]))
			le.PutUint32(file, checksum(file[4:frameBytes]))
		}
		file = file[:len(file)-int(cut)%len(file)]
		if mend && errors.Is(scanHeaders(file), entry.ErrNewerFormat) {
			return // The patch has set a flag.
		}
		for _, synced := range []int64{0, int64(len(file))} {
			if s := replay(t, file, testSalt, synced); s.intact > 4 {
				t.Fatalf("%d intact entries in a file of 4", s.intact)
			}
		}
	})
}

func FuzzRecords(f *testing.F) {
	const offset = frameBytes + 3*itemBytes
	f.Add(sampleFile()[offset : offset+300])
	f.Fuzz(func(t *testing.T, run []byte) {
		records := Records{Bytes: run, Salt: testSalt, Offset: offset, Ledger: 2}
		for range 4 {
			e, ok := records.Next()
			if !ok {
				continue
			}
			again := make([]byte, RecordOverhead+len(e.Payload))
			putRecord(again, &e)
			if end := records.Offset - offset; !bytes.Equal(again[4:], run[int(end)-len(again)+4:end]) {
				t.Fatalf("entry %+v is not what the bytes say", e)
			}
		}
	})
}

type memoryFile []byte

func (m memoryFile) WriteAt(b []byte, offset int64) (int, error) { return copy(m[offset:], b), nil }

func FuzzHeader(f *testing.F) {
	f.Add([]byte{9}, uint16(12))
	f.Add(make([]byte, 100), uint16(disk.BlockBytes-50))
	f.Fuzz(func(t *testing.T, patch []byte, at uint16) {
		want, file := Header{Bookie: 1, Salt: 2, PreviousEnd: 3, HighestLedger: 4, Number: 5}, make(memoryFile, HeaderBytes)
		if err := want.Write(file); err != nil {
			t.Fatal(err)
		}
		start := int(at) % len(file)
		end := start + copy(file[start:], patch)
		got, err := ReadHeader(bytes.NewReader(file))
		touchesBoth := start < disk.BlockBytes && end > disk.BlockBytes
		if got != want && (!touchesBoth || !errors.Is(err, ErrNoHeader)) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}
