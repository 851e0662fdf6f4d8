package history

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// Table is the history of a compacted topic. Its partitions are by number.
type Table []TablePartition

// TablePartition is what happened in one partition. It has one producer, which retries until it is answered.
type TablePartition struct {
	// Writes are in the order of their offsets.
	Writes []Write
	// Scans follow one another.
	Scans []Scan
}

// Tombstone is the Value of a row that deletes its key.
const Tombstone int32 = -1

// Row is a record of a compacted topic.
type Row struct {
	Offset     int64
	Key, Value int32
}

func (r Row) String() string {
	return fmt.Sprintf("value %d of key %d at offset %d", r.Value, r.Key, r.Offset)
}

// Write is a row that was acknowledged.
type Write struct {
	Span
	Row Row
}

// Scan is one reading of a partition from its start. Its last row is where it stopped.
type Scan struct {
	Span
	Rows []Row
}

func (s Scan) has(offset int64) bool {
	_, found := slices.BinarySearchFunc(s.Rows, offset, func(r Row, offset int64) int { return cmp.Compare(r.Offset, offset) })
	return found
}

// Check returns the anomalies of a table whose producer has finished, and whose last fault was healed at a time.
func (t Table) Check(healed time.Duration) (found []Anomaly) {
	for number, p := range t {
		c := &tableChecker{TablePartition: p, findings: findings{place: fmt.Sprint("compacted partition ", number)}}
		c.check()
		if !p.compactedSince(healed) {
			c.report(NoProgress, "nothing that was written after %v has been removed", healed)
		}
		if !p.lostATombstone() {
			c.report(Untested, "no tombstone was removed")
		}
		found = append(found, c.found...)
	}
	return found
}

// Exercised reports whether compaction has done all that Check demands of it.
func (t Table) Exercised(healed time.Duration) bool {
	return !slices.ContainsFunc(t, func(p TablePartition) bool { return !p.compactedSince(healed) || !p.lostATombstone() })
}

func (p TablePartition) compactedSince(start time.Duration) bool {
	return p.removed(func(w Write) bool { return w.Start >= start })
}

// lostATombstone counts only one that expired, and none that a later write replaced.
func (p TablePartition) lostATombstone() bool {
	last := map[int32]int64{}
	for _, w := range p.Writes {
		last[w.Row.Key] = w.Row.Offset
	}
	return p.removed(func(w Write) bool { return w.Row.Value == Tombstone && last[w.Row.Key] == w.Row.Offset })
}

// removed reports whether the last scan lacks a write that matches.
func (p TablePartition) removed(matches func(Write) bool) bool {
	if len(p.Scans) == 0 {
		return false
	}
	scan := p.Scans[len(p.Scans)-1]
	return slices.ContainsFunc(p.before(scan), func(w Write) bool { return matches(w) && !scan.has(w.Row.Offset) })
}

// before returns the writes up to where a scan stopped.
func (p TablePartition) before(scan Scan) []Write {
	if len(scan.Rows) == 0 {
		return nil
	}
	n, _ := slices.BinarySearchFunc(p.Writes, scan.Rows[len(scan.Rows)-1].Offset+1, compareOffset)
	return p.Writes[:n]
}

func compareOffset(w Write, offset int64) int { return cmp.Compare(w.Row.Offset, offset) }

type tableChecker struct {
	TablePartition
	findings
	// successor has, for each write, the next one of its key.
	successor map[int64]Write
}

func (c *tableChecker) check() {
	c.successor = make(map[int64]Write, len(c.Writes))
	previous := map[int32]int64{}
	for i, w := range c.Writes {
		if i > 0 && w.Row.Offset <= c.Writes[i-1].Row.Offset {
			c.report(Reordered, "%v was acknowledged after %v", w.Row, c.Writes[i-1].Row)
			return
		}
		if offset, ok := previous[w.Row.Key]; ok {
			c.successor[offset] = w
		}
		previous[w.Row.Key] = w.Row.Offset
	}
	// A scan that outlasts delete.retention.ms may get a value and miss its
	// tombstone. But then the tombstone is gone, and the next scan must not get the value.
	var suspects map[Row]bool
	for _, scan := range c.Scans {
		if c.checkRows(scan) {
			suspects = c.checkKeys(scan, suspects)
		}
	}
}

// checkRows demands that a scan has only what was written, where it was written.
func (c *tableChecker) checkRows(scan Scan) (ordered bool) {
	for i, row := range scan.Rows {
		if i > 0 && row.Offset <= scan.Rows[i-1].Offset {
			c.report(Reordered, "a scan got offset %d after %d", row.Offset, scan.Rows[i-1].Offset)
			return false
		}
		if at, ok := slices.BinarySearchFunc(c.Writes, row.Offset, compareOffset); !ok {
			c.report(Invented, "a scan got %v, where nothing was acknowledged", row)
		} else if written := c.Writes[at].Row; written != row {
			c.report(TwoValues, "a scan got %v, and %v was acknowledged", row, written)
		}
	}
	return true
}

// checkKeys demands each key's last value. It returns the rows that a scan would leave in place of a tombstone.
func (c *tableChecker) checkKeys(scan Scan, suspects map[Row]bool) (undeleted map[Row]bool) {
	read, written := map[int32]Row{}, map[int32]Row{}
	for _, row := range scan.Rows {
		read[row.Key] = row
	}
	for _, w := range c.before(scan) {
		written[w.Row.Key] = w.Row
	}
	undeleted = map[Row]bool{}
	for key, last := range written {
		got, found := read[key]
		next, replaced := c.successor[last.Offset]
		switch {
		case found && got.Offset == last.Offset, replaced && !scan.before(next.Span):
		case last.Value != Tombstone:
			c.report(KeyLost, "the scan that ended at %v lacks %v", scan.End, last)
		case found && got.Value != Tombstone:
			if undeleted[got] = true; suspects[got] {
				c.report(KeyReturned, "the scan that ended at %v has %v, without its tombstone at %d", scan.End, got, last.Offset)
			}
		}
	}
	return undeleted
}
