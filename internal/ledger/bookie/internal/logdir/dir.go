// Package logdir owns the directory of the shared log: the bookie's identity,
// the numbered log files, the spare files kept for reuse, and the ballast.
//
// Invariants:
//   - A file gets its numbered name only once its header is synced, and a
//     group is written to it only once that name is synced.
//   - A file is cut to its last group, durably, before the next is created. So
//     only the newest file can end in a torn write.
//   - After one failed write or sync, nothing more is written.
//
// One goroutine at a time may use the Writer. Dir's methods are safe for any.
package logdir

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logfile"
)

const (
	logSuffix     = ".log"
	spareSuffix   = ".spare"
	damagedSuffix = ".damaged"

	// CureForLoss ends the errors that say that this bookie cannot be trusted.
	CureForLoss = "restore the directory, or empty it to start as a new bookie"
)

// Dir is an open log directory.
type Dir struct {
	fs      disk.FS
	path    string
	failure atomic.Pointer[error]

	identityMu sync.Mutex
	identity   Identity

	readers readers

	ballastMu sync.Mutex
	ballast   bool

	mu     sync.Mutex
	usage  Usage
	spares []disk.Info
}

// File is a log file as found at start-up.
type File struct {
	Number uint32
	Size   int64
}

// Open opens or creates the directory, and returns its log files, oldest
// first. There is always one.
func Open(fsys disk.FS, path, cluster string) (*Dir, []File, error) {
	d := &Dir{fs: fsys, path: path, readers: readers{open: map[readerKey]*Reader{}}}
	if err := fsys.MakeDir(path); err != nil {
		return nil, nil, err
	}
	rewrite, err := d.loadIdentity()
	isNew := errors.Is(err, fs.ErrNotExist)
	if err != nil && !isNew {
		return nil, nil, err
	}
	if !isNew && d.identity.Cluster != cluster {
		return nil, nil, fmt.Errorf("%s belongs to cluster %q, not %q: use this cluster's directory, or an empty one", path, d.identity.Cluster, cluster)
	}
	files, err := d.list()
	switch {
	case err != nil:
	case isNew:
		files, err = d.initialize(cluster, files)
	case len(files) == 0:
		err = fmt.Errorf("%s has lost its log files: %s", path, CureForLoss)
	default:
		// The last process may have died between a change and its sync.
		if err = d.writeIdentity(identityName, disk.Write, d.identity, rewrite...); err == nil {
			err = fsys.SyncDir(path)
		}
	}
	for _, f := range files {
		d.usage.Logged += f.Size
	}
	return d, files, err
}

// list also removes the spares that the last process left.
func (d *Dir) list() ([]File, error) {
	infos, err := d.fs.List(d.path)
	if err != nil {
		return nil, err
	}
	var files []File
	for _, info := range infos {
		if strings.HasSuffix(info.Name, spareSuffix) {
			if err := d.fs.Remove(filepath.Join(d.path, info.Name)); err != nil {
				return nil, err
			}
		}
		d.ballast = d.ballast || info.Name == ballastName
		number, err := strconv.ParseUint(strings.TrimSuffix(info.Name, logSuffix), 10, 32)
		if err == nil && info.Name == fileName(uint32(number), logSuffix) {
			files = append(files, File{Number: uint32(number), Size: info.Size})
		}
	}
	return files, nil
}

// initialize writes the identity last, so that one without log files proves a loss.
func (d *Dir) initialize(cluster string, found []File) ([]File, error) {
	first := File{Number: 1, Size: logfile.HeaderBytes}
	if len(found) > 1 || len(found) == 1 && found[0] != first {
		return nil, fmt.Errorf("%s has log files but no %s file: %s", d.path, identityName, CureForLoss)
	}
	d.identity = Identity{Bookie: random(), Cluster: cluster}
	file, _, err := d.create(logfile.Header{Bookie: d.identity.Bookie, Salt: random(), Number: first.Number}, first.Size)
	if err != nil {
		return nil, err
	}
	if err := file.Close(); err != nil {
		return nil, err
	}
	return []File{first}, d.createIdentity()
}

// random returns an unguessable number that is not zero.
func random() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // It never fails.
	return max(binary.LittleEndian.Uint64(b[:]), 1)
}

func fileName(number uint32, suffix string) string { return fmt.Sprintf("%010d%s", number, suffix) }

// Path returns a log file's path.
func (d *Dir) Path(number uint32) string { return filepath.Join(d.path, fileName(number, logSuffix)) }

// OpenFile opens a log file.
func (d *Dir) OpenFile(number uint32, mode disk.Mode) (disk.File, error) {
	return d.fs.Open(d.Path(number), mode)
}

// Fail ends writing, unless an earlier failure has.
func (d *Dir) Fail(err error) { d.failure.CompareAndSwap(nil, &err) }

// change runs a write. Any error but entry.ErrFull ends writing.
func (d *Dir) change(write func() error) error {
	if failure := d.failure.Load(); failure != nil {
		return *failure
	}
	err := write()
	if err != nil && !errors.Is(err, entry.ErrFull) {
		d.Fail(err)
	}
	return err
}

func (d *Dir) rename(from, to string) error {
	return d.change(func() error {
		if err := d.fs.Rename(from, to); err != nil {
			return asFull(err)
		}
		return d.fs.SyncDir(d.path)
	})
}

// asFull marks a lack of space as harmless. It is for steps that leave the log as it was.
func asFull(err error) error {
	if disk.IsFull(err) {
		return fmt.Errorf("%w: %w", entry.ErrFull, err)
	}
	return err
}

// Cut durably ends a file at size, and with that syncs it.
func (d *Dir) Cut(f File, size int64) error {
	return d.change(func() error {
		file, err := d.OpenFile(f.Number, disk.Write)
		if err != nil {
			return err
		}
		if size != f.Size {
			err = file.Truncate(size)
		}
		if err == nil {
			err = file.Sync()
		}
		d.account(func(u *Usage) { u.Logged += size - f.Size })
		return errors.Join(err, file.Close())
	})
}

// Quarantine takes an unreadable file out of the log, and keeps it for an operator.
func (d *Dir) Quarantine(f File) error {
	d.account(func(u *Usage) { u.Logged -= f.Size })
	return d.rename(d.Path(f.Number), filepath.Join(d.path, fileName(f.Number, damagedSuffix)))
}
