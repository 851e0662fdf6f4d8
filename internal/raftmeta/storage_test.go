package raftmeta

import (
	"bytes"
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/quiremq/quire/internal/metapb"
)

func open(t *testing.T, dir string) *Store {
	t.Helper()
	s, err := Open(t.Context(), Config{Dir: dir})
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

// populate leaves dir with two snapshots, and a log that reaches back to the
// older one if keepLog is set. It returns the last view.
func populate(t *testing.T, dir string, keepLog bool) *View {
	s := open(t, dir)
	if !keepLog {
		config := s.raft.ReloadableConfig()
		config.TrailingLogs = 0
		check(t, s.raft.ReloadConfig(config))
	}
	_, err := s.Register(t.Context(), &metapb.Node{Id: 1, Broker: true})
	check(t, err)
	for _, name := range []string{"a", "b"} {
		check(t, create(t.Context(), s, name))
		check(t, s.raft.Snapshot().Error())
	}
	check(t, create(t.Context(), s, "c"))
	check(t, s.Close())
	return s.View()
}

func TestRestartRestoresTheSnapshotAndTheLogAfterIt(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new", "raft")
	want := populate(t, dir, false)
	unfinished := filepath.Join(dir, snapshotsDir, "2-9-9.tmp")
	check(t, os.Mkdir(unfinished, 0o700))

	got := open(t, dir).View()
	equal(t, "same contents", bytes.Equal(contents(t, got), contents(t, want)), true)
	equal(t, "index has not gone back", got.Index() >= want.Index(), true)
	_, err := os.Stat(unfinished)
	is(t, err, os.ErrNotExist)
}

func TestProducerIDsAreNeverReused(t *testing.T) {
	dir, last := t.TempDir(), int64(-1)
	for range 3 {
		s := open(t, dir)
		index := s.View().Index()
		for range producerIDBlock + 1 {
			id, err := s.NextProducerID(t.Context())
			check(t, err)
			if id <= last {
				t.Fatalf("got id %d after %d", id, last)
			}
			last = id
		}
		equal(t, "commands", s.View().Index()-index, 2)
		check(t, s.Close())
	}
}

func TestServerKeepsItsIDAsItsAddressAndAWipedOneGetsANewID(t *testing.T) {
	dir := t.TempDir()
	server := func() raft.Server {
		s := open(t, dir)
		defer s.Close()
		return s.raft.GetConfiguration().Configuration().Servers[0]
	}
	original := server()
	equal(t, "address", string(original.Address), string(original.ID))
	equal(t, "after a restart", server(), original)
	check(t, os.RemoveAll(dir))
	equal(t, "same id after a wipe", server().ID == original.ID, false)
}

// After the log is cut the list is long, and every command would wait for it to be written.
func TestTheLogsFreeListIsNotStored(t *testing.T) {
	dir := t.TempDir()
	populate(t, dir, false)
	file, err := os.ReadFile(filepath.Join(dir, logFile))
	check(t, err)
	const freeListAt = 48 // In each of bbolt's two header pages; all ones stand for none.
	for page := range 2 {
		equal(t, "the free list's page", binary.NativeEndian.Uint64(file[page*os.Getpagesize()+freeListAt:]), math.MaxUint64)
	}
}

func TestCrashDuringTheFirstStartLeavesADirectoryThatStarts(t *testing.T) {
	draft := func(dir string) string { return filepath.Join(dir, logFile+".new") }
	for name, leave := range map[string]func(dir string){
		"torn draft": func(dir string) { check(t, os.WriteFile(draft(dir), []byte("torn"), 0o600)) },
		"term saved, voters not": func(dir string) {
			log, err := raftboltdb.NewBoltStore(draft(dir))
			check(t, err)
			check(t, log.SetUint64([]byte("CurrentTerm"), 1))
			check(t, log.Close())
		},
		"no election yet": func(dir string) { check(t, createLog(dir, true)) },
	} {
		dir := t.TempDir()
		leave(dir)
		equal(t, name+": has a cluster id", open(t, dir).View().ClusterID() != "", true)
	}
}

func spoilNewestSnapshot(t *testing.T, dir string) {
	states, err := filepath.Glob(filepath.Join(dir, snapshotsDir, "*", "state.bin"))
	check(t, err)
	check(t, os.Truncate(states[len(states)-1], 20))
}

func TestDamagedSnapshotFallsBackToTheOlderOne(t *testing.T) {
	dir := t.TempDir()
	want := populate(t, dir, true)
	spoilNewestSnapshot(t, dir)
	equal(t, "same contents", bytes.Equal(contents(t, open(t, dir).View()), contents(t, want)), true)
}

func TestUnusableStorageStopsStartUp(t *testing.T) {
	editLog := func(t *testing.T, dir string, edit func(*raftboltdb.BoltStore) error) {
		log, err := openBolt(filepath.Join(dir, logFile))
		check(t, err)
		check(t, edit(log))
		check(t, log.Close())
	}
	for name, c := range map[string]struct {
		spoil func(t *testing.T, dir string)
		want  error
	}{
		"snapshot damaged, log compacted": {spoilNewestSnapshot, ErrDamaged},
		"snapshots missing":               {func(t *testing.T, dir string) { check(t, os.RemoveAll(filepath.Join(dir, snapshotsDir))) }, ErrDamaged},
		"log missing":                     {func(t *testing.T, dir string) { check(t, os.Remove(filepath.Join(dir, logFile))) }, ErrDamaged},
		"log emptied":                     {func(t *testing.T, dir string) { check(t, os.Truncate(filepath.Join(dir, logFile), 0)) }, ErrDamaged},
		"log cut short":                   {func(t *testing.T, dir string) { check(t, os.Truncate(filepath.Join(dir, logFile), 9000)) }, ErrDamaged},
		"log overwritten": {func(t *testing.T, dir string) {
			check(t, os.WriteFile(filepath.Join(dir, logFile), bytes.Repeat([]byte("x"), 1<<16), 0o600))
		}, ErrDamaged},
		"every entry gone": {func(t *testing.T, dir string) {
			check(t, os.RemoveAll(filepath.Join(dir, snapshotsDir)))
			editLog(t, dir, func(log *raftboltdb.BoltStore) error { return log.DeleteRange(0, 100) })
		}, ErrDamaged},
		"newer log": {func(t *testing.T, dir string) {
			editLog(t, dir, func(log *raftboltdb.BoltStore) error { return log.SetUint64(versionKey, logVersion+1) })
		}, ErrNewerFormat},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			populate(t, dir, false)
			c.spoil(t, dir)
			_, err := Open(t.Context(), Config{Dir: dir})
			is(t, err, c.want)
		})
	}
}
