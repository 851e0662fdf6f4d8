package txn

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"

	"go.uber.org/zap/zaptest"

	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/raftmeta/metatest"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/shard"
	"github.com/quiremq/quire/internal/txn/internal/machine"
)

// doubtedLog takes writes, and cannot prove that it is still the owner's.
type doubtedLog struct {
	state   ledger.StateMachine
	writing sync.WaitGroup
}

func (l *doubtedLog) Append(records [][]byte, done func(error)) error {
	l.writing.Go(func() { done(l.state.Apply(records[0])) })
	return nil
}

func (*doubtedLog) CheckOwnership(context.Context) error { return ledger.ErrUnavailable }

func (l *doubtedLog) Close(context.Context) error {
	l.writing.Wait()
	return nil
}

func TestACoordinatorThatMayBeDeposedNeitherVouchesNorFences(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		want := func(got, want error) {
			t.Helper()
			if !errors.Is(got, want) {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
		ctx, meta, id := t.Context(), metatest.New(t), ID{Namespace: raftmeta.DefaultNamespace, Name: "payments"}
		session, err := meta.Register(ctx, &metapb.Node{Id: 1, Broker: true, Bookie: 1})
		want(err, nil)
		values, err := settings.NewBroker(nil)
		want(err, nil)
		c := start(Config{Meta: meta, Session: session, Settings: values, Log: zaptest.NewLogger(t)},
			func(_ context.Context, _ metapb.ChainID, state ledger.StateMachine) (shard.Log, error) {
				return &doubtedLog{state: state}, nil
			})
		defer func() { want(c.Close(ctx), nil) }()
		_, err = c.Locate(ctx, id)
		want(err, nil)

		given, err := c.Ask(ctx, id, Init{TimeoutMs: 1000, Holder: machine.NoProducer})
		want(err, nil)
		enlist := Enlist{Producer: given.Producer, Participants: []Participant{{Group: "billing"}}}
		_, err = c.Ask(ctx, id, enlist)
		want(err, nil)

		_, err = c.EnlistAnywhere(ctx, id, enlist)
		want(err, shard.ErrUnavailable)
		enlist.Producer.Epoch++
		_, err = c.Ask(ctx, id, enlist)
		want(err, shard.ErrUnavailable)
		_, _, err = c.Describe(ctx, id)
		want(err, shard.ErrUnavailable)
	})
}
