package raftmeta

import (
	"bytes"
	"errors"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/protobuf/proto"

	"github.com/quiremq/quire/internal/metapb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testCluster = "AAAAAAAAAAAAAAAAAAAAAQ"

var (
	orders = metapb.TopicID{1}
	first  = metapb.ChainID{Topic: orders}
	second = metapb.ChainID{Topic: orders, Index: 1}
)

// wrap puts a message into the Command field of its type.
func wrap(message proto.Message) *metapb.Command {
	command := new(metapb.Command)
	fields := command.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		if field := fields.Get(i); field.Message() == message.ProtoReflect().Descriptor() {
			proto.Merge(command.ProtoReflect().Mutable(field).Message().Interface(), message)
		}
	}
	return command
}

func broker(id int32, session uint64) *metapb.Node {
	return &metapb.Node{Id: id, Session: session, Broker: true, Bookie: uint64(id) + 10}
}

func newTopic(id metapb.TopicID, name string, partitions int32, owners ...int32) *metapb.CreateTopic {
	return &metapb.CreateTopic{
		Topic: &metapb.Topic{Id: id[:], Namespace: DefaultNamespace, Name: name, Partitions: partitions}, Owners: owners,
	}
}

func newLedger(token uint64) *metapb.NewLedger {
	return &metapb.NewLedger{Token: token, WriteQuorum: 2, AckQuorum: 2, Ensemble: []uint64{11, 12}}
}

func endAt(position int64) *metapb.LedgerEnd {
	return &metapb.LedgerEnd{LastEntry: 9, Position: position, Bytes: 100}
}

func emptyEnd(position int64) *metapb.LedgerEnd {
	return &metapb.LedgerEnd{LastEntry: none, Position: position, MaxTime: none, Checkpoint: none}
}

// contents returns all of a view but its index.
func contents(tb testing.TB, v *View) []byte {
	tb.Helper()
	unindexed := *v
	unindexed.index = 0
	var buffer bytes.Buffer
	if err := writeSnapshot(&buffer, &unindexed); err != nil {
		tb.Fatal(err)
	}
	return buffer.Bytes()
}

// fixture is a state machine with brokers 1 and 2, which own first and second.
type fixture struct {
	*state
	tb     testing.TB
	tokens uint64
}

func newFixture(tb testing.TB) *fixture {
	f := &fixture{state: newState(), tb: tb, tokens: 1000}
	f.must(&metapb.InitCluster{Id: testCluster})
	f.must(&metapb.RegisterNode{Node: broker(1, 100)})
	f.must(&metapb.RegisterNode{Node: broker(2, 200)})
	f.must(newTopic(orders, "orders", 2, 1, 2))
	return f
}

// must applies a command twice, as after an unknown outcome, and demands that
// the retry gives the same answer and changes nothing.
func (f *fixture) must(message proto.Message) *metapb.Ledger {
	f.tb.Helper()
	result, err := f.apply(f.index+1, wrap(message))
	if err != nil {
		f.tb.Fatalf("%T: %v", message, err)
	}
	if retried := f.unchanged(nil, message); !proto.Equal(retried, result.Ledger) {
		f.tb.Fatalf("%T answered %v, and its retry %v", message, result.Ledger, retried)
	}
	return result.Ledger
}

// unchanged demands that a command ends with want and changes nothing.
func (f *fixture) unchanged(want error, message proto.Message) *metapb.Ledger {
	f.tb.Helper()
	before := contents(f.tb, &f.View)
	result, err := f.apply(f.index+1, wrap(message))
	if !errors.Is(err, want) {
		f.tb.Fatalf("%T{%v}: got %v, want %v", message, message, err, want)
	}
	if !bytes.Equal(before, contents(f.tb, &f.View)) {
		f.tb.Fatalf("%T{%v} changed the state", message, message)
	}
	return result.Ledger
}

func (f *fixture) claim() *metapb.Claim { return first.Claim(f.Chain(first).Epoch) }

// roll closes the first chain's open ledger at end, if there is one, and creates the next.
func (f *fixture) roll(end *metapb.LedgerEnd) *metapb.Ledger {
	f.tb.Helper()
	f.tokens++
	return f.must(&metapb.RollLedger{Claim: f.claim(), LastLedger: f.Chain(first).LastLedger(), Close: end, Create: newLedger(f.tokens)})
}

func (f *fixture) restartOwner() {
	f.tb.Helper()
	previous := f.Node(1).Session
	f.must(&metapb.RegisterNode{Node: broker(1, previous+1), PreviousSession: previous})
}

func equal[T comparable](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if got != want {
		tb.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func is(tb testing.TB, got, want error) {
	tb.Helper()
	if !errors.Is(got, want) {
		tb.Fatalf("got error %v, want %v", got, want)
	}
}
