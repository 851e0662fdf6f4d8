package buffer

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
)

func TestTheArenaKeepsWhatIsHeldAndJoinsWhatIsNot(t *testing.T) {
	const size = 16 << 20
	a, random, refusals := newArena(size), rand.New(rand.NewPCG(1, 1)), 0
	held := make([]span, 16)
	for range 2000 {
		slot := random.IntN(len(held))
		s := held[slot]
		if s.end > 0 {
			for at := s.start; at < s.end; at += grainBytes {
				if a.memory[at] != byte(slot+1) {
					t.Fatalf("byte %d of %v has been changed", at, s)
				}
			}
			a.put(s)
		}
		wanted := 1 + random.IntN(size/8)
		s, ok := a.take(wanted)
		if held[slot] = s; !ok {
			refusals++
		} else if s.end-s.start < wanted {
			t.Fatalf("got %v for %d bytes", s, wanted)
		}
		for at := s.start; at < s.end; at += grainBytes {
			a.memory[at] = byte(slot + 1)
		}
		if random.IntN(4) == 0 {
			a.trim()
		}
	}
	for _, s := range held {
		if s.end > 0 {
			a.put(s)
		}
	}
	if refusals == 0 || !slices.Equal(a.free, []span{{0, size}}) {
		t.Errorf("after %d refusals, %v is free", refusals, a.free)
	}
}

func TestTheArenaGivesBackWhatHasLainIdle(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows it, by zeroing the memory")
	}
	a := newArena(4 * hugePageBytes)
	s, _ := a.take(hugePageBytes + 1)
	a.memory[s.start], a.memory[s.end-1] = 1, 1
	a.put(s)
	for _, want := range []int{2, 0} {
		a.trim()
		if kept := bytes.Count(a.memory[s.start:s.end], []byte{1}); kept != want {
			t.Errorf("%d bytes are kept, want %d", kept, want)
		}
	}
}

func TestAFullArenaLeavesBuffersToTheHeap(t *testing.T) {
	if !useArena {
		t.Skip("the race detector keeps all buffers in the heap")
	}
	all := Get(ArenaBytes)
	defer all.Release()
	more := Get(arenaFromBytes)
	defer more.Release()
	if all.place.end != ArenaBytes || more.place.end != 0 || len(more.Bytes) != arenaFromBytes {
		t.Errorf("the buffers lie at %v and %v", all.place, more.place)
	}
}
