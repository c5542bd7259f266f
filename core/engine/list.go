package engine

// list goes through one stage's steps, and can be rewound. It remembers a short list, which then costs a
// restarted run nothing to work out.
type list[T any] struct {
	steps  cursor[T]
	listed [4]T
	taken  int
	// short is set once all have been listed, and count is then their number.
	short bool
	count int
}

// cursor is one of the plan's lists.
type cursor[T any] interface {
	Rewind()
	Next() (T, bool)
}

// first rewinds the list, which may have no cursor, and is next.
func (l *list[T]) first(step *T) bool {
	if l.taken = 0; l.steps == nil {
		return false
	} else if !l.short {
		l.steps.Rewind()
	}
	return l.next(step)
}

// next sets the step in place, since returning one stalls the processor. Past the end it is zero.
func (l *list[T]) next(step *T) (ok bool) {
	if !l.short {
		if *step, ok = l.steps.Next(); !ok {
			l.short, l.count = l.taken <= len(l.listed), l.taken
		} else if l.taken < len(l.listed) {
			l.listed[l.taken] = *step
		}
	} else if ok = l.taken < l.count; ok {
		*step = l.listed[l.taken]
	} else {
		*step = *new(T)
	}
	l.taken++
	return ok
}
