package shard

import (
	"context"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
)

// Log is the part of *ledger.StateLog that a shard uses.
type Log interface {
	Append(records [][]byte, done func(error)) error
	CheckOwnership(ctx context.Context) error
	Close(ctx context.Context) error
}

// Opener takes over a shard's log, and replays it.
type Opener func(context.Context, metapb.ChainID, ledger.StateMachine) (Log, error)

// OnLedgers opens real state logs.
func OnLedgers(ledgers *ledger.Client) Opener {
	return func(ctx context.Context, id metapb.ChainID, m ledger.StateMachine) (Log, error) {
		return ledgers.OpenStateLog(ctx, id, m)
	}
}
