package cleaner

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"testing"

	"github.com/quiremq/quire/internal/protocol/batch"
)

var errExpired = errors.New("the ledger has been deleted")

// expiringLog loses its ledgers before an offset at one step of a pass.
type expiringLog struct {
	*model
	stepsLeft int
	before    int64
}

func (l *expiringLog) LatestStart() int64 {
	if l.stepsLeft >= 0 {
		return 0
	}
	return l.before
}

func (l *expiringLog) step(offset int64) error {
	if l.stepsLeft--; offset < l.LatestStart() {
		return errExpired
	}
	return nil
}

func (l *expiringLog) Scan(ctx context.Context, from, to int64, visit func(batch.Batch, bool) error) error {
	return l.model.Scan(ctx, from, to, func(b batch.Batch, aborted bool) error {
		if err := l.step(b.BaseOffset()); err != nil {
			return err
		}
		return visit(b, aborted)
	})
}

type expiringDraft struct {
	Draft
	log   *expiringLog
	first int64
}

func (l *expiringLog) Draft(ctx context.Context, first int) (Draft, error) {
	draft, err := l.model.Draft(ctx, first)
	offset := l.offered[first].first
	return expiringDraft{draft, l, offset}, errors.Join(err, l.step(offset))
}

func (d expiringDraft) Swap(ctx context.Context, ledgers int) error {
	if err := d.log.step(d.first); err != nil {
		return err
	}
	return d.Draft.Swap(ctx, ledgers)
}

// Else a partition whose passes take longer than its ledgers take to expire would never be compacted.
func TestAPassGoesOnWhenItsOldestLedgersExpire(t *testing.T) {
	for _, cramped := range []bool{false, true} {
		for steps, struck := 0, true; struck; steps++ {
			m := newModel(t, 0)
			for i := range 4 {
				m.write(-1, 1, &fact{key: "k"})
				m.write(-1, 1, &fact{key: strconv.Itoa(i)})
				m.roll()
			}
			log := &expiringLog{model: m, stepsLeft: steps, before: 4}
			progress, err := m.partition().Compact(t.Context(), log, Limits{KeyBytes: roomy.KeyBytes, Cramped: cramped})
			left := slices.DeleteFunc(slices.Sorted(maps.Keys(m.present())), func(offset int64) bool { return offset < log.before })
			if err != nil || progress.Clean != 8 || !slices.Equal(left, []int64{5, 6, 7}) {
				t.Fatalf("expiry after %d steps left offsets %v and %+v: %v", steps, left, progress, err)
			}
			struck = log.stepsLeft < 0
		}
	}
}

func TestALedgerThatAnUnfinishedPassEmptiedIsStillOverdue(t *testing.T) {
	m := newModel(t, 0)
	m.write(-1, 1, &fact{})
	m.roll()
	m.swapsToCrash = 0
	m.compact(roomy)
	// Until it is clean, it hides the age of all that follows.
	if _, due := m.partition().Due(true); !due || m.progress.Clean != 0 || len(m.present()) != 0 {
		t.Errorf("due %t at %+v, with offsets %v", due, m.progress, m.present())
	}
}
