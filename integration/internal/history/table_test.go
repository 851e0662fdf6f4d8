package history

import (
	"slices"
	"testing"
	"time"
)

// tableRows overwrite key 1, delete key 2 and leave key 3 alone.
var tableRows = []Row{{0, 1, 10}, {1, 2, 11}, {2, 3, 12}, {3, 1, 13}, {4, 2, Tombstone}, {5, 4, 15}}

func scanOf(start time.Duration, offsets ...int) Scan {
	scan := Scan{Span: Span{start, start + 5}}
	for _, offset := range offsets {
		scan.Rows = append(scan.Rows, tableRows[offset])
	}
	return scan
}

// goodTable is scanned whole, compacted, and without its tombstone.
func goodTable() Table {
	p := TablePartition{Scans: []Scan{scanOf(10, 0, 1, 2, 3, 4, 5), scanOf(20, 2, 3, 4, 5), scanOf(30, 2, 3, 5)}}
	for i, row := range tableRows {
		p.Writes = append(p.Writes, Write{Span{time.Duration(i), time.Duration(i + 1)}, row})
	}
	return Table{p}
}

func TestTheTableCheckerFindsExactlyWhatIsWrong(t *testing.T) {
	overwrite := func(p *TablePartition, at time.Duration) {
		p.Writes = append(p.Writes, Write{Span{at, 50}, Row{6, 3, 16}})
		p.Scans[2] = scanOf(30, 3, 5)
	}
	for _, tc := range []struct {
		name  string
		spoil func(*TablePartition)
		want  []Kind
	}{
		{"nothing", func(*TablePartition) {}, nil},
		{"a key's only value is removed", func(p *TablePartition) { p.Scans[2] = scanOf(30, 3, 5) }, []Kind{KeyLost}},
		{"the older value is kept", func(p *TablePartition) { p.Scans[2] = scanOf(30, 0, 2, 5) }, []Kind{KeyLost}},
		{"a key is missing for a while", func(p *TablePartition) { p.Scans[1] = scanOf(20, 3, 4, 5) }, []Kind{KeyLost}},
		{"a value gives way to one written during the scan", func(p *TablePartition) { overwrite(p, 34) }, nil},
		{"a value gives way to one not yet written", func(p *TablePartition) { overwrite(p, 36) }, []Kind{KeyLost}},
		{"a slow scan misses a tombstone", func(p *TablePartition) { p.Scans[1] = scanOf(20, 1, 2, 3, 5) }, nil},
		{"a value outlives its tombstone", func(p *TablePartition) {
			p.Scans[1], p.Scans[2] = scanOf(20, 1, 2, 3, 5), scanOf(30, 1, 2, 3, 5)
		}, []Kind{KeyReturned}},
		{"a row changes its value", func(p *TablePartition) { p.Scans[2].Rows[0].Value = 99 }, []Kind{TwoValues}},
		{"a retry is stored again", func(p *TablePartition) {
			p.Scans[2].Rows = append(p.Scans[2].Rows, Row{6, 5, 15})
		}, []Kind{Invented}},
		{"rows swap places", func(p *TablePartition) { p.Scans[1] = scanOf(20, 3, 2, 4, 5) }, []Kind{Reordered}},
		{"an offset is given out twice", func(p *TablePartition) { p.Writes[1].Row.Offset = 0 }, []Kind{Reordered}},
		{"no tombstone is ever removed", func(p *TablePartition) { p.Scans = p.Scans[:2] }, []Kind{Untested}},
		{"a tombstone is only replaced", func(p *TablePartition) {
			p.Writes = append(p.Writes, Write{Span{6, 7}, Row{6, 2, 16}})
		}, []Kind{Untested}},
		{"compaction stops at a fault", func(p *TablePartition) { p.Writes[1].Start, p.Writes[4].Start = 0, 0 }, []Kind{NoProgress}},
		{"nothing is scanned", func(p *TablePartition) { p.Scans = nil }, []Kind{NoProgress, Untested}},
	} {
		table := goodTable()
		tc.spoil(&table[0])
		if found := table.Check(1); !slices.Equal(kinds(found), tc.want) {
			t.Errorf("when %s: found %q, want %q", tc.name, found, tc.want)
		}
	}
}
