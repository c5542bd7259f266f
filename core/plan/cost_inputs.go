package plan

import (
	"iter"
	"math"
	"slices"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// What it costs to bring operands to the kernel.

func (s *Schedule) addInputs(l *load, side int, share float64) {
	t := &s.Tensors[side]
	// An operand is read once for each tile along the labels that it lacks.
	rowBytes := float64(t.DType.Bytes()) * share
	for label := range s.Free {
		if t.Has(label) {
			rowBytes *= float64(s.block(label))
		} else {
			rowBytes *= float64(s.tilesAlong(label))
		}
	}
	rows, panel, foreign, runs := l.rows, l.panel, s.foreignShare(t), s.runsPerByte(side, l.panel)
	if l.read += float64(rowBytes * l.rows); !s.moves(side) {
		l.addRuns(rowBytes*l.rows*secondsPerRunRead, runs)
		rows, panel, foreign = float64(s.straddle*ints.Bit(!t.Everywhere)), min(panel, tensor.Leaf), 1
		runs = s.runsPerByte(side, float64(s.straddle))
	}
	if rows == 0 {
		return
	}
	repeats := float64(max(s.Repeats(side), 1))
	needed, holders := rowBytes*rows/repeats, float64(t.Holders())
	sent := needed * float64(s.Members*s.Groups) / holders * (1 - 1/float64(s.Members*s.Groups))
	if holders > 1 {
		sent = needed * foreign * float64(s.Members*s.Groups) / holders
	}
	l.received, l.sent = l.received+float64(needed*foreign), l.sent+sent
	copied := float64((needed + sent/float64(s.sharers(side))) * s.unevenSupply(t))
	l.copied += copied
	l.addRuns(copied*secondsPerRunCopied, runs)
	panelBytes, tasks, sources := float64(min(panel, rows)*float64(s.width(side)*t.DType.Bytes())), l.tiles*math.Ceil(rows/panel)/repeats, s.sources(t, panel)
	l.addMessages(tasks*max(sources*foreign, 1), panelBytes/sources)

	// A holder's outbox has its rows of one panel for all the members that need different ones.
	outbox := panelBytes * float64(max(s.Members/s.sharers(side)-1, 1)) / s.cutParts(t, panel)
	l.buffers += float64(panelBytes*(1+float64(min(float64(s.Window), tasks)*foreign))) + float64(outbox*min(float64(s.Ahead), tasks))
}

// unevenSupply is how much longer copying takes because a tile meets only some of an operand's holders,
// for whom the others wait.
func (s *Schedule) unevenSupply(t *Tensor) float64 {
	for i := range t.Sides {
		side := &t.Sides[i]
		if cut, _ := s.Cut(side.Along, 0); side.Along < s.Free && cut == nil && s.Tile[side.Along] < side.Extent {
			return unevenSupplySlowdown
		}
	}
	return 1
}

// runsPerByte is how finely a tile with that many values of k is scattered over a rank's array, if that is
// in C's order and if it is in Fortran's.
func (s *Schedule) runsPerByte(of int, rows float64) [2]float64 {
	t := &s.Tensors[of]
	runs := func(axes iter.Seq2[int, int]) float64 {
		bytes := float64(t.DType.Bytes())
		for _, label := range axes {
			if label == Broadcast {
				continue
			}
			held := float64(s.ownSplit(of, label).Largest())
			indices := max(rows/float64(s.Inner(label)), 1)
			if label < s.Free {
				indices = float64(s.Tile[label])
			}
			if bytes *= min(indices, held); indices < held {
				break
			}
		}
		return (1 + partLineBytes/max(bytes, 1)) / max(bytes, 1)
	}
	return [2]float64{runs(slices.Backward(t.Labels)), runs(slices.All(t.Labels))}
}

// sharers is the number of a group's members that need the same elements of an operand.
func (g *Grid) sharers(side int) int {
	count := 1
	for _, cut := range g.Work.Sides {
		if !g.Tensors[side].Has(cut.Along) {
			count *= cut.Parts
		}
	}
	return count
}

// foreignShare is the share of what a rank needs of a tensor that other ranks hold.
func (g *Grid) foreignShare(t *Tensor) float64 {
	if t.Holders() < g.Members*g.Groups || t.Base != g.Work.Base && len(t.Sides) == 0 {
		return 1
	}
	own := 1.0
	for _, side := range t.Sides {
		parts := side.Parts
		if side.Along == g.Free && g.Groups > 1 && !g.InTurn && !side.Dealt() && side.Stride == 1 && len(t.Sides) == 1 {
			parts = max(parts/g.Groups, 1)
		} else if slices.ContainsFunc(g.Work.Sides, func(work tensor.Side) bool {
			return work.Along == side.Along && work.Stride == side.Stride && work.Parts == parts && work.Cycle() == side.Cycle()
		}) {
			parts = 1
		}
		own /= float64(parts)
	}
	return 1 - own
}

// cutParts is the number of ranks among which a tensor's elements for one panel are divided.
func (s *Schedule) cutParts(t *Tensor, panel float64) float64 {
	count := 1.0
	for _, side := range t.Sides {
		count *= s.partsMet(&side, panel, float64(side.Extent))
	}
	return count
}

// sources is about how many ranks hold some of one task's input.
func (s *Schedule) sources(t *Tensor, panel float64) float64 {
	count := 1.0
	for _, side := range t.Sides {
		indices := 0
		if side.Along < s.Free {
			indices = s.Tile[side.Along]
		}
		count *= s.partsMet(&side, panel, float64(indices))
	}
	return count
}

// partsMet is about how many parts of a side a panel meets or, on a free label, that many indices.
func (s *Schedule) partsMet(side *tensor.Side, panel, indices float64) float64 {
	if side.Along >= s.Free {
		indices = panel / float64(max(s.Inner(side.Along), 1))
	}
	piece := side.Cycle()
	if piece == 0 {
		piece = side.Largest()
	}
	return min(max(indices/float64(max(piece, 1)), 1), float64(side.Parts))
}
