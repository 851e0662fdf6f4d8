package simdisk

import (
	"io"
	"io/fs"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/quiremq/quire/internal/disk"
)

const pageBytes = disk.BlockBytes

// A page is never changed once stored, so versions of a file share them. A nil
// page reads as zeros.
type page [pageBytes]byte

type inode struct {
	size, syncedSize int64
	pages, synced    map[int64]*page
	dirty            map[int64]struct{}
	unlinked         bool
}

func newInode() *inode {
	return &inode{pages: map[int64]*page{}, synced: map[int64]*page{}, dirty: map[int64]struct{}{}}
}

func (p *page) clone() *page {
	fresh := new(page)
	if p != nil {
		*fresh = *p
	}
	return fresh
}

// edit returns a private copy of a page, now part of the file and unsynced.
func (n *inode) edit(number int64) *page {
	p := n.pages[number].clone()
	n.pages[number], n.dirty[number] = p, struct{}{}
	return p
}

// cut forgets the bytes from size on.
func (n *inode) cut(size int64) {
	for number := range n.pages {
		if start := number * pageBytes; start >= size {
			delete(n.pages, number)
			n.dirty[number] = struct{}{}
		} else if start+pageBytes > size {
			clear(n.edit(number)[size-start:])
		}
	}
}

func (d *Disk) resize(n *inode, size int64) error {
	if growth := disk.RoundUp(size) - disk.RoundUp(n.size); !n.unlinked {
		if growth > 0 && d.used+growth > d.capacity {
			return syscall.ENOSPC
		}
		d.used += growth
	}
	if size < n.size {
		n.cut(size)
	}
	n.size = size
	return nil
}

type file struct {
	*inode
	disk   *Disk
	path   string
	mode   disk.Mode
	closed atomic.Bool
}

func (f *file) do(kind OpKind, b []byte, offset int64, run func() error) error {
	return f.disk.do(Op{Kind: kind, Path: f.path, Offset: offset, Bytes: len(b)}, func() error {
		switch {
		case f.closed.Load():
			return fs.ErrClosed
		case kind != Read && f.mode&disk.Write == 0:
			return syscall.EBADF
		case offset < 0, len(b) > 0 && f.mode&disk.Direct != 0 && !isAligned(b, offset):
			return syscall.EINVAL
		}
		return run()
	})
}

func (f *file) ReadAt(b []byte, offset int64) (n int, err error) {
	err = f.do(Read, b, offset, func() error {
		n = int(max(min(int64(len(b)), f.size-offset), 0))
		for rest, at := b[:n], offset; len(rest) > 0; {
			step := min(len(rest), int(pageBytes-at%pageBytes))
			if p := f.pages[at/pageBytes]; p != nil {
				copy(rest, p[at%pageBytes:])
			} else {
				clear(rest[:step])
			}
			rest, at = rest[step:], at+int64(step)
		}
		return nil
	})
	if err == nil && n < len(b) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(b []byte, offset int64) (n int, err error) {
	err = f.do(Write, b, offset, func() error {
		if err := f.disk.resize(f.inode, max(f.size, offset+int64(len(b)))); err != nil {
			return err
		}
		for n < len(b) {
			at := offset + int64(n)
			n += copy(f.edit(at / pageBytes)[at%pageBytes:], b[n:])
		}
		return nil
	})
	return n, err
}

func (f *file) Size() (int64, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	return f.size, nil
}

func (f *file) Allocate(size int64) error {
	return f.do(Allocate, nil, size, func() error { return f.disk.resize(f.inode, max(f.size, size)) })
}

func (f *file) Truncate(size int64) error {
	return f.do(Truncate, nil, size, func() error { return f.disk.resize(f.inode, size) })
}

func (f *file) Sync() error {
	err := f.do(Sync, nil, 0, func() error {
		for number := range f.dirty {
			if p := f.pages[number]; p != nil {
				f.synced[number] = p
			} else {
				delete(f.synced, number)
			}
		}
		clear(f.dirty)
		f.syncedSize = f.size
		return nil
	})
	if err != nil {
		// As Linux does: the pages stay readable, and no later sync writes them.
		f.disk.mu.Lock()
		defer f.disk.mu.Unlock()
		clear(f.dirty)
	}
	return err
}

func (f *file) Close() error {
	if f.closed.Swap(true) {
		return fs.ErrClosed
	}
	return nil
}

// isAligned reports whether direct I/O can use b at offset.
func isAligned(b []byte, offset int64) bool {
	address := uintptr(unsafe.Pointer(unsafe.SliceData(b))) //nolint:gosec // The address is only inspected.
	return offset%disk.BlockBytes == 0 && len(b)%disk.BlockBytes == 0 && address%disk.BlockBytes == 0
}
