package logdir

import (
	"errors"
	"io/fs"
	"path/filepath"

	"github.com/quiremq/quire/internal/disk"
)

const (
	ballastName = "ballast"
	// BallastBytes are held back for the day that something else fills the
	// disk. Giving them up lets Raft and the index record a deletion.
	BallastBytes = 4 << 20
)

// Usage is the disk that the log takes.
type Usage struct {
	// Logged is the files' contents.
	Logged int64
	// Ahead is allocated to the newest file and not yet written.
	Ahead int64
	// Spare is in dead files kept for reuse.
	Spare int64
	// Appended totals the groups written since start-up.
	Appended int64
}

// Usage returns figures that were all true at one moment.
func (d *Dir) Usage() Usage {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.usage
}

func (d *Dir) account(change func(*Usage)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change(&d.usage)
}

// Retire durably takes a dead file out of the log. It is kept for reuse if it
// has at least minSpare bytes and all spares then total at most maxSpares.
func (d *Dir) Retire(number uint32, minSpare, maxSpares int64) error {
	defer d.readers.readable.Delete(number)
	defer d.Unshare(number)
	file, err := d.OpenFile(number, disk.ReadOnly)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	size, err := file.Size()
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	spare := disk.Info{Name: filepath.Join(d.path, fileName(number, spareSuffix)), Size: size}
	// The old name must be gone for good before a new header is written.
	if size >= minSpare && d.Usage().Spare+size <= maxSpares && d.rename(d.Path(number), spare.Name) == nil {
		d.account(func(u *Usage) {
			u.Logged -= size
			u.Spare += size
			d.spares = append(d.spares, spare)
		})
		return nil
	}
	return d.change(func() error {
		if err := d.fs.Remove(d.Path(number)); err != nil {
			return err
		}
		d.account(func(u *Usage) { u.Logged -= size })
		return d.fs.SyncDir(d.path)
	})
}

func (d *Dir) takeSpare() (spare disk.Info, ok bool) {
	d.account(func(u *Usage) {
		if ok = len(d.spares) > 0; ok {
			spare, d.spares = d.spares[0], d.spares[1:]
			u.Spare -= spare.Size
		}
	})
	return spare, ok
}

// DropSpares deletes the files kept for reuse.
func (d *Dir) DropSpares() error {
	for spare, ok := d.takeSpare(); ok; spare, ok = d.takeSpare() {
		if err := d.change(func() error { return d.fs.Remove(spare.Name) }); err != nil {
			return err
		}
	}
	return nil
}

// Relieve gives the file system all the space that holds no data.
func (d *Dir) Relieve() error {
	if err := d.DropSpares(); err != nil {
		return err
	}
	d.ballastMu.Lock()
	defer d.ballastMu.Unlock()
	if !d.ballast {
		return nil
	}
	d.ballast = false
	return d.change(func() error {
		if err := d.fs.Remove(filepath.Join(d.path, ballastName)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}

// TakeBallast sets the ballast aside if it is not. Nothing depends on success.
func (d *Dir) TakeBallast() {
	d.ballastMu.Lock()
	defer d.ballastMu.Unlock()
	if d.ballast || d.failure.Load() != nil {
		return
	}
	if file, err := d.fs.Open(filepath.Join(d.path, ballastName), disk.Create); err == nil {
		d.ballast = !disk.IsFull(file.Allocate(BallastBytes))
		_ = file.Close()
	}
}
