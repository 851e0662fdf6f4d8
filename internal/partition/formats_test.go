package partition

import (
	"context"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/partition/internal/statepb"
	"github.com/quiremq/quire/internal/protocol/batch"
)

func TestACheckpointWithAnUnknownFieldIsRefused(t *testing.T) {
	for i := range 4 {
		producer := &statepb.Producer{Batches: []*statepb.Batch{{}}}
		stored := &statepb.Checkpoint{Version: checkpointVersion, Producers: []*statepb.Producer{producer}, Aborts: new(statepb.Aborts)}
		newer := []proto.Message{stored, stored.Aborts, producer, producer.Batches[0]}[i]
		newer.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
		encoded, err := proto.Marshal(stored)
		if err != nil {
			t.Fatal(err)
		}
		if err := new(chainState).Restore(encoded); err == nil || !strings.Contains(err.Error(), "newer release") {
			t.Errorf("a field in %T got %v", newer, err)
		}
	}
}

// foreignWrite stores bytes as another release might.
type foreignWrite struct {
	payload []byte
	done    chan error
}

func (w *foreignWrite) Size() int      { return len(w.payload) }
func (w *foreignWrite) Done(err error) { w.done <- err }
func (w *foreignWrite) Stage(int64) (ledger.Record, bool) {
	return ledger.Record{Payload: w.payload, Positions: 1, MaxTime: 1}, true
}

func TestEveryReaderOfBatchesRefusesANewerOne(t *testing.T) {
	newerMagic, newerMarker := header(-1, 0, 0, 1), batch.Marker(1, 0, true, 0, 1)
	newerMagic[16]++
	newerMarker[len(newerMarker)-11]++ // The key's version.
	o, ctx := newOwners(t), t.Context()
	for index, payload := range []batch.Batch{newerMagic, newerMarker} {
		p, write := o.hold(int32(index)), &foreignWrite{payload: payload, done: make(chan error, 1)}
		p.chain.Submit(write)
		o.must(<-write.done)
		c, err := p.newCompaction(ctx, time.Now())
		o.must(err)
		c.Topic.MaxCompactionLagMs, c.pay = 1, func(context.Context, int64) error { return nil }

		errs := map[string]error{"compaction": c.Scan(ctx, 0, 1, func(batch.Batch, bool) error { return nil })}
		_, errs["the compactor's dating"] = p.overdue(ctx, c)
		_, errs["a look-up by time"] = p.FirstAtOrAfter(ctx, 0)
		_, errs["a backlog"] = p.BacklogAt(ctx, 0)
		o.must(p.chain.Close(ctx))
		o.depose(p)
		errs["a takeover"] = o.hold(int32(index)).chain.Load(ctx)
		for reader, err := range errs {
			if err == nil || !strings.Contains(err.Error(), batch.ErrNewerFormat.Error()) {
				t.Errorf("in partition %d, %s got %v", index, reader, err)
			}
		}
	}
}
