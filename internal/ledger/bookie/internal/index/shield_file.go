package index

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/quiremq/quire/internal/disk"
)

// shieldedFile is written from start to end, and read only after that.
type shieldedFile struct {
	shield *shield
	path   string
	isDir  bool
	// file is nil if nothing is on the disk, and memory if everything is.
	file   disk.File
	memory *contents
	offset int64
}

func (f *shieldedFile) divert(b []byte) {
	f.shield.mu.Lock()
	defer f.shield.mu.Unlock()
	if f.memory == nil {
		f.memory = &contents{onDisk: f.offset}
		f.shield.diverted[f.path] = f.memory
	}
	f.memory.tail = append(f.memory.tail, b...)
}

func (f *shieldedFile) Write(b []byte) (int, error) {
	if !f.shield.try(func() error { _, err := f.file.WriteAt(b, f.offset); return err }) {
		f.divert(b)
	}
	f.offset += int64(len(b))
	return len(b), nil
}

// ReadAt reports a bad sector as corruption. Only that has the index rebuilt, and otherwise every start would meet it again.
func (f *shieldedFile) ReadAt(b []byte, offset int64) (int, error) {
	n, err := f.readAt(b, offset)
	if errors.Is(err, syscall.EIO) {
		err = fmt.Errorf("%w: %s", pebble.ErrCorruption, err.Error())
	}
	return n, err
}

func (f *shieldedFile) readAt(b []byte, offset int64) (n int, err error) {
	if f.memory == nil {
		return f.file.ReadAt(b, offset)
	}
	if onDisk := min(f.memory.onDisk-offset, int64(len(b))); onDisk > 0 {
		if n, err = f.file.ReadAt(b[:onDisk], offset); err != nil || n == len(b) {
			return n, err
		}
	}
	if at := offset + int64(n) - f.memory.onDisk; at < int64(len(f.memory.tail)) {
		n += copy(b[n:], f.memory.tail[at:])
	}
	if n < len(b) {
		return n, io.EOF
	}
	return n, nil
}

func (f *shieldedFile) Read(b []byte) (int, error) {
	n, err := f.ReadAt(b, f.offset)
	f.offset += int64(n)
	if n > 0 && errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

func (f *shieldedFile) Sync() error {
	f.shield.sync(func() error {
		if f.isDir {
			return f.shield.fs.SyncDir(f.path)
		}
		return f.file.Sync()
	})
	return nil
}

func (f *shieldedFile) Stat() (_ vfs.FileInfo, err error) {
	info := fileInfo{path: f.path, isDir: f.isDir}
	if f.memory != nil {
		info.size = f.memory.onDisk + int64(len(f.memory.tail))
	} else if f.file != nil {
		info.size, err = f.file.Size()
	}
	return info, err
}

func (f *shieldedFile) Close() error {
	if f.file != nil {
		if err := f.file.Close(); err != nil {
			f.shield.Freeze(err)
		}
	}
	return nil
}

func (f *shieldedFile) SyncData() error                  { return f.Sync() }
func (*shieldedFile) SyncTo(int64) (bool, error)         { return false, nil }
func (*shieldedFile) Preallocate(int64, int64) error     { return nil }
func (*shieldedFile) Prefetch(int64, int64) error        { return nil }
func (*shieldedFile) Fd() uintptr                        { return vfs.InvalidFd }
func (*shieldedFile) WriteAt([]byte, int64) (int, error) { return 0, errors.ErrUnsupported }

type fileInfo struct {
	path  string
	size  int64
	isDir bool
}

func (i fileInfo) Name() string         { return filepath.Base(i.path) }
func (i fileInfo) Size() int64          { return i.size }
func (i fileInfo) IsDir() bool          { return i.isDir }
func (fileInfo) Mode() fs.FileMode      { return 0 }
func (fileInfo) ModTime() time.Time     { return time.Time{} }
func (fileInfo) Sys() any               { return nil }
func (fileInfo) DeviceID() vfs.DeviceID { return vfs.DeviceID{} }
