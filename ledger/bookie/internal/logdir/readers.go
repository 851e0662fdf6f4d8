package logdir

import (
	"sync"

	"github.com/quiremq/quire/internal/disk"
)

// maxReaders are kept open. A ledger's runs lie in many files, and opening one costs as much as reading a run.
const maxReaders = 128

// readers are log files that stay open between reads.
type readers struct {
	// mu is held while a file is opened, so that none is kept after it has been forgotten.
	mu   sync.Mutex
	open map[readerKey]*Reader
}

type readerKey struct {
	number uint32
	mode   disk.Mode
}

// Reader is an open log file that reads share.
type Reader struct {
	file  disk.File
	owner *readers
	// holders counts the reads, and the owner while it keeps the file.
	holders int
}

// Share returns a log file for reading, in disk.ReadOnly or disk.Direct mode. Release it.
func (d *Dir) Share(number uint32, mode disk.Mode) (*Reader, error) {
	rs, key := &d.readers, readerKey{number, mode}
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r := rs.open[key]
	if r == nil {
		file, err := d.OpenFile(number, mode)
		if err != nil {
			return nil, err
		}
		for other := range rs.open {
			if len(rs.open) < maxReaders {
				break
			}
			rs.dropLocked(other)
		}
		r = &Reader{file: file, owner: rs, holders: 1}
		rs.open[key] = r
	}
	r.holders++
	return r, nil
}

// ReadAt implements io.ReaderAt.
func (r *Reader) ReadAt(b []byte, offset int64) (int, error) { return r.file.ReadAt(b, offset) }

// Release ends a read.
func (r *Reader) Release() {
	r.owner.mu.Lock()
	defer r.owner.mu.Unlock()
	r.releaseLocked()
}

func (r *Reader) releaseLocked() {
	if r.holders--; r.holders == 0 {
		_ = r.file.Close() // Nothing was written.
	}
}

func (rs *readers) dropLocked(key readerKey) {
	if r := rs.open[key]; r != nil {
		delete(rs.open, key)
		r.releaseLocked()
	}
}

// Unshare has the next read of a file open it anew. A deleted file frees its space only then.
func (d *Dir) Unshare(number uint32) {
	d.readers.mu.Lock()
	defer d.readers.mu.Unlock()
	d.readers.dropLocked(readerKey{number, disk.ReadOnly})
	d.readers.dropLocked(readerKey{number, disk.Direct})
}

// UnshareAll is Unshare for every file.
func (d *Dir) UnshareAll() {
	d.readers.mu.Lock()
	defer d.readers.mu.Unlock()
	for key := range d.readers.open {
		d.readers.dropLocked(key)
	}
}
