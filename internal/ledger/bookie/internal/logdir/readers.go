package logdir

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logfile"
)

// maxReaders are kept open. A ledger's runs lie in many files, and opening one costs as much as reading a run.
const maxReaders = 128

// readers are log files that stay open between reads.
type readers struct {
	// mu is never held while a file is opened or closed, which may take the disk long.
	mu   sync.Mutex
	open map[readerKey]*Reader
	// unshares counts the calls. A file that was being opened during one is not kept.
	unshares uint64
	// readable has the log's files that are known to have a version that this build reads.
	readable sync.Map
}

type readerKey struct {
	number uint32
	mode   disk.Mode
}

// Reader is an open log file that reads share.
type Reader struct {
	file disk.File
	// holders counts the reads, and the directory while it keeps the file.
	holders atomic.Int32
}

// OpenToRead opens a log file in disk.ReadOnly or disk.Direct mode, unless it has a newer format.
// A start reads only the files after the checkpoint, so the others are checked here, once.
func (d *Dir) OpenToRead(number uint32, mode disk.Mode) (disk.File, error) {
	file, err := d.OpenFile(number, mode)
	if _, checked := d.readers.readable.Load(number); checked || err != nil {
		return file, err
	}
	// After any other error the records may still be good, and their checksums decide.
	if _, err := logfile.ReadHeader(file); errors.Is(err, entry.ErrNewerFormat) {
		return nil, errors.Join(fmt.Errorf("%s: %w", d.Path(number), err), file.Close())
	} else if err == nil {
		d.readers.readable.Store(number, struct{}{})
	}
	return file, nil
}

// Share returns a log file for reading, in disk.ReadOnly or disk.Direct mode. Release it.
func (d *Dir) Share(number uint32, mode disk.Mode) (*Reader, error) {
	key := readerKey{number, mode}
	r, unshares := d.readers.find(key)
	if r != nil {
		return r, nil
	}
	file, err := d.OpenToRead(number, mode)
	if err != nil {
		return nil, err
	}
	r = &Reader{file: file}
	r.holders.Store(1)
	if evicted := d.readers.keep(key, r, unshares); evicted != nil {
		evicted.Release()
	}
	return r, nil
}

func (rs *readers) find(key readerKey) (r *Reader, unshares uint64) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r = rs.open[key]; r != nil {
		r.holders.Add(1)
	}
	return r, rs.unshares
}

func (rs *readers) keep(key readerKey, r *Reader, unshares uint64) (evicted *Reader) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.unshares != unshares || rs.open[key] != nil {
		return nil
	}
	if len(rs.open) >= maxReaders {
		for other := range rs.open {
			evicted = rs.open[other]
			delete(rs.open, other)
			break
		}
	}
	r.holders.Add(1)
	rs.open[key] = r
	return evicted
}

func (rs *readers) drop(picks func(readerKey) bool) {
	var dropped []*Reader
	rs.mu.Lock()
	rs.unshares++
	for key, r := range rs.open {
		if picks(key) {
			dropped = append(dropped, r)
			delete(rs.open, key)
		}
	}
	rs.mu.Unlock()
	for _, r := range dropped {
		r.Release()
	}
}

// ReadAt implements io.ReaderAt.
func (r *Reader) ReadAt(b []byte, offset int64) (int, error) { return r.file.ReadAt(b, offset) }

// Release ends a read.
func (r *Reader) Release() {
	if r.holders.Add(-1) == 0 {
		_ = r.file.Close() // Nothing was written.
	}
}

// Unshare has the next read of a file open it anew. A deleted file frees its space only then.
func (d *Dir) Unshare(number uint32) {
	d.readers.drop(func(key readerKey) bool { return key.number == number })
}

// UnshareAll is Unshare for every file.
func (d *Dir) UnshareAll() { d.readers.drop(func(readerKey) bool { return true }) }
