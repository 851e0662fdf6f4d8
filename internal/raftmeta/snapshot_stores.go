package raftmeta

import (
	"cmp"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/quiremq/quire/internal/durable"
)

const (
	snapshotsDir  = "snapshots" // Named by raft.FileSnapshotStore.
	keptSnapshots = 2
)

func openSnapshots(dir string, logger hclog.Logger) (raft.SnapshotStore, error) {
	path := filepath.Join(dir, snapshotsDir)
	if err := durable.MkdirAll(path); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		// Raft never removes a snapshot that a crash left unfinished.
		if strings.HasSuffix(entry.Name(), ".tmp") {
			if err := os.RemoveAll(filepath.Join(path, entry.Name())); err != nil {
				return nil, err
			}
		}
	}
	files, err := raft.NewFileSnapshotStoreWithLogger(dir, keptSnapshots, logger)
	return syncedSnapshots{files, path}, err
}

// syncedSnapshots also syncs a snapshot's own directory, which Raft's store
// does not, before Raft drops the commands that the snapshot replaces.
type syncedSnapshots struct {
	*raft.FileSnapshotStore
	dir string
}

func (s syncedSnapshots) Create(version raft.SnapshotVersion, index, term uint64,
	servers raft.Configuration, serversIndex uint64, transport raft.Transport,
) (raft.SnapshotSink, error) {
	sink, err := s.FileSnapshotStore.Create(version, index, term, servers, serversIndex, transport)
	if err != nil {
		return nil, err
	}
	tidy := tidySink{sink, filepath.Join(s.dir, sink.ID()+".tmp")}
	if err := durable.Sync(tidy.draft); err != nil {
		return nil, errors.Join(err, tidy.Cancel())
	}
	return tidy, nil
}

// tidySink gives back the space of a snapshot that fails. On a full disk Raft's sink leaves it open and in place.
type tidySink struct {
	raft.SnapshotSink
	draft string
}

func (s tidySink) Close() error  { return s.tidyAfter(s.SnapshotSink.Close()) }
func (s tidySink) Cancel() error { return s.tidyAfter(s.SnapshotSink.Cancel()) }

func (s tidySink) tidyAfter(err error) error {
	if err == nil {
		return nil
	}
	_ = os.Truncate(filepath.Join(s.draft, "state.bin"), 0) // It may be gone.
	return errors.Join(err, os.RemoveAll(s.draft))
}

// memorySnapshots keeps the newest one that is whole. Raft's own would show one that is being written.
type memorySnapshots struct {
	newest atomic.Pointer[raft.InmemSnapshotStore]
}

func (m *memorySnapshots) Create(version raft.SnapshotVersion, index, term uint64,
	servers raft.Configuration, serversIndex uint64, transport raft.Transport,
) (raft.SnapshotSink, error) {
	store := raft.NewInmemSnapshotStore()
	sink, err := store.Create(version, index, term, servers, serversIndex, transport)
	return &finishingSink{SnapshotSink: sink, finish: func() error {
		m.newest.Store(store)
		return nil
	}}, err
}

func (m *memorySnapshots) List() ([]*raft.SnapshotMeta, error) {
	return cmp.Or(m.newest.Load(), raft.NewInmemSnapshotStore()).List()
}

func (m *memorySnapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	return cmp.Or(m.newest.Load(), raft.NewInmemSnapshotStore()).Open(id)
}

// supersedingSnapshots deletes the log below a leader's snapshot that it does not lead up to. Raft would keep
// that log, with any entries that were never committed, and as a leader could send those on as if they had been.
type supersedingSnapshots struct {
	raft.SnapshotStore
	log raft.LogStore
}

func (s supersedingSnapshots) Create(version raft.SnapshotVersion, index, term uint64,
	servers raft.Configuration, serversIndex uint64, transport raft.Transport,
) (raft.SnapshotSink, error) {
	sink, err := s.SnapshotStore.Create(version, index, term, servers, serversIndex, transport)
	return &finishingSink{SnapshotSink: sink, finish: func() error {
		var last raft.Log
		if s.log.GetLog(index, &last) == nil && last.Term == term {
			return nil
		}
		first, firstErr := s.log.FirstIndex()
		end, endErr := s.log.LastIndex()
		if err := errors.Join(firstErr, endErr); err != nil || first == 0 || first > index {
			return err
		}
		return s.log.DeleteRange(first, min(index, end))
	}}, err
}

// finishingSink calls finish once its snapshot is whole.
type finishingSink struct {
	raft.SnapshotSink
	finish func() error
}

func (s *finishingSink) Close() error {
	if err := s.SnapshotSink.Close(); err != nil {
		return err
	}
	return s.finish()
}
