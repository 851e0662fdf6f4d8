// Package reader finds entries through the index and reads them from the log.
//
// It takes no hold on a file. The cleaner switches the index before it deletes
// or reuses one, and the salt exposes a reuse, so a read that loses that race
// finds the file gone from the catalog and looks again.
package reader

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"

	"github.com/quiremq/quire/internal/buffer"
	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/catalog"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/index"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logdir"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logfile"
)

const (
	// Runs share a disk read of up to maxExtentBytes if at most maxGapBytes apart.
	maxExtentBytes = 2 << 20
	maxGapBytes    = 16 << 10
	// An extent of directFromBytes or more is worth a disk read of its own.
	directFromBytes = 32 << 10
	// maxExtents and maxEntries bound the work of one read.
	maxExtents = 1024
	maxEntries = 1 << 16
	// maxAttempts is how often the cleaner may move the entries from under a read.
	maxAttempts = 8
)

var errMoved = errors.New("the cleaner moved the entries")

// DamagedError names an entry that failed its checksum.
type DamagedError struct {
	ID   int64
	File uint32
}

func (e *DamagedError) Error() string {
	return fmt.Sprintf("%v: entry %d in log file %d", entry.ErrDamaged, e.ID, e.File)
}

func (e *DamagedError) Unwrap() error { return entry.ErrDamaged }

// Method is Read or ReadUncached.
type Method func(*catalog.Catalog, *logdir.Dir, *entry.Read) ([]entry.Entry, error)

// Read returns the first match and the entries that follow it without a hole.
// An error may come with the entries before it. With neither, nothing matches.
func Read(c *catalog.Catalog, dir *logdir.Dir, request *entry.Read) ([]entry.Entry, error) {
	return find(c, dir, request, false)
}

// ReadUncached is Read from the disk itself, where a page cache may hide damage.
func ReadUncached(c *catalog.Catalog, dir *logdir.Dir, request *entry.Read) ([]entry.Entry, error) {
	return find(c, dir, request, true)
}

func find(c *catalog.Catalog, dir *logdir.Dir, request *entry.Read, uncached bool) (entries []entry.Entry, err error) {
	for range maxAttempts {
		r := read{Read: request, catalog: c, dir: dir, runs: c.Runs(request.Ledger), uncached: uncached}
		err = r.run()
		if closeErr := r.runs.Close(); closeErr != nil {
			err = closeErr
		}
		if entries = r.entries; len(entries) > 0 || !errors.Is(err, errMoved) {
			break
		}
	}
	return entries, err
}

type read struct {
	*entry.Read
	catalog  *catalog.Catalog
	dir      *logdir.Dir
	runs     index.Cursor
	uncached bool

	entries []entry.Entry
	bytes   int
	done    bool
}

func (r *read) run() error {
	run, ok := r.seek()
	var extent []index.Run
	for extents := 0; ok && !r.done && r.wants(run) && extents < maxExtents; {
		extent = append(extent[:0], run)
		planned := r.bytes + payloadBytes(run)
		for run, ok = r.runs.Next(); ok && run.First <= r.Last && planned < r.MaxBytes && adjoins(extent, run); run, ok = r.runs.Next() {
			extent = append(extent, run)
			planned += payloadBytes(run)
		}
		if count := min(extent[len(extent)-1].Last, r.Last) - extent[0].First; count > 0 {
			r.entries = slices.Grow(r.entries, int(min(count+1, maxEntries)))
		}
		if err := r.readExtent(extent); err != nil {
			return err
		}
		if len(r.entries) > 0 {
			extents++
		}
	}
	return nil
}

func payloadBytes(run index.Run) int {
	return int(run.Bytes) - int(run.Records.Last-run.Records.First+1)*logfile.RecordOverhead
}

// wants reports whether the next run may add to the answer.
func (r *read) wants(run index.Run) bool {
	if len(r.entries) == 0 {
		return run.First <= r.Last && (r.Seek != entry.ByID || run.First <= r.Key)
	}
	tooLarge := run.Records.First == run.Records.Last && r.bytes+payloadBytes(run) > r.MaxBytes
	return run.First <= r.Last && run.First == r.entries[len(r.entries)-1].ID+1 && !tooLarge
}

func bytesOf(extent []index.Run) int64 {
	last := extent[len(extent)-1]
	return last.Offset + int64(last.Bytes) - extent[0].Offset
}

func adjoins(extent []index.Run, run index.Run) bool {
	last := extent[len(extent)-1]
	gap := run.Offset - last.Offset - int64(last.Bytes)
	return run.File == last.File && run.First == last.Last+1 && gap >= 0 && gap <= maxGapBytes &&
		run.Offset+int64(run.Bytes)-extent[0].Offset <= maxExtentBytes
}

// seek leaves the cursor at the first run that may hold a match. Positions and
// times rise with ids, so a binary search over ids serves for both.
func (r *read) seek() (index.Run, bool) {
	if r.Seek == entry.ByID {
		return r.runs.From(r.Key)
	}
	last, ok := r.runs.Last()
	if !ok || !r.Reached(last.Last, last.End, last.MaxTime) {
		return index.Run{}, false
	}
	// No run ending below low matches, and the first ending at or above high does.
	low, high := int64(0), last.First
	for low < high {
		middle := low + (high-low)/2
		run, ok := r.runs.From(middle)
		if !ok {
			return index.Run{}, false
		}
		if r.Reached(run.Last, run.End, run.MaxTime) {
			high = min(middle, run.First)
		} else {
			low = run.Last + 1
		}
	}
	return r.runs.From(low)
}

