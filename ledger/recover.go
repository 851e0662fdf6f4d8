package ledger

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/ledger/internal/replication"
)

// recoverLedger takes a ledger from its writer and closes it. The caller reads
// the end from the metadata, where another recoverer may have put it first.
func (c *Client) recoverLedger(ctx context.Context, claim *metapb.Claim, id uint64) error {
	begun, err := c.propose(ctx, &metapb.Command{Kind: &metapb.Command_BeginRecovery{
		BeginRecovery: &metapb.BeginRecovery{Claim: claim, Ledger: id},
	}})
	if err != nil || begun.Ledger.GetState() != metapb.Ledger_IN_RECOVERY {
		return err
	}
	outcome, err := c.findEnd(ctx, begun.Ledger)
	if err != nil {
		return unavailable(err)
	}
	_, err = c.propose(ctx, &metapb.Command{Kind: &metapb.Command_FinishRecovery{
		FinishRecovery: &metapb.FinishRecovery{
			Claim: claim, Ledger: id, Replacement: outcome.Replacement,
			End: replication.EndAt(outcome.Last, time.Now().UnixMilli()),
		},
	}})
	return err
}

// recoverer drives one attempt at recovery.
type recoverer struct {
	client *Client
	ledger *metapb.Ledger
	ctx    context.Context
	cancel context.CancelFunc
	calls  sync.WaitGroup

	mu       sync.Mutex
	recovery *replication.Recovery
	held     []entry.Entry // everything read, for as long as it may be written back
}

func (c *Client) findEnd(ctx context.Context, l *metapb.Ledger) (replication.Outcome, error) {
	r := &recoverer{client: c, ledger: l}
	r.ctx, r.cancel = context.WithCancel(ctx)
	r.mu.Lock()
	r.recovery = replication.StartRecovery(l, r)
	r.mu.Unlock()

	<-r.ctx.Done()
	r.mu.Lock()
	ended := r.recovery.Ended()
	outcome, err := r.recovery.Result()
	r.mu.Unlock()
	r.calls.Wait()
	entry.Release(r.held)
	if !ended {
		return outcome, ctx.Err()
	}
	return outcome, err
}

// step feeds one input to the recovery, unless the attempt is over.
func (r *recoverer) step(input func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return
	}
	if input(); r.recovery.Ended() {
		r.cancel()
	}
}

func (r *recoverer) Fence(on entry.BookieID) {
	r.calls.Go(func() {
		lac := entry.None
		bookie, target, err := r.client.reach(on, r.ledger)
		if err == nil {
			lac, err = bookie.Fence(r.ctx, target, r.ledger.Id)
		}
		r.step(func() { r.recovery.Fenced(on, lac, err) })
	})
}

func (r *recoverer) Read(from entry.BookieID, id int64) {
	r.calls.Go(func() {
		found, err := r.client.read(r.ctx, from, r.ledger, entry.Read{
			Seek: entry.ByID, Key: id, Last: math.MaxInt64, MaxBytes: replayReadBytes, Fence: true,
		})
		r.mu.Lock()
		r.held = append(r.held, found...)
		r.mu.Unlock()
		r.step(func() { r.recovery.ReadDone(from, id, found, err) })
	})
}

func (r *recoverer) Send(to entry.BookieID, e *entry.Entry) error {
	bookie, target, err := r.client.reach(to, r.ledger)
	if err != nil {
		return err
	}
	return bookie.Add(entry.Add{Target: target, Entry: *e, Recovery: true}, writeBack{r, to})
}

func (r *recoverer) Spare(exclude []entry.BookieID) (entry.BookieID, bool) {
	return r.client.spare(exclude, true)
}

// writeBack routes one bookie's replies to the recovery.
type writeBack struct {
	*recoverer
	to entry.BookieID
}

func (w writeBack) Added(id int64, err error) {
	w.step(func() { w.recovery.Added(w.to, id, err) })
}
