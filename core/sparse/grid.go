package sparse

import (
	"slices"

	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// Limits are the sizes by which work is divided. None of them changes a value. They are variables so
// that tests can make small problems take the routes of large ones.
var Limits = struct {
	// Side bounds the rows and the columns of a cell, Area the elements of a piece, and Run those
	// of a cell that is not a matrix product.
	Side, Area, Run int
	// A sum that leaves a thread fewer cells than ThreadCells is divided, into subtrees that have at
	// least SubtreeBytes of its operands.
	ThreadCells, SubtreeBytes int
	// PauseTerms is the multiply-adds between two pauses of the calling thread: some tens of microseconds.
	PauseTerms int
	// SlackFlops is the work by which a rank may exceed its share before that is worth mending.
	SlackFlops float64
	// MessageBytes is the payload at which a message is full, and BatchBytes is what a rank fetches
	// for one batch of cells. GroupBytes of each operand are used together, to stay in the caches.
	MessageBytes, BatchBytes, WindowBytes, GroupBytes int
}{
	Side: 256, Area: 1 << 16, Run: 1 << 14, ThreadCells: 8, SubtreeBytes: 256 << 10, PauseTerms: 1 << 21, SlackFlops: 1 << 22,
	MessageBytes: 512 << 10, BatchBytes: 2 << 20, WindowBytes: 64 << 20, GroupBytes: 16 << 20,
}

// grid is a problem with each label cut into cells.
type grid struct {
	*problem
	cuts   [][]int // by label: where each cell starts, then the extent
	frames [3]frame
	// counts has the number of cells of each role.
	counts [summed + 1]int
}

func newGrid(p *problem, cuts [][]int) *grid {
	g := &grid{problem: p, cuts: cuts, counts: [...]int{1, 1, 1, 1}}
	for l := range p.labels {
		g.counts[p.labels[l].role] *= max(len(cuts[l])-1, 1)
	}
	roles := [...][]kernel.Role{{kernel.Batch, kernel.Row, summed}, {kernel.Batch, kernel.Column, summed}, {kernel.Batch, kernel.Row, kernel.Column}}
	for of := range g.frames {
		if p.terms[of].Tensor != nil {
			g.frames[of] = newFrame(g, of, p.having(roles[of]...))
		}
	}
	return g
}

// A strip is the pieces of an operand that differ only in k. stripsOf names the two that an output
// cell needs.
func (g *grid) stripsOf(key int) [2]int {
	rows, columns := g.counts[kernel.Row], g.counts[kernel.Column]
	return [2]int{key / columns, key/columns/rows*columns + key%columns}
}

// tableRoom is the length of one table for each label, as long as the label's cells get.
func (g *grid) tableRoom() (entries int) {
	s, listed := sizer{g.problem, g.cuts}, false
	for l := range g.labels {
		entries += s.longest(l)
		g.eachAxis(l, []int{left, right, out}, func(_ *term, d *Domain) { listed = listed || d.Coordinates != nil })
	}
	return entries * ints.Bit(listed || g.scattered)
}

// nest is how the labels of a cell become a patch.
type nest struct {
	loops, rows, columns, sums []int
	lanewise                   bool
}

// sizer cuts labels into cells whose pieces fit the caches and the messages.
type sizer struct {
	*problem
	cuts [][]int
}

// maxCells bounds the cuts that the limits call for along one label.
const maxCells = 1 << 22

// fineCuts has every cut of every term, and as many more as keep a cell's rows and columns within
// those bounds.
func (p *problem) fineCuts(sides [2]int) ([][]int, nest) {
	s := sizer{p, make([][]int, len(p.labels))}
	for l, this := range p.labels {
		s.cuts[l] = p.joined([]int{0, this.extent}, nil)
		p.eachAxis(l, []int{left, right, out}, func(_ *term, d *Domain) { s.cuts[l] = p.joined(s.cuts[l], d.starts) })
	}
	n := nest{loops: p.having(kernel.Batch), rows: p.having(kernel.Row), columns: p.having(kernel.Column), sums: p.having(summed)}
	if p.span > 0 {
		s.fit([]int{0}, 1) // a cell for each subtree
	}
	wide := func(labels ...[]int) bool {
		return slices.ContainsFunc(slices.Concat(labels...), func(l int) bool { return s.longest(l) > 1 })
	}
	// Without a matrix product in a cell, only its batch is left to vectorise.
	n.lanewise = !p.alone() && !p.scattered && wide(n.loops) && (p.k == 1 || !wide(n.rows, n.columns))
	if n.lanewise || p.alone() {
		n.loops, n.rows, n.columns = nil, nil, nil
		for _, name := range p.terms[out].names {
			n.columns = append(n.columns, p.labelOf(name))
		}
		if p.k == 1 {
			sides[right] = Limits.Run
		}
	} else if len(n.sums) == 1 && !p.irregular() {
		s.loopOverOuterColumns(&n)
	}
	rows, columns := s.fit(n.rows, sides[left]), s.fit(n.columns, sides[right])
	depth := s.fit(n.sums, max(Limits.Area/max(rows, columns), 1))
	s.fit(n.loops, max(Limits.Area/max(rows*columns, rows*depth, columns*depth), 1))
	return s.cuts, n
}

// loopOverOuterColumns takes the columns that lie outside a row in the output as loops, if the others
// fill a few vectors. Each patch can then be read and written where it lies.
func (s *sizer) loopOverOuterColumns(n *nest) {
	place := func(l int) int { return slices.Index(s.terms[out].names, s.labels[l].name) }
	inner := slices.IndexFunc(n.columns, func(l int) bool { return len(n.rows) > 0 && place(l) > place(n.rows[len(n.rows)-1]) })
	if inner <= 0 {
		return
	}
	if last := n.columns[len(n.columns)-1]; s.labels[last].extent >= Limits.Side/16*(len(s.cuts[last])-1) {
		n.loops, n.columns = append(n.loops, n.columns[:inner]...), n.columns[inner:]
	}
}

// longest is the most coordinates that a term has in a cell of the label. An operand that is
// everywhere does not count, since it is never sent and is read only where the others reach.
func (s *sizer) longest(l int) int {
	cell, list := 1, 0
	for i := 1; i < len(s.cuts[l]); i++ {
		cell = max(cell, s.cuts[l][i]-s.cuts[l][i-1])
	}
	s.eachAxis(l, []int{left, right, out}, func(t *term, d *Domain) {
		if !t.everywhere || t == &s.terms[out] {
			list = max(list, d.longest, 1)
		}
	})
	if list == 0 {
		return cell
	}
	return min(cell, list)
}

// fit cuts some labels, the inner ones least, until a cell has at most that many elements along
// them. It returns the most that one has.
func (s *sizer) fit(labels []int, most int) (elements int) {
	elements = 1
	for _, l := range slices.Backward(labels) {
		if length := max(most/elements, 1, s.labels[l].extent/maxCells); s.longest(l) > length {
			cuts := []int{0}
			for i := 1; i < len(s.cuts[l]); i++ {
				first, size, unit := s.cuts[l][i-1], s.cuts[l][i]-s.cuts[l][i-1], 1
				if length >= 64 {
					unit = 8 // whole vectors
				}
				parts := tensor.RoundSplit(size, ints.CeilDiv(size, length/unit*unit), unit)
				for part := range parts.Parts {
					cuts = appended(s.allowance, cuts, first+parts.Start(part+1))
				}
			}
			s.cuts[l] = cuts
		}
		elements *= s.longest(l)
	}
	return elements
}
