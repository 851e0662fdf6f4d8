package partition

import (
	"context"
	"errors"
	"slices"
	"testing"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/disk/simdisk"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger"
	"github.com/quiremq/quire/internal/ledger/bookie"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/raftmeta"
	"github.com/quiremq/quire/internal/raftmeta/metatest"
	"github.com/quiremq/quire/internal/serial"
	"github.com/quiremq/quire/internal/settings"
)

// owners is two brokers and a bookie. They have no Manager, so one that is deposed is not told.
type owners struct {
	t       *testing.T
	meta    *raftmeta.Store
	topic   *metapb.Topic
	ledgers map[int32]*ledger.Client
}

func newOwners(t *testing.T) *owners {
	o, log := &owners{t: t, meta: metatest.New(t), ledgers: map[int32]*ledger.Client{}}, zap.NewNop()
	store, err := bookie.Open(bookie.Config{
		FS: simdisk.New(1), Dir: "/bookie", Cluster: o.meta.View().ClusterID(), Log: log,
		Metadata: func() bookie.MetadataView { return o.meta.View() }, MemoryBytes: 32 << 20,
	})
	o.must(err)
	t.Cleanup(func() { o.must(store.Close()) })
	for _, node := range []*metapb.Node{{Id: 1, Broker: true, Bookie: store.ID()}, {Id: 2, Broker: true}} {
		session, err := o.meta.Register(t.Context(), node)
		o.must(err)
		o.ledgers[node.Id] = ledger.NewClient(ledger.Config{
			Meta: o.meta, Session: session, Log: log, Bookies: func(entry.BookieID) entry.Bookie { return store },
		})
		t.Cleanup(o.ledgers[node.Id].Close)
	}
	o.topic, err = o.meta.CreateTopic(t.Context(), raftmeta.TopicSpec{Namespace: raftmeta.DefaultNamespace, Name: "t", Partitions: 2})
	o.must(err)
	return o
}

func (o *owners) must(err error) {
	o.t.Helper()
	if err != nil {
		o.t.Fatal(err)
	}
}

// hold returns a partition, not yet loaded, as its present owner has it.
func (o *owners) hold(index int32) *Partition {
	defaults, err := settings.NewBroker(nil)
	o.must(err)
	record := o.meta.View().Chain(ID{Topic: o.topic.ID(), Index: index})
	p := &Partition{id: record.ID(), epoch: record.Epoch, refusals: new(refusals), closedIndexes: new(closedIndexes)}
	p.config.Store(&topicConfig{Topic: defaults.Topic(nil), record: o.topic})
	p.chain = o.ledgers[record.Owner].NewChain(p.id, p.epoch, (*chainState)(p))
	o.t.Cleanup(func() { o.must(p.chain.Close(context.Background())) })
	return p
}

func (o *owners) depose(p *Partition) {
	other := 3 - o.meta.View().Chain(p.id).Owner
	o.must(o.meta.MoveChains(o.t.Context(), []*metapb.MoveChains_Move{{Claim: p.id.Claim(p.epoch), To: other}}))
}

// awaitedAppend is a batch of producer 1.
type awaitedAppend struct {
	Append
	done chan struct{}
}

func appendInTransaction(p *Partition, sequence int32) (*awaitedAppend, *Admission) {
	a := &awaitedAppend{done: make(chan struct{})}
	a.Batch, a.Waiter = transactional(1, sequence), a
	return a, p.AppendInTransaction(&a.Append)
}

func (a *awaitedAppend) Appended() { close(a.done) }

func (a *awaitedAppend) outcome() error {
	<-a.done
	return a.Err
}

// abort writes the marker of producer 1's transaction 0.
func abort(p *Partition) error {
	done := make(chan error, 1)
	p.WriteMarker(Marker{ProducerID: 1}, func(err error) { done <- err })
	return <-done
}

func vouchForAll(ids []ID) (serial.Number, []error) { return 0, make([]error, len(ids)) }

func TestAMarkerSentToADeposedOwnerLeavesNothingHanging(t *testing.T) {
	o := newOwners(t)
	old := o.hold(0)
	first, admission := appendInTransaction(old, 0)
	Admit(t.Context(), []*Admission{admission}, vouchForAll)
	o.must(first.outcome())
	o.depose(old)

	p := o.hold(0)
	late, admission := appendInTransaction(p, 1)
	var unmarked error
	Admit(t.Context(), []*Admission{admission}, func(ids []ID) (serial.Number, []error) {
		// The coordinator has vouched, and aborts while its answer is on the way.
		unmarked = abort(old)
		return vouchForAll(ids)
	})
	o.must(late.outcome())
	if unmarked != nil {
		o.must(abort(p))
	}
	c, err := p.contents(t.Context())
	if o.must(err); c.Stable() != 3 || c.End() != 3 {
		t.Fatalf("with the transaction ended, the log is stable up to %d of %d", c.Stable(), c.End())
	}
}

func TestAPartitionThatCannotBeTakenOverFailsOnlyItsOwnAdmission(t *testing.T) {
	o := newOwners(t)
	lost, kept := o.hold(0), o.hold(1)
	o.depose(lost)
	refused, a := appendInTransaction(lost, 0)
	written, b := appendInTransaction(kept, 0)
	var asked []ID
	Admit(t.Context(), []*Admission{a, b}, func(ids []ID) (serial.Number, []error) {
		asked = ids
		return vouchForAll(ids)
	})
	o.must(written.outcome())
	if err := refused.outcome(); !errors.Is(err, ledger.ErrNotOwner) || !slices.Equal(asked, []ID{kept.id}) {
		t.Fatalf("the batch got %v, and the coordinator was asked about %v", err, asked)
	}
}

func TestALedgerRollsOverAtItsLimitOfAbortsAndItsIndexIsStillRead(t *testing.T) {
	o := newOwners(t)
	p := o.hold(0)
	for i := range int32(maxLedgerAborts + 1) {
		_, admission := appendInTransaction(p, i)
		admission.decide(serial.Number(i), nil)
		p.WriteMarker(Marker{ProducerID: 1, Serial: serial.Number(i)}, func(error) {})
	}
	o.must(abort(p)) // A repeat, which waits for all before it.
	c, err := p.contents(t.Context())
	o.must(err)
	aborted, err := c.Aborted(t.Context(), 0, c.Stable())
	if o.must(err); len(c.Extents()) != 2 || len(c.aborted.list) != 1 || len(aborted) != maxLedgerAborts+1 {
		t.Fatalf("%d ledgers have %d aborts, of which %d are in memory", len(c.Extents()), len(aborted), len(c.aborted.list))
	}
}
