package ledger

import (
	"context"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/quiremq/quire/internal/entry"
)

// newerBookie reports the entry at a position with a kind that a later release might add.
type newerBookie struct {
	entry.Bookie
	position int64
}

func (b newerBookie) Read(ctx context.Context, read entry.Read) ([]entry.Entry, error) {
	found, err := b.Bookie.Read(ctx, read)
	for i := range found {
		if found[i].First == b.position && found[i].Kind == entry.Data {
			found[i].Kind = entry.CheckpointEnd + 1
		}
	}
	return found, err
}

func TestAnEntryOfUnknownKindIsNeverPassedOver(t *testing.T) {
	c := newCluster(t, 1)
	for _, b := range c.bookies {
		b.Bookie = newerBookie{b.Bookie, 1}
	}
	k := c.takeOver(Policy{})
	core, logged := observer.New(zap.ErrorLevel)
	k.client.log = zap.New(core)
	k.write(3)
	s, err := k.Snapshot(t.Context())
	must(t, err)
	// A read that does pass over it may go round and round.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for range 2 {
		_, err = s.Read(ctx, 1, 1<<20, true)
		expectError(t, err, entry.ErrNewerFormat)
	}
	if logged.Len() != 1 {
		t.Errorf("logged %v", logged.All())
	}

	k = c.takeOver(Policy{})
	expectError(t, k.Load(ctx), entry.ErrNewerFormat)
	c.accept(k.client, Loss{})
}
