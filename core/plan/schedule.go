package plan

import (
	"encoding/binary"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// Grid arranges the ranks that multiply. Its groups divide k and pass partial sums up the tree; the
// members of a group divide the output. One member per group gives "partials up the tree", and one
// group gives "inputs to the owners of output blocks".
type Grid struct {
	*Problem
	// Work divides free labels among the members of group 0. Everywhere, each rank does it all.
	Work    tensor.Spread
	Members int
	// Groups is their number and GroupStride the step in rank from one to the next.
	Groups, GroupStride int
	// InTurn deals the panels round the groups. Otherwise each group has one run of them, made of the
	// leaves that start in its home: a slab of homes, counted in units of homeRows.
	InTurn             bool
	homes              tensor.Split
	homeStep, homeRows int
	homeLabel          int
	// Relays leaves the rows of a leaf that straddles homes where they are, and moves its chains instead.
	Relays bool
	// Echoes is the number of groups, idle ones included, that are given each finished tile.
	Echoes int
	// Triangular skips the tiles and terms below the diagonal.
	Triangular bool

	// aligned says of each tensor that every member finds its own block of it at home.
	aligned [3]bool
	// Of the busiest group: its rows, those of them outside its home, those of other groups that its
	// relayed leaf waits for, and the partial sums on its path to the root.
	longestRun, straddle, lead, merges int
}

// Schedule is how all ranks run a problem.
type Schedule struct {
	*Grid
	// Tile is, for each free label, how much of its block a member sums at a time.
	Tile []int
	// Panel is the number of values of k that are moved and multiplied together.
	Panel int
	// Window is how many panels a rank can be receiving at once.
	// Ahead is how many panels it can have sent before the first of them is consumed.
	Window, Ahead int
	// Abreast is about how many shared leaves are under way at once, where homes recur.
	Abreast int
	// Fragment is the most float64 values of a partial sum in one message, and SumWindow how many such
	// messages a rank can be sending, and receiving, at once.
	Fragment, SumWindow int
	// Lean asks for the smallest workspaces.
	Lean bool
	// slab is the most indices in a slab of each operand that is fed along a summed label.
	slab [2]int
}

// Task is a panel of one tile, and the group that multiplies it.
type Task struct {
	Tile int
	tensor.Span
	Group int
	// Relayed says that it is a shared leaf, which is multiplied in legs.
	Relayed bool
}

// part is a member's part along one side of the work.
func (g *Grid) part(side, member int) int {
	for _, later := range g.Work.Sides[side+1:] {
		member /= later.Parts
	}
	return member % g.Work.Sides[side].Parts
}

// Rank is the rank of a group's member.
func (g *Grid) Rank(group, member int) int {
	rank := g.Work.Base + group*g.GroupStride
	for side := range g.Work.Sides {
		rank += g.Work.Sides[side].Offset(g.part(side, member))
	}
	return rank % g.Ranks
}

// Cut is the split that divides a label among the members, and a member's part. It is nil if every
// member has the whole label.
func (g *Grid) Cut(label, member int) (split *tensor.Split, part int) {
	for side := range g.Work.Sides {
		if g.Work.Sides[side].Along == label {
			return &g.Work.Sides[side].Split, g.part(side, member)
		}
	}
	return nil, 0
}

// block is the most indices of a label that a member has.
func (g *Grid) block(label int) int {
	if split, _ := g.Cut(label, 0); split != nil {
		return split.Largest()
	}
	return g.Labels[label].Extent
}

func (g *Grid) home(group int) int {
	if group >= g.Groups {
		return g.K
	}
	return min(g.homes.Start(group*g.homeStep)*g.homeRows, g.K)
}

// run is the values of k of a group that does not take turns, or of its first round.
func (g *Grid) run(group int) tensor.Span {
	if g.Groups == 1 {
		return tensor.Span{End: g.K}
	} else if g.Relays {
		return g.runIn(0, group)
	}
	edge := func(group int) int { return min(ints.RoundUp(g.home(group), tensor.Leaf), g.K) }
	return tensor.Span{First: edge(group), End: edge(group + 1)}
}

// homeOf is the group in whose home a value of k lies.
func (g *Grid) homeOf(k int) int { return min(g.homes.Owner(k/g.homeRows)/g.homeStep, g.Groups-1) }

// rootGroup is where the sums end.
func (s *Schedule) rootGroup() int {
	if s.K == 0 || s.recurs() {
		return 0
	}
	return s.TaskAt(0, 0).Group
}

// TaskAt is the task of a tile that holds a value of k.
func (s *Schedule) TaskAt(tile, k int) Task {
	index := k / s.Panel
	t := Task{Tile: tile, Span: tensor.Span{First: index * s.Panel, End: min((index+1)*s.Panel, s.K)}}
	switch {
	case s.Executor == Owner:
		t.Group = (s.Stream().Owner(k) + s.Shift) % s.Ranks
	case s.InTurn:
		t.Group = index % s.Groups
	case s.Relays:
		s.fitRelayed(&t, k)
	case s.Groups > 1:
		t.Group = s.homeOf(k / tensor.Leaf * tensor.Leaf)
		t.fit(k, s.run(t.Group), s.home(t.Group+1))
	}
	return t
}

// fit keeps the task that holds a value of k within its run. A last leaf that reaches past the end of
// the group's own rows is a panel to itself, so that the ones before it can be multiplied where they lie.
func (t *Task) fit(k int, run tensor.Span, own int) {
	t.First, t.End = max(t.First, run.First), min(t.End, run.End)
	if shared := own / tensor.Leaf * tensor.Leaf; own < run.End && k < shared {
		t.End = min(t.End, shared)
	} else if own < run.End {
		t.First = shared
	}
}

// Whole reports whether each tile is a single task that the kernel sums from start to end.
func (s *Schedule) Whole() bool {
	return !s.Streamed && !s.fedAlongSum && s.Groups == 1 && s.Panel >= s.K
}

// Piecemeal reports whether every product goes on from the sums of the one before it, or may have to.
func (p *Problem) Piecemeal() bool {
	return p.Streamed || p.fedAlongSum || p.Summation == tensor.Compensated
}

// Key tells the schedule from the problem's others.
func (s *Schedule) Key() (key []byte) {
	sizes := append([]int{
		s.Groups, s.GroupStride, s.homeStep, s.homeRows, ints.Bit(s.InTurn), ints.Bit(s.Relays), ints.Bit(s.Triangular), s.Work.Base, ints.Bit(s.Work.Everywhere),
		s.Panel, s.Window, s.Ahead, s.Abreast, s.Fragment, s.SumWindow, s.slab[Left], s.slab[Right],
	}, s.Tile...)
	for _, side := range s.Work.Sides {
		sizes = append(sizes, side.Along, side.Parts, side.Stride, side.Cycle(), side.Largest())
	}
	for _, size := range sizes {
		key = binary.AppendVarint(key, int64(size))
	}
	return key
}

func (g *Grid) movesAny() bool { return g.moves(Left) || g.moves(Right) }

// moves reports whether more of an operand than the leaves between homes may leave its holders.
func (g *Grid) moves(side int) bool {
	return side < g.Operands() && !g.aligned[side] && !g.Tensors[side].Everywhere
}
