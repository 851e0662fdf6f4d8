package raftmeta

import (
	"cmp"
	"iter"

	"github.com/quiremq/quire/internal/metapb"
)

// objectTables are the part of a view that describes the object store.
type objectTables struct {
	objects table[uint64, metapb.Object]
	// uploads and dead have those of the objects that are in these states.
	uploads, dead table[uint64, metapb.Object]
}

func newObjectTables() objectTables {
	byID := func() table[uint64, metapb.Object] { return newTable[uint64, metapb.Object](cmp.Less[uint64]) }
	return objectTables{byID(), byID(), byID()}
}

func (t *objectTables) forkObjects() objectTables {
	return objectTables{t.objects.fork(), t.uploads.fork(), t.dead.fork()}
}

// ObjectStore returns the id in the marker of the cluster's object store, or 0.
func (v *View) ObjectStore() uint64 { return v.cluster.ObjectStore }

// Object returns the one with that id.
func (v *View) Object(id uint64) *metapb.Object { return v.objects.get(id) }

// ObjectCount counts those in any state.
func (v *View) ObjectCount() int { return v.objects.len() }

// Uploads yields, by id, the objects that have been neither committed nor abandoned.
func (v *View) Uploads() iter.Seq[*metapb.Object] { return v.uploads.all() }

// DeadObjects yields, by id, those that are to be deleted.
func (v *View) DeadObjects() iter.Seq[*metapb.Object] {
	return v.dead.span(v.keptBelow(), func(uint64) bool { return true })
}

// ObjectReleased reports whether it is a committed fact that nothing needs an
// object. One that this view cannot know of is not released, nor one that a restore keeps.
func (v *View) ObjectReleased(id uint64) bool {
	if v.kept(id) {
		return false
	}
	if object := v.Object(id); object != nil {
		return object.State == metapb.Object_DEAD
	}
	return v.issued(id)
}

// NextLedgerID is above the id of every ledger in the view, and at most that of any later one.
func (v *View) NextLedgerID() uint64 { return v.cluster.NextLedgerId }
