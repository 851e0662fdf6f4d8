package serial

import (
	"math"
	"testing"
)

func TestOrderHoldsAcrossTheWrap(t *testing.T) {
	rising := []Number{None, math.MaxInt32 - 1, math.MaxInt32, 0, 1, 1 << 20}
	for i, a := range rising {
		for j, b := range rising {
			if got := a.After(b); got != (i > j) {
				t.Errorf("%d.After(%d) = %t", a, b, got)
			}
		}
	}
	for n, want := range map[Number]Number{None: 0, 0: 1, math.MaxInt32: 0} {
		if got := n.Next(); got != want {
			t.Errorf("%d is followed by %d, want %d", n, got, want)
		}
	}
}
