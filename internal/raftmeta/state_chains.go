package raftmeta

import (
	"slices"

	"github.com/quiremq/quire/internal/metapb"
)

// claimed returns the chain if the claim still holds. It comes before any
// check for a retry, so that a deposed owner is never told to go on.
func (s *state) claimed(claim *metapb.Claim) (*metapb.Chain, error) {
	topic, err := parseTopicID(claim.GetTopicId())
	if err != nil {
		return nil, err
	}
	id := metapb.ChainID{Topic: topic, Index: claim.Index}
	chain := s.Chain(id)
	if chain == nil {
		return nil, refuse(ErrNotFound, "chain %s", id)
	}
	if chain.Epoch != claim.Epoch {
		return nil, refuse(ErrStaleEpoch, "chain %s is at epoch %d, not %d", id, chain.Epoch, claim.Epoch)
	}
	return chain, nil
}

// inNextEpoch returns a copy of the chain with its epoch raised. No command of
// the old epoch can swap its draft in any more, so that is removed.
func (s *state) inNextEpoch(chain *metapb.Chain) *metapb.Chain {
	if chain.Draft != 0 {
		s.ledgers.delete(chain.Draft)
	}
	chain = copyChain(chain)
	chain.Epoch, chain.Draft = chain.Epoch+1, 0
	return chain
}

func (s *state) rollLedger(c *metapb.RollLedger) (*metapb.Ledger, error) {
	chain, err := s.claimed(c.Claim)
	if err != nil {
		return nil, err
	}
	if c.Close == nil && c.Create == nil {
		return nil, refuse(ErrInvalid, "a roll must close a ledger or create one")
	}
	if c.Create != nil {
		if err := checkNewLedger(c.Create); err != nil {
			return nil, err
		}
	}
	if ledger, done := s.alreadyRolled(chain, c); done {
		return ledger, nil
	}
	if err := s.checkRoll(chain, c); err != nil {
		return nil, err
	}

	chain = copyChain(chain)
	var ledger *metapb.Ledger
	if c.Close != nil {
		ledger = s.closeLast(chain, s.Ledger(c.LastLedger).Fragments, c.Close, c.Short)
	}
	if c.Create != nil {
		ledger = s.createLedger(chain, c.Create)
	}
	s.chains.set(chain.ID(), chain)
	return ledger, nil
}

// alreadyRolled recognises the retry of a roll, and returns its ledger unless that is gone.
func (s *state) alreadyRolled(chain *metapb.Chain, c *metapb.RollLedger) (ledger *metapb.Ledger, done bool) {
	if c.Create == nil {
		stored, err := s.ledgerOf(chain, c.LastLedger)
		switch {
		case err != nil:
			return nil, false
		case stored == nil:
			return nil, c.Close.Checkpoint == none
		default:
			return stored, stored.State == metapb.Ledger_CLOSED && sameEnd(stored.End, c.Close)
		}
	}
	// Compaction puts high ids early in a chain, but never a lower id after a ledger that was rolled.
	for _, id := range slices.Backward(chain.Ledgers) {
		if id <= c.LastLedger {
			break
		}
		if stored := s.Ledger(id); stored.Token == c.Create.Token {
			return stored, true
		}
	}
	if chain.LastToken != c.Create.Token {
		return nil, false
	}
	// If the token's ledger is still here, it is no newer than the one to be followed: not a retry.
	return nil, s.Ledger(chain.LastLedger()).GetToken() != c.Create.Token
}

func (s *state) checkRoll(chain *metapb.Chain, c *metapb.RollLedger) error {
	if chain.LastLedger() != c.LastLedger {
		return refuse(ErrConflict, "the last ledger of chain %s is %d, not %d", chain.ID(), chain.LastLedger(), c.LastLedger)
	}
	if err := s.checkLedgerIDsLeft(); c.Create != nil && err != nil {
		return err
	}
	last := s.Ledger(c.LastLedger)
	switch {
	case c.Close == nil && (last == nil || last.State == metapb.Ledger_CLOSED):
		return nil
	case last == nil:
		return refuse(ErrConflict, "chain %s has no ledger to close", chain.ID())
	case c.Close == nil || last.State != metapb.Ledger_OPEN:
		return wrongState(last)
	}
	return checkEnd(chain, last.Fragments, c.Close)
}

