// Package simdisk is a disk in memory that fails as real ones do: a power cut
// loses or tears what was not synced, a sync fails, a bit flips, space runs out.
//
// Every method is safe for concurrent use. What a crash keeps depends only on
// the seed and on the operations before it.
package simdisk

import (
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/quiremq/quire/internal/disk"
)

const defaultCapacity = 64 << 30

// ErrCrashed is what every change to a disk returns after its crash.
var ErrCrashed = errors.New("simulated disk has crashed")

// Disk is a disk.FS.
type Disk struct {
	mu       sync.Mutex
	random   *rand.Rand
	dirs     map[string]*directory
	capacity int64
	used     int64
	crashed  bool
	hook     func(Op) error
}

type directory struct {
	files  map[string]*inode
	synced map[string]*inode
	// changes lead from synced to files.
	changes []change
}

// change atomically removes one name and adds another. Either may be empty.
type change struct {
	remove, add string
	file        *inode
}

func (c change) applyTo(files map[string]*inode) {
	delete(files, c.remove)
	if c.add != "" {
		files[c.add] = c.file
	}
}

func newDirectory() *directory {
	return &directory{files: map[string]*inode{}, synced: map[string]*inode{}}
}

// New returns an empty disk of 64 GiB, which takes memory only as it is written.
func New(seed uint64) *Disk {
	return &Disk{random: rand.New(rand.NewPCG(seed, 0)), dirs: map[string]*directory{}, capacity: defaultCapacity} //nolint:gosec // Replayable on purpose.
}

// do runs an operation under the lock, unless the hook or a crash forbids it.
func (d *Disk) do(op Op, run func() error) error {
	d.mu.Lock()
	hook := d.hook
	d.mu.Unlock()
	var err error
	if hook != nil {
		err = hook(op)
	}
	if err == nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.crashed && op.Kind != Read {
			err = ErrCrashed
		} else {
			err = run()
		}
	}
	if err != nil {
		return &fs.PathError{Op: string(op.Kind), Path: op.Path, Err: err}
	}
	return nil
}

func (d *Disk) find(path string) (dir *directory, name string, file *inode) {
	dir, name = d.dirs[filepath.Dir(path)], filepath.Base(path)
	if dir != nil {
		file = dir.files[name]
	}
	return dir, name, file
}

func (d *Disk) change(dir *directory, c change) {
	for _, name := range []string{c.remove, c.add} {
		if old := dir.files[name]; old != nil && old != c.file {
			d.used -= disk.RoundUp(old.size)
			old.unlinked = true
		}
	}
	c.applyTo(dir.files)
	dir.changes = append(dir.changes, c)
}

// Open implements disk.FS.
func (d *Disk) Open(path string, mode disk.Mode) (disk.File, error) {
	op := Op{Kind: Read, Path: path}
	if mode&disk.Create == disk.Create {
		op.Kind = Create
	}
	f := &file{disk: d, path: path, mode: mode}
	err := d.do(op, func() error {
		dir, name, existing := d.find(path)
		f.inode = existing
		switch {
		case dir == nil, existing == nil && op.Kind != Create:
			return fs.ErrNotExist
		case existing == nil:
			f.inode = newInode()
			d.change(dir, change{add: name, file: f.inode})
		case op.Kind == Create:
			return d.resize(existing, 0)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Remove implements disk.FS.
func (d *Disk) Remove(path string) error {
	return d.do(Op{Kind: Remove, Path: path}, func() error {
		dir, name, file := d.find(path)
		if file == nil {
			return fs.ErrNotExist
		}
		d.change(dir, change{remove: name})
		return nil
	})
}

// Rename implements disk.FS.
func (d *Disk) Rename(from, to string) error {
	return d.do(Op{Kind: Rename, Path: from}, func() error {
		dir, name, file := d.find(from)
		if file == nil {
			return fs.ErrNotExist
		}
		if filepath.Dir(from) != filepath.Dir(to) {
			return syscall.EXDEV
		}
		d.change(dir, change{remove: name, add: filepath.Base(to), file: file})
		return nil
	})
}

// MakeDir implements disk.FS.
func (d *Disk) MakeDir(dir string) error {
	return d.do(Op{Kind: Create, Path: dir}, func() error {
		for dir := filepath.Clean(dir); d.dirs[dir] == nil; dir = filepath.Dir(dir) {
			d.dirs[dir] = newDirectory()
		}
		return nil
	})
}

// List implements disk.FS.
func (d *Disk) List(path string) (files []disk.Info, err error) {
	err = d.do(Op{Kind: Read, Path: path}, func() error {
		dir := d.dirs[filepath.Clean(path)]
		if dir == nil {
			return fs.ErrNotExist
		}
		for _, name := range slices.Sorted(maps.Keys(dir.files)) {
			files = append(files, disk.Info{Name: name, Size: dir.files[name].size})
		}
		return nil
	})
	return files, err
}

// SyncDir implements disk.FS.
func (d *Disk) SyncDir(path string) error {
	return d.do(Op{Kind: SyncDir, Path: path}, func() error {
		dir := d.dirs[filepath.Clean(path)]
		if dir == nil {
			return fs.ErrNotExist
		}
		dir.synced, dir.changes = maps.Clone(dir.files), nil
		return nil
	})
}

// Space implements disk.FS.
func (d *Disk) Space(string) (disk.Space, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return disk.Space{Total: d.capacity, Free: max(d.capacity-d.used, 0)}, nil
}
