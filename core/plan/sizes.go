package plan

import (
	"math/bits"

	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// leanBatch is how many rows a lean schedule takes from the provider at once, to cut them up.
const leanBatch = 32

// Sizes are the counts from which a rank's census follows.
type Sizes struct {
	// BatchRows is the most rows that the provider is asked for.
	BatchRows int
	// SlabBytes is the room for a slab of every feed.
	SlabBytes int
	// A slot holds all messages of one task. Receivers and Sources bound their number.
	OutboxSlots, OutboxBytes, Receivers int
	InboxSlots, InboxBytes, Sources     int
	// PanelBytes is the room in which each operand's pieces are put together.
	PanelBytes [2]int

	// Batons is the number of legs for whose chains there is room.
	Batons int

	SendSlots, ReceiveSlots int
	// Moves is the most that are listed at once.
	Moves int
	// Height is that of the stack, and TileValues the size of each of its entries.
	Height, TileValues int
	Shape              kernel.Shape
}

// Sizes bounds what the rank holds at once, without going through its steps.
func (p *Part) Sizes() Sizes {
	var z Sizes
	task, works := p.FirstTask()
	_, echoes := p.echoPlace()
	for side := range p.Operands() {
		// A tile's panels are cut at each run's end, and before a leaf that straddles. Each run has a task.
		panels := ints.CeilDiv(p.K, p.Panel) + ints.Bit(p.straddle > 0)*(p.Groups-1)
		supplied := panels + p.Groups - 1 - ints.Bit(works && p.Members == 1 && !p.Forwards(side))
		p.sizeOutbox(&z, side, min(p.tiles, p.Ahead)*min(max(supplied, 1), p.Ahead))
		if works && !p.Relays {
			p.sizeInbox(&z, side, task, min(p.tiles, p.Ahead)*min(panels, p.Ahead))
		}
	}
	if p.Streamed {
		p.sizeBatch(&z, works)
	}

	if works || echoes && p.tiles > 0 {
		p.sizeStack(&z, task, works)
		stays := p.Delivers() && p.Echoes <= 1 && (p.aligned[Out] || p.Tensors[Out].Holders() == 1 && p.Tensors[Out].Base == p.Me && !p.Tensors[Out].Everywhere)
		if !stays {
			z.SendSlots = p.SumWindow
		} else if p.Whole() && (!p.Triangular && p.evenlyStrided(Out) || p.Tiles() == 1 && p.Members == 1) {
			z.Height = 0 // the kernel writes to the output itself
		}
	}
	if p.Relays && p.Group < p.Groups && p.nextTile(0) < p.tiles {
		p.sizeRelay(&z)
	}
	if p.feeds != nil {
		p.sizeSlabs(&z, task, works)
	}
	merges := p.recurs() && p.Delivers() || works && p.Executor == Auto && p.reach(p.Run(task)) > p.Run(task).End
	if merges || echoes && !p.Delivers() || p.collects() || p.Executor == Owner && p.Tensors[Out].Holds(p.Me) {
		z.ReceiveSlots = p.SumWindow
	}
	z.Moves = bits.Len(uint(p.Tree))*ints.Bit(p.Groups > 1 && p.Executor == Auto) + 4 + max(p.Members*ints.Bit(p.collects()), p.Tensors[Out].Holders()*ints.Bit(!p.aligned[Out]))
	if p.recurs() {
		z.Moves += p.runSubtrees()
	}
	if p.Tensors[Out].Everywhere {
		z.Moves += p.Members + p.bystanders()
	}
	return z
}

// tileWidth is the most elements of a tensor that one of this member's tiles has for each k.
func (p *Part) tileWidth(of int) int {
	width := 1
	for label := range p.Free {
		if p.Tensors[of].Has(label) {
			width *= p.Positions(label, p.Member, 0).Len()
		}
	}
	return width
}

// mostRows bounds how many values of k in one panel this rank holds of an operand.
func (p *Part) mostRows(side int) int {
	panel := p.Panel
	if !p.Streamed {
		panel = min(panel, p.longestRun)
	}
	rows := min(panel, p.Rows(p.Own[side]))
	for _, cut := range p.Tensors[side].Sides {
		if cut.Along >= p.Free { // the holding repeats with each round of blocks or of the label
			inner, period, share := p.Inner(cut.Along), cut.Extent, p.Own[side].Labels[cut.Along].Count()
			if cut.Dealt() && cut.Along == p.Free {
				period, share = cut.Cycle()*cut.Parts, cut.Cycle()
			}
			rows = min(rows, ints.CeilDiv(ints.CeilDiv(panel, inner), max(period, 1))*share*inner)
		}
	}
	return rows
}

// straddling bounds the rows of an aligned operand that lie in a leaf which is not all this rank's,
// and counts such leaves.
func (p *Part) straddling(side int) (rows, leaves int) {
	first, end := p.home(p.Group), p.home(p.Group+1)
	head, tail := min(end-first, (tensor.Leaf-first%tensor.Leaf)%tensor.Leaf), end%tensor.Leaf*ints.Bit(end < p.K && p.Streamed)
	if p.Groups == 1 || p.Own[side].K.Len() == 0 {
		return 0, 0
	}
	return max(head, min(tail, end-first)), ints.Bit(head > 0) + ints.Bit(tail > 0)
}

func (p *Part) sizeOutbox(z *Sizes, side, tasks int) {
	if !p.supplies(side) || p.Executor == Owner && p.Shift == 0 {
		return
	}
	rows, width, distinct, receivers := p.mostRows(side), 1, 1, 1
	if p.aligned[side] {
		var leaves int
		rows, leaves = p.straddling(side)
		tasks = min(tasks, leaves*min(p.tiles, p.Ahead))
	}
	for label := range p.Free {
		own, parts := p.Own[side].Labels[label], 1
		if split, _ := p.Cut(label, 0); split != nil && !p.aligned[side] {
			if parts = split.Parts; !split.Dealt() && own.Len() > 0 {
				parts = split.Owner(own.End-1) - split.Owner(own.First) + 1
			}
		}
		if receivers *= parts; p.Tensors[side].Has(label) {
			if parts > 1 && parts == p.Ranks && !p.Forwards(side) { // one of them is this rank
				parts--
			}
			width, distinct = width*min(own.Count(), parts*p.Tile[label]), distinct*parts
		}
	}
	if rows > 0 {
		z.OutboxSlots, z.Receivers = max(z.OutboxSlots, min(tasks, p.Ahead)), z.Receivers+receivers
		z.OutboxBytes += rows*width*p.Tensors[side].DType.Bytes() + distinct*p.MessageBytes(1)
	}
}

func (p *Part) sizeInbox(z *Sizes, side int, first Task, tasks int) {
	t, run := &p.Tensors[side], p.Run(first)
	rows, sources := min(p.Panel, run.Len()), t.Holders()
	rowBytes, foreign := p.tileWidth(side)*t.DType.Bytes(), rows
	if p.Locate(p.region, p.Member, first.Tile); t.Everywhere || p.aligned[side] {
		p.region.K = tensor.Span{First: run.First, End: max(min(run.End, p.home(p.Group+1)), run.First)}
		if t.Everywhere || p.InTurn {
			p.region.K = run
		}
		if foreign = run.Len() - p.region.K.Len(); p.evenlyStrided(side) {
			rows = min(rows, tensor.Leaf) * ints.Bit(foreign > 0)
		}
		sources, tasks = min(sources, foreign+1), min(tasks, p.tiles)
	} else if p.Executor == Owner {
		foreign = ints.Bit(p.Shift != 0)
	} else if p.Streamed {
		own := p.Stream().Count(p.Me)
		if foreign = min(rows, p.K-own); p.Stream().Dealt() && own > 0 {
			foreign = min(foreign, rows-rows/sources)
		}
		sources = min(sources, rows)
	} else if cut := t.Sides; len(cut) == 1 && cut[0].Along >= p.Free && !p.Forwards(side) { // each round has all of this rank's slab
		round := cut[0].Extent * p.Inner(cut[0].Along)
		foreign -= rows / round * (p.Rows(p.Own[side]) / (p.K / round))
	}
	if !p.Streamed {
		z.PanelBytes[side] = rows * rowBytes
	}
	if foreign > 0 || p.Streamed && p.Members > 1 {
		z.InboxSlots, z.Sources = max(z.InboxSlots, min(tasks, p.Window)), z.Sources+sources
		z.InboxBytes += foreign*rowBytes + sources*p.MessageBytes(1)
	}
}

// sizeRelay makes room for the legs, and for the rank's own rows where they cannot be read in place.
func (p *Part) sizeRelay(z *Sizes) {
	home := p.homeIn(0, p.Group).Len()
	z.Batons, z.Shape = p.lanes()*min(p.Window, p.tiles*p.rounds()), p.tileShape(min(p.Panel, home), true)
	for side := range z.PanelBytes {
		z.PanelBytes[side] = z.Shape.Depth * p.tileWidth(side) * p.Tensors[side].DType.Bytes() * ints.Bit(!p.evenlyStrided(side))
	}
}

// evenlyStrided reports whether every tile of a tensor that this rank holds can be used in place.
func (p *Part) evenlyStrided(side int) bool {
	for axis, label := range p.Tensors[side].Labels {
		if label == Broadcast || label >= p.Free {
			continue
		}
		work, _ := p.Cut(label, 0)
		if own, _ := p.AxisCut(side, axis); work != nil && work.Dealt() && (own == nil || !own.Dealt()) && work.Cycle()%p.Tile[label] != 0 {
			return false
		}
	}
	return true
}

// sizeBatch makes room for rows that are cut up among the members, or multiplied where they are.
func (p *Part) sizeBatch(z *Sizes, works bool) {
	switch z.BatchRows = p.mostRows(Left); {
	case p.Members == 1 && (p.Stream().Dealt() || !works):
		z.BatchRows = min(z.BatchRows, ints.Bit(works)) // only a panel of one row can be all this rank's
	case p.Members > 1 && p.Lean:
		z.BatchRows = min(z.BatchRows, leanBatch)
	}
}

// shapeOf is that of the products of a tile.
func (p *Problem) shapeOf(tile []int, depth int, whole bool) kernel.Shape {
	sides := [...]int{1, p.Tensors[Left].DType.Lanes(), p.DType().Lanes()}
	for label, extent := range tile {
		sides[p.Labels[label].Role] *= extent
	}
	return kernel.Shape{Batch: sides[kernel.Batch], Rows: sides[kernel.Row], Columns: sides[kernel.Column], Depth: depth, Whole: whole}
}

// tileShape is that of the products of this member's largest tile.
func (p *Part) tileShape(depth int, whole bool) kernel.Shape {
	tile := make([]int, p.Free)
	for label := range tile {
		tile[label] = p.Positions(label, p.Member, 0).Len()
	}
	return p.shapeOf(tile, depth, whole)
}

func (p *Part) sizeStack(z *Sizes, first Task, works bool) {
	leaves := int(p.Tree)
	if z.TileValues, z.Height = p.tileWidth(Out)*p.DType().Lanes(), 1; p.recurs() && p.Delivers() {
		z.Height = p.Tree.Depth(0, leaves)
		return
	} else if !works {
		return
	}
	run := p.Run(first)
	switch z.Shape = p.tileShape(min(p.Panel, run.Len()), p.Whole() || !p.Piecemeal()); {
	case p.Whole():
	case p.Summation == tensor.Compensated:
		z.Height = 2
	case p.recurs():
		z.Height = p.runSubtrees()
	case p.Delivers() && p.InTurn:
		// Each round of panels is a subtree, and the rank's own panel comes on top of those.
		rounds := tensor.Tree(ints.CeilDiv(p.K, p.Panel*p.Groups))
		z.Height = min(p.Tree.Depth(0, leaves), rounds.Depth(0, int(rounds))+p.Tree.Depth(0, min(p.Panel/tensor.Leaf, leaves)))
	default:
		z.Height = p.Tree.Depth(run.First/tensor.Leaf, tensor.Leaves(run.End))
	}
}
