// Package buffer holds the pooled buffers and byte budgets that carry records
// from the socket to the disk and back.
package buffer

import (
	"math/bits"
	"sync"
	"sync/atomic"
)

const (
	smallestShift = 8
	largestShift  = 24
	// Four size classes a doubling keep the unused tail under a fifth.
	stepShift  = 2
	classCount = (largestShift-smallestShift)<<stepShift + 1
)

var (
	pools [classCount]sync.Pool
	// handles are Buffers without memory, for places in the arena.
	handles = sync.Pool{New: func() any { return new(Buffer) }}

	largeHeld atomic.Int64
)

// Buffer is pooled memory that returns to its pool when its last holder
// releases it. The collector does not do that for it. A nil *Buffer stands for memory that the garbage collector
// owns, so Retain and Release accept it.
type Buffer struct {
	// Bytes has the length asked for and arbitrary contents.
	Bytes []byte

	holders atomic.Int32
	counted bool
	// place is empty unless the memory is the arena's.
	place span
}

// Get returns a buffer of the given size with one holder, the caller.
func Get(size int) *Buffer {
	b := fromArena(size)
	class, capacity := classOf(size)
	if b == nil && class < classCount {
		b, _ = pools[class].Get().(*Buffer)
	}
	if b == nil {
		b = &Buffer{Bytes: make([]byte, capacity)}
	}
	b.Bytes = b.Bytes[:size]
	b.holders.Store(1)
	b.counted = size >= arenaFromBytes
	if b.counted {
		largeHeld.Add(1)
	}
	return b
}

// LargeHeld counts the buffers that have not been released, and whose size makes that a leak.
func LargeHeld() int64 { return largeHeld.Load() }

func fromArena(size int) *Buffer {
	if size < arenaFromBytes || !useArena {
		return nil
	}
	place, ok := large().take(size)
	if !ok {
		return nil
	}
	b := handles.Get().(*Buffer)
	b.Bytes, b.place = large().memory[place.start:place.end:place.end], place
	return b
}

// Retain adds a holder. Only a present holder may call it.
func (b *Buffer) Retain() {
	if b != nil && b.holders.Add(1) <= 1 {
		panic("buffer: retained after its last release")
	}
}

// Release removes a holder, who must not touch the bytes again.
func (b *Buffer) Release() {
	if b == nil {
		return
	}
	switch holders := b.holders.Add(-1); {
	case holders < 0:
		panic("buffer: released more often than held")
	case holders == 0:
		if poison(b.Bytes); b.counted {
			largeHeld.Add(-1)
		}
		if b.place.end > 0 {
			large().put(b.place)
			handles.Put(b)
		} else if class, _ := classOf(cap(b.Bytes)); class < classCount {
			pools[class].Put(b)
		}
	}
}

// classOf returns classCount for sizes too large to pool.
func classOf(size int) (class, capacity int) {
	if size <= 1<<smallestShift {
		return 0, 1 << smallestShift
	}
	if size > 1<<largestShift {
		return classCount, size
	}
	octave := bits.Len(uint(size-1)) - 1
	step := 1 << (octave - stepShift)
	steps := (size - 1<<octave + step - 1) / step
	return (octave-smallestShift)<<stepShift + steps, 1<<octave + steps*step
}
