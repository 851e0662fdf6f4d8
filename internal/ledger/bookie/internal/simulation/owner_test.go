package simulation

import (
	"errors"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/replication"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
)

var errDeposed = errors.New("the chain has another owner")

// owner is one epoch of a chain. It takes the steps that ledger.Chain does, at random.
type owner struct {
	*broker
	chain metapb.ChainID
	epoch int32

	deposed, loaded, working bool
	// end is the position after the last confirmed entry.
	end        int64
	lastLedger uint64
	open       *openLedger
	proof      proof
}

// proof is how far an owner has shown, after the storm, that its chain works.
type proof uint8

const (
	mustWrite proof = iota
	mustRead
	proved
)

func newOwner(b *broker, chain *metapb.Chain) *owner {
	o := &owner{broker: b, chain: chain.ID(), epoch: chain.Epoch}
	o.w.logf(o.process, "owns chain %d at epoch %d", chain.Index, o.epoch)
	o.w.after(o.process, 0, o.tick)
	o.tendCopiesLater()
	return o
}

func (o *owner) claim() *metapb.Claim { return o.chain.Claim(o.epoch) }

// depose leaves a recovery that is under way to race with the next owner's.
func (o *owner) depose() {
	o.deposed = true
	o.unload(errDeposed)
}

func (o *owner) unload(cause error) {
	o.w.logf(o.process, "unloads chain %d: %v", o.chain.Index, cause)
	if o.open != nil {
		o.open.writer.Abort(cause)
	}
	o.open, o.loaded = nil, false
}

func (o *owner) tick() {
	if o.deposed {
		return
	}
	o.w.after(o.process, o.w.upTo(3*time.Millisecond), o.tick)
	o.act()
}

func (o *owner) act() {
	w := o.w
	switch l := o.open; {
	case o.deposed || o.working:
	case !o.loaded:
		o.working = true
		o.load()
	case o.proof == mustRead:
		o.readBack()
	case l == nil || l.closing || l.full:
		o.roll()
	case w.mishap(0.08) || !w.storming && l.shouldClose():
		l.full = true
	case o.proof == proved:
	case w.mishap(0.08):
		o.trim()
	case w.mishap(0.15):
		l.checkUnfenced()
	default:
		l.append()
	}
}

// finish ends a load, a rollover or a read-back.
func (o *owner) finish(err error) {
	if o.working = false; err != nil {
		o.unload(err)
	} else {
		o.act()
	}
}

// load recovers whatever ledger is open, and reads from the last checkpoint on.
func (o *owner) load() {
	if o.deposed {
		return
	}
	record := o.view.Chain(o.chain)
	loaded := func(err error) {
		o.loaded, o.end, o.lastLedger = true, record.ClosedEnd, record.LastLedger()
		o.finish(err)
	}
	switch last := o.view.Ledger(record.LastLedger()); {
	case last == nil:
		loaded(nil)
	case last.State == metapb.Ledger_CLOSED:
		o.scan(last, last.End.Checkpoint, last.End.LastEntry, loaded)
	default:
		o.recoverLedger(last.Id, func(err error) {
			if err != nil {
				o.finish(err)
			} else {
				o.load()
			}
		})
	}
}

// roll closes the open ledger once it has drained, and mostly creates the next.
func (o *owner) roll() {
	roll := &metapb.RollLedger{Claim: o.claim(), LastLedger: o.lastLedger, Create: o.place()}
	if roll.Create == nil || o.open != nil && !o.open.writer.Drained() {
		return
	}
	if o.open != nil {
		roll.Close, o.open.closing = replication.EndAt(o.open.writer.LastConfirmed(), 0), true
		roll.Short = o.open.unacknowledged > 0
		if o.w.mishap(0.1) {
			roll.Create = nil
		}
	}
	o.working = true
	o.w.meta.propose(o.process, &metapb.Command{Kind: &metapb.Command_RollLedger{RollLedger: roll}}, func(result raftmeta.Result, err error) {
		switch l := result.Ledger; {
		case err != nil && !raftmeta.IsRefusal(err):
			// The chain stays loaded. The next try meets a conflict if this one got through.
			o.working = false
		case err != nil || !o.loaded:
			o.finish(err)
		case roll.Create == nil:
			o.finish(errors.New("stopping cleanly"))
		case l == nil || l.State != metapb.Ledger_OPEN || l.FirstPosition() != o.end:
			o.finish(errDeposed)
		default:
			if roll.Close != nil {
				o.w.tally[rolledOver]++
			}
			o.open, o.lastLedger = newOpenLedger(o, l), l.Id
			o.finish(nil)
		}
	})
}

// trim raises the start to anywhere up to the end, and keeps the newest confirmed checkpoint.
func (o *owner) trim() {
	if o.open.writer.LastConfirmed().Checkpoint == entry.None {
		return
	}
	trim := &metapb.TrimChain{Claim: o.claim(), Start: oneOf(o.w, o.end, o.w.random.Int64N(o.end+1)), KeepLedger: o.lastLedger}
	o.w.meta.propose(o.process, &metapb.Command{Kind: &metapb.Command_TrimChain{TrimChain: trim}}, func(raftmeta.Result, error) {})
}

// readBack reads all that the chain holds.
func (o *owner) readBack() {
	view, open := o.view, o.open
	if open == nil {
		o.proof = mustWrite
		return
	}
	var next func(ledgers []uint64)
	next = func(ledgers []uint64) {
		if len(ledgers) == 0 {
			o.proof = proved
			o.finish(nil)
			return
		}
		l, last := view.Ledger(ledgers[0]), entry.None
		if l.End != nil {
			last = l.End.LastEntry
		} else if l.Id == open.record.Id {
			last = open.writer.LastConfirmed().ID
		}
		o.scan(l, 0, last, func(err error) {
			if err != nil {
				o.finish(err)
			} else {
				next(ledgers[1:])
			}
		})
	}
	o.working = true
	next(view.Chain(o.chain).Ledgers)
}
