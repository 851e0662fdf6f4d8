package partition

import (
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/protocol/batch"
)

// chainState is the partition as its chain sees it: a ledger.State. Checkpoint and Restore are in checkpoint.go.
type chainState Partition

func (s *chainState) FillGap(end int64) []byte { return batch.Empty(end - 1) }

func (s *chainState) Policy() ledger.Policy {
	config := s.config.Load()
	policy := policyOf(config.record, config.Topic)
	if s.transactions.crowded.Load() {
		policy.RollBytes = 0
	}
	return policy
}

func (s *chainState) Replay(e *entry.Entry) error {
	b, err := batch.Stored(e.Payload)
	if err != nil {
		return err
	}
	s.transactions.aborted.anchor(e.First)
	(*Partition)(s).apply(b, time.Now().UnixMilli())
	if b.Control() {
		s.transactions.settle(e.End)
	}
	return nil
}
