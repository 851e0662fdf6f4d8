package ledger

import (
	"errors"
	"fmt"
)

// Of these, only ErrOutcomeUnknown leaves open whether a write was stored.
var (
	// ErrNotOwner says that the chain is another broker's, is deleted, or is being closed.
	ErrNotOwner = errors.New("not the owner")
	// ErrOutcomeUnknown says that a write may or may not have been stored.
	ErrOutcomeUnknown = errors.New("outcome of the write is unknown")
	// ErrUnavailable says that bookies or the metadata could not be reached or read.
	ErrUnavailable = errors.New("storage is unavailable")
	// ErrNoSpace says that too few bookies have room.
	ErrNoSpace = errors.New("storage is full")
	// ErrBusy says that too many writes are waiting.
	ErrBusy = errors.New("too many writes are waiting")
	// ErrTooLarge says that a write exceeds the size of an entry.
	ErrTooLarge = errors.New("write is too large")
	// ErrOutOfRange says that a position lies before the chain's start or after its end.
	ErrOutOfRange = errors.New("position is out of range")
)

func unavailable(cause error) error { return fmt.Errorf("%w: %w", ErrUnavailable, cause) }
