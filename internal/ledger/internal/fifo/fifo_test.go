package fifo

import (
	"testing"

	"pgregory.net/rapid"
)

func TestQueueMatchesASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q Queue[int]
		var want []int
		for i, push := range rapid.SliceOf(rapid.Bool()).Draw(t, "pushes") {
			if push || len(want) == 0 {
				q.Push(i)
				want = append(want, i)
			} else if got := q.Pop(); got != want[0] {
				t.Fatalf("popped %d, want %d", got, want[0])
			} else {
				want = want[1:]
			}
			if q.Len() != len(want) {
				t.Fatalf("length %d, want %d", q.Len(), len(want))
			}
			for j := range want {
				if *q.At(j) != want[j] {
					t.Fatalf("item %d is %d, want %d", j, *q.At(j), want[j])
				}
			}
		}
	})
}

func TestEmptiedQueueLetsGoOfItsRing(t *testing.T) {
	var q Queue[int]
	for i := range 1000 {
		q.Push(i)
	}
	for q.Len() > 0 {
		q.Pop()
	}
	if q.ring != nil {
		t.Fatalf("an empty queue holds %d slots", len(q.ring))
	}
}
