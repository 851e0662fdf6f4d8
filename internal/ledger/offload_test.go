package ledger

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/internal/tier"
	"github.com/quiremq/quire/internal/metapb"
	"github.com/quiremq/quire/internal/objectstore"
	"github.com/quiremq/quire/internal/pace"
	"github.com/quiremq/quire/internal/raftmeta"
)

// uploadInDoubt returns one whose broker stopped waiting for the commit, which the test may deliver later.
func (c *tieredCluster) uploadInDoubt() *upload {
	c.t.Helper()
	ctx, giveUp := context.WithCancel(c.t.Context())
	defer giveUp()
	u, verified := c.newUpload(c.closed()...), false
	c.store.beforeEach(func(request, _ string) {
		if verified = verified || request == "get"; verified && request == "size" {
			giveUp()
		}
	})
	defer c.store.before.Store(nil)
	expectError(c.t, u.run(ctx), ErrUnavailable)
	return u
}

func TestACommitOfUnknownOutcomeDeletesNothing(t *testing.T) {
	c := newTieredCluster(t, 1)
	u := c.uploadInDoubt()
	must(t, c.o.deleteDead(t.Context()))
	must(t, c.o.discardReleased(t.Context(), c.o.keys.Prefix()))
	c.expectObjects(c.keyOf(u))

	must(t, c.commit(u))
	// The collector saw the upload just before that, and its command comes second.
	must(t, c.o.drop(t.Context(), &metapb.DropObjects{Abandoned: []uint64{u.commit.Object}}))
	c.collect()
	if evicted := c.evict(); evicted != 3 {
		t.Fatalf("%d ledgers are evicted", evicted)
	}
	c.expectAll()
}

func TestAnUploadThatWasAbandonedCannotCommitAndIsCollectedEvenIfItLandsLate(t *testing.T) {
	c := newTieredCluster(t, 1)
	u := c.newUpload(c.closed()...)
	c.store.beforeEach(func(request, _ string) {
		if request == "put" {
			c.collect()
		}
	})
	expectError(t, u.run(t.Context()), raftmeta.ErrConflict)
	c.expectObjects(c.keyOf(u))
	c.collect()
	c.expectObjects()
	if evicted := c.evict(); evicted != 0 {
		t.Fatalf("%d ledgers are evicted", evicted)
	}
	c.expectAll()
}

func TestAnUploadIsAbandonedOnlyOnceItsWriterIsGone(t *testing.T) {
	c := newTieredCluster(t, 1)
	u := c.newUpload(c.closed()...)
	c.o.uploads[u.token] = true
	must(t, u.begin(t.Context()))
	must(t, u.transfer(t.Context()))
	c.collect()
	c.expectObjects(c.keyOf(u))

	c.restart()
	c.collect()
	c.expectObjects()
	expectError(t, c.commit(u), raftmeta.ErrConflict)
}

// An id that this view has not seen given out may be in use in a newer one.
func TestTheSweepTakesOnlyIDsThatWereGivenOutAndAreNoLongerKnown(t *testing.T) {
	c := newTieredCluster(t, 1)
	forgotten := c.upload(c.closed()...)
	needed, keys := c.upload(c.closed()...), c.o.keys
	c.collect()
	kept := []string{keys.Object(c.meta.View().NextLedgerID()), keys.Object(1<<62 + 1), forgotten + ".bak", keys.Prefix() + "1", tier.Keys{Cluster: "other"}.Object(1)}
	for _, key := range append(kept, forgotten) {
		c.store.set(key, []byte("x"))
	}
	c.collect()
	c.expectObjects(append(kept, needed)...)
}

func TestOfTheMarkerOnlyAnUnfinishedUploadIsALeftover(t *testing.T) {
	c := newTieredCluster(t, 1)
	store := c.meta.View().ObjectStore()
	for item, want := range map[objectstore.Item]bool{
		{Key: c.o.keys.Marker(store), Upload: "1"}:                    true,
		{Key: c.o.keys.Marker(store)}:                                 false,
		{Key: tier.Keys{Cluster: "other"}.Marker(store), Upload: "1"}: false,
	} {
		if c.o.isLeftover(t.Context(), item) != want {
			t.Errorf("%v is a leftover: want %t", item, want)
		}
	}
	c.store.beforeEach(func(request, _ string) { c.store.down.Store(request == "put" && !c.store.down.Load()) })
	must(t, c.k.client.CheckStore(t.Context()))
}

