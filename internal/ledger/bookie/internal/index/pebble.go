package index

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/decide"
)

// damagedName is a file whose presence makes the next start rebuild the index.
const damagedName = "DAMAGED"

// ErrDamaged says that the index must be rebuilt.
var ErrDamaged = errors.New("the index is damaged, and the next start rebuilds it")

// Config says where and how large an index is.
type Config struct {
	FS          disk.FS
	Dir         string
	MemoryBytes int64
	// Relieve is called to free space when the disk is full.
	Relieve func()
	Log     *zap.Logger
}

type store struct {
	*shield
	db          *pebble.DB
	dir         string
	markDamaged sync.Once
}

// Open opens or creates an index in Pebble.
func Open(config Config) (Index, error) {
	if err := config.FS.MakeDir(config.Dir); err != nil {
		return nil, err
	}
	files, err := config.FS.List(config.Dir)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(files, func(f disk.Info) bool { return f.Name == damagedName }) {
		return nil, ErrDamaged
	}
	s := &store{shield: newShield(config), dir: config.Dir}
	if s.db, err = pebble.Open(config.Dir, s.options(config)); err != nil {
		return nil, errors.Join(s.Err(), err)
	}
	if err := s.Err(); err != nil {
		return nil, errors.Join(err, s.db.Close())
	}
	s.patient.Store(true)
	return s, nil
}

// Erase durably deletes a closed index. If it is cut short, the index counts as damaged.
func Erase(fsys disk.FS, dir string) error {
	if err := writeDamagedMark(fsys, dir); err != nil {
		return err
	}
	files, err := fsys.List(dir)
	if err != nil {
		return err
	}
	for _, f := range files {
		if f.Name == damagedName {
			continue
		}
		if err := fsys.Remove(filepath.Join(dir, f.Name)); err != nil {
			return err
		}
	}
	if err := fsys.SyncDir(dir); err != nil {
		return err
	}
	return errors.Join(fsys.Remove(filepath.Join(dir, damagedName)), fsys.SyncDir(dir))
}

func writeDamagedMark(fsys disk.FS, dir string) error {
	file, err := fsys.Open(filepath.Join(dir, damagedName), disk.Create)
	if err != nil {
		return err
	}
	return errors.Join(file.Close(), fsys.SyncDir(dir))
}

func (s *store) options(config Config) *pebble.Options {
	memTable := min(max(config.MemoryBytes/8, 1<<20), 16<<20)
	options := &pebble.Options{
		FS:         s.shield,
		DisableWAL: true,
		// Pinned, so that a newer Pebble does not cost a rebuild when a release is rolled back.
		FormatMajorVersion: pebble.FormatTableFormatV6,
		// Memtables are charged to the cache.
		CacheSize:                   max(config.MemoryBytes, 4*memTable),
		MemTableSize:                uint64(memTable),
		MemTableStopWritesThreshold: 4,
		L0CompactionThreshold:       8,
		L0StopWritesThreshold:       200,
		MaxManifestFileSize:         1 << 20,
		MaxOpenFiles:                256,
		Logger:                      logger{config.Log.Sugar()},
		EventListener: &pebble.EventListener{
			DataCorruption: func(info pebble.DataCorruptionInfo) { _ = s.damaged(info.Details) },
			BackgroundError: func(err error) {
				if errors.Is(err, pebble.ErrCancelledCompaction) {
					return
				}
				s.Freeze(err)
				// Pebble retries at once and for ever.
				time.Sleep(retryInterval)
			},
		},
	}
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionFastest })
	return options
}

// logger demotes Pebble's news, which is no news to an operator.
type logger struct{ *zap.SugaredLogger }

func (l logger) Infof(format string, args ...any) { l.Debugf(format, args...) }

// Fatalf is left with Pebble's own bugs, since the shield hides the disk's failures.
func (l logger) Fatalf(format string, args ...any) { l.Panicf(format, args...) }

func (s *store) damaged(cause error) error {
	err := fmt.Errorf("%w: %w", ErrDamaged, cause)
	s.markDamaged.Do(func() {
		if s.Err() == nil {
			// Without the mark, the damage is simply found again.
			_ = writeDamagedMark(s.fs, s.dir)
		}
		s.Freeze(err)
	})
	return err
}

func (s *store) Load() (Contents, error) {
	c := Contents{Files: map[uint32]decide.File{}, Ledgers: map[uint64]Ledger{}, Damage: map[uint64]*decide.Damage{}}
	value, closer, err := s.db.Get([]byte{progressTag})
	if errors.Is(err, pebble.ErrNotFound) {
		return c, nil
	} else if err != nil {
		return c, err
	}
	c.Progress, err = decodeProgress(value)
	if err = errors.Join(err, closer.Close()); err != nil {
		return c, err
	}
	records, err := s.db.NewIter(nil)
	if err != nil {
		return c, err
	}
	runs := s.cursor(s.db, 0)
	for ok := records.First(); ok && err == nil; {
		if key := records.Key(); len(key) > 0 && key[0] == runTag {
			ok = records.SeekGE([]byte{runTag + 1})
		} else {
			err = c.load(key, records.Value(), runs)
			ok = records.Next()
		}
	}
	return c, errors.Join(err, records.Close(), runs.Close())
}

func (c *Contents) load(key, value []byte, runs *cursor) (err error) {
	if len(key) == 1 && key[0] == progressTag {
		return nil
	}
	if len(key) != idKeyBytes || key[0] != fileTag && key[0] != ledgerTag {
		return errMalformed
	}
	id := binary.BigEndian.Uint64(key[1:])
	if key[0] == fileTag {
		c.Files[uint32(id)], err = decodeFile(uint32(id), value)
		return err
	}
	l, damage, err := decodeLedger(value)
	if damage != nil {
		c.Damage[id] = damage
	}
	runs.moveTo(id)
	if run, ok := runs.Last(); ok {
		l.Last, l.LAC, l.LastFile = max(l.Last, run.Last), max(l.LAC, run.LAC), run.File
	}
	c.Ledgers[id] = l
	return errors.Join(err, runs.err)
}

func (s *store) Runs(ledger uint64) Cursor { return s.cursor(s.db, ledger) }

func (s *store) NewBatch(readable bool) Batch {
	if readable {
		return &batch{store: s, changes: s.db.NewIndexedBatch()}
	}
	return &batch{store: s, changes: s.db.NewBatch()}
}

func (s *store) Flush() error {
	flushed, err := s.db.AsyncFlush()
	if err != nil {
		return err
	}
	select {
	case <-flushed:
	case <-s.frozen:
	}
	// A frozen shield lets Pebble believe in a flush that never reached the disk.
	return s.Err()
}

func (s *store) Bytes() (total int64, err error) {
	files, err := s.fs.List(s.dir)
	for _, f := range files {
		total += disk.RoundUp(f.Size)
	}
	return total, err
}

func (s *store) Close() error {
	// Pebble waits for its flushes and compactions, and they may be waiting for room.
	s.StopWaiting()
	return s.db.Close()
}
