package raftmeta

import (
	"errors"
	"fmt"

	"github.com/quiremq/quire/internal/raftmeta/internal/logstore"
)

// Refusals. Each means that the command was certainly not applied.
var (
	// ErrStaleEpoch refuses a claim on a chain whose owner epoch is another.
	ErrStaleEpoch = errors.New("owner epoch is stale")
	// ErrConflict refuses a command that expected a different state.
	ErrConflict = errors.New("metadata has changed")
	// ErrNotFound refuses a command for an absent topic, chain or ledger.
	ErrNotFound = errors.New("not found")
	// ErrExists refuses a topic whose name or id is taken.
	ErrExists = errors.New("already exists")
	// ErrInvalid refuses a command that is malformed or exceeds a limit.
	ErrInvalid = errors.New("invalid command")
)

// Failures. None of them says whether a command was applied.
var (
	// ErrClosed says that the store has been closed.
	ErrClosed = errors.New("metadata store is closed")
	// ErrDiskFull says that the Raft log has no room. It passes by itself once there is some.
	ErrDiskFull = logstore.ErrFull
	// ErrNewerFormat says that a newer release wrote the stored metadata.
	ErrNewerFormat = errors.New("written by a newer release of Quire")
	// ErrDamaged says that stored metadata is corrupt or incomplete.
	ErrDamaged = errors.New("damaged")
)

// IsRefusal reports whether err means that a command was certainly not applied.
// After any other error its outcome is unknown.
func IsRefusal(err error) bool {
	return errors.Is(err, ErrStaleEpoch) || errors.Is(err, ErrConflict) ||
		errors.Is(err, ErrNotFound) || errors.Is(err, ErrExists) || errors.Is(err, ErrInvalid)
}

func refuse(kind error, format string, args ...any) error {
	return fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...))
}

func newerFormat(what string) error {
	return fmt.Errorf("%s was %w: run that release or a later one", what, ErrNewerFormat)
}

func damaged(what string, cause error) error {
	return fmt.Errorf("%s is %w (%w): see docs/backup.md for the way back", what, ErrDamaged, cause)
}
