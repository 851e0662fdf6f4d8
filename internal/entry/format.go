package entry

import (
	"errors"
	"fmt"
)

// ErrNewerFormat says that a later release wrote the data. That is no damage: nothing may be repaired, skipped or given up for it.
var ErrNewerFormat = errors.New("run the release of Quire that wrote it, or a later one")

// NewerFormat returns an ErrNewerFormat that names both versions.
func NewerFormat(found, known uint64) error {
	return fmt.Errorf("format version %d is newer than this build's %d: %w", found, known, ErrNewerFormat)
}

// CheckKinds returns an ErrNewerFormat if this build cannot tell what one of the entries holds.
// Only those who interpret entries ask. Bookies, recovery and repair copy any kind unchanged.
func CheckKinds(entries []Entry) error {
	for i := range entries {
		if e := &entries[i]; e.Kind < Data || e.Kind > CheckpointEnd {
			return fmt.Errorf("entry %d of ledger %d has the unknown kind %d: %w", e.ID, e.Ledger, e.Kind, ErrNewerFormat)
		}
	}
	return nil
}
