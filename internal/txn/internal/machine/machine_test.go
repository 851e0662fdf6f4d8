package machine

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/serial"
	"github.com/quiremq/quire/internal/settings"
	"github.com/quiremq/quire/internal/txn/internal/txnpb"
)

const timeoutMs = 1000

var (
	payments     = ID{Namespace: "public/default", Name: "payments"}
	participants = []Participant{{Partition: metapb.ChainID{Topic: metapb.TopicID{1}}}, {Partition: metapb.ChainID{Topic: metapb.TopicID{1}, Index: 1}}, {Group: "billing"}, {}}
)

// world drives a machine with a manual clock and a log in memory.
type world struct {
	t   rapid.TB
	m   *Machine
	env Env
	log [][]byte
	ids int64
}

func newWorld(t rapid.TB) *world {
	return &world{t: t, m: New(), env: Env{
		Settings:    &settings.BrokerValues{TransactionMaxTimeout: time.Minute, TransactionalIDExpiration: time.Hour},
		Incarnation: func(string) uint64 { return 0 },
	}}
}

func (w *world) store(record []byte) {
	w.t.Helper()
	w.log = append(w.log, record)
	if err := w.m.Apply(record); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) ask(r Request) (Result, error) {
	w.t.Helper()
	d := w.m.Decide(w.env, payments, r)
	if errors.Is(d.Err, ErrNeedsProducerID) {
		w.ids++
		env := w.env
		env.FreshProducerID = new(w.ids)
		d = w.m.Decide(env, payments, r)
	}
	if d.Record != nil {
		w.store(d.Record)
	}
	return d.Result, d.Err
}

// settle is ask, with any markers written.
func (w *world) settle(r Request, want error) Producer {
	w.t.Helper()
	result, err := w.ask(r)
	if !errors.Is(err, want) {
		w.t.Fatalf("%+v got %v, want %v", r, err, want)
	}
	if _, _, unmarked := w.m.Unmarked(payments); unmarked {
		w.store(w.m.Marked(payments))
	}
	return result.Producer
}

func (w *world) replay(records [][]byte) {
	w.m, w.log = New(), nil
	for _, record := range records {
		w.store(record)
	}
}

func (w *world) snapshot() (records [][]byte) {
	w.m.Snapshot(func(record []byte) { records = append(records, record) })
	return records
}

func (w *world) newProducer() Producer {
	return w.settle(Init{TimeoutMs: timeoutMs, Holder: NoProducer}, nil)
}

