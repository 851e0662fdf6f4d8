package raftmeta

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"
)

func beginSnapshot(t *testing.T, store raft.SnapshotStore, index, term uint64) raft.SnapshotSink {
	t.Helper()
	_, encoder := raft.NewInmemTransport("")
	sink, err := store.Create(raft.SnapshotVersionMax, index, term, raft.Configuration{}, 1, encoder)
	check(t, err)
	return sink
}

func TestOnlyALogThatLeadsUpToASnapshotOutlivesIt(t *testing.T) {
	const base = 1 << generationShift
	for name, c := range map[string]struct{ index, term, wantFirst uint64 }{
		"its own":           {base + 2, 1, base + 1},
		"beyond the log":    {base + 9, 2, 0},
		"of a rival's log":  {base + 2, 2, base + 3},
		"of a later origin": {2 * base, 1, 0},
	} {
		log := memoryLog{raft.NewInmemStore()}
		check(t, log.StoreLogs([]*raft.Log{{Index: base + 1, Term: 1}, {Index: base + 2, Term: 1}, {Index: base + 3, Term: 1}}))
		check(t, beginSnapshot(t, supersedingSnapshots{new(memorySnapshots), log}, c.index, c.term).Close())
		first, _ := log.FirstIndex()
		equal(t, name+": the first entry", first, c.wantFirst)
		check(t, log.DeleteRange(0, base)) // As Raft may. It must not visit every index.
	}
}

func TestASnapshotInMemoryShowsOnlyOnceItIsWhole(t *testing.T) {
	store := new(memorySnapshots)
	check(t, beginSnapshot(t, store, 5, 1).Close())
	check(t, beginSnapshot(t, store, 9, 1).Cancel())
	_, index, err := lastEntry(raft.NewInmemStore(), store)
	check(t, err)
	equal(t, "the newest snapshot ends at", index, 5)
}

// fullSink fails as Raft's does on a full disk, before it has removed anything.
type fullSink struct{ raft.SnapshotSink }

func (fullSink) Cancel() error { return syscall.ENOSPC }

func TestAFailedSnapshotGivesItsSpaceBack(t *testing.T) {
	draft := filepath.Join(t.TempDir(), "1.tmp")
	check(t, errors.Join(os.Mkdir(draft, 0o700), os.WriteFile(filepath.Join(draft, "state.bin"), make([]byte, 100), 0o600)))
	held, err := os.Open(filepath.Join(draft, "state.bin"))
	check(t, err)
	defer held.Close()
	is(t, tidySink{fullSink{}, draft}.Cancel(), syscall.ENOSPC)
	info, err := held.Stat()
	check(t, err)
	equal(t, "the size of the file that is still open", info.Size(), 0)
	_, err = os.Stat(draft)
	is(t, err, os.ErrNotExist)
}
