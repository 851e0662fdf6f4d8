package ledger

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/ledger/internal/tier"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

func stillIn(view *raftmeta.View, d tier.Damage) bool {
	return view.Ledger(d.Ledger).GetOffload().GetObject() == d.Object
}

// damages forgets those of ledgers that have left their object.
func (t *objectTier) damages() []tier.Damage {
	return t.cache.Damages(func(d tier.Damage) bool { return stillIn(t.meta.View(), d) })
}

func (t *objectTier) describeDamage(l *metapb.Ledger, d tier.Damage) string {
	return fmt.Sprintf("offsets %d to %d cannot all be read from the object %s: %v", l.FirstPosition(), l.End.Position-1, t.keys.Object(d.Object), d.Err)
}

// reportDamage first catches up, since an object that another broker has just deleted looks as if it were missing.
func (t *objectTier) reportDamage(ctx context.Context, d tier.Damage) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, _ = t.meta.Sync(ctx) // Without a leader, nothing is being deleted either.
	if view := t.meta.View(); stillIn(view, d) {
		l := view.Ledger(d.Ledger)
		t.log.Error("an object is damaged, and is not served: restore it, or delete its records",
			zap.String("topic", view.Topic(l.Chain().Topic).Name), zap.Int32("partition", l.Index), zap.String("reason", t.describeDamage(l, d)))
	}
}