func equal[T any](t rapid.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func TestALostReplyToInitCostsNoFurtherEpoch(t *testing.T) {
	w := newWorld(t)
	first := w.newProducer()
	second := w.settle(Init{TimeoutMs: timeoutMs, Holder: first}, nil)
	w.replay(w.log)
	equal(t, "the retry", w.settle(Init{TimeoutMs: timeoutMs, Holder: first}, nil), Producer{ID: first.ID, Epoch: 1})
	w.newProducer()
	w.settle(Init{TimeoutMs: timeoutMs, Holder: second}, ErrFenced)
	w.settle(Init{TimeoutMs: timeoutMs, Holder: Producer{ID: 99, Epoch: 2}}, ErrFenced)
}

func TestAFencedProducerDoesNotPassForItsSuccessorsRetry(t *testing.T) {
	w := newWorld(t)
	zombie, heir := w.newProducer(), w.newProducer()
	w.settle(Enlist{Producer: heir}, nil)
	w.settle(End{Producer: heir, Commit: true}, nil)
	w.settle(End{Producer: zombie, Commit: true, RaiseEpoch: true}, ErrFenced)
}

func TestAUsedUpEpochBringsANewProducerID(t *testing.T) {
	last, next := Producer{ID: 100, Epoch: math.MaxInt16 - 1}, Producer{ID: 1}
	for name, test := range map[string]func(*world){
		"init": func(w *world) {
			for range 2 {
				equal(t, "the producer", w.settle(Init{TimeoutMs: timeoutMs, Holder: last}, nil), next)
			}
		},
		"commit": func(w *world) {
			w.settle(Enlist{Producer: last, Participants: participants}, nil)
			result, _ := w.ask(End{Producer: last, Commit: true, RaiseEpoch: true})
			w.replay(w.snapshot())
			outcome, _, _ := w.m.Unmarked(payments)
			equal(t, "the markers' producer", outcome.Producer, Producer{ID: 100, Epoch: math.MaxInt16})
			w.store(w.m.Marked(payments))
			equal(t, "the reply and its retry", []Producer{result.Producer, w.settle(End{Producer: last, Commit: true, RaiseEpoch: true}, nil)}, []Producer{next, next})
		},
		"time-out": func(w *world) {
			w.settle(Enlist{Producer: last}, nil)
			w.env.NowMs += timeoutMs + 1
			w.settle(TimeOut{}, nil)
			equal(t, "the producer", w.settle(End{Producer: last, RaiseEpoch: true}, nil), next)
		},
	} {
		w := newWorld(t)
		w.store(encode(payments, &Status{State: Empty, Producer: last, TimeoutMs: timeoutMs, lastEpoch: none, previousID: none, nextID: none}, nil))
		t.Log(name)
		test(w)
		w.settle(Enlist{Producer: last}, ErrUnknownProducer)
		w.settle(Enlist{Producer: next}, nil)
	}
}

func TestOnlyOpenTransactionsTimeOutAndOnlyIdleIDsExpire(t *testing.T) {
	w := newWorld(t)
	p := w.newProducer()
	w.settle(Enlist{Producer: p}, nil)
	w.env.NowMs += timeoutMs
	w.settle(Enlist{Producer: p, Participants: participants}, nil)
	equal(t, "those due on the dot", w.m.Due(w.env, TimeOut{}), nil)
	w.env.NowMs += time.Hour.Milliseconds()
	equal(t, "those due", [][]ID{w.m.Due(w.env, TimeOut{}), w.m.Due(w.env, Expire{})}, [][]ID{{payments}, nil})
	w.settle(TimeOut{}, nil)
	w.env.NowMs += time.Hour.Milliseconds()
	equal(t, "those due", [][]ID{w.m.Due(w.env, TimeOut{}), w.m.Due(w.env, Expire{})}, [][]ID{nil, {payments}})
	w.settle(Expire{}, nil)
	equal(t, "the snapshot", w.snapshot(), nil)
}

func TestTheIDsOfADeletedNamespaceAreOutOfReachAndEndAtOnce(t *testing.T) {
	w := newWorld(t)
	p := w.newProducer()
	w.settle(Enlist{Producer: p, Participants: participants}, nil)
	w.env.Incarnation = func(string) uint64 { return 7 }
	successor := ID{Namespace: payments.Namespace, Name: payments.Name, Incarnation: 7}
	equal(t, "the successor's ids", w.m.List(successor.Namespace, 7), nil)
	equal(t, "the old producer's commit", w.m.Decide(w.env, successor, End{Producer: p, Commit: true}).Err, ErrUnknownProducer)
	fresh := w.env
	fresh.FreshProducerID = new(int64(99))
	w.store(w.m.Decide(fresh, successor, Init{TimeoutMs: timeoutMs, Holder: NoProducer}).Record)

	equal(t, "those to abort", w.m.Due(w.env, TimeOut{}), []ID{payments})
	w.settle(TimeOut{}, nil)
	equal(t, "those to forget", w.m.Due(w.env, Expire{}), []ID{payments})
}

func TestGroupsAreBounded(t *testing.T) {
	w := newWorld(t)
	p := w.newProducer()
	for i := range maxGroups {
		w.settle(Enlist{Producer: p, Participants: []Participant{{Group: strings.Repeat("g", i)}}}, nil)
	}
	w.settle(Enlist{Producer: p, Participants: []Participant{{Group: "another"}}}, ErrInvalid)
}

func TestANewerFormatIsRefused(t *testing.T) {
	wider := &txnpb.Status{State: Empty}
	wider.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	for _, r := range []*txnpb.Record{{Version: newestFormat + 1}, {Status: wider}, {Status: &txnpb.Status{State: CompleteAbort + 1}}} {
		record, _ := proto.Marshal(r)
		if err := New().Apply(record); err == nil || !strings.Contains(err.Error(), "newer release") {
			t.Errorf("%v got %v", r, err)
		}
	}
}

// Producers old and new, of both flows, ask at random while the shard keeps being reloaded.
func TestEveryTransactionGetsOneOutcomeInAllOfItsParticipants(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		producers := []Producer{w.newProducer()}
		anyProducer := func() Producer { return producers[max(0, len(producers)-rapid.IntRange(1, 3).Draw(t, "age"))] }
		enlisted, promised, outcomes := map[serial.Number][]Participant{}, map[serial.Number]bool{}, map[serial.Number]bool{}
		mark := func(*rapid.T) {
			outcome, marked, unmarked := w.m.Unmarked(payments)
			if !unmarked {
				return
			}
			if before, known := outcomes[outcome.Serial]; known {
				equal(t, "the outcome", outcome.Commit, before)
			}
			outcomes[outcome.Serial] = outcome.Commit
			equal(t, "it is a commit", outcome.Commit, promised[outcome.Serial])
			equal(t, "a participant is left out", slices.ContainsFunc(enlisted[outcome.Serial], func(p Participant) bool { return !slices.Contains(marked, p) }), false)
			if record := w.m.Marked(payments); rapid.Bool().Draw(t, "stored") {
				w.store(record)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"init": func(t *rapid.T) {
				if r, err := w.ask(Init{TimeoutMs: timeoutMs, Holder: rapid.SampledFrom([]Producer{NoProducer, anyProducer()}).Draw(t, "holder")}); err == nil {
					producers = append(producers, r.Producer)
				}
			},
			"enlist": func(t *rapid.T) {
				p := rapid.SampledFrom(participants).Draw(t, "participant")
				r, err := w.ask(Enlist{Producer: anyProducer(), Participants: []Participant{p}, VerifyOnly: rapid.Bool().Draw(t, "verify")})
				if err == nil && len(r.Missing) == 0 {
					_, ended := outcomes[r.Serial]
					equal(t, "it vouches for an ended transaction", ended, false)
					enlisted[r.Serial] = append(enlisted[r.Serial], p)
				}
			},
			"end": func(t *rapid.T) {
				end := End{Producer: anyProducer(), Commit: rapid.Bool().Draw(t, "commit"), RaiseEpoch: rapid.Bool().Draw(t, "raise")}
				before, _ := w.m.Describe(payments)
				r, err := w.ask(end)
				if err == nil && end.Commit {
					equal(t, "there is something to commit", before.State == Ongoing || promised[before.Serial], true)
					promised[before.Serial] = true
				}
				if err == nil {
					producers = append(producers, r.Producer)
				}
			},
			"time out": func(*rapid.T) {
				w.env.NowMs += timeoutMs / 2
				_, _ = w.ask(TimeOut{})
			},
			"mark":     mark,
			"replay":   func(*rapid.T) { w.replay(w.log) },
			"snapshot": func(*rapid.T) { w.replay(w.snapshot()) },
		})
		w.env.NowMs += 2 * timeoutMs
		_, _ = w.ask(TimeOut{})
		mark(t)
		for number := range enlisted {
			_, ended := outcomes[number]
			equal(t, "it has ended", ended, true)
		}
	})
}
