package gate

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnePartyCannotFillAGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := New(2, 1)
		enter := func(party string, want bool) func() {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			leave, ok := g.Enter(ctx, party)
			if ok != want {
				t.Fatalf("%s got through: %t", party, ok)
			}
			return leave
		}
		a := enter("a", true)
		enter("a", false)
		b := enter("b", true)
		enter("c", false)
		a()
		enter("c", true)()
		if b(); len(g.lanes)+len(g.all) != 0 {
			t.Errorf("%d lanes and %d places are left taken", len(g.lanes), len(g.all))
		}
	})
}