// closeLast closes the last ledger of chain, a copy that it updates. It returns
// nil if the ledger had no checkpoint, and so was removed.
func (s *state) closeLast(chain *metapb.Chain, fragments []*metapb.Fragment, end *metapb.LedgerEnd, short bool) *metapb.Ledger {
	id := chain.LastLedger()
	if end.Checkpoint == none {
		s.ledgers.delete(id)
		chain.Ledgers = slices.Clip(chain.Ledgers[:len(chain.Ledgers)-1])
		return nil
	}
	ledger := copyLedger(s.Ledger(id))
	ledger.State, ledger.Fragments, ledger.End, ledger.Short = metapb.Ledger_CLOSED, fragments, end, short
	chain.ClosedEnd = max(chain.ClosedEnd, end.Position)
	return s.putLedger(ledger)
}

// createLedger adds an open ledger to chain, a copy that it updates.
func (s *state) createLedger(chain *metapb.Chain, spec *metapb.NewLedger) *metapb.Ledger {
	ledger := s.issueLedger(chain, spec, chain.ClosedEnd)
	chain.Ledgers = appended(chain.Ledgers, ledger.Id)
	chain.LastToken = spec.Token
	if n := len(chain.Epochs); n == 0 || chain.Epochs[n-1].Epoch != chain.Epoch {
		if n > 0 && chain.Epochs[n-1].Position == chain.ClosedEnd {
			n--
		}
		chain.Epochs = appended(chain.Epochs[:n], &metapb.EpochStart{Epoch: chain.Epoch, Position: chain.ClosedEnd})
	}
	return ledger
}

func (s *state) checkLedgerIDsLeft() error {
	if next := s.cluster.NextLedgerId; (next+1)>>generationShift != next>>generationShift {
		return refuse(ErrInvalid, "this generation's ledger ids are used up")
	}
	return nil
}

func (s *state) takeID() uint64 {
	s.cluster = copyCluster(s.cluster)
	s.cluster.NextLedgerId++
	return s.cluster.NextLedgerId - 1
}

// issueLedger stores an open ledger that starts at position, under the next id.
func (s *state) issueLedger(chain *metapb.Chain, spec *metapb.NewLedger, position int64) *metapb.Ledger {
	return s.putLedger(&metapb.Ledger{
		Id:          s.takeID(),
		TopicId:     chain.TopicId,
		Index:       chain.Index,
		State:       metapb.Ledger_OPEN,
		WriteQuorum: spec.WriteQuorum,
		AckQuorum:   spec.AckQuorum,
		Fragments:   []*metapb.Fragment{{FirstPosition: position, Ensemble: spec.Ensemble}},
		Token:       spec.Token,
		Writer:      s.Node(chain.Owner).GetSession(),
	})
}

func (s *state) trimChain(c *metapb.TrimChain) error {
	chain, err := s.claimed(c.Claim)
	if err != nil {
		return err
	}
	last := s.Ledger(chain.LastLedger())
	endIsKnown := last == nil || last.State == metapb.Ledger_CLOSED
	if c.Start < 0 || endIsKnown && c.Start > chain.ClosedEnd {
		return refuse(ErrInvalid, "chain %s cannot start at %d", chain.ID(), c.Start)
	}
	older := slices.Index(chain.Ledgers, c.KeepLedger)
	if older < 0 && c.KeepLedger != 0 {
		if c.Start <= chain.Start && s.Ledger(c.KeepLedger) == nil && s.issued(c.KeepLedger) {
			return nil // A later trim has gone further.
		}
		return refuse(ErrConflict, "ledger %d is not in chain %s", c.KeepLedger, chain.ID())
	}

	chain = copyChain(chain)
	chain.Start = max(chain.Start, c.Start)
	for ; older > 0 && s.Ledger(chain.Ledgers[0]).End.Position <= chain.Start; older-- {
		s.removeLedger(chain.Ledgers[0])
		chain.Ledgers = chain.Ledgers[1:]
	}
	for len(chain.Epochs) > 1 && chain.Epochs[1].Position <= chain.Start {
		chain.Epochs = chain.Epochs[1:]
	}
	s.chains.set(chain.ID(), chain)
	return nil
}
