//go:build race

package buffer

// The race detector sees only Go's heap.
const useArena = false

// poison wipes released bytes, so that under the race detector a use after
// release shows as a race or as a bad checksum.
func poison(released []byte) { clear(released) }
