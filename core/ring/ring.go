// Package ring has a queue that never allocates.
package ring

// Ring is a fixed number of slots that are taken and given back in order.
type Ring[T any] struct {
	Slots []T
	// Taken and Returned count from the start, so they also number the slots' uses.
	Taken, Returned int
}

// Of has that many slots.
func Of[T any](slots int) Ring[T] { return Ring[T]{Slots: make([]T, slots)} }

// Used is the number of slots that are taken.
func (r *Ring[T]) Used() int { return r.Taken - r.Returned }

// Empty reports whether no slot is taken.
func (r *Ring[T]) Empty() bool { return r.Used() == 0 }

// Full reports whether all are.
func (r *Ring[T]) Full() bool { return r.Used() == len(r.Slots) }

// Numbered is the slot of the use with that number.
func (r *Ring[T]) Numbered(number int) *T { return &r.Slots[number%len(r.Slots)] }

// Oldest is the slot that is given back next.
func (r *Ring[T]) Oldest() *T { return r.Numbered(r.Returned) }

// Vacant is the slot that is taken next, and its index.
func (r *Ring[T]) Vacant() (*T, int) { return r.Numbered(r.Taken), r.Taken % len(r.Slots) }

// Take takes that slot.
func (r *Ring[T]) Take() *T {
	r.Taken++
	return r.Numbered(r.Taken - 1)
}

// GiveBack frees the oldest.
func (r *Ring[T]) GiveBack() { r.Returned++ }
