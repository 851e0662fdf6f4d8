package raftmeta

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/quiremq/quire/internal/durable"
	"github.com/quiremq/quire/internal/raftmeta/internal/logstore"
)

const logFile = "raft.db"

// storage is where one Raft server keeps its state.
type storage struct {
	identity
	// dir is empty in memory.
	dir string
	// created is set if no earlier process has used it.
	created   bool
	log       logstore.Backend
	snapshots raft.SnapshotStore
}

// Exists reports whether dir holds a Raft log. Where it does not, Open starts as an empty node.
func Exists(dir string) (bool, error) {
	if has, err := hasLog(dir); has || err != nil {
		return has, err
	}
	return hasLog(successorOf(dir))
}

func hasLog(dir string) (bool, error) {
	_, err := os.Stat(filepath.Join(dir, logFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

type memoryLog struct{ *raft.InmemStore }

func (memoryLog) Close() error { return nil }

// DeleteRange keeps to the entries that exist, as Raft's store visits every index, and those may start at 2^48.
func (l memoryLog) DeleteRange(first, last uint64) error {
	held, _ := l.FirstIndex() // It never fails.
	if held == 0 || last < held {
		return nil
	}
	return l.InmemStore.DeleteRange(max(first, held), last)
}

func newMemoryStorage(alone bool) (storage, error) {
	log := memoryLog{raft.NewInmemStore()}
	id, err := writeIdentity(log, alone)
	return storage{identity: id, created: true, log: log, snapshots: new(memorySnapshots)}, err
}

func openDiskStorage(dir string, alone bool, logger hclog.Logger) (storage, error) {
	if err := installSuccessor(dir); err != nil {
		return storage{}, err
	}
	exists, err := hasLog(dir)
	if err == nil && !exists {
		err = createLog(dir, alone)
	}
	if err != nil {
		return storage{}, err
	}
	stored, err := openExistingStorage(dir, logger)
	stored.created = !exists
	return stored, err
}

func openExistingStorage(dir string, logger hclog.Logger) (storage, error) {
	snapshots, err := openSnapshots(dir, logger)
	if err != nil {
		return storage{}, err
	}
	path := filepath.Join(dir, logFile)
	log, err := openBolt(path)
	if err != nil {
		return storage{}, err
	}
	id, err := readIdentity(log, path)
	if err != nil {
		return storage{}, errors.Join(err, log.Close())
	}
	return storage{identity: id, dir: dir, log: log, snapshots: snapshots}, nil
}

// createLog builds the first log under another name, so that a crash leaves
// either no log or a whole one.
func createLog(dir string, alone bool) error {
	path := filepath.Join(dir, logFile)
	if snapshots, _ := os.ReadDir(filepath.Join(dir, snapshotsDir)); len(snapshots) > 0 {
		return damaged(dir, fmt.Errorf("it has snapshots but no %s", logFile))
	}
	if err := durable.MkdirAll(dir); err != nil {
		return err
	}
	return durable.Replace(path, func(draft string) error {
		log, err := raftboltdb.New(raftboltdb.Options{Path: draft, BoltOptions: boltOptions(), NoSync: true})
		if err != nil {
			return err
		}
		_, err = writeIdentity(log, alone)
		return errors.Join(err, log.Close())
	})
}

func boltOptions() *bbolt.Options {
	return &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType}
}

func openBolt(path string) (_ *raftboltdb.BoltStore, err error) {
	switch err = checkBolt(path); {
	case err == nil:
		defer func() {
			if cause := recover(); cause != nil { // Opening also checks the order of keys, and panics.
				err = damaged(path, fmt.Errorf("%v", cause))
			}
		}()
		return raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: boltOptions()})
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%w: run as the user who owns the data directory", err)
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("%s is in use: stop the process that has it open", path)
	default:
		return nil, damaged(path, err)
	}
}

// checkBolt visits every page in use. Opening the file for writing does so too,
// but on a goroutine of bbolt's, where a bad page would crash the process.
func checkBolt(path string) (err error) {
	db, err := bbolt.Open(path, 0, &bbolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return err
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("unreadable page: %v", cause)
		}
		err = errors.Join(err, db.Close())
	}()
	file, err := os.Stat(path)
	if err != nil {
		return err
	}
	return db.View(func(tx *bbolt.Tx) error {
		if file.Size() < tx.Size() {
			return fmt.Errorf("it has %d of its %d bytes", file.Size(), tx.Size())
		}
		return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
			return bucket.ForEach(func(_, _ []byte) error { return nil })
		})
	})
}
