package bookie

import (
	"context"

	"github.com/quiremq/quire/internal/ledger/bookie/internal/logdir"
	"github.com/quiremq/quire/internal/pace"
)

func (b *Bookie) runSweeper(ctx context.Context) {
	b.serve(ctx, b.sweepWanted, func() { b.failOn(b.sweep()) })
}

// sweep writes a checkpoint, and then deletes the files that it has no use for.
func (b *Bookie) sweep() error {
	b.mu.Lock()
	indexed := b.indexed
	b.checkpointing = true
	b.mu.Unlock()
	dead, sweeps, err := b.catalog.Sweep()
	if err == nil {
		err = b.catalog.Flush()
	}
	if err != nil {
		return err
	}
	b.mu.Lock()
	b.checkpointed, b.checkpointing = indexed, false
	if b.indexed-b.checkpointed >= checkpointBytes {
		pace.Nudge(b.sweepWanted)
	}
	b.laneWake.Broadcast()
	minSpare, maxSpares := b.gate.Space.FileBytes()/2, b.gate.Space.SpareBytes()
	b.mu.Unlock()
	if len(dead) == 0 {
		return nil
	}

	if err := b.dir.UpdateIdentity(func(id *logdir.Identity) { id.Sweeps = sweeps }); err != nil {
		return err
	}
	if !b.busy() {
		maxSpares = 0
	}
	for _, number := range dead {
		if err := b.dir.Retire(number, minSpare, maxSpares); err != nil {
			return err
		}
	}
	return b.measure()
}
