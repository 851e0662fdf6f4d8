// Package index stores where each entry is in the log.
//
// Batches apply atomically and in order, and a crash keeps some prefix of
// them: at least those before the last Flush. Every batch holds the log
// position that it reaches, so whatever survives is a checkpoint. The index
// holds nothing that cannot be rebuilt from the log.
package index

import (
	"github.com/quiremq/quire/internal/ledger/bookie/internal/decide"
	"github.com/quiremq/quire/internal/ledger/bookie/internal/logfile"
)

// Run locates entries of one ledger with consecutive ids. A ledger's runs do not overlap.
type Run struct {
	// Span is the entries that the run answers for: its records, less any that
	// a later copy has replaced.
	decide.Span
	// Records is the ids of all records in the Bytes at Offset of File.
	Records decide.Span
	Offset  int64
	File    uint32
	Bytes   uint32
	// End and MaxTime are at least those of the last entry, and never fall from run to run.
	End, MaxTime int64
	// LAC is the ledger's highest when the run was stored.
	LAC int64
}

// Ledger is a ledger's state. It is stored when something changes that its last
// run does not tell, so Last and LAC may lag behind that run.
type Ledger struct {
	logfile.Standing
	Last, LAC int64
	// NoteFile has the note that the ledger still needs, or is 0.
	NoteFile uint32
	// LastFile has the last run. It is not stored.
	LastFile uint32
}

// Progress says how much of the log the index describes.
type Progress struct {
	Bookie uint64
	// File and Offset are the position after the last group. File 0 means none.
	File          uint32
	Offset        int64
	HighestLedger uint64
	Sweeps        uint64
}

// Contents is all but the runs.
type Contents struct {
	Progress Progress
	Files    map[uint32]decide.File
	Ledgers  map[uint64]Ledger
	Damage   map[uint64]*decide.Damage
}

// Index is safe for concurrent use, with one Batch at a time.
type Index interface {
	Load() (Contents, error)
	// Runs reads a ledger's runs as they are now.
	Runs(ledger uint64) Cursor
	// NewBatch starts a change. Only a readable batch, which is slower, allows Batch.Runs.
	NewBatch(readable bool) Batch
	// Flush makes the batches so far durable.
	Flush() error
	// Bytes returns the disk space taken.
	Bytes() (int64, error)
	// Err returns why the index has stopped writing to the disk, or nil.
	Err() error
	// Freeze stops all writing to the disk. Reading goes on.
	Freeze(cause error)
	// StopWaiting makes a full disk a failure, where it was a reason to wait.
	StopWaiting()
	Close() error
}

// Cursor walks one ledger's runs. False means the end or an error, which Close tells apart.
type Cursor interface {
	// From returns the first run whose last entry is id or later.
	From(id int64) (Run, bool)
	Next() (Run, bool)
	Last() (Run, bool)
	Close() error
}

// Batch is an atomic change. It ends with Commit or Discard.
type Batch interface {
	// Runs sees the batch's changes up to this call.
	Runs(ledger uint64) Cursor
	PutRun(ledger uint64, run Run)
	DeleteRun(ledger uint64, last int64)
	// DeleteRuns deletes all of a ledger's runs. It slows reads for a while, so it is for many.
	DeleteRuns(ledger uint64)
	PutLedger(id uint64, l Ledger, damage *decide.Damage)
	DeleteLedger(id uint64)
	PutFile(f decide.File)
	DeleteFile(number uint32)
	Commit(Progress) error
	Discard()
}
