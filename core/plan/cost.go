package plan

import (
	"math/bits"
	"slices"

	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// The cost model's machine. It is the same everywhere, since every rank must rank the candidates
// alike; only the ratios matter. Products are rounded before they are added, for the same reason.
const (
	termsPerSecond      = 50e9 // real multiply-adds
	compensatedSlowdown = 3.5
	leanSlowdown        = 1.25
	copyBytesPerSecond  = 25e9
	linkBytesPerSecond  = 8e9 // with the checksums
	// More ranks than this span nodes, and share each node's network port.
	ranksPerNode, networkSlowdown = 32, 4
	touchBytesPerSecond           = 10e9
	secondsPerMessage             = 3e-6
	secondsPerTask                = 8e-6
	secondsPerRowsTask            = 30e-6 // with the caches refilled after its provider
	// Buffers beyond this are mapped afresh for each call.
	warmBytes, secondsPerMapping = 4 << 20, 300e-6
	secondsPerValueGiven         = 10e-9 // a provider that computes its rows
)

// load is the most that one rank does.
type load struct {
	rows, panel, tiles     float64
	extraTasks             float64 // of a tile, beside one for each panel
	copied, sent, received float64 // bytes
	messages               float64
	buffers                float64 // bytes
	offered                float64 // those of them that a provider may leave untouched
}

// estimate gives the time of the busiest rank, and about how large its buffers are.
func (s *Schedule) estimate() (seconds float64, bytes int) {
	l := load{rows: float64(s.longestRun), tiles: float64(s.Tiles())}
	merges := float64(s.merges)
	if s.Recurs {
		rounds := s.K / s.round()
		l.rows, merges = float64(rounds*s.homes.Largest()*s.homeRows), float64(rounds*(s.Groups-1)*s.runSubtrees()/2)
		l.extraTasks = float64(2 * rounds)
	} else if s.InTurn {
		turns := ints.CeilDiv(s.K, s.Panel*s.Groups)
		l.rows, merges = float64(min(turns*s.Panel, s.K)), float64(turns*bits.Len(uint(s.Groups-1)))
	}
	l.panel = max(min(float64(s.Panel), l.rows), 1)
	block, share := float64(s.DType().Lanes()), s.triangleShare()
	for label := range s.Free {
		block *= float64(s.block(label))
	}
	arithmetic := block * l.rows * float64(s.Tensors[Left].DType.Lanes()*ints.Bit(!s.Copies)) / termsPerSecond
	if s.Summation == tensor.Compensated {
		arithmetic *= compensatedSlowdown
	}
	if s.Lean {
		arithmetic *= leanSlowdown
	}
	if s.Triangular {
		arithmetic /= 2 * 0.9
	}
	for side := range s.Operands() {
		s.addInputs(&l, side, share-s.diagonalShare(side))
	}
	s.addSums(&l, 8*block*share, merges)
	providing := s.providing(l.rows) + s.addSlabs(&l)

	// With one slot nothing overlaps, and with two every hiccup stalls the peer.
	moving := max(l.sent, l.received)/linkBytesPerSecond + float64(l.messages*secondsPerMessage)
	if s.Ranks > ranksPerNode {
		moving *= networkSlowdown
	} else if !s.Streamed { // within a node it is copying, which slows down as the buffers leave the caches
		moving *= 1 + min(l.buffers/(8*warmBytes), 0.5)
	}
	waiting := moving * (1 + 1/float64(s.Window*s.Window))
	if s.Lean {
		l.copied *= 2 // it packs small blocks and follows no long streams
	}
	if s.Relays { // a leaf's groups take turns, but for what they have of whole leaves or other tiles
		stages := min(max(float64(tensor.Leaf)/float64(max(s.longestRun, 1))-0.5, 0), float64(s.Groups-1))
		arithmetic, l.copied = arithmetic*(1+stages/l.tiles), l.copied*(1+stages/l.tiles)
	}
	tasks := l.tiles * (l.rows/l.panel + 1 + l.extraTasks) * [...]float64{secondsPerTask, secondsPerRowsTask}[ints.Bit(s.Streamed)]
	touching := max(l.buffers-frugalBytes, l.buffers/8) / touchBytesPerSecond
	if own := l.buffers - l.offered; own > warmBytes && !s.Streamed {
		touching = max(touching, secondsPerMapping+own/touchBytesPerSecond)
	}
	seconds = float64(arithmetic) + providing + float64(waiting) + float64(tasks) + l.copied/copyBytesPerSecond + touching
	return seconds, int(min(l.buffers, 1<<62))
}

// triangleShare is the share of the tiles that is not below the diagonal.
func (s *Schedule) triangleShare() float64 {
	side := 1.0
	for label, l := range s.Labels[:s.Free] {
		if s.Triangular && l.Role == kernel.Row {
			side *= float64(ints.CeilDiv(l.Extent, s.Tile[label]))
		}
	}
	return (side + 1) / (2 * side)
}

// diagonalShare is the share of all tiles that do not need an operand, being on the diagonal.
func (s *Schedule) diagonalShare(side int) float64 {
	return (2*s.triangleShare() - 1) * float64(ints.Bit(s.Triangular && side == Right))
}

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
	l.copied += float64(rowBytes * l.rows)
	rows, panel, foreign := l.rows, l.panel, s.foreignShare(t)
	if !s.moves(side) {
		rows, panel, foreign = float64(s.straddle*ints.Bit(!t.Everywhere)), min(panel, tensor.Leaf), 1
	}
	if rows == 0 {
		return
	}
	needed, holders := float64(rowBytes*rows), float64(t.Holders())
	sent := needed * float64(s.Members*s.Groups) / holders * (1 - 1/float64(s.Members*s.Groups))
	if holders > 1 {
		sent = needed * foreign * float64(s.Members*s.Groups) / holders
	}
	l.received, l.sent, l.copied = l.received+float64(needed*foreign), l.sent+sent, l.copied+float64((needed+sent/float64(s.sharers(side)))*s.lineWaste(t, panel))
	l.messages += float64(l.tiles * (rows/panel + 1) * s.sources(t, panel))

	panelBytes := float64(panel * float64(s.width(side)*t.DType.Bytes()))
	// A holder's outbox has its rows of one panel for all the members that need different ones.
	outbox := panelBytes * float64(s.Members/s.sharers(side)) / s.cutParts(t, panel)
	l.buffers += float64(panelBytes*float64(s.Window+1)) + float64(outbox*min(float64(s.Ahead), l.tiles*(rows/panel+1)))
}

