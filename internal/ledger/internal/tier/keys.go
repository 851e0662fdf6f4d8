package tier

import (
	"fmt"
	"strconv"
	"strings"
)

// Keys names what one cluster has in a store, and nothing of any other.
type Keys struct{ Cluster string }

// Prefix is that of all of them.
func (k Keys) Prefix() string { return k.Cluster + "/" }

// Object returns an object's.
func (k Keys) Object(id uint64) string { return fmt.Sprintf("%s%016x", k.Prefix(), id) }

// Marker returns that of the small object by which a store is known.
func (k Keys) Marker(store uint64) string { return fmt.Sprintf("%sstore-%016x", k.Prefix(), store) }

// ObjectID reports false for any key that Object does not return.
func (k Keys) ObjectID(key string) (uint64, bool) {
	id, err := strconv.ParseUint(strings.TrimPrefix(key, k.Prefix()), 16, 64)
	return id, err == nil && key == k.Object(id)
}

// StoreID is the same for Marker.
func (k Keys) StoreID(key string) (uint64, bool) {
	id, err := strconv.ParseUint(key[strings.LastIndexByte(key, '-')+1:], 16, 64)
	return id, err == nil && key == k.Marker(id)
}
