package runs

import (
	"maps"
	"math/rand/v2"
	"testing"
)

func TestAMapAgreesWithOneValueAnOffset(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var m Map[int]
	want := map[int64]int{}
	for step := range 20_000 {
		first, value := random.Int64N(60), random.IntN(3)
		last := first + random.Int64N(10) - 1
		if value == 0 {
			m.Clear(first, last)
		} else {
			m.Set(first, last, value)
		}
		for offset := first; offset <= last; offset++ {
			if want[offset] = value; value == 0 {
				delete(want, offset)
			}
		}

		got, before := map[int64]int{}, Run[int]{Last: -1}
		for r := range m.All() {
			if r.First <= before.Last || r.First == before.Last+1 && r.Value == before.Value {
				t.Fatalf("step %d: %v follows %v", step, r, before)
			}
			for offset := r.First; offset <= r.Last; offset++ {
				got[offset] = r.Value
			}
			before = r
		}
		probe := random.Int64N(70)
		if at, _ := m.At(probe); !maps.Equal(got, want) || m.Offsets() != int64(len(want)) || at != want[probe] || m.End() != before.Last+1 {
			t.Fatalf("step %d: got %v, want %v", step, got, want)
		}
	}
}
