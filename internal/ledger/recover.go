package ledger

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/placement"
	"github.com/quiremq/quire/internal/ledger/internal/replication"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/pace"
)

// handOverPause lets the adds that a live owner had sent before a move arrive ahead of the fence.
const handOverPause = 50 * time.Millisecond

// recoverLedger takes a ledger from its writer and closes it, and returns the
// members that it did not hear from. The caller reads the end from the metadata,
// where another recoverer may have put it first.
func (c *Client) recoverLedger(ctx context.Context, claim *metapb.Claim, id uint64) (silent []entry.BookieID, _ error) {
	begun, err := c.propose(ctx, &metapb.Command{Kind: &metapb.Command_BeginRecovery{
		BeginRecovery: &metapb.BeginRecovery{Claim: claim, Ledger: id},
	}})
	if err != nil || begun.Ledger.GetState() != metapb.Ledger_IN_RECOVERY {
		return nil, err
	}
	for node := range begun.View.Nodes() {
		if node.Session == begun.Ledger.Writer && node.Id != c.session.Node && !node.Down {
			pace.Sleep(ctx, handOverPause)
		}
	}
	outcome, silent, err := c.findEnd(ctx, begun.Ledger)
	if err != nil {
		return nil, unavailable(err)
	}
	_, err = c.propose(ctx, &metapb.Command{Kind: &metapb.Command_FinishRecovery{
		FinishRecovery: &metapb.FinishRecovery{
			Claim: claim, Ledger: id, Replacement: outcome.Replacement,
			End: replication.EndAt(outcome.Last, time.Now().UnixMilli()),
		},
	}})
	return silent, err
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
	held     []entry.Entry    // everything read, for as long as it may be written back
	silent   []entry.BookieID // the members that have not answered a fence or a read
}

func (c *Client) findEnd(ctx context.Context, l *metapb.Ledger) (replication.Outcome, []entry.BookieID, error) {
	r := &recoverer{client: c, ledger: l, silent: slices.Clone(l.LastFragment().Ensemble)}
	r.ctx, r.cancel = context.WithCancel(ctx)
	r.mu.Lock()
	r.recovery = replication.StartRecovery(l, r)
	r.mu.Unlock()

	<-r.ctx.Done()
	r.mu.Lock()
	ended := r.recovery.Ended()
	outcome, err := r.recovery.Result()
	r.mu.Unlock()
	// The quorums have answered, so nobody waits for a member that hangs.
	tidy := func(context.Context) {
		r.calls.Wait()
		entry.Release(r.held)
	}
	if !c.spawn(tidy) {
		tidy(ctx)
	}
	if !ended {
		err = ctx.Err()
	}
	return outcome, r.silent, err
}

func (r *recoverer) heardFrom(id entry.BookieID, err error) {
	if err == nil || errors.Is(err, entry.ErrNoSuchEntry) {
		r.silent = slices.DeleteFunc(r.silent, func(other entry.BookieID) bool { return other == id })
	}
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
		r.step(func() {
			r.heardFrom(on, err)
			r.recovery.Fenced(on, lac, err)
		})
	})
}

func (r *recoverer) Read(from entry.BookieID, id int64) {
	r.calls.Go(func() {
		found, err := r.client.read(r.ctx, from, r.ledger, entry.Read{
			Seek: entry.ByID, Key: id, Last: math.MaxInt64, MaxBytes: walkBytes, Fence: true,
		})
		r.mu.Lock()
		r.held = append(r.held, found...)
		r.mu.Unlock()
		r.step(func() {
			r.heardFrom(from, err)
			r.recovery.ReadDone(from, id, found, err)
		})
	})
}

func (r *recoverer) Send(to entry.BookieID, e *entry.Entry) error {
	bookie, target, err := r.client.reach(to, r.ledger)
	if err != nil {
		return err
	}
	return bookie.Add(entry.Add{Target: target, Entry: *e, Recovery: true, Reserved: true}, writeBack{r, to})
}

func (r *recoverer) Spare(exclude []entry.BookieID) (entry.BookieID, bool) {
	working := slices.DeleteFunc(slices.Clone(exclude), func(id entry.BookieID) bool { return slices.Contains(r.silent, id) })
	return r.client.spare(working, exclude, placement.Full)
}

// writeBack routes one bookie's replies to the recovery.
type writeBack struct {
	*recoverer
	to entry.BookieID
}

func (w writeBack) Added(id int64, err error) {
	w.step(func() { w.recovery.Added(w.to, id, err) })
}