func TestADeadObjectIsRememberedUntilTheClustersOwnStoreHasDeletedIt(t *testing.T) {
	c := newTieredCluster(t, 1)
	c.upload(c.closed()...)
	c.propose(&metapb.Command{Kind: &metapb.Command_DeleteTopic{DeleteTopic: &metapb.DeleteTopic{TopicId: c.id.Topic[:]}}})
	c.store.beforeEach(func(request, _ string) { c.store.down.Store(request == "delete") })
	expectError(t, c.o.deleteDead(t.Context()), errStoreDown)
	c.store.beforeEach(func(string, string) { c.store.down.Store(false) })

	marker := c.o.keys.Marker(c.meta.View().ObjectStore())
	c.store.set(marker, nil)
	expectError(t, c.o.deleteDead(t.Context()), objectstore.ErrMisconfigured)
	c.store.set(marker, []byte("x"))
	must(t, c.o.deleteDead(t.Context()))
	if c.expectObjects(); c.meta.View().ObjectCount() != 0 {
		t.Error("the metadata still has the object")
	}
}

func TestBookiesKeepALedgerUntilItsEviction(t *testing.T) {
	c := newTieredCluster(t, 1)
	c.upload(c.closed()...)
	b, l := c.member(0), c.ledgers()[0]
	c.store.down.Store(true)
	expectError(t, c.o.evict(t.Context(), c.plan().evictions), errStoreDown)
	if c.meta.View().Released(l.Id, b.id) {
		t.Fatal("the bookie is released, though the store has not shown the object")
	}
	c.expectAll()

	c.store.down.Store(false)
	c.evict()
	eventually(t, "the bookie drops the ledger", func() bool { return !c.readsWell(b, l, 0) })
	c.expectAll()
}

func TestAnObjectThatReadsBackWrongIsNotCommitted(t *testing.T) {
	c := newTieredCluster(t, 1)
	c.store.beforeEach(func(request, key string) {
		if request == "get" {
			c.store.content(key)[40] ^= 1
		}
	})
	expectError(t, c.newUpload(c.closed()...).run(t.Context()), entry.ErrDamaged)
	c.collect()
	c.expectObjects()
	if waiting := len(c.plan().uploads); waiting != 3 {
		t.Errorf("%d ledgers wait for an upload", waiting)
	}
}

func TestAnObjectThatIsHarmedBeforeTheEvictionIsUploadedAgain(t *testing.T) {
	for name, harm := range map[string]func([]byte) []byte{
		"missing":          func([]byte) []byte { return nil },
		"cut off":          func(content []byte) []byte { return content[:len(content)/2] },
		"zeroed":           func(content []byte) []byte { return make([]byte, len(content)) },
		"another's header": func(content []byte) []byte { content[15]++; return content },
		"other ledgers":    func(content []byte) []byte { clear(content[16:]); return content },
	} {
		t.Run(name, func(t *testing.T) {
			c := newTieredCluster(t, 1)
			key := c.upload(c.closed()...)
			c.store.set(key, harm(c.store.content(key)))
			if evicted, waiting := c.evict(), len(c.plan().uploads); evicted != 0 || waiting != 3 {
				t.Fatalf("%d ledgers are evicted, and %d wait for an upload", evicted, waiting)
			}
			key = c.upload(c.closed()...)
			c.evict()
			c.collect()
			c.expectObjects(key)
			c.expectAll()
		})
	}
}

func TestALedgerThatCannotBeReadIsLeftOutOfItsObject(t *testing.T) {
	c := newTieredCluster(t, 1)
	c.rotRecord(c.member(0), 15)
	c.upload(c.closed()...)
	if evicted := c.evict(); evicted != 2 || c.ledgers()[1].Offload != nil {
		t.Fatalf("the ledgers are %v", c.ledgers())
	}
	c.expectRecord(c.snapshot(), 25)
}

