package sparse

import (
	"unsafe"

	"vqtc/core/fault"
)

// Allowance counts the tables that planning makes, each before it is made. They are on the Go heap,
// which takes its time to give memory back, so one that is dropped still counts.
type Allowance struct {
	// Ask refuses a total of that many bytes, or says up to what total it need not be asked again.
	Ask func(bytes int) (granted int, err error)

	// Spent is the size of all tables so far.
	Spent int

	granted int
	// A sort or an exchange takes over the room of the last, unless that is too small.
	sorting, exchanging int
}

// overdraft unwinds planning from a table that is refused.
type overdraft struct{ error }

// Spend runs some planning, and ends it with the refusal if one of its tables gets one.
func (a *Allowance) Spend(plan func() error) (err error) {
	defer fault.Recover(&err)
	defer func() {
		if cause := recover(); cause != nil {
			refusal, refused := cause.(overdraft)
			if err = refusal.error; !refused {
				panic(cause)
			}
		}
	}()
	return plan()
}

// charge counts that many entries of a size, whose product may be too large for an int.
func (a *Allowance) charge(count, bytes int) {
	const beyondAnyNode = 1 << 40
	if a.Spent += min(count, beyondAnyNode/max(bytes, 1)) * bytes; a.Spent > a.granted {
		var err error
		if a.granted, err = a.Ask(a.Spent); err != nil {
			panic(overdraft{err})
		}
	}
}

// raise counts a new room if the last one is smaller than that.
func (a *Allowance) raise(room *int, bytes int) {
	if bytes > *room {
		a.charge(bytes, 1)
		*room = bytes
	}
}

// table has that many zeros.
func table[T any](a *Allowance, length int) []T {
	var entry T
	a.charge(length, int(unsafe.Sizeof(entry)))
	return make([]T, length)
}

// roomFor is an empty table with that capacity.
func roomFor[T any](a *Allowance, capacity int) []T { return table[T](a, capacity)[:0] }

// grown has room for that many more entries. It doubles, since append's smaller steps copy more.
func grown[T any](a *Allowance, entries []T, more int) []T {
	if more <= cap(entries)-len(entries) {
		return entries
	}
	return append(roomFor[T](a, 2*len(entries)+more), entries...)
}

func appended[T any](a *Allowance, entries []T, more ...T) []T {
	return append(grown(a, entries, len(more)), more...)
}

func bytesOf[T any](entries []T) int { return len(entries) * int(unsafe.Sizeof(entries[0])) }
