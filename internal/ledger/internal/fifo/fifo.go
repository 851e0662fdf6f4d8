// Package fifo is a queue for things that exist once a partition: it holds
// next to no memory while it is empty.
package fifo

// An emptied ring larger than this is let go.
const keptSlots = 4

// Queue is a first-in, first-out queue. The zero value is empty.
type Queue[T any] struct {
	ring       []T // its length is a power of two
	head, size int
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return q.size }

// At returns the item i places from the front, valid until the next Push or Pop.
func (q *Queue[T]) At(i int) *T {
	if i < 0 || i >= q.size {
		panic("fifo: index out of range")
	}
	return &q.ring[(q.head+i)&(len(q.ring)-1)]
}

// Push adds an item at the back.
func (q *Queue[T]) Push(item T) {
	if q.size == len(q.ring) {
		grown := make([]T, max(1, 2*q.size))
		n := copy(grown, q.ring[q.head:])
		copy(grown[n:], q.ring[:q.head])
		q.ring, q.head = grown, 0
	}
	q.size++
	*q.At(q.size - 1) = item
}

// Pop removes and returns the front item.
func (q *Queue[T]) Pop() T {
	var item T
	front := q.At(0)
	item, *front = *front, item
	q.head = (q.head + 1) & (len(q.ring) - 1)
	q.size--
	if q.size == 0 && len(q.ring) > keptSlots {
		*q = Queue[T]{}
	}
	return item
}
