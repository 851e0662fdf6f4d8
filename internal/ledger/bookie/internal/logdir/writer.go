package logdir

import (
	"errors"
	"path/filepath"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logfile"
)

const (
	// firstAllocation is the size at which the first file starts.
	firstAllocation = 256 << 10
	// After smallGroupRun groups in a row of at most smallGroupBytes, zeros are written primeBytes ahead.
	smallGroupBytes = 32 << 10
	smallGroupRun   = 16
	primeBytes      = 256 << 10
)

// Sizing says how files grow.
type Sizing struct {
	// FileBytes is the size that no file with several groups exceeds.
	FileBytes int64
	// AheadBytes is the most to allocate before it is needed.
	AheadBytes int64
}

// Writer appends groups to the log.
type Writer struct {
	dir *Dir
	// header, end and highest describe the newest file, also once it is sealed
	// and file is nil.
	header    logfile.Header
	end       int64
	highest   uint64
	file      disk.File
	allocated int64
	// primed is where the blocks end that have been written before, and smallGroups the run of such groups.
	primed      int64
	smallGroups int
	// filled says that the file before grew to its full size, so that the next
	// need not start small.
	filled bool
}

// NewWriter continues after the sealed file last, in a new one.
func (d *Dir) NewWriter(last File, highestLedger uint64) *Writer {
	return &Writer{dir: d, header: logfile.Header{Bookie: d.Identity().Bookie, Number: last.Number}, end: last.Size, highest: highestLedger}
}

// Append writes and syncs a packed group, and returns the header of the file
// that has it. After entry.ErrFull the log is as it was; after any other error
// it takes no more writes.
func (w *Writer) Append(group *logfile.Builder, sizing Sizing) (logfile.Header, error) {
	err := w.dir.change(func() error {
		if err := w.makeRoom(group, sizing); err != nil {
			return err
		}
		if _, err := w.file.WriteAt(group.Place(w.header.Salt, w.end, w.highest), w.end); err != nil {
			return err
		}
		if err := w.prime(group); err != nil {
			return err
		}
		if err := w.file.Sync(); err != nil {
			return err
		}
		w.end, w.highest = group.End(), group.HighestLedger
		w.allocated = max(w.allocated, w.end)
		w.dir.account(func(u *Usage) {
			u.Logged += group.Size
			u.Appended += group.Size
			u.Ahead = w.allocated - w.end
		})
		return nil
	})
	return w.header, err
}

// prime writes zeros ahead of a run of small groups. The first write to an
// allocated block changes the file's metadata, which its sync must write too. For
// a small group that costs more than its own bytes; this way many share it.
func (w *Writer) prime(group *logfile.Builder) error {
	if w.smallGroups++; group.Size > smallGroupBytes {
		w.smallGroups = 0
	}
	from := max(w.primed, group.End())
	to := min(from+primeBytes, w.allocated) &^ (disk.BlockBytes - 1)
	if w.smallGroups < smallGroupRun || from >= group.End()+smallGroupBytes || to <= from {
		return nil
	}
	zeros, memory := disk.AlignedBuffer(int(to - from))
	defer memory.Release()
	clear(zeros)
	w.primed = to
	_, err := w.file.WriteAt(zeros, from)
	return err
}

func (w *Writer) makeRoom(group *logfile.Builder, sizing Sizing) error {
	need := group.Size
	if len(group.Items) > 0 {
		// The empty group that follows must neither lack space nor start a file.
		need += disk.BlockBytes
		if w.file != nil && w.end > logfile.HeaderBytes+disk.BlockBytes && w.end+need > sizing.FileBytes {
			if err := w.Seal(); err != nil {
				return err
			}
			w.filled = true
		}
	}
	if w.file == nil {
		if err := w.startFile(); err != nil {
			return err
		}
	}
	need += w.end
	if need <= w.allocated {
		return nil
	}
	ahead := min(max(need, firstAllocation), sizing.AheadBytes)
	if w.filled {
		ahead = sizing.AheadBytes
	}
	size := max(need, min(need+ahead, sizing.FileBytes)&^(disk.BlockBytes-1))
	err := w.file.Allocate(size)
	if disk.IsFull(err) {
		size = need
		if err = w.dir.DropSpares(); err != nil {
			return err
		}
		if err = w.file.Allocate(size); disk.IsFull(err) {
			return asFull(err)
		}
	}
	// Where space cannot be set aside, the write itself finds it.
	if err == nil {
		w.allocated = size
	}
	return nil
}

func (w *Writer) startFile() error {
	header := logfile.Header{Bookie: w.header.Bookie, Salt: random(), Number: w.header.Number + 1, PreviousEnd: w.end, HighestLedger: w.highest}
	file, size, err := w.dir.create(header, logfile.HeaderBytes+disk.BlockBytes)
	if err != nil {
		return err
	}
	w.file, w.header, w.end, w.allocated = file, header, logfile.HeaderBytes, size
	// What a spare held has been written.
	w.primed = size &^ (disk.BlockBytes - 1)
	w.dir.account(func(u *Usage) {
		u.Logged += w.end
		u.Ahead = w.allocated - w.end
	})
	return nil
}

// create makes a log file, of a spare if there is one, and returns it with its size.
func (d *Dir) create(header logfile.Header, size int64) (disk.File, int64, error) {
	mode := disk.Write
	spare, recycled := d.takeSpare()
	if !recycled {
		mode, spare = disk.Create, disk.Info{Name: filepath.Join(d.path, "new"+spareSuffix), Size: size}
	}
	file, err := d.fs.Open(spare.Name, mode|disk.Direct)
	if err != nil {
		return nil, 0, asFull(err)
	}
	if err = file.Allocate(size); disk.IsFull(err) {
		err = asFull(err)
	} else if err = header.Write(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = d.rename(spare.Name, d.Path(header.Number))
	}
	if err != nil {
		return nil, 0, err
	}
	d.readers.readable.Store(header.Number, struct{}{})
	// Opened anew so that errors give its real name.
	file, err = d.OpenFile(header.Number, disk.Write|disk.Direct)
	return file, spare.Size, err
}

// Seal ends the newest file. The next group starts another.
func (w *Writer) Seal() error {
	file := w.file
	if file == nil {
		return nil
	}
	w.file, w.filled = nil, false
	err := w.dir.change(func() error {
		if err := file.Truncate(w.end); err != nil {
			return err
		}
		w.dir.account(func(u *Usage) { u.Ahead = 0 })
		return file.Sync()
	})
	return errors.Join(err, file.Close())
}
