package raftmeta

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/metapb"
)

const (
	maxEnsemble = 64
	// none stands for no entry in a LedgerEnd.
	none = -1
)

// ledgerOf returns the chain's ledger, or nil with no error if it has been removed.
// A draft is not the chain's yet.
func (s *state) ledgerOf(chain *metapb.Chain, id uint64) (*metapb.Ledger, error) {
	ledger := s.Ledger(id)
	if ledger == nil && !s.issued(id) || ledger != nil && (ledger.Chain() != chain.ID() || id == chain.Draft) {
		return nil, refuse(ErrNotFound, "ledger %d of chain %s", id, chain.ID())
	}
	return ledger, nil
}

func (s *state) claimedLedger(claim *metapb.Claim, id uint64) (*metapb.Chain, *metapb.Ledger, error) {
	chain, err := s.claimed(claim)
	if err != nil {
		return nil, nil, err
	}
	ledger, err := s.ledgerOf(chain, id)
	return chain, ledger, err
}

// putLedger stores a record that no view holds yet.
func (s *state) putLedger(ledger *metapb.Ledger) *metapb.Ledger {
	ledger.ChangedAt = s.index
	s.ledgers.set(ledger.Id, ledger)
	return ledger
}

func (s *state) addFragment(c *metapb.AddFragment) (*metapb.Ledger, error) {
	_, ledger, err := s.claimedLedger(c.Claim, c.Ledger)
	switch {
	case err != nil:
		return nil, err
	case c.Fragment == nil:
		return nil, refuse(ErrInvalid, "the fragment is missing")
	case ledger == nil:
		return nil, refuse(ErrNotFound, "ledger %d was removed", c.Ledger)
	case ledger.State != metapb.Ledger_OPEN:
		return nil, wrongState(ledger)
	case proto.Equal(ledger.LastFragment(), c.Fragment):
		return ledger, nil
	case ledger.ChangedAt != c.ChangedAt:
		return nil, changedSince(ledger, c.ChangedAt)
	}
	fragments, err := withFragment(ledger, c.Fragment)
	if err != nil {
		return nil, err
	}
	ledger = copyLedger(ledger)
	ledger.Fragments = fragments
	return s.putLedger(ledger), nil
}

func (s *state) beginRecovery(c *metapb.BeginRecovery) (*metapb.Ledger, error) {
	_, ledger, err := s.claimedLedger(c.Claim, c.Ledger)
	if err != nil || ledger.GetState() != metapb.Ledger_OPEN {
		return ledger, err
	}
	ledger = copyLedger(ledger)
	ledger.State = metapb.Ledger_IN_RECOVERY
	return s.putLedger(ledger), nil
}

func (s *state) finishRecovery(c *metapb.FinishRecovery) (*metapb.Ledger, error) {
	chain, ledger, err := s.claimedLedger(c.Claim, c.Ledger)
	switch {
	case err != nil:
		return nil, err
	case c.End == nil:
		return nil, refuse(ErrInvalid, "the ledger's end is missing")
	case ledger == nil || ledger.State == metapb.Ledger_CLOSED:
		return ledger, nil
	case ledger.State != metapb.Ledger_IN_RECOVERY:
		return nil, wrongState(ledger)
	}
	fragments := ledger.Fragments
	if c.Replacement != nil {
		if fragments, err = withFragment(ledger, c.Replacement); err != nil {
			return nil, err
		}
	}
	if err := checkEnd(chain, fragments, c.End); err != nil {
		return nil, err
	}
	chain = copyChain(chain)
	ledger = s.closeLast(chain, fragments, c.End, ledger.WriteQuorum > 1)
	s.chains.set(chain.ID(), chain)
	return ledger, nil
}

// withFragment returns the ledger's fragments with next as the last.
func withFragment(ledger *metapb.Ledger, next *metapb.Fragment) ([]*metapb.Fragment, error) {
	kept, last := ledger.Fragments, ledger.LastFragment()
	if err := checkEnsemble(next.Ensemble); err != nil {
		return nil, err
	}
	if len(next.Ensemble) != len(last.Ensemble) {
		return nil, refuse(ErrInvalid, "ledger %d has ensembles of %d, not %d", ledger.Id, len(last.Ensemble), len(next.Ensemble))
	}
	switch {
	case next.FirstEntry == last.FirstEntry && next.FirstPosition == last.FirstPosition:
		kept = kept[:len(kept)-1]
	case next.FirstEntry <= last.FirstEntry || next.FirstPosition < last.FirstPosition:
		return nil, refuse(ErrInvalid, "a fragment at entry %d, position %d cannot follow one at entry %d, position %d",
			next.FirstEntry, next.FirstPosition, last.FirstEntry, last.FirstPosition)
	}
	return appended(kept, next), nil
}

// checkEnd refuses an end that would drop what the metadata shows to be confirmed.
func checkEnd(chain *metapb.Chain, fragments []*metapb.Fragment, end *metapb.LedgerEnd) error {
	last := fragments[len(fragments)-1]
	switch {
	case end.Bytes < 0 || end.Checkpoint < none || end.Checkpoint > end.LastEntry:
		return refuse(ErrInvalid, "an end at entry %d cannot have %d bytes and checkpoint %d", end.LastEntry, end.Bytes, end.Checkpoint)
	case end.LastEntry < last.FirstEntry-1 || end.Position < max(last.FirstPosition, chain.Start):
		return refuse(ErrInvalid, "an end at entry %d, position %d is before confirmed entries", end.LastEntry, end.Position)
	case end.Checkpoint == none && end.Position != fragments[0].FirstPosition:
		return refuse(ErrInvalid, "a ledger with no checkpoint must end where it starts, at %d, not at %d", fragments[0].FirstPosition, end.Position)
	}
	return nil
}

// sameEnd ignores the time of closing, which a retry may have read afresh.
func sameEnd(a, b *metapb.LedgerEnd) bool {
	return a.LastEntry == b.LastEntry && a.Position == b.Position && a.Bytes == b.Bytes &&
		a.MaxTime == b.MaxTime && a.Checkpoint == b.Checkpoint
}

func checkNewLedger(spec *metapb.NewLedger) error {
	if spec.Token == 0 {
		return refuse(ErrInvalid, "a new ledger needs a token")
	}
	if spec.AckQuorum < 1 || spec.AckQuorum > spec.WriteQuorum || int(spec.WriteQuorum) > len(spec.Ensemble) {
		return refuse(ErrInvalid, "ensemble %d, write quorum %d and ack quorum %d must not rise, nor be below 1",
			len(spec.Ensemble), spec.WriteQuorum, spec.AckQuorum)
	}
	return checkEnsemble(spec.Ensemble)
}

func checkEnsemble(ensemble []uint64) error {
	if len(ensemble) > maxEnsemble {
		return refuse(ErrInvalid, "an ensemble has at most %d members, not %d", maxEnsemble, len(ensemble))
	}
	for i, bookie := range ensemble {
		if bookie == 0 || slices.Contains(ensemble[:i], bookie) {
			return refuse(ErrInvalid, "an ensemble's members must be distinct and not zero")
		}
	}
	return nil
}

func wrongState(ledger *metapb.Ledger) error {
	return refuse(ErrConflict, "ledger %d is %s", ledger.Id, ledger.State)
}
