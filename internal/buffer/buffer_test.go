package buffer

import (
	"sync"
	"testing"
)

func TestSizeClassesFitAndWasteLittle(t *testing.T) {
	capacities := make(map[int]int)
	for size := 0; size <= 1<<largestShift; size += 1 + size/1000 {
		class, capacity := classOf(size)
		if class >= classCount || capacity < size || (size > 1<<smallestShift && (capacity-size)*5 >= capacity) {
			t.Fatalf("size %d has class %d and capacity %d", size, class, capacity)
		}
		if home, _ := classOf(capacity); home != class {
			t.Fatalf("capacity %d comes from class %d and returns to %d", capacity, class, home)
		}
		if other, seen := capacities[class]; seen && other != capacity {
			t.Fatalf("class %d mixes capacities %d and %d", class, other, capacity)
		}
		capacities[class] = capacity
	}
	if len(capacities) != classCount {
		t.Errorf("%d of %d classes are used", len(capacities), classCount)
	}
}

func TestGetReturnsTheSizeAskedFor(t *testing.T) {
	for _, size := range []int{0, 1, 256, 257, 300, 1 << largestShift, 1<<largestShift + 1} {
		for range 2 {
			b := Get(size)
			if len(b.Bytes) != size {
				t.Errorf("Get(%d) has %d bytes", size, len(b.Bytes))
			}
			b.Release()
		}
	}
}

func TestBytesOutliveAllButTheLastHolder(t *testing.T) {
	b := Get(4)
	copy(b.Bytes, "kept")
	var holders sync.WaitGroup
	for range 8 {
		b.Retain()
		holders.Go(b.Release)
	}
	holders.Wait()
	copy(Get(4).Bytes, "lost")
	if string(b.Bytes) != "kept" {
		t.Errorf("a held buffer now has %q", b.Bytes)
	}
	b.Release()
}

func TestUseAfterTheLastReleasePanics(t *testing.T) {
	for name, misuse := range map[string]func(*Buffer){"retain": (*Buffer).Retain, "release": (*Buffer).Release} {
		t.Run(name, func(t *testing.T) {
			misuse(nil) // memory that the collector owns takes any number
			b := Get(1)
			b.Release()
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			misuse(b)
		})
	}
}

func TestReleasedBuffersAreReused(t *testing.T) {
	for _, size := range []int{4096, arenaFromBytes} {
		if n := testing.AllocsPerRun(1000, func() { Get(size).Release() }); n != 0 {
			t.Errorf("%v allocations for each Get(%d)", n, size)
		}
	}
}

func BenchmarkGetRelease(b *testing.B) {
	for b.Loop() {
		Get(1 << 20).Release()
	}
}