// lineWaste is how often each cache line of a row-major operand is fetched to fill panels. If its last
// axis is an outer summed label, a shallow panel uses little of a line.
func (s *Schedule) lineWaste(t *Tensor, panel float64) float64 {
	const lineElements, missPenalty = 8, 2
	if last := t.Labels[max(len(t.Labels)-1, 0):]; len(last) == 1 && last[0] >= s.Free && last[0] < len(s.Labels)-1 {
		return 1 + missPenalty*lineElements/max(panel/float64(s.Inner(last[0])), 1)
	}
	return 1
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

func (s *Schedule) addSums(l *load, blockBytes, merges float64) {
	out, tileBytes := &s.Tensors[Out], float64(s.width(Out)*s.DType().Bytes())
	sent, received := 0.0, merges
	switch members := float64(s.Members); {
	case s.aligned[Out]:
	case out.Everywhere:
		sent = float64(bits.Len(uint(s.Echoes-1))) + members - 1 + float64(s.bystanders())
	case out.Holders() == 1:
		received += members - float64(ints.Bit(out.Base == s.Rank(s.TaskAt(0, 0).Group, 0)))
	default:
		sent = 1
	}
	// Sums move after the arithmetic, and one step after another.
	moved := float64((sent + received) * blockBytes)
	l.sent, l.received, l.copied = l.sent+moved, l.received+moved, l.copied+moved+blockBytes
	l.messages += float64((sent + received) * (l.tiles + blockBytes/float64(8*s.Fragment)))

	height := max(bits.Len(uint(l.rows/tensor.Leaf))-1, 1) + ints.Bit(s.Groups > 1)*s.merges/2
	if s.Whole() {
		height = ints.Bit(!s.aligned[Out])
	} else if s.Summation == tensor.Compensated {
		height = 2
	}
	l.copied += float64(blockBytes * float64(min(height, 2))) // sums that are stacked are copied out later
	l.buffers += float64(float64(height)*tileBytes) + float64(float64(2*s.Window)*min(tileBytes, float64(8*s.Fragment), moved))
}

// providing is the time that the providers take, given that some of them may wait for others.
func (s *Schedule) providing(rows float64) float64 {
	if !s.Streamed {
		return 0
	}
	provided := float64(s.Stream().Largest())
	if !s.Stream().Dealt() {
		provided = max(provided, rows-float64((s.Members-1)*s.Ahead*s.Panel+s.Panel))
	}
	return float64(provided * float64((s.Labels[0].Extent+s.Labels[1].Extent)*s.DType().Lanes()) * secondsPerValueGiven)
}