// readExtent reads a small extent through the page cache, whose read-ahead also
// serves the ledgers that lie in between. Only the disk itself is believed about damage.
func (r *read) readExtent(extent []index.Run) error {
	number := extent[0].File
	file, ok := r.catalog.File(number)
	if !ok {
		return errMoved
	}
	kept, bytes := len(r.entries), r.bytes
	var err error
	direct := r.uncached || bytesOf(extent) >= directFromBytes
	if !direct {
		err = r.decodeExtent(extent, file.Salt, disk.ReadOnly)
	}
	if direct || errors.Is(err, entry.ErrDamaged) {
		entry.Release(r.entries[kept:])
		r.entries, r.bytes, r.done = r.entries[:kept], bytes, false
		err = r.decodeExtent(extent, file.Salt, disk.Direct)
	}
	if err == nil {
		return nil
	}
	if _, ok := r.catalog.File(number); !ok {
		return errMoved
	}
	// An error of the device may pass. Only for the scrubber, which has met it before, is it a bad sector.
	badSector := r.uncached && errors.Is(err, syscall.EIO)
	if badSector && len(extent) > 1 {
		// It condemns only the run that lies on it.
		err = nil
		for i := 0; i < len(extent) && err == nil && !r.done; i++ {
			err = r.readExtent(extent[i : i+1])
		}
		return err
	}
	if errors.Is(err, fs.ErrNotExist) || badSector {
		lost := extent[0].First
		if r.Seek == entry.ByID {
			lost = max(lost, r.Key)
		}
		return fmt.Errorf("%w: %w", &DamagedError{ID: lost, File: number}, err)
	}
	return err
}

// readBytes returns bytes of a file, and the buffer that holds them.
func (r *read) readBytes(number uint32, mode disk.Mode, offset, size int64) ([]byte, *buffer.Buffer, error) {
	if r.uncached {
		// An open file would hide that its name is gone.
		r.dir.Unshare(number)
	}
	file, err := r.dir.Share(number, mode)
	if err != nil {
		return nil, nil, err
	}
	defer file.Release()
	if mode != disk.Direct {
		memory := buffer.Get(int(size))
		return memory.Bytes, memory, logfile.ReadFull(file, memory.Bytes, offset)
	}
	skip := offset % disk.BlockBytes
	b, memory := disk.AlignedBuffer(int(disk.RoundUp(skip + size)))
	return b[skip : skip+size], memory, logfile.ReadFull(file, b, offset-skip)
}

func (r *read) decodeExtent(extent []index.Run, salt uint64, mode disk.Mode) error {
	first := extent[0]
	b, memory, err := r.readBytes(first.File, mode, first.Offset, bytesOf(extent))
	defer memory.Release()
	kept, bytes := len(r.entries), r.bytes
	for i := 0; i < len(extent) && err == nil && !r.done; i++ {
		run := extent[i]
		records := logfile.Records{
			Bytes: b[run.Offset-first.Offset:][:run.Bytes], Salt: salt, Offset: run.Offset, Ledger: r.Ledger, ID: run.Records.First,
		}
		err = r.decodeRun(run, &records)
	}
	hold(r.entries[kept:], r.bytes-bytes, memory)
	return err
}

func (r *read) decodeRun(run index.Run, records *logfile.Records) error {
	// skipped is a damaged entry that may be the first match.
	var skipped error
	for id := records.ID; id <= run.Last && !r.done; id++ {
		e, intact := records.Next()
		started := len(r.entries) > 0
		switch {
		case id < run.First, !started && r.Seek == entry.ByID && id < r.Key:
		case id > r.Last:
			r.done = true
		case !intact && (started || r.Seek == entry.ByID):
			return &DamagedError{ID: id, File: run.File}
		case !intact:
			skipped = &DamagedError{ID: id, File: run.File}
		case !started && !r.Reached(id, e.End, e.MaxTime):
			skipped = nil
		case skipped != nil && (r.Seek == entry.ByTime || e.First > r.Key):
			return skipped
		case started && r.bytes+len(e.Payload) > r.MaxBytes:
			r.done = true
		default:
			r.entries, r.bytes, skipped = append(r.entries, e), r.bytes+len(e.Payload), nil
			r.done = len(r.entries) == maxEntries
		}
	}
	return skipped
}

// hold gives each entry a hold on memory, or on a dense copy if that is far
// smaller, so that a caller's count of payload bytes is close to what it pins.
func hold(entries []entry.Entry, payloadBytes int, memory *buffer.Buffer) {
	if len(entries) == 0 {
		return
	}
	if 2*payloadBytes < len(memory.Bytes) {
		memory = entry.CopyPayloads(entries)
		defer memory.Release()
	}
	for i := range entries {
		memory.Retain()
		entries[i].Buffer = memory
	}
}
