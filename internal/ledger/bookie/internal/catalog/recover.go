package catalog

import (
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/quiremq/quire/internal/disk"
	"github.com/quiremq/quire/internal/entry"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/index"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logdir"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logfile"
)

// Recovery is the outcome of a start-up.
type Recovery struct {
	Catalog *Catalog
	// Last is the newest file, now sealed.
	Last logdir.File
	// Replayed is the bytes of log that lay after the checkpoint.
	Replayed int64
}

// errUnusable marks the failures that a new index would not have.
var errUnusable = errors.New("cannot use the index")

// Recover opens the index, or rebuilds it if need be, and applies the log after its checkpoint.
func Recover(dir *logdir.Dir, files []logdir.File, config index.Config) (Recovery, error) {
	// A process that was killed may have left a tail that can be read but is not durable.
	last := files[len(files)-1]
	if err := dir.Cut(last, last.Size); err != nil {
		return Recovery{}, err
	}
	recovery, err := recoverWith(dir, files, config)
	if !errors.Is(err, errUnusable) {
		return recovery, err
	}
	config.Log.Warn("Rebuilding the index from the log", zap.Error(err))
	if err := index.Erase(config.FS, config.Dir); err != nil {
		return Recovery{}, err
	}
	return recoverWith(dir, files, config)
}

func recoverWith(dir *logdir.Dir, files []logdir.File, config index.Config) (Recovery, error) {
	c, err := open(dir.Identity(), config)
	if errors.Is(err, entry.ErrNewerFormat) || disk.IsFull(err) {
		return Recovery{}, fmt.Errorf("%s: %w", config.Dir, err)
	} else if err != nil {
		return Recovery{}, fmt.Errorf("%w: %w", errUnusable, err)
	}
	r := replay{catalog: c, dir: dir, log: config.Log, from: c.Progress()}
	recovery, err := r.run(files)
	if err != nil {
		if errors.Is(c.Err(), index.ErrDamaged) {
			err = fmt.Errorf("%w: %w", errUnusable, err)
		}
		c.Freeze(err)
		return Recovery{}, errors.Join(err, c.Close())
	}
	return recovery, nil
}

func open(identity logdir.Identity, config index.Config) (*Catalog, error) {
	idx, err := index.Open(config)
	if err != nil {
		return nil, err
	}
	c, err := load(idx)
	if p := c.Progress(); err == nil && p.File != 0 && (p.Bookie != identity.Bookie || p.Sweeps < identity.Sweeps) {
		err = errors.New("it describes another log, or an older state of this one")
	}
	if err != nil {
		return nil, errors.Join(err, idx.Close())
	}
	return c, nil
}

type replay struct {
	catalog *Catalog
	dir     *logdir.Dir
	log     *zap.Logger
	from    index.Progress

	// previous is the last file replayed, up to where it could be.
	previous logdir.File
	replayed int64
	// gapIn names the file of a gap whose ledgers the next header will bound.
	gapIn      uint32
	unreadable []logdir.File
}

func (r *replay) rebuilding() bool { return r.from.File == 0 }

func (r *replay) run(files []logdir.File) (Recovery, error) {
	last := files[len(files)-1]
	if last.Number < r.from.File || last.Number == r.from.File && last.Size < r.from.Offset {
		return Recovery{}, fmt.Errorf("%s is missing or cut short: %s", r.dir.Path(r.from.File), logdir.CureForLoss)
	}
	for _, f := range files {
		if f.Number < r.from.File {
			r.catalog.adopt(f.Number)
		} else if err := r.file(f, f == last); err != nil {
			return Recovery{}, fmt.Errorf("%s: %w", r.dir.Path(f.Number), err)
		}
	}
	if err := r.catalog.catchUp(r.dir.Identity().Sweeps); err != nil {
		return Recovery{}, err
	}
	for _, f := range r.unreadable {
		if err := r.dir.Quarantine(f); err != nil {
			return Recovery{}, err
		}
	}
	if r.previous.Size != last.Size {
		if err := r.dir.Cut(last, r.previous.Size); err != nil {
			return Recovery{}, err
		}
	}
	return Recovery{Catalog: r.catalog, Last: r.previous, Replayed: r.replayed}, nil
}

