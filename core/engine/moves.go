package engine

import "vqtc/core/plan"

// moves is a list of moves that can be rewound. It remembers a short one, which then costs a
// restarted run nothing to work out.
type moves struct {
	all, rest plan.Moves
	listed    [4]plan.Move
	taken     int
	// short is set once all have been listed, and count is then their number.
	short bool
	count int
}

func (m *moves) rewind() {
	if m.taken = 0; !m.short {
		m.rest = m.all
	}
}

// Next returns the next move.
func (m *moves) Next() (move plan.Move, ok bool) {
	if m.short {
		if ok = m.taken < m.count; ok {
			move = m.listed[m.taken]
		}
	} else if move, ok = m.rest.Next(); !ok {
		m.short, m.count = m.taken <= len(m.listed), m.taken
	} else if m.taken < len(m.listed) {
		m.listed[m.taken] = move
	}
	m.taken++
	return move, ok
}
