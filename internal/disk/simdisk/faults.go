package simdisk

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/quiremq/quire/internal/disk"
)

// sectorBytes is the most that a power cut leaves whole.
const sectorBytes = 512

// OpKind names an operation.
type OpKind string

// The operations that a hook sees. Read also covers listing, and opening
// without Create.
const (
	Read     OpKind = "read"
	Create   OpKind = "create"
	Write    OpKind = "write"
	Allocate OpKind = "allocate"
	Truncate OpKind = "truncate"
	Sync     OpKind = "sync"
	SyncDir  OpKind = "syncdir"
	Rename   OpKind = "rename"
	Remove   OpKind = "remove"
)

// Op is an operation about to happen.
type Op struct {
	Kind OpKind
	// Path is the name under which the file was opened.
	Path   string
	Offset int64
	Bytes  int
}

// Intercept calls hook before each operation, with no lock held. The hook may
// block, crash the disk, or fail the operation by returning an error. It
// replaces the hook before it; nil removes that.
func (d *Disk) Intercept(hook func(Op) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hook = hook
}

// FailNextSync sets a hook that fails one sync of a file whose path ends in suffix.
func (d *Disk) FailNextSync(suffix string) {
	var done atomic.Bool
	d.Intercept(func(op Op) error {
		if op.Kind == Sync && strings.HasSuffix(op.Path, suffix) && !done.Swap(true) {
			return syscall.EIO
		}
		return nil
	})
}

// SetCapacity resizes the disk. Files that no longer fit stay, and cannot grow.
func (d *Disk) SetCapacity(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = bytes
}

// Used returns the bytes that all files take.
func (d *Disk) Used() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.used
}

// FlipBit inverts one bit (0 to 7) of a file, both as read and as stored.
func (d *Disk) FlipBit(path string, offset int64, bit uint) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	_, _, n := d.find(path)
	if n == nil || offset < 0 || offset >= n.size {
		return fmt.Errorf("byte %d of %s: %w", offset, path, fs.ErrNotExist)
	}
	for _, pages := range []map[int64]*page{n.pages, n.synced} {
		p := pages[offset/pageBytes].clone()
		p[offset%pageBytes] ^= 1 << bit
		pages[offset/pageBytes] = p
	}
	return nil
}

// Crash cuts the power and returns what survives: all that was synced, and of
// each unsynced sector, size and directory entry whatever the seed says. The
// old disk can still be read, and refuses every change and sync.
func (d *Disk) Crash() *Disk {
	return d.succeed(func(old *directory) *directory {
		files := maps.Clone(old.synced)
		keep := d.chance()
		for _, c := range old.changes {
			if keep() {
				// A rename that survives implies the file's renames before it.
				maps.DeleteFunc(files, func(_ string, n *inode) bool { return n == c.file })
				c.applyTo(files)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(files)) {
			files[name] = d.afterPowerCut(files[name])
		}
		return &directory{files: files, synced: maps.Clone(files)}
	})
}

// Kill is the death of the process alone. The disk it returns reads as the old
// one did, and what was unsynced is unsynced still.
func (d *Disk) Kill() *Disk {
	return d.succeed(func(old *directory) *directory {
		copies := map[*inode]*inode{nil: nil}
		copyOf := func(n *inode) *inode {
			if _, ok := copies[n]; !ok {
				c := *n
				c.pages, c.synced, c.dirty = maps.Clone(n.pages), maps.Clone(n.synced), maps.Clone(n.dirty)
				copies[n] = &c
			}
			return copies[n]
		}
		dir := newDirectory()
		for name, n := range old.files {
			dir.files[name] = copyOf(n)
		}
		for name, n := range old.synced {
			dir.synced[name] = copyOf(n)
		}
		for _, c := range old.changes {
			dir.changes = append(dir.changes, change{remove: c.remove, add: c.add, file: copyOf(c.file)})
		}
		return dir
	})
}

func (d *Disk) succeed(survive func(*directory) *directory) *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.crashed = true
	next := New(d.random.Uint64())
	next.capacity = d.capacity
	for _, path := range slices.Sorted(maps.Keys(d.dirs)) {
		next.dirs[path] = survive(d.dirs[path])
		for _, n := range next.dirs[path].files {
			next.used += disk.RoundUp(n.size)
		}
	}
	return next
}

// chance returns a coin that says never, always, half the time or nearly always.
func (d *Disk) chance() func() bool {
	odds := []float64{0, 1, 0.5, 0.95}[d.random.IntN(4)]
	return func() bool { return d.random.Float64() < odds }
}

func (d *Disk) afterPowerCut(old *inode) *inode {
	n := newInode()
	n.pages, n.size = maps.Clone(old.synced), old.syncedSize
	keep := d.chance()
	if keep() {
		n.size = old.size
	}
	for _, number := range slices.Sorted(maps.Keys(old.dirty)) {
		torn, written := n.edit(number), old.pages[number].clone()
		for at := 0; at < pageBytes; at += sectorBytes {
			if keep() {
				copy(torn[at:at+sectorBytes], written[at:])
			}
		}
	}
	n.cut(n.size)
	clear(n.dirty)
	n.synced, n.syncedSize = maps.Clone(n.pages), n.size
	return n
}
