package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/quiremq/quire/integration/internal/history"
)

// A transaction's time-out is shorter than many faults, so that these cause
// time-outs too, unless the machine is so busy that nothing would commit.
const (
	shortestTimeout = 1500 * time.Millisecond
	longestTimeout  = 10 * time.Second
)

// worker is one member of a group, through all its instances. As a careful
// application does, it starts a new instance after any error.
type worker struct {
	*pipeline
	name, group string
	protocol    history.Protocol
	flow        history.Flow
	random      *rand.Rand
	script      script
	// abandoned counts the transactional ids that it has given up.
	abandoned int
	// took is how long its last two transactions lasted. It takes two to tell a busy machine from a fault.
	took  [2]time.Duration
	trail trail
}

// instance is one client of a worker.
type instance struct {
	*kgo.GroupTransactSession
	id      string
	timeout time.Duration
	silence silence
	// franz-go falls back to the older protocols in silence, so the history goes by what it sends.
	addsPartitions, joinsClassic atomic.Bool
}

// OnBrokerWrite implements kgo.HookBrokerWrite.
func (in *instance) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	switch kmsg.Key(key) {
	case kmsg.AddPartitionsToTxn:
		in.addsPartitions.Store(true)
	case kmsg.JoinGroup:
		in.joinsClassic.Store(true)
	}
}

func (in *instance) speaks() (history.Flow, history.Protocol) {
	flow, protocol := history.Version2, history.Consumer
	if in.addsPartitions.Load() {
		flow = history.OldFlow
	}
	if in.joinsClassic.Load() {
		protocol = history.Classic
	}
	return flow, protocol
}

func (w *worker) run(ctx context.Context) {
	for in := w.start(ctx); in != nil; time.Sleep(w.retryPause()) {
		inputs, stranded := w.poll(ctx, in)
		if ctx.Err() != nil {
			in.Close()
			return
		}
		if stranded {
			in.Close()
			in = w.start(ctx)
			continue
		}
		if len(inputs) == 0 {
			continue
		}
		t := &transaction{worker: w, in: in, step: w.script.next()}
		err := t.run(ctx, inputs)
		w.took = [2]time.Duration{t.told.End - t.told.Start, w.took[0]}
		if t.told.Outcome != history.Committed {
			w.setback(ctx, fmt.Sprintf("transaction %d was %s after %v", t.number, t.told.Outcome, w.took[0]), err)
		}
		if t.goesOn() {
			continue
		}
		in.Close()
		if in = t.successor; in == nil {
			in = w.start(ctx)
		}
	}
}

// start returns an instance that has fenced all earlier ones with its id, or nil when the load has ended.
func (w *worker) start(ctx context.Context) *instance {
	for ; ctx.Err() == nil; time.Sleep(w.retryPause()) {
		in := &instance{id: fmt.Sprint(w.name, "-", w.abandoned), timeout: min(max(4*min(w.took[0], w.took[1]), shortestTimeout), longestTimeout)}
		w.locked(func() { w.timeout = max(w.timeout, in.timeout) })
		session, err := kgo.NewGroupTransactSession(w.options(w.config.Login, w.instanceOptions(ctx, in))...)
		if err != nil {
			panic(err) // No option comes from outside.
		}
		in.GroupTransactSession = session
		// Before any offset is fetched, or its predecessor's pending ones would hold it up.
		if _, _, err = in.Client().ProducerID(ctx); err == nil {
			in.Client().AddConsumeTopics(inputTopic)
			return in
		}
		w.setback(ctx, "starting", err)
		in.Close()
	}
	return nil
}

func (w *worker) instanceOptions(ctx context.Context, in *instance) []kgo.Opt {
	versions := kversion.Stable()
	if w.flow == history.OldFlow {
		versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 11)
		versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
		versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), 4)
	}
	opts := []kgo.Opt{
		kgo.WithContext(ctx), kgo.WithHooks(in, &in.silence), kgo.WithLogger(&w.trail), kgo.MaxVersions(versions),
		kgo.TransactionalID(in.id), kgo.TransactionTimeout(in.timeout),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.ConsumerGroup(w.group), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(fetchWait),
		kgo.SessionTimeout(sessionTimeout), kgo.RebalanceTimeout(sessionTimeout), kgo.HeartbeatInterval(heartbeatInterval),
	}
	if w.protocol == history.Consumer {
		opts = append(opts, kgo.ServerSideBalancer())
	}
	return opts
}

// poll reports an instance as stranded if it keeps dialling a coordinator that has gone. Under the
// consumer protocol franz-go looks for another only when a request other than a heartbeat fails.
func (w *worker) poll(ctx context.Context, in *instance) (inputs []history.Input, stranded bool) {
	fetches := in.PollRecords(ctx, 100)
	fetches.EachError(func(topic string, partition int32, err error) {
		w.checkFetchError(topic, partition, err)
		w.trail.add(fmt.Sprint("polling: ", err))
		_, ofGroup := errors.AsType[*kgo.ErrGroupSession](err)
		_, ofNetwork := errors.AsType[*net.OpError](err)
		stranded = stranded || ofGroup && ofNetwork && w.protocol == history.Consumer
	})
	for r := range fetches.RecordsAll() {
		if stamp := w.stampOf(r); int64(stamp.Serial) != r.Offset {
			w.t.Errorf("%s got input %d at offset %d of partition %d", w.name, stamp.Serial, r.Offset, r.Partition)
		}
		inputs = append(inputs, history.Input{Partition: r.Partition, Offset: r.Offset})
	}
	return inputs, stranded
}

// expectedRefusals are those that follow from a time-out, a new instance or a rebalance.
var expectedRefusals = []*kerr.Error{
	kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidTxnState, kerr.TransactionAbortable, kerr.ConcurrentTransactions,
	kerr.IllegalGeneration, kerr.UnknownMemberID, kerr.StaleMemberEpoch, kerr.RebalanceInProgress,
}

func (w *worker) setback(ctx context.Context, what string, err error) {
	w.trail.add(fmt.Sprint(what, ": ", err))
	refusal, ok := errors.AsType[*kerr.Error](err)
	if ok && !refusal.Retriable && !slices.Contains(expectedRefusals, refusal) && ctx.Err() == nil {
		w.t.Errorf("%s got an error that no fault explains: %s: %v", w.name, what, err)
	}
}
