package partition

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/settings"
)

// A partition whose compaction fails is left alone for twice as long each time, up to this.
const longestCompactionRetry = 5 * time.Minute

var errCalledOff = errors.New("compaction is no longer wanted")

// compactor compacts the partitions that a broker owns. Between rounds it holds no memory for that.
type compactor struct {
	*Manager
	limiter *pace.Limiter
}

type dirtyPartition struct {
	*Partition
	ratio float64
}

func (m *Manager) runCompactor(ctx context.Context) {
	c := &compactor{Manager: m}
	c.limiter = pace.Following(func() int64 { return c.settings().BytesPerSecond })
	every(ctx, c.backoff, func(ctx context.Context) {
		for again := true; again && ctx.Err() == nil; {
			again = c.round(ctx)
		}
	})
}

func (c *compactor) settings() settings.Cleaner { return c.cfg.Settings.Values().Cleaner }
func (c *compactor) backoff() time.Duration     { return max(c.settings().Backoff, shortestRest) }

// round gives each partition that is due one pass, dirtiest first. It reports whether some need another at once.
func (c *compactor) round(ctx context.Context) bool {
	due := c.findDue(ctx)
	threads := min(c.settings().Threads, len(due))
	if threads == 0 {
		return false
	}
	keyBytes := min(c.settings().KeyBytes, c.cfg.CompactionBytes) / int64(threads)
	var unfinished atomic.Bool
	var passes errgroup.Group
	passes.SetLimit(threads)
	for _, p := range due {
		passes.Go(func() error {
			again, err := p.compact(ctx, c.limits(p.Partition, keyBytes), c.payer(p.Partition))
			if again {
				unfinished.Store(true)
			}
			return c.noteOutcome(p.Partition, err)
		})
	}
	c.report(ctx, passes.Wait())
	return unfinished.Load()
}

func (c *compactor) findDue(ctx context.Context) (due []dirtyPartition) {
	var mu sync.Mutex
	now := time.Now()
	c.report(ctx, c.forEachOwned(ctx, c.mayBeDue(now), func(p *Partition) error {
		if now.Before(p.compaction.notBefore) {
			return nil
		}
		// No pass is running, so a draft is left from one that failed.
		if err := p.chain.DropDraft(ctx); err != nil || !c.compacts(p.Settings()) {
			return err
		}
		ratio, isDue, err := p.compactionDue(ctx, now, c.cramped(p))
		if err != nil {
			return c.noteOutcome(p, err)
		}
		if isDue {
			mu.Lock()
			defer mu.Unlock()
			due = append(due, dirtyPartition{p, ratio})
		}
		return nil
	}))
	slices.SortFunc(due, func(a, b dirtyPartition) int { return cmp.Compare(b.ratio, a.ratio) })
	return due
}

func (c *compactor) compacts(topic *settings.Topic) bool {
	return topic.Cleaned() && c.settings().Enabled && c.settings().Threads > 0
}

func (c *compactor) cramped(p *Partition) bool {
	return c.cfg.Ledgers.Cramped((*chainState)(p).Policy())
}

// mayBeDue rules partitions out from the metadata alone, so that those at rest are not even loaded.
func (c *compactor) mayBeDue(now time.Time) func(*raftmeta.View, *metapb.Chain) bool {
	var topicID metapb.TopicID
	// With hurried, even the last ledger may be due.
	var compacted, hurried bool
	return func(view *raftmeta.View, record *metapb.Chain) bool {
		if len(record.Ledgers) == 0 || record.Draft != 0 {
			return record.Draft != 0
		}
		if id := record.ID().Topic; id != topicID {
			topic := c.cfg.Settings.Topic(view.Topic(id))
			topicID, compacted = id, c.compacts(topic)
			hurried = compacted && (topic.MaxCompactionLagMs < now.UnixMilli() || c.cfg.Ledgers.Cramped(policyOf(view.Topic(id), topic)))
		}
		if !compacted {
			return false
		}
		last, clean := view.Ledger(record.LastLedger()), max(record.Clean, record.Start)
		revisit := record.RevisitAtMs != 0 && record.RevisitAtMs <= now.UnixMilli()
		return revisit || last.FirstPosition() > clean || hurried && (last.End == nil || last.End.Position > clean)
	}
}

// payer holds a pass to the broker's rate, and ends it once its partition has moved or is no longer compacted.
func (c *compactor) payer(p *Partition) func(context.Context, int64) error {
	var checked *metapb.Topic
	var defaults *settings.BrokerValues
	return func(ctx context.Context, bytes int64) error {
		view := c.cfg.Meta.View()
		if record := view.Chain(p.id); record == nil || record.Epoch != p.epoch {
			return ledger.ErrNotOwner
		}
		if topic, broker := view.Topic(p.id.Topic), c.cfg.Settings.Values(); topic != checked || broker != defaults {
			if checked, defaults = topic, broker; !c.cfg.Settings.Topic(topic).Cleaned() {
				return errCalledOff
			}
		}
		return c.limiter.Wait(ctx, bytes)
	}
}

// noteOutcome returns the error if it is worth reporting.
func (c *compactor) noteOutcome(p *Partition, err error) error {
	known := &p.compaction
	// These say that the partition changed under the pass, which the next one allows for.
	raced := errors.Is(err, ledger.ErrNotOwner) || errors.Is(err, ledger.ErrOutOfRange) ||
		errors.Is(err, raftmeta.ErrConflict) || errors.Is(err, errCalledOff)
	if err == nil || raced {
		known.failures = 0
		return nil
	}
	pause := min(min(c.backoff(), longestCompactionRetry)<<min(known.failures, 16), longestCompactionRetry)
	known.failures, known.notBefore = known.failures+1, time.Now().Add(pause)
	return fmt.Errorf("partition %d of topic %q: %w", p.id.Index, p.config.Load().record.Name, err)
}

func (c *compactor) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		c.cfg.Log.Warn("compaction is put off for some partitions", zap.Error(err))
	}
}
