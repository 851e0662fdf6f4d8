package ledger

import (
	"context"
	"reflect"
	"sync"
	"testing"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
)

// droppingBookie has a ledger deleted while it is asked what it holds.
type droppingBookie struct {
	entry.Bookie
	deleteLedger func() error
}

func (b droppingBookie) Holdings(context.Context, entry.Target, uint64, int64) ([]entry.Span, error) {
	return nil, b.deleteLedger()
}

func TestALedgerThatIsDeletedDuringItsRepairIsNotReportedAsUnreadable(t *testing.T) {
	c := newCluster(t, 3)
	k := c.takeOver(Policy{})
	k.write(1)
	c.member(0).refuseIf(func(entry.Header) bool { return true })
	k.write(4)
	k.awaitAnswers()
	k.closeLedger()
	k.write(1)
	k.awaitAnswers()
	short := c.ledgers()[0]
	if !short.Short {
		t.Fatalf("the ledger needs no repair: %v", short)
	}
	trim := sync.OnceValue(func() error { return k.Trim(t.Context(), short.End.Position) })
	for _, b := range c.bookies {
		b.Bookie = droppingBookie{b.Bookie, trim}
	}
	k.client.repairs.policy = func(*metapb.Topic) Policy { return Policy{} }
	if after, err := k.client.repairs.attempt(t.Context(), short.Id, false, repairCase{}); err != nil || !reflect.DeepEqual(after, repairCase{}) {
		t.Fatalf("got %+v, %v", after, err)
	}
}
