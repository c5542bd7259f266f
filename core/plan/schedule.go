package plan

import (
	"encoding/binary"
	"fmt"

	"vqtc/core/tensor"
)

// Schedule is how all ranks run a problem.
//
// The ranks form a grid. Its groups divide the rows and pass partial sums up the tree; the members
// of a group divide the output and all receive the group's rows. One member per group gives
// "partials up the tree", and one group gives "rows to the owners of output blocks".
type Schedule struct {
	*Problem
	Groups       int
	Down, Across int // blocks of the output

	// Panel is the number of rows that are moved and multiplied together.
	Panel int
	// Window is how many panels, or fragments of a partial sum, a rank can be receiving at once.
	// Ahead is how many panels it can have provided before the first of them is consumed.
	Window, Ahead int
	// Fragment is the most float64 values of a partial sum in one message.
	Fragment int
	// Lean asks for the smallest workspaces.
	Lean bool
}

// Panel is a range of rows and the group that multiplies it.
type Panel struct {
	tensor.Span
	Group int
}

// Members is the number of ranks in a group.
func (s *Schedule) Members() int { return s.Down * s.Across }

// dealt reports whether panels go to the groups in turn rather than in one run each.
func (s *Schedule) dealt() bool { return s.Placement.Dealt() && s.Groups > 1 }

// rotation puts the output's owner first wherever rows do not have to stay near their owners.
func (s *Schedule) rotation() int {
	if s.Executor == Auto && (s.Groups == 1 || s.dealt()) {
		return s.OutputOwner
	}
	return 0
}

// Rank is the rank of a group's member.
func (s *Schedule) Rank(group, member int) int {
	return (group*s.Members() + member + s.rotation()) % s.Ranks
}

// Block is the part of the output that a member of each group sums.
func (s *Schedule) Block(member int) (rows, columns tensor.Span) {
	return slice(s.Left, s.Down, member/s.Across), slice(s.Right, s.Across, member%s.Across)
}

// slice cuts at multiples of a vector where that leaves no part empty.
func slice(extent, parts, index int) tensor.Span {
	unit := 8
	if extent < 4*unit*parts {
		unit = 1
	}
	units := tensor.EvenSplit((extent+unit-1)/unit, parts)
	return tensor.Span{First: units.Start(index) * unit, End: min(units.Start(index+1)*unit, extent)}
}

// run is the rows of a group that does not take turns: the leaves that start on its own ranks.
func (s *Schedule) run(group int) tensor.Span {
	edge := func(group int) int {
		if group == s.Groups {
			return s.Rows
		}
		return min(tensor.Leaves(s.Placement.Start(group*s.Members()))*tensor.Leaf, s.Rows)
	}
	return tensor.Span{First: edge(group), End: edge(group + 1)}
}

// PanelAt is the panel that holds a row.
func (s *Schedule) PanelAt(row int) Panel {
	index := row / s.Panel
	p := Panel{Span: tensor.Span{First: index * s.Panel, End: min((index+1)*s.Panel, s.Rows)}}
	switch {
	case s.Executor == Owner:
		p.Group = (s.Placement.Owner(row) + s.ExecutorShift) % s.Ranks
	case s.dealt():
		p.Group = index % s.Groups
	case s.Groups > 1:
		p.Group = min(s.Placement.Owner(row/tensor.Leaf*tensor.Leaf)/s.Members(), s.Groups-1)
		run := s.run(p.Group)
		p.First, p.End = max(p.First, run.First), min(p.End, run.End)
		// A last leaf that needs rows of the next group is a panel to itself, so that the ones
		// before it can be multiplied where the provider has them.
		if own := s.Placement.Start((p.Group + 1) * s.Members()); own < run.End {
			if shared := own / tensor.Leaf * tensor.Leaf; row < shared {
				p.End = min(p.End, shared)
			} else {
				p.First = max(p.First, shared)
			}
		}
	}
	return p
}

func (s *Schedule) String() string {
	var route string
	switch blocks := fmt.Sprintf("%dx%d output blocks", s.Down, s.Across); {
	case s.Executor == Owner:
		return "one wire v1 packet per row"
	case s.Groups == 1 && s.Members() == 1:
		route = "rows to the output's owner"
	case s.Groups == 1:
		route = "rows to the owners of " + blocks
	case s.Members() == 1:
		route = fmt.Sprintf("partials up the tree from %d ranks", s.Groups)
	default:
		route = fmt.Sprintf("partials up the tree from %d groups of %s", s.Groups, blocks)
	}
	return fmt.Sprintf("%s; panels of %d rows, window %d", route, s.Panel, s.Window)
}

// Key tells the schedule from the problem's others.
func (s *Schedule) Key() (key []byte) {
	for _, size := range [...]int{s.Groups, s.Down, s.Across, s.Panel, s.Window, s.Ahead, s.Fragment} {
		key = binary.AppendVarint(key, int64(size))
	}
	return key
}