func (r *replay) file(f logdir.File, isLast bool) (err error) {
	file, err := r.dir.OpenFile(f.Number, disk.Direct)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	header, err := r.header(file, f.Number)
	switch {
	case errors.Is(err, logfile.ErrNoHeader) && isLast:
		// No later header bounds the ledgers that it may hold.
		return fmt.Errorf("%w: %s", err, logdir.CureForLoss)
	case errors.Is(err, logfile.ErrNoHeader):
		r.gapIn, r.unreadable = f.Number, append(r.unreadable, f)
		return nil
	case err != nil:
		return err
	}

	scan := logfile.Scan{File: file, Salt: header.Salt, From: logfile.HeaderBytes, Size: f.Size}
	if f.Number == r.from.File {
		scan.From = r.from.Offset
	} else if err := r.enter(header); err != nil {
		return err
	}
	var synced int64
	if !isLast {
		synced, scan.File = f.Size, logfile.PastBadSectors{File: file}
	}
	end, err := scan.Replay(synced, func(g *logfile.Group) error { return r.group(header, g) })
	if end < synced {
		r.gapIn = f.Number
	}
	r.previous = logdir.File{Number: f.Number, Size: end}
	r.replayed += end - scan.From
	return err
}

func (r *replay) header(file disk.File, number uint32) (logfile.Header, error) {
	header, err := logfile.ReadHeader(file)
	bookie := r.dir.Identity().Bookie
	if known, ok := r.catalog.File(number); ok && errors.Is(err, logfile.ErrNoHeader) {
		return logfile.Header{Bookie: bookie, Salt: known.Salt, Number: number}, nil
	}
	if err == nil && (header.Bookie != bookie || header.Number != number) {
		err = fmt.Errorf("this is file %d of bookie %x, not %x: put it back where it belongs", header.Number, header.Bookie, bookie)
	}
	return header, err
}

// enter starts on a file that the index has not seen.
func (r *replay) enter(header logfile.Header) error {
	follows := header.Number == r.previous.Number+1
	// After a checkpoint no file is deleted. Before it, any may have been.
	if follows && header.PreviousEnd > r.previous.Size || !follows && !r.rebuilding() {
		r.gapIn = header.Number - 1
	}
	return r.group(header, &logfile.Group{Offset: logfile.HeaderBytes, HighestLedger: header.HighestLedger})
}

func (r *replay) group(header logfile.Header, g *logfile.Group) error {
	if g.AfterGap {
		r.gapIn = header.Number
	}
	if r.gapIn != 0 {
		r.log.Error("Part of the log is lost with the list of its ledgers; all ledgers up to a bound are suspect",
			zap.String("file", r.dir.Path(r.gapIn)), zap.Uint64("through_ledger", g.HighestLedger))
		// Durably, before any checkpoint can pass the gap.
		err := r.dir.UpdateIdentity(func(id *logdir.Identity) { id.SuspectThrough = max(id.SuspectThrough, g.HighestLedger) })
		if err != nil {
			return err
		}
		r.gapIn = 0
	}
	for _, it := range g.Lost {
		r.log.Error("Stored entries are damaged", zap.String("file", r.dir.Path(header.Number)),
			zap.Uint64("ledger", it.Ledger), zap.Int64("first", it.First), zap.Int64("last", it.Last()))
	}
	if r.rebuilding() {
		// The log may hold the remains of a dropped ledger without its fence.
		for _, items := range [...][]logfile.Item{g.Items, g.Lost} {
			for i := range items {
				items[i].Vetted = false
			}
		}
	}
	_, err := r.catalog.Apply(header, g)
	return err
}
