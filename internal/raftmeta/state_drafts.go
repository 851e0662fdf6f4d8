package raftmeta

import (
	"slices"

	"github.com/quiremq/quire/internal/metapb"
)

func (s *state) createDraft(c *metapb.CreateDraft) (*metapb.Ledger, error) {
	chain, err := s.claimed(c.Claim)
	if err != nil {
		return nil, err
	}
	if c.Create == nil {
		return nil, refuse(ErrInvalid, "the draft is missing")
	}
	if err := checkNewLedger(c.Create); err != nil {
		return nil, err
	}
	if draft := s.Ledger(chain.Draft); draft != nil {
		if draft.Token != c.Create.Token {
			return nil, refuse(ErrConflict, "chain %s already has the draft %d", chain.ID(), draft.Id)
		}
		return draft, nil
	}
	if !slices.Contains(chain.Ledgers, c.FirstLedger) || c.FirstLedger == chain.LastLedger() {
		return nil, refuse(ErrConflict, "ledger %d is not in chain %s, or is its last", c.FirstLedger, chain.ID())
	}
	if err := s.checkLedgerIDsLeft(); err != nil {
		return nil, err
	}
	draft := s.issueLedger(chain, c.Create, s.Ledger(c.FirstLedger).FirstPosition())
	chain = copyChain(chain)
	chain.Draft = draft.Id
	s.chains.set(chain.ID(), chain)
	return draft, nil
}

func (s *state) swapDraft(c *metapb.SwapDraft) (*metapb.Ledger, error) {
	chain, err := s.claimed(c.Claim)
	if err != nil {
		return nil, err
	}
	draft := s.Ledger(c.Draft)
	switch {
	case c.End == nil || len(c.Originals) == 0:
		return nil, refuse(ErrInvalid, "a swap needs the draft's end, and ledgers to replace")
	case draft.GetCompacted() && draft.Chain() == chain.ID() && sameEnd(draft.End, c.End):
		return draft, nil
	case draft == nil || c.Draft != chain.Draft:
		return nil, refuse(ErrConflict, "ledger %d is not the draft of chain %s", c.Draft, chain.ID())
	}
	first, err := s.findOriginals(chain, c.Originals)
	if err != nil {
		return nil, err
	}
	after := first + len(c.Originals)
	if err := s.checkReplacement(draft, c.End, chain.Ledgers[first:after]); err != nil {
		return nil, err
	}

	for _, id := range chain.Ledgers[first:after] {
		s.removeLedger(id)
	}
	chain = copyChain(chain)
	chain.Ledgers = slices.Concat(chain.Ledgers[:first], []uint64{draft.Id}, chain.Ledgers[after:])
	chain.Draft, chain.CompactedEnd = 0, max(chain.CompactedEnd, c.End.Position)
	s.chains.set(chain.ID(), chain)
	draft = copyLedger(draft)
	draft.State, draft.End, draft.Short, draft.Compacted = metapb.Ledger_CLOSED, c.End, c.Short, true
	return s.putLedger(draft), nil
}

// findOriginals returns where in the chain a run of unchanged ledgers starts.
// Another ledger must follow them, so they are closed.
func (s *state) findOriginals(chain *metapb.Chain, originals []*metapb.SwapDraft_Original) (int, error) {
	first := slices.Index(chain.Ledgers, originals[0].Ledger)
	if first < 0 || first+len(originals) >= len(chain.Ledgers) {
		return 0, refuse(ErrConflict, "the ledgers to replace are not in chain %s, or include its last", chain.ID())
	}
	for i, original := range originals {
		stored := s.Ledger(chain.Ledgers[first+i])
		if stored.Id != original.Ledger {
			return 0, refuse(ErrConflict, "chain %s has ledger %d where %d was expected", chain.ID(), stored.Id, original.Ledger)
		}
		if stored.ChangedAt != original.ChangedAt {
			return 0, changedSince(stored, original.ChangedAt)
		}
	}
	return first, nil
}

func (s *state) checkReplacement(draft *metapb.Ledger, end *metapb.LedgerEnd, originals []uint64) error {
	from, to := s.Ledger(originals[0]).FirstPosition(), s.Ledger(originals[len(originals)-1]).End.Position
	if draft.FirstPosition() != from || end.Position != to {
		return refuse(ErrInvalid, "a draft of positions %d to %d cannot replace %d to %d", draft.FirstPosition(), end.Position, from, to)
	}
	if end.LastEntry < 0 || end.Bytes < 0 || end.Checkpoint != none {
		return refuse(ErrInvalid, "a draft has one entry or more, and no checkpoint")
	}
	for _, bookie := range draft.LastFragment().Ensemble {
		if s.NodeOfBookie(bookie) == nil {
			return refuse(ErrConflict, "bookie %016x is gone, and with it a copy of the draft", bookie)
		}
	}
	return nil
}

func (s *state) dropDraft(c *metapb.DropDraft) error {
	chain, err := s.claimed(c.Claim)
	if err != nil || chain.Draft == 0 || chain.Draft != c.Draft {
		return err
	}
	s.ledgers.delete(chain.Draft)
	chain = copyChain(chain)
	chain.Draft = 0
	s.chains.set(chain.ID(), chain)
	return nil
}

func (s *state) markClean(c *metapb.MarkClean) error {
	chain, err := s.claimed(c.Claim)
	switch {
	case err != nil || c.Clean < chain.Clean:
		return err
	case c.Clean > max(chain.ClosedEnd, chain.Start):
		return refuse(ErrInvalid, "chain %s cannot be clean up to %d, beyond its closed ledgers", chain.ID(), c.Clean)
	}
	chain = copyChain(chain)
	chain.Clean, chain.RevisitAtMs = c.Clean, c.RevisitAtMs
	s.chains.set(chain.ID(), chain)
	return nil
}
