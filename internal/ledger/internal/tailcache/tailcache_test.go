package tailcache

import (
	"slices"
	"testing"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/entry"
)

func at(position int64) entry.Entry {
	return entry.Entry{Header: entry.Header{First: 10 * position, End: 10 * (position + 1)}, Payload: make([]byte, 1024)}
}

func firsts(c *Cache, tail *Tail, position int64) (found []int64) {
	entries := c.Read(tail, position, nil, func(*entry.Entry) bool { return true })
	defer entry.Release(entries)
	for _, e := range entries {
		found = append(found, e.First)
	}
	return found
}

func TestReadStopsAtAGap(t *testing.T) {
	c := New(1 << 20)
	var tail Tail
	for _, position := range []int64{1, 2, 4} {
		c.Add(&tail, at(position))
	}
	for position, want := range map[int64][]int64{5: nil, 10: {10, 20}, 29: {20}, 30: nil, 45: {40}, 50: nil} {
		if got := firsts(c, &tail, position); !slices.Equal(got, want) {
			t.Errorf("from %d: got %v, want %v", position, got, want)
		}
	}
}

func TestOneBoundCoversAllTails(t *testing.T) {
	c := New(4 * (1024 + bookkeepingBytes))
	var a, b Tail
	for position := range int64(3) {
		c.Add(&a, at(position))
		c.Add(&b, at(position))
	}
	for _, tail := range []*Tail{&a, &b} {
		if oldest, rest := firsts(c, tail, 0), firsts(c, tail, 10); oldest != nil || len(rest) != 2 {
			t.Errorf("got %v from the oldest entry and %v from the next", oldest, rest)
		}
	}
}

func TestASmallEntryDoesNotPinALargeBuffer(t *testing.T) {
	c := New(1 << 20)
	var tail Tail
	frame := buffer.Get(1 << 20)
	copy(frame.Bytes, "payload")
	c.Add(&tail, entry.Entry{Header: entry.Header{End: 1}, Payload: frame.Bytes[:7], Buffer: frame})
	clear(frame.Bytes)
	frame.Release()

	got := c.Read(&tail, 0, nil, func(*entry.Entry) bool { return true })
	if len(got) != 1 || string(got[0].Payload) != "payload" || c.used > 1024 {
		t.Fatalf("got %v from a cache of %d bytes", got, c.used)
	}
}
