package raftmeta

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/quiremq/quire/internal/metapb"
)

func TestARestoreDeletesNothingUntilItIsTold(t *testing.T) {
	f := newFixture(t)
	closed := f.roll(nil).Id
	f.roll(endAt(10))
	later, stranger := f.NextLedgerID()+7, uint64(99)
	equal(t, "before, a closed ledger is released from a stranger", f.Released(closed, stranger), true)
	f.unchanged(ErrConflict, &metapb.DiscardLeftovers{})

	origin := newOrigin(1)
	f.beginGeneration(&metapb.Restore{Origin: origin, Incomplete: true})
	equal(t, "one that repair may have moved is released", f.Released(closed, stranger), false)
	equal(t, "a later ledger is released", f.Released(later, 11), false)
	equal(t, "a later object is released", f.ObjectReleased(later), false)
	equal(t, "a later ledger may have been dropped", f.Uncertain(later), true)
	f.unchanged(ErrConflict, &metapb.DiscardLeftovers{Origin: origin}) // A ledger is still open.
	f.must(&metapb.DeleteTopic{TopicId: orders[:]})
	equal(t, "one that was deleted since is released", f.Released(closed, 11), false)

	f.unchanged(ErrConflict, &metapb.DiscardLeftovers{Origin: origin + 1})
	f.must(&metapb.DiscardLeftovers{Origin: origin})
	equal(t, "they are released", f.Released(closed, 11) && f.Released(later, 11) && f.ObjectReleased(later), true)
	equal(t, "the next ledger is released", f.Released(f.NextLedgerID(), 11), false)
}

func TestARestoreGivesNothingOutTwice(t *testing.T) {
	for _, incomplete := range []bool{false, true} {
		f := newFixture(t)
		open := f.roll(nil)
		f.beginGeneration(&metapb.Restore{Origin: newOrigin(3), Incomplete: incomplete})
		equal(t, "the epoch", f.Chain(first).Epoch, 3<<epochShift)
		equal(t, "the index's generation", f.Index()>>generationShift, 3)
		equal(t, "the producer id's generation", f.cluster.NextProducerId>>generationShift, 3)
		equal(t, "a node id that the cluster gives", f.idForSession(12345), 3*nodeIDsPerGeneration+1)

		f.must(&metapb.BeginRecovery{Claim: f.claim(), Ledger: open.Id})
		f.must(&metapb.FinishRecovery{Claim: f.claim(), Ledger: open.Id, End: endAt(10)})
		next := f.roll(nil)
		equal(t, "the ledger id's generation", next.Id>>generationShift, 3)
		equal(t, "the next position", next.FirstPosition(), map[bool]int64{false: 10, true: 3 << generationShift}[incomplete])

		f.must(&metapb.AddPartitions{TopicId: orders[:], From: 2, To: 3, Owners: []int32{1}})
		again := f.Chain(metapb.ChainID{Topic: orders, Index: 2})
		equal(t, "the epoch of a partition that is added again", again.Epoch, 3<<epochShift)
		equal(t, "its start", again.Start, map[bool]int64{true: 3 << generationShift}[incomplete])
		f.must(newTopic(metapb.TopicID{9}, "new", 1, 1))
		equal(t, "a new topic's start", f.Chain(metapb.ChainID{Topic: metapb.TopicID{9}}).ClosedEnd, 0)
	}
}

func TestARestoreBeginsAboveTheGenerationThatItsBookieHasServed(t *testing.T) {
	old := t.TempDir()
	served := populate(t, old, true).Lineage()
	served.Origin = newOrigin(5)
	plan, err := PlanRestore(t.Context(), RestoreConfig{Dir: t.TempDir(), From: old, Served: served})
	check(t, err)
	equal(t, "the generation", plan.Generation, 6)
}

func TestNoPartOfABackupPassesForTheWhole(t *testing.T) {
	f := newFixture(t)
	f.roll(nil)
	var backup bytes.Buffer
	taken := time.UnixMilli(1_800_000_000_000)
	if err := f.freeze().WriteBackup(&backup, taken); err != nil {
		t.Fatal(err)
	}
	whole := backup.Bytes()
	if view, at, err := ReadBackup(bytes.NewReader(whole)); err != nil || !at.Equal(taken) || view.Index() != f.Index() {
		t.Fatalf("read back one taken at %v: %v", at, err)
	}
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 0x10
		for _, bad := range [][]byte{whole[:i], flipped} {
			if _, _, err := ReadBackup(bytes.NewReader(bad)); err == nil {
				t.Fatalf("a backup of %d bytes passes with %d, harmed at %d", len(whole), len(bad), i)
			}
		}
	}
}

func TestARestoreSurvivesACrashAtEachStep(t *testing.T) {
	for name, crash := range map[string]func(dir string) error{
		"before the next start":       func(string) error { return nil },
		"between the renames":         func(dir string) error { return setAside(dir, dir) },
		"in a second restore's draft": func(dir string) error { return createLog(dir+".draft", false) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "raft")
			lineage := func() Lineage {
				s, err := Open(t.Context(), Config{Dir: dir})
				if err != nil {
					t.Fatal(err)
				}
				defer s.Close()
				return s.View().Lineage()
			}
			before := lineage()
			plan, err := PlanRestore(t.Context(), RestoreConfig{Dir: dir, From: dir})
			if err != nil {
				t.Fatal(err)
			}
			if err := errors.Join(plan.Commit(), crash(dir)); err != nil {
				t.Fatal(err)
			}
			exists, _ := Exists(dir)
			equal(t, "there is a replica", exists, true)
			after := lineage()
			equal(t, "the generation is later", after.Supersedes(before), true)
			equal(t, "after another start it is", lineage(), after)

			kept, _ := filepath.Glob(dir + ".replaced-*")
			if _, err := os.Stat(successorOf(dir)); len(kept) != 1 || err == nil {
				t.Fatalf("set aside %q, and the successor gives %v", kept, err)
			}
			if plan, err = PlanRestore(t.Context(), RestoreConfig{Dir: dir, From: kept[0]}); err != nil {
				t.Fatal(err)
			}
			equal(t, "what was set aside is of", plan.View.Lineage(), before)
			equal(t, "going back to it begins generation", plan.Generation, 2)
		})
	}
}
