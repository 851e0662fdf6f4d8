package raftmeta

import (
	"iter"

	"github.com/tidwall/btree"
)

// table is an ordered copy-on-write map. Keys sit in the tree's nodes, so a
// look-up neither allocates nor follows a pointer for each comparison.
type table[K, V any] struct{ tree tree[K, V] }

// tree hides the library's type. Otherwise every package that names View would
// compile all of the library again for each table, which takes seconds.
type tree[K, V any] interface {
	Len() int
	Get(key row[K, V]) (row[K, V], bool)
	Set(r row[K, V]) (row[K, V], bool)
	Delete(key row[K, V]) (row[K, V], bool)
	Scan(visit func(row[K, V]) bool)
	Ascend(first row[K, V], visit func(row[K, V]) bool)
	Descend(first row[K, V], visit func(row[K, V]) bool)
	fork() tree[K, V]
}

type libraryTree[K, V any] struct{ *btree.BTreeG[row[K, V]] }

func (t libraryTree[K, V]) fork() tree[K, V] { return libraryTree[K, V]{t.Copy()} }

type row[K, V any] struct {
	key   K
	value *V
}

func newTable[K, V any](less func(a, b K) bool) table[K, V] {
	return table[K, V]{libraryTree[K, V]{btree.NewBTreeGOptions(
		func(a, b row[K, V]) bool { return less(a.key, b.key) },
		btree.Options{NoLocks: true},
	)}}
}

// fork returns a copy in constant time. It counts as a write to t.
func (t table[K, V]) fork() table[K, V] { return table[K, V]{t.tree.fork()} }

func (t table[K, V]) len() int            { return t.tree.Len() }
func (t table[K, V]) set(key K, value *V) { t.tree.Set(row[K, V]{key, value}) }
func (t table[K, V]) delete(key K)        { t.tree.Delete(row[K, V]{key: key}) }

// get returns nil if key is absent.
func (t table[K, V]) get(key K) *V {
	found, _ := t.tree.Get(row[K, V]{key: key})
	return found.value
}

func (t table[K, V]) all() iter.Seq[*V] {
	return func(yield func(*V) bool) {
		t.tree.Scan(func(r row[K, V]) bool { return yield(r.value) })
	}
}

// span yields the values from first on, for as long as within accepts their keys.
func (t table[K, V]) span(first K, within func(K) bool) iter.Seq[*V] {
	return func(yield func(*V) bool) {
		t.tree.Ascend(row[K, V]{key: first}, func(r row[K, V]) bool { return within(r.key) && yield(r.value) })
	}
}

// atOrBefore returns the greatest key that is not above key.
func (t table[K, V]) atOrBefore(key K) (last K, found bool) {
	t.tree.Descend(row[K, V]{key: key}, func(r row[K, V]) bool {
		last, found = r.key, true
		return false
	})
	return last, found
}