func TestRepairAuditAndAcceptLossLeaveEvictedLedgersAlone(t *testing.T) {
	c := newTieredCluster(t, 3)
	c.upload(c.closed()...)
	c.evict()
	evicted := c.closed()
	c.wipe(c.member(0))
	for _, l := range evicted {
		c.k.client.repairs.attend(t.Context(), l.Id, false)
	}
	eventually(t, "the other ledgers are repaired", func() bool { return c.meta.View().MissingCopies(c.meta.View().Chain(c.id)) == 0 })
	c.k.settle()
	c.expectNoTrouble()
	for l := range c.k.client.ownedLedgers(c.meta.View(), new(int)) {
		if l.Evicted() {
			t.Errorf("ledger %d would be audited", l.Id)
		}
	}
	// The store's being down is no reason to give anything up.
	c.store.down.Store(true)
	c.accept(c.k.client, Loss{})
	if c.store.down.Store(false); !slices.Equal(c.closed(), evicted) {
		t.Fatalf("the ledgers went from %v to %v", evicted, c.closed())
	}
	c.expectAll()
}

func TestTheObjectStandsInForALostLocalCopy(t *testing.T) {
	c := newTieredCluster(t, 1)
	c.upload(c.closed()...)
	c.rotRecord(c.member(0), 15)
	c.accept(c.k.client, Loss{})
	c.expectAll()
	c.expectNoTrouble()
}

func TestAReadFollowsItsLedgerThroughAnEviction(t *testing.T) {
	c := newTieredCluster(t, 1)
	before := c.snapshot()
	c.upload(c.closed()...)
	c.evict()
	c.setBookiesDown(true)
	c.expectTime(before, 15)
	c.expectRecord(before, 5)
}

func TestAReadFollowsItsLedgerThroughARepack(t *testing.T) {
	for name, read := range map[string]func(*tieredCluster, *Snapshot, int64){
		"by position": (*tieredCluster).expectRecord, "by time": (*tieredCluster).expectTime,
	} {
		t.Run(name, func(t *testing.T) {
			c := newTieredCluster(t, 1)
			old := c.upload(c.closed()...)
			repack := c.uploadInDoubt()
			c.evict()
			c.store.beforeEach(func(request, key string) {
				if request != "get" || key != old {
					return
				}
				if err := c.commit(repack); err != nil {
					t.Error(err)
				}
				c.store.set(old, nil)
			})
			read(c, c.snapshot(), 15)
			c.expectObjects(c.keyOf(repack))
			c.expectNoTrouble()
		})
	}
}

func TestAnObjectThatHasLostMostOfItsLedgersIsRepackedFromItself(t *testing.T) {
	c := newTieredCluster(t, 1)
	c.upload(c.closed()...)
	c.evict()
	must(t, c.k.Trim(t.Context(), 10))
	if waiting := c.plan().uploads; len(waiting) != 0 {
		t.Fatalf("%v would move while most of the object is needed", waiting)
	}
	must(t, c.k.Trim(t.Context(), 20))
	waiting := c.plan().uploads
	if len(waiting) != 1 {
		t.Fatalf("%v would move", waiting)
	}
	key := c.upload(waiting[0].Ledger)
	c.collect()
	c.expectObjects(key)
	c.restart()
	c.k.expect(20, tieredRecords)
}

func TestTheMarkerOfAFailedClaimGoesOnceTheClusterHasObjects(t *testing.T) {
	c := newTieredCluster(t, 1)
	own, stray := objectstore.Item{Key: c.o.keys.Marker(c.meta.View().ObjectStore())}, objectstore.Item{Key: c.o.keys.Marker(2)}
	if c.o.isLeftover(t.Context(), stray) {
		t.Error("a marker is taken while its claim could succeed")
	}
	c.upload(c.closed()...)
	if !c.o.isLeftover(t.Context(), stray) || c.o.isLeftover(t.Context(), own) || c.o.isLeftover(t.Context(), objectstore.Item{Key: tier.Keys{Cluster: "other"}.Marker(2)}) {
		t.Error("not just the stray marker is taken")
	}
}

func TestALedgerWhoseBookiesAreLostIsEvictedAlsoWithTieringOff(t *testing.T) {
	c := newTieredCluster(t, 1)
	c.upload(c.closed()...)
	c.o.repairs.mu.Lock()
	c.o.repairs.cases[c.ledgers()[0].Id] = repairCase{trouble: "no good copy", busy: true}
	c.o.repairs.mu.Unlock()
	for deletes, want := range map[bool]int{false: 1, true: 0} {
		c.o.cfg.Policy = func(*metapb.Topic) TierPolicy { return TierPolicy{DeletesEvicted: deletes} }
		if got := len(c.plan().evictions); got != want {
			t.Errorf("where eviction deletes (%t), %d ledgers are evicted", deletes, got)
		}
	}
}

