// Package disk is the one door through which a bookie reaches storage, so that
// tests can put a disk behind it that loses, tears, corrupts and refuses writes.
//
// Nothing is durable until it is synced: a file's bytes and size by File.Sync,
// its name by FS.SyncDir.
//
// This file has the interfaces, os.go the real disk, and simdisk the tests'.
package disk

import (
	"errors"
	"io"
	"syscall"
	"unsafe"

	"github.com/quiremq/quire/internal/buffer"
)

// BlockBytes is the alignment of offsets, lengths and memory in direct I/O.
const BlockBytes = 4096

// Mode says how a file is opened. The flags combine.
type Mode uint8

const (
	// ReadOnly opens an existing file for reading.
	ReadOnly Mode = 0
	// Write allows writing too.
	Write Mode = 1
	// Create makes the file, or empties it. It includes Write.
	Create = 2 | Write
	// Direct bypasses the page cache where the system can. Either way, the
	// caller keeps all reads and writes aligned to BlockBytes.
	Direct Mode = 4
)

// FS is a file system. A missing file is reported as fs.ErrNotExist.
type FS interface {
	Open(path string, mode Mode) (File, error)
	Remove(path string) error
	// Rename atomically moves a file within its directory, replacing any other.
	Rename(from, to string) error
	// MakeDir durably creates a directory and its missing parents.
	MakeDir(dir string) error
	// List returns the files in a directory, by name.
	List(dir string) ([]Info, error)
	SyncDir(dir string) error
	// Space measures the file system that holds dir.
	Space(dir string) (Space, error)
}

// File is an open file, safe for concurrent use.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	// Allocate grows the file to size and sets the space aside. Not every file
	// system can.
	Allocate(size int64) error
	Truncate(size int64) error
	// Sync makes bytes and size durable. After one failure a later success
	// proves nothing, because the system may have dropped the unwritten pages.
	Sync() error
}

// Info describes a file in a directory.
type Info struct {
	Name string
	Size int64
}

// Space is a file system's size and what this process may still use of it.
type Space struct{ Total, Free int64 }

// IsFull reports whether err means a lack of space or quota.
func IsFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// RoundUp returns the least multiple of BlockBytes that is n or more.
func RoundUp(n int64) int64 { return (n + BlockBytes - 1) &^ (BlockBytes - 1) }

// AlignedBuffer returns size bytes of pooled memory fit for direct I/O, with
// arbitrary contents, and the buffer to release afterwards.
func AlignedBuffer(size int) ([]byte, *buffer.Buffer) {
	b := buffer.Get(size + BlockBytes)
	skip := (BlockBytes - misalignment(b.Bytes)) % BlockBytes
	return b.Bytes[skip : skip+size], b
}

func misalignment(b []byte) int {
	return int(uintptr(unsafe.Pointer(unsafe.SliceData(b))) % BlockBytes) //nolint:gosec // The address is only inspected.
}
