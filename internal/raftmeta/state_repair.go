package raftmeta

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/metapb"
)

// maxTargets leaves room for a whole new ensemble beside the targets of earlier attempts.
const maxTargets = 4 * maxEnsemble

func (s *state) repairLedger(c *metapb.RepairLedger) (*metapb.Ledger, error) {
	_, stored, err := s.claimedLedger(c.Claim, c.Ledger)
	switch {
	case err != nil || stored == nil:
		return nil, err
	case stored.State != metapb.Ledger_CLOSED:
		return nil, wrongState(stored)
	case stored.Evicted():
		return nil, refuse(ErrConflict, "ledger %d is only in the object store", stored.Id)
	case len(c.Targets) > maxTargets || slices.Contains(c.Targets, 0):
		return nil, refuse(ErrInvalid, "a repair has at most %d targets, none of them zero", maxTargets)
	}
	ledger := copyLedger(stored)
	ledger.Targets, ledger.Short = c.Targets, c.Short
	if c.Layout != nil {
		ledger.Fragments, ledger.WriteQuorum = c.Layout.Fragments, c.Layout.WriteQuorum
		ledger.AckQuorum = min(ledger.AckQuorum, ledger.WriteQuorum)
	}
	switch {
	case proto.Equal(ledger, stored):
		return stored, nil
	case stored.ChangedAt != c.ChangedAt:
		return nil, changedSince(stored, c.ChangedAt)
	case c.Layout != nil:
		if err := checkLayout(stored, c.Layout); err != nil {
			return nil, err
		}
	}
	return s.putLedger(ledger), nil
}

// checkLayout admits only bookies that the ledger names already, since any
// other was free to drop what was copied to it.
func checkLayout(ledger *metapb.Ledger, layout *metapb.Layout) error {
	if len(layout.Fragments) != len(ledger.Fragments) {
		return refuse(ErrInvalid, "ledger %d has %d fragments, not %d", ledger.Id, len(ledger.Fragments), len(layout.Fragments))
	}
	for i, f := range layout.Fragments {
		switch old := ledger.Fragments[i]; {
		case f.FirstEntry != old.FirstEntry || f.FirstPosition != old.FirstPosition:
			return refuse(ErrInvalid, "a repair cannot move the start of a fragment")
		case layout.WriteQuorum < 1 || int(layout.WriteQuorum) > len(f.Ensemble) || len(f.Ensemble) != len(layout.Fragments[0].Ensemble):
			return refuse(ErrInvalid, "ensembles must be of one size, and no smaller than a write quorum of 1 or more")
		case slices.ContainsFunc(f.Ensemble, func(bookie uint64) bool { return !ledger.Names(bookie) }):
			return refuse(ErrInvalid, "a new member of ledger %d must first be recorded as a target", ledger.Id)
		}
		if err := checkEnsemble(f.Ensemble); err != nil {
			return err
		}
	}
	return nil
}

func (s *state) acceptLoss(c *metapb.AcceptLoss) (*metapb.Ledger, error) {
	chain, stored, err := s.claimedLedger(c.Claim, c.Ledger)
	switch {
	case err != nil || stored == nil:
		return nil, err
	case c.End == nil:
		return nil, refuse(ErrInvalid, "the ledger's end is missing")
	case stored.State == metapb.Ledger_OPEN:
		return nil, wrongState(stored)
	case stored.Offload != nil:
		return nil, refuse(ErrConflict, "ledger %d has a copy in the object store", stored.Id)
	case stored.End != nil && !sameEnd(stored.End, c.End):
		return nil, refuse(ErrConflict, "ledger %d is closed at another end", stored.Id)
	case stored.End != nil && slices.EqualFunc(stored.Lost, c.Lost, func(a, b *metapb.Gap) bool { return proto.Equal(a, b) }):
		return stored, nil
	case stored.ChangedAt != c.ChangedAt:
		return nil, changedSince(stored, c.ChangedAt)
	}
	if err := checkGaps(stored, c.Lost, c.End); err != nil {
		return nil, err
	}
	if stored.State == metapb.Ledger_IN_RECOVERY {
		if err := checkEnd(chain, stored.Fragments, c.End); err != nil {
			return nil, err
		}
		chain = copyChain(chain)
		stored = s.closeLast(chain, stored.Fragments, c.End, true)
		s.chains.set(chain.ID(), chain)
		if stored == nil {
			return nil, nil //nolint:nilnil // It held no position, and is removed.
		}
	}
	ledger := copyLedger(stored)
	ledger.Lost, ledger.Short = c.Lost, true
	return s.putLedger(ledger), nil
}

// checkGaps refuses gaps that are out of order, lie outside the ledger, or take back an earlier one.
func checkGaps(ledger *metapb.Ledger, gaps []*metapb.Gap, end *metapb.LedgerEnd) error {
	nextEntry, position := int64(0), ledger.FirstPosition()
	for _, g := range gaps {
		if g.FirstEntry < nextEntry || g.LastEntry < g.FirstEntry || g.LastEntry > end.LastEntry ||
			g.FirstPosition < position || g.EndPosition < g.FirstPosition || g.EndPosition > end.Position {
			return refuse(ErrInvalid, "the gaps of ledger %d must be in order and within it", ledger.Id)
		}
		nextEntry, position = g.LastEntry+2, g.EndPosition
	}
	rest := gaps
	for _, old := range ledger.Lost {
		for len(rest) > 0 && rest[0].LastEntry < old.LastEntry {
			rest = rest[1:]
		}
		if len(rest) == 0 || rest[0].FirstEntry > old.FirstEntry {
			return refuse(ErrInvalid, "entries %d to %d of ledger %d stay lost", old.FirstEntry, old.LastEntry, ledger.Id)
		}
	}
	return nil
}

func changedSince(ledger *metapb.Ledger, known uint64) error {
	return refuse(ErrConflict, "ledger %d changed at index %d, not %d", ledger.Id, ledger.ChangedAt, known)
}