func TestAStoreThatIsAheadOfTheMetadataIsRefused(t *testing.T) {
	c := newTieredCluster(t, 1)
	c.upload(c.closed()...)
	must(t, c.k.client.CheckStore(t.Context()))
	for _, ahead := range []uint64{0, 4096} {
		key := c.o.keys.Object(c.meta.View().NextLedgerID() + ahead)
		c.store.set(key, []byte("the original's"))
		expectError(t, c.k.client.CheckStore(t.Context()), objectstore.ErrMisconfigured)
		c.store.set(key, nil)
	}
}

func TestADeleteThatIsRefusedHoldsUpNoOther(t *testing.T) {
	c := newTieredCluster(t, 1)
	for _, l := range c.closed() {
		c.upload(l)
	}
	c.propose(&metapb.Command{Kind: &metapb.Command_DeleteTopic{DeleteTopic: &metapb.DeleteTopic{TopicId: c.id.Topic[:]}}})
	var refused uint64
	for object := range c.meta.View().DeadObjects() {
		refused = object.Id
		break
	}
	c.o.store = refusingStore{c.store, c.o.keys.Object(refused)}
	expectError(t, c.o.deleteDead(t.Context()), errStoreDown)
	if view := c.meta.View(); view.ObjectCount() != 1 || view.Object(refused) == nil {
		t.Errorf("%d objects are left", view.ObjectCount())
	}
}

// refusingStore fails the delete of one key at once, and takes a moment over the others.
type refusingStore struct {
	objectstore.Store
	key string
}

func (s refusingStore) Delete(ctx context.Context, key string) error {
	if key == s.key {
		return errStoreDown
	}
	if !pace.Sleep(ctx, 20*time.Millisecond) {
		return ctx.Err()
	}
	return s.Store.Delete(ctx, key)
}

func TestAFailureIsForgottenWhenNothingIsLeftToDo(t *testing.T) {
	c := newTieredCluster(t, 1)
	c.upload(c.closed()...)
	c.evict()
	c.o.noteOutcome(t.Context(), errStoreDown)
	plan := c.plan()
	if c.o.startUploads(t.Context(), plan); plan.stats.Failure != "" {
		t.Errorf("an idle broker reports: %s", plan.stats.Failure)
	}
}

func TestAnObjectThatIsListedButNotServedReleasesNoBookie(t *testing.T) {
	c := newTieredCluster(t, 1)
	c.upload(c.closed()...)
	c.store.beforeEach(func(request, _ string) { c.store.down.Store(request == "get") })
	expectError(t, c.o.evict(t.Context(), c.plan().evictions), errStoreDown)
	if slices.ContainsFunc(c.ledgers(), (*metapb.Ledger).Evicted) {
		t.Fatalf("the ledgers are %v", c.ledgers())
	}
}

func TestALedgerThatIsLostInBothTiersIsReportedBeforeAnyoneReadsIt(t *testing.T) {
	for name, leaveBookies := range map[string]func(*tieredCluster){
		"damaged there": func(c *tieredCluster) {
			c.rotRecord(c.member(0), 5)
			c.readsWell(c.member(0), c.ledgers()[0], 6)
			c.o.repairs.suspect(c.ledgers()[0].Id, false)
		},
		"evicted ahead of its object's other ledgers": func(c *tieredCluster) {
			must(c.t, c.o.evict(c.t.Context(), c.closed()[:1]))
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newTieredCluster(t, 1)
			key := c.upload(c.closed()...)
			leaveBookies(c)
			content := c.store.content(key)
			c.store.set(key, nil)
			c.evict()
			troublesAfterProbe := func() []Trouble {
				c.o.probedAt = time.Time{}
				c.o.probe(c.plan())
				return c.k.client.Troubles()
			}
			eventually(t, "the loss is reported", func() bool {
				return slices.ContainsFunc(troublesAfterProbe(), func(t Trouble) bool { return t.InObject && t.Ledger == c.ledgers()[0].Id })
			})
			c.store.set(key, content)
			eventually(t, "the object counts again", func() bool { return len(troublesAfterProbe()) == 0 })
		})
	}
}
