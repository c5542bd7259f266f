package plan

import (
	"math"
	"math/bits"
	"slices"

	"vqtc/core/budget"
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// Sizes, costs and counts for schedules whose operands come in slabs.

const (
	leanSlabBytes = 64 << 10
	// cachedSlabBytes is the most that stays in the cache between being made and being multiplied.
	cachedSlabBytes        = 16 << 20
	providedBytesPerSecond = 4e9
	// A slab restarts the threads and their streams of reads. The host's also calls a provider.
	secondsPerSlab, secondsPerRequest = 30e-6, 150e-6
)

// Forwards reports whether an operand's slabs are read only to be sent, to their own rank as well.
func (g *Grid) Forwards(side int) bool {
	return g.Streamed || g.Tensors[side].Feed != nil && g.moves(side)
}

// Carries reports whether a sum can stop anywhere in k and go on later. A complex leaf cannot, since
// its four chains have no room in the sums.
func (p *Problem) Carries() bool {
	return p.Summation == tensor.Compensated || p.Tensors[Left].DType == tensor.Float64
}

// ownSplit is how an operand is split along a label, which may be into one part.
func (p *Problem) ownSplit(side, label int) *tensor.Split {
	for i := range p.Tensors[side].Sides {
		if own := &p.Tensors[side].Sides[i]; own.Along == label {
			return &own.Split
		}
	}
	return new(tensor.EvenSplit(p.Labels[label].Extent, 1))
}

// feedable reports whether every task finds its part of a fed operand in one slab, or in slabs that
// come in order.
func (g *Grid) feedable() bool {
	for side := range g.Operands() {
		label := g.FeedLabel(side)
		if label == Broadcast {
			continue
		}
		work, _ := g.Cut(label, 0)
		once, inRuns := g.Tensors[side].Feed.Once, g.Groups > 1 && !g.InTurn
		scattered := work != nil && (work.Dealt() || g.ownSplit(side, label).Dealt())
		// Groups with runs of their own are supplied side by side, and one that relays starts at its end.
		if label < g.Free && (g.Relays || !g.aligned[side] && (once || scattered)) || inRuns && g.moves(side) || once && (g.Relays || inRuns && g.moves(1-side)) {
			return false
		}
	}
	return true
}

// Capacity is the most indices in a slab of an operand.
func (s *Schedule) Capacity(side int) int {
	switch label := s.FeedLabel(side); {
	case label == Broadcast:
		return 1
	case label < s.Free:
		return min(s.Tile[label], max(s.ownSplit(side, label).Largest(), 1))
	}
	return s.slab[side]
}

// LeafIndices is the fewest indices of a summed label that make whole leaves.
func (p *Problem) LeafIndices(label int) int {
	return max(tensor.Leaf>>bits.TrailingZeros(uint(p.Inner(label))), 1)
}

// cutsLeaves reports whether an operand's slabs may end inside a leaf.
func (s *Schedule) cutsLeaves(side int) bool {
	label := s.FeedLabel(side)
	if label < s.Free || s.Summation != tensor.Pairwise {
		return false
	}
	own := s.ownSplit(side, label)
	afterLeg := s.Relays && tensor.Leaf%s.Inner(label) != 0 // whose last index reaches into the next leaf
	return own.Dealt() || afterLeg || s.slab[side] < own.Largest() && (!s.outermost(label) || s.slab[side] < s.LeafIndices(label))
}

// Feeds yields each feed, those of makers too, with the room for its slabs.
func (s *Schedule) Feeds(yield func(feed *Feed, bytes int) bool) {
	for _, f := range s.feeds {
		if !yield(f.Feed, budget.Aligned(s.Capacity(f.side)*f.indexBytes)) {
			return
		}
	}
}

func (s *Schedule) slabBytes() (total int) {
	for _, bytes := range s.Feeds {
		total += bytes
	}
	return total
}

// slabSchedules gives a grid slabs from a rank's whole part down to lean ones, and tiles for each.
func (g *Grid) slabSchedules() (all []Schedule) {
	largest := leanSlabBytes
	for side := range g.Operands() {
		if label := g.FeedLabel(side); label != Broadcast {
			largest = max(largest, g.bytesPerIndex(label)*g.ownSplit(side, label).Largest())
		}
	}
	for bytes, last := largest, [2]int{}; ; bytes = max(bytes/3*2, leanSlabBytes) {
		s, lean := g.withSlabs(bytes), bytes == leanSlabBytes
		if capacities := [2]int{s.Capacity(Left), s.Capacity(Right)}; capacities != last || lean || g.movesAny() {
			all, last = append(all, s.withSmallerTiles(bytes)...), capacities
		}
		if lean && len(all) > 0 {
			s = all[len(all)-1]
			if s.Window, s.Ahead, s.SumWindow, s.Fragment, s.Lean = 1, 1, 1, leanFragment/8, true; g.Groups > 1 {
				s.Panel = tensor.Leaf
			}
			return append(all, s)
		} else if lean {
			return nil
		}
	}
}

// bytesPerIndex is what all slabs along a label take for one index.
func (p *Problem) bytesPerIndex(label int) (bytes int) {
	for _, f := range p.feeds {
		bytes += f.indexBytes * ints.Bit(p.FeedLabel(f.side) == label)
	}
	return max(bytes, 1)
}

// withSlabs makes the schedule with the largest tile whose slabs along each label take about that much.
func (g *Grid) withSlabs(bytes int) Schedule {
	tile, slab := g.blockTile(), [2]int{}
	for side := range g.Operands() {
		label := g.FeedLabel(side)
		if label == Broadcast {
			continue
		}
		indices, block := max(bytes/g.bytesPerIndex(label), 1), 0
		for other := range g.Operands() { // slabs along one label keep in step
			if g.FeedLabel(other) == label {
				indices, block = min(indices, g.Tensors[other].Feed.mostIndices), ints.GCD(block, g.ownSplit(other, label).Cycle())
			}
		}
		if label < g.Free {
			if indices > 96 && indices < tile[label] {
				indices -= indices % 24 // whole micro-tiles
			}
			tile[label] = withinBlocks(min(tile[label], indices), block)
		} else if slab[side] = min(indices, max(g.ownSplit(side, label).Largest(), 1)); slab[side] > g.LeafIndices(label) && indices < g.ownSplit(side, label).Largest() {
			slab[side] -= slab[side] % g.LeafIndices(label)
		}
	}
	s := g.sized(tile, min(bytes, usualPanelBytes), 2, min(bytes, fragmentBytes))
	s.slab = slab
	return s
}

// withSmallerTiles lists the schedule and those with tiles down to about the slabs' size. Each tile
// reads the slabs of a summed label anew, which a single pass does not allow.
func (s Schedule) withSmallerTiles(bytes int) (all []Schedule) {
	once := slices.ContainsFunc(s.feeds, func(f fed) bool { return f.Once && s.FeedLabel(f.side) >= s.Free })
	if once && s.Tiles() > 1 {
		return nil
	}
	if once || s.Whole() && s.aligned[Out] && !s.movesAny() {
		return []Schedule{s}
	}
	for seconds := 0.0; !math.IsInf(seconds, 1); s, seconds = s.halved(min(bytes, usualPanelBytes)) {
		if all = append(all, s); tensor.Volume(s.Tile) <= max(min(bytes, s.slabBytes())/32, leanTile) {
			break
		}
	}
	return all
}

// reads is how often a rank is given its whole part of a fed operand.
func (s *Schedule) reads(side int) float64 {
	label := s.FeedLabel(side)
	if label == Broadcast || s.Capacity(side) >= s.ownSplit(side, label).Largest() && !s.ownSplit(side, label).Dealt() {
		return 1
	}
	reads := 1.0
	for other := range s.Free {
		if label >= s.Free || s.nests(label, other) {
			reads *= float64(s.tilesAlong(other))
		}
	}
	if label >= s.Free {
		return reads * float64(s.K/(s.Inner(label)*s.Labels[label].Extent))
	} else if work, _ := s.Cut(label, 0); work != nil && s.moves(side) {
		reads *= float64(ints.CeilDiv(s.K, s.Panel)) // each panel goes round the members' slabs
	}
	return reads
}

// addSlabs adds what slabs cost the engine, and returns the time that they take to provide and make.
func (s *Schedule) addSlabs(l *load) (seconds float64) {
	spilled := min(float64(s.slabBytes())/cachedSlabBytes, 2) // a slab that is made goes to memory, and back
	for _, f := range s.feeds {
		label, reads, indices := s.FeedLabel(f.side), s.reads(f.side), 1
		if label != Broadcast {
			own := s.ownSplit(f.side, label)
			if indices = own.Largest(); label >= s.Free && s.moves(f.side) && !own.Dealt() {
				indices = own.Extent // the holders take turns
			}
		}
		bytes, slabs := float64(indices*f.indexBytes)*reads, float64(ints.CeilDiv(indices, s.Capacity(f.side)))*reads
		if seconds += float64(slabs * secondsPerSlab); f.Maker == nil {
			seconds += bytes/providedBytesPerSecond + float64(slabs*secondsPerRequest)
			l.offered += float64(s.Capacity(f.side) * f.indexBytes)
		} else {
			seconds += float64(reads*f.Making.terms()) / termsPerSecond
			l.copied += float64(f.Making.inputBytes(f.Maker.Tensors[Out].Labels[f.Axis], reads, slabs)) + float64(bytes*spilled)
		}
		if f.Feed == s.Tensors[f.side].Feed && label >= s.Free { // the sums come and go with each slab
			l.copied += float64(2 * slabs * float64(s.width(Out)*s.DType().Bytes()))
		}
	}
	for side := range s.Operands() {
		if s.cutsLeaves(side) && !s.Carries() {
			l.buffers += float64(min(s.K, tensor.Leaf) * s.width(side) * s.Tensors[side].DType.Bytes())
		}
	}
	l.buffers += float64(s.slabBytes())
	return seconds
}

// terms is the real multiply-adds of a whole tile.
func (s *Schedule) terms() float64 {
	return float64(s.width(Out)*s.DType().Lanes()) * float64(s.K*s.Tensors[Left].DType.Lanes())
}

// inputBytes is what a maker reads from memory, if it makes its result that often, in that many slabs
// of a label.
func (s *Schedule) inputBytes(label int, reads, slabs float64) (bytes float64) {
	for side, t := range s.Tensors[:Out] {
		times := slabs
		if t.Has(label) {
			times = reads * float64(ints.Bit(t.Feed == nil || t.Feed.Maker == nil))
		}
		bytes += float64(times * float64(s.width(side)*t.DType.Bytes()) * float64(s.K))
	}
	return bytes
}

// sizeSlabs makes room for the slabs, for leaves that they cut, and for the makers' products.
func (p *Part) sizeSlabs(z *Sizes, first Task, works bool) {
	for side := range p.Operands() {
		if label := p.FeedLabel(side); label >= p.Free && p.outermost(label) && !p.Forwards(side) {
			z.Shape.Depth = min(z.Shape.Depth, max(p.slab[side]*p.Inner(label), tensor.Leaf))
		}
	}
	for _, f := range p.feeds {
		if p.Occupied(p.Own[f.side], f.side) {
			z.SlabBytes = p.slabBytes()
		}
	}
	for _, f := range p.feeds {
		if z.SlabBytes > 0 && f.Maker != nil {
			z.Shape = widest(z.Shape, f.Making.shape(f.Maker.Tensors[Out].Labels[f.Axis], p.Capacity(f.side)))
		}
	}
	if !works && z.Batons == 0 {
		return
	}
	cuts, gathers := p.Panel < min(tensor.Leaf, p.K), !p.Carries() && (p.cutsLeaves(Left) || p.cutsLeaves(Right))
	for side := range p.Operands() {
		inSlabs := p.Tensors[side].Feed != nil && !p.Forwards(side)
		if cuts = cuts || inSlabs && p.cutsLeaves(side); inSlabs && gathers {
			z.PanelBytes[side] = max(z.PanelBytes[side], min(p.K, tensor.Leaf)*p.tileWidth(side)*p.Tensors[side].DType.Bytes())
		}
	}
	run := p.Run(first)
	stacks := works && (p.InTurn || tensor.Leaves(run.End)-p.StackStart(run)/tensor.Leaf > 1)
	if cuts && stacks && p.Summation == tensor.Pairwise && p.Carries() {
		z.Height++ // for the chains of a leaf that is under way
	}
}

// shape is that of a maker's products, on that many indices of a label.
func (s *Schedule) shape(label, indices int) kernel.Shape {
	tile := slices.Clone(s.Tile)
	if label != Broadcast {
		tile[label] = min(tile[label], indices)
	}
	return s.shapeOf(tile, s.K, true)
}

// widest is a shape whose workspace serves two.
func widest(a, b kernel.Shape) kernel.Shape {
	return kernel.Shape{Batch: max(a.Batch, b.Batch), Rows: max(a.Rows, b.Rows), Columns: max(a.Columns, b.Columns), Depth: max(a.Depth, b.Depth), Whole: a.Whole || b.Whole}
}
