package index

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/disk"
)

const retryInterval = 20 * time.Millisecond

// shield is Pebble's file system, on a disk.FS. Pebble ends the process when a
// write fails, so the shield never tells it of one. It waits out a full disk.
// After any other failure it is frozen: the disk stays as a crash would have
// left it, and what Pebble still writes stays in memory. A frozen index takes
// no batches, so that is at most what compactions make of its present size.
type shield struct {
	fs      disk.FS
	relieve func()
	log     *zap.Logger
	patient atomic.Bool

	freeze sync.Once
	frozen chan struct{}
	cause  error

	mu sync.Mutex
	// diverted holds the files that have bytes in memory.
	diverted map[string]*contents
}

// contents is a file's first onDisk bytes on the disk, and then tail.
type contents struct {
	onDisk int64
	tail   []byte
}

func newShield(config Config) *shield {
	return &shield{fs: config.FS, relieve: config.Relieve, log: config.Log, frozen: make(chan struct{}), diverted: map[string]*contents{}}
}

func (s *shield) Freeze(cause error) {
	s.freeze.Do(func() {
		s.cause = cause
		close(s.frozen)
	})
}

func (s *shield) Err() error {
	select {
	case <-s.frozen:
		return s.cause
	default:
		return nil
	}
}

func (s *shield) StopWaiting() { s.patient.Store(false) }

// try runs a change that may be repeated, and reports whether it reached the disk.
func (s *shield) try(change func() error) bool {
	for attempt := 0; s.Err() == nil; attempt++ {
		err := change()
		if err == nil {
			return true
		}
		relieved := attempt > 0
		if !disk.IsFull(err) || relieved && !s.patient.Load() {
			s.Freeze(err)
			break
		}
		if attempt == 1 {
			// Pebble stalls a long replay meanwhile, and nothing else says why the start hangs.
			s.log.Warn("The disk is full; the index waits until space is freed", zap.Error(err))
		}
		s.relieve()
		if relieved {
			time.Sleep(retryInterval)
		}
	}
	return false
}

// sync runs a sync, which must never be repeated.
func (s *shield) sync(sync func() error) {
	if s.Err() == nil {
		if err := sync(); err != nil {
			s.Freeze(err)
		}
	}
}

func (s *shield) Create(path string, _ vfs.DiskWriteCategory) (vfs.File, error) {
	f := &shieldedFile{shield: s, path: path}
	if !s.try(func() (err error) { f.file, err = s.fs.Open(path, disk.Create); return err }) {
		f.divert(nil)
	}
	return f, nil
}

func (s *shield) Open(path string, _ ...vfs.OpenOption) (vfs.File, error) {
	s.mu.Lock()
	f := &shieldedFile{shield: s, path: path, memory: s.diverted[path]}
	inMemory := f.memory != nil && f.memory.onDisk == 0
	s.mu.Unlock()
	if !inMemory {
		var err error
		if f.file, err = s.fs.Open(path, disk.ReadOnly); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func (s *shield) OpenDir(path string) (vfs.File, error) {
	return &shieldedFile{shield: s, path: path, isDir: true}, nil
}

func (s *shield) Remove(path string) error {
	s.mu.Lock()
	delete(s.diverted, path)
	s.mu.Unlock()
	s.try(func() error {
		if err := s.fs.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
	return nil
}

// Rename is used only for files that Pebble does not read again while it is open.
func (s *shield) Rename(from, to string) error {
	s.try(func() error { return s.fs.Rename(from, to) })
	return nil
}

func (s *shield) List(dir string) ([]string, error) {
	files, err := s.fs.List(dir)
	names := make([]string, len(files))
	for i, f := range files {
		names[i] = f.Name
	}
	return names, err
}

func (s *shield) Stat(path string) (vfs.FileInfo, error) {
	if _, err := s.fs.List(path); err == nil {
		return fileInfo{path: path, isDir: true}, nil
	}
	f, err := s.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	return info, errors.Join(err, f.Close())
}

func (s *shield) GetDiskUsage(dir string) (vfs.DiskUsage, error) {
	space, err := s.fs.Space(dir)
	return vfs.DiskUsage{AvailBytes: uint64(space.Free), TotalBytes: uint64(space.Total), UsedBytes: uint64(space.Total - space.Free)}, err
}

// MkdirAll has nothing to do: Open makes the only directory.
func (*shield) MkdirAll(string, os.FileMode) error { return nil }

// Lock has nothing to do: the node locks its whole data directory.
func (*shield) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

func (*shield) PathBase(path string) string     { return filepath.Base(path) }
func (*shield) PathDir(path string) string      { return filepath.Dir(path) }
func (*shield) PathJoin(parts ...string) string { return filepath.Join(parts...) }
func (*shield) Unwrap() vfs.FS                  { return nil }

// The rest serve write-ahead logs, ingestion and backups, which the index does not use.

func (*shield) Link(string, string) error { return errors.ErrUnsupported }
func (*shield) RemoveAll(string) error    { return errors.ErrUnsupported }

func (*shield) OpenReadWrite(string, vfs.DiskWriteCategory, ...vfs.OpenOption) (vfs.File, error) {
	return nil, errors.ErrUnsupported
}

func (s *shield) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := s.Remove(from); err != nil {
		return nil, err
	}
	return s.Create(to, category)
}
