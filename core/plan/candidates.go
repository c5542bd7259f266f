package plan

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// MaxCandidates lets a vote have a bit for each, and three to spare.
const MaxCandidates = 61

// Sizes that suit the caches and amortise a message or a call to the provider.
const (
	usualPanelBytes = 4 << 20
	fragmentBytes   = 256 << 10
	mostFragments   = 8 // in flight
	leanFragment    = 16 << 10
	leanPanel       = 64 // rows, where no leaf has to be whole
	leanTile        = 1 << 12
	maxPanel        = 1 << 16
	// frugalBytes is what the engine's buffers may take on resident operands of a modest size. It
	// leaves the threads' workspaces room below 64 MiB.
	frugalBytes        = 32 << 20
	modestOperandBytes = 16 << 30
)

type priced struct {
	Schedule
	seconds float64
	bytes   int
}

// Candidates lists the schedules worth running, the fastest first by the cost model. The last is
// the leanest, whose census is the least that is admitted.
func (p *Problem) Candidates() []Schedule {
	if p.Executor == Owner {
		g := Grid{Problem: p, Work: tensor.Spread{Ranks: p.Ranks}, Groups: p.Ranks, GroupStride: 1}.completed()
		return []Schedule{{Grid: g, Tile: g.blockTile(), Panel: 1, Window: 1, Ahead: 1, SumWindow: 1, Fragment: max(2*tensor.Volume(p.wholeTile()), 1), Lean: true}}
	}
	var candidates []Schedule
	for _, s := range p.priced() {
		candidates = append(candidates, s.Schedule)
	}
	return candidates
}

// priced is Candidates with their estimates. It is nil if no schedule suits the problem's feeds.
func (p *Problem) priced() []priced {
	all, leanest := p.frontier(false)
	if leanest.Grid == nil {
		return nil
	}
	if p.Symmetry != kernel.General {
		triangular, _ := p.frontier(true)
		all = append(all, triangular...)
	}
	slices.SortStableFunc(all, func(a, b priced) int { return cmp.Compare(a.seconds, b.seconds) })
	// Every admitted cap fits the leanest, so nothing slower is ever chosen.
	return append(slices.DeleteFunc(all, func(s priced) bool { return s.seconds >= leanest.seconds }), leanest)
}

// frontier lists the schedules that are each leaner than all faster ones, and finds the leanest.
func (p *Problem) frontier(triangular bool) (frontier []priced, leanest priced) {
	var all, lean []priced
	samples, allowance := p.sampleRanks(), p.allowance()
	for _, grid := range p.grids(triangular) {
		for _, s := range grid.schedules() {
			seconds, bytes := s.estimate()
			if s.Lean && !triangular {
				lean = append(lean, priced{s, seconds, s.mostBytes(samples, 1)})
			}
			all = append(all, priced{s, seconds, bytes})
		}
	}
	bySeconds := func(a, b priced) int { return cmp.Compare(a.seconds, b.seconds) }
	slices.SortStableFunc(all, bySeconds)
	for _, s := range all {
		last := len(frontier) - 1
		leaner := last < 0 || s.bytes < frontier[last].bytes/4*3 || s.Lean && !frontier[last].Lean
		// The estimate passes over most schedules; the census has the last word.
		if leaner && len(frontier) < MaxCandidates/2 && s.bytes/2 <= allowance && s.mostBytes(samples, 0) <= allowance {
			frontier = append(frontier, s)
		}
	}
	if len(lean) == 0 {
		return frontier, leanest
	}
	// A few bytes are not worth leaving most ranks idle.
	least := slices.MinFunc(lean, func(a, b priced) int { return cmp.Compare(a.bytes, b.bytes) }).bytes
	slack := least / 8
	if !p.Streamed && p.feeds == nil {
		slack = max(least, 1<<20)
	}
	return frontier, slices.MinFunc(slices.DeleteFunc(lean, func(s priced) bool { return s.bytes > least+slack }), bySeconds)
}

// sampleRanks are those likely to need the most: the corners of each tensor's grid, and the ranks
// with its largest parts.
func (p *Problem) sampleRanks() []int {
	ranks := []int{0, p.Ranks / 2, p.Ranks - 1}
	for _, t := range p.Tensors {
		largest := t.Base
		for _, side := range t.Sides {
			part := 0
			for side.Count(part) < side.Largest() {
				part++
			}
			largest += side.Offset(part)
		}
		ranks = append(ranks, t.Base, largest%p.Ranks)
	}
	slices.Sort(ranks)
	return slices.Compact(ranks)
}

func (s *Schedule) mostBytes(ranks []int, threads int) (most int) {
	for _, rank := range ranks {
		most = max(most, s.total(rank, threads, !s.Streamed))
	}
	return most
}

// allowance is the most buffers worth having. Only operands that take many ranks to hold are allowed
// to buy less traffic with more memory.
func (p *Problem) allowance() int {
	bytes := 0
	for side := range p.Operands() {
		elements := 1
		for label, l := range p.Labels {
			if p.Tensors[side].Has(label) {
				elements *= l.Extent
			}
		}
		bytes += elements * p.Tensors[side].DType.Bytes()
	}
	if bytes > modestOperandBytes || p.Streamed || p.feeds != nil {
		return math.MaxInt
	}
	return frugalBytes
}

// blockTile is the tile that is a member's whole block or, in a triangle, one dealt piece of it.
func (g *Grid) blockTile() []int {
	tile := make([]int, g.Free)
	for label := range tile {
		tile[label] = max(g.block(label), 1)
	}
	for _, side := range g.Work.Sides {
		if g.Triangular && g.Labels[side.Along].Role != kernel.Batch {
			tile[side.Along], tile[g.Twin(side.Along)] = side.Cycle(), side.Cycle()
		}
	}
	return tile
}

// schedules gives a grid its sizes, from generous to lean.
func (g *Grid) schedules() (all []Schedule) {
	tile := g.blockTile()
	if g.Streamed {
		return g.streamSchedules(tile)
	} else if g.feeds != nil {
		return g.slabSchedules()
	}
	lean := Schedule{Grid: g, Tile: tile, Panel: tensor.Leaf, Window: 1, Ahead: 1, Abreast: 1, SumWindow: 1, Fragment: leanFragment / 8, Lean: true}
	if still := !g.movesAny(); still && g.Groups == 1 {
		lean.Panel = max(g.K, 1)
		whole := g.sized(tile, 0, 3, fragmentBytes)
		if g.aligned[Out] && !slices.ContainsFunc(g.Work.Sides, func(s tensor.Side) bool { return s.Dealt() }) {
			return []Schedule{whole, lean} // nothing moves, so the kernel does all the cutting
		}
	}
	// Smaller tiles take less memory, stay in the cache and overlap more, but fetch inputs more often. The
	// best cuts for deep panels differ from those for shallow ones.
	panels := []int{0, 4 * usualPanelBytes, usualPanelBytes * max(1, g.Members/16), usualPanelBytes / 4, usualPanelBytes / 16}
	for i, panelBytes := range panels {
		s, large := g.sized(tile, panelBytes, 2, fragmentBytes), true
		if i > 0 && s.Panel == g.sized(tile, panels[i-1], 2, fragmentBytes).Panel && s.Panel >= g.K {
			continue
		}
		for seconds, _ := s.estimate(); ; {
			if all = append(all, s); large {
				lean.Tile, large = s.Tile, tensor.Volume(s.Tile) > leanTile
			}
			smaller, less := s.halved(panelBytes)
			if math.IsInf(less, 1) || !large && less >= seconds {
				break
			}
			s, seconds = smaller, less
		}
	}
	for _, s := range all { // more lanes leave less to chance, but take more memory
		if s.Abreast *= 4; s.Abreast > 0 {
			all = append(all, s)
		}
	}
	return append(all, lean)
}

// sized makes a schedule whose panels hold about that many bytes, or for zero a whole run.
func (g *Grid) sized(tile []int, panelBytes, window, fragmentBytes int) Schedule {
	s := Schedule{Grid: g, Tile: tile, Window: window, Ahead: window, Abreast: window * g.Groups * ints.Bit(g.recurs()), Fragment: fragmentBytes / 8, Panel: max(tensor.Leaves(g.K), 1) * tensor.Leaf}
	// A rank that can part with its whole stack goes on to the next without waiting for its peers.
	s.SumWindow = max(window, min(ints.CeilDiv(s.width(Out)*g.DType().Lanes(), s.Fragment)*max(g.merges, 1), mostFragments))
	rowBytes := 0
	for side := range g.Operands() {
		rowBytes += s.width(side) * g.Tensors[side].DType.Bytes() * ints.Bit(g.moves(side) || g.Streamed)
	}
	rows := g.K
	if panelBytes > 0 && rowBytes > 0 {
		rows = min(panelBytes/rowBytes, maxPanel)
	}
	if g.InTurn {
		rows, s.Ahead = min(rows, g.K/(8*g.Groups)), window*g.Groups // enough turns to keep the groups even
	} else if !g.Streamed && g.movesAny() {
		s.Ahead *= min(g.Groups, 4)
	}
	least := tensor.Leaf
	if g.fedAlongSum && g.Groups == 1 && g.Carries() {
		least = 1 // a leaf of wide rows may be more than there is room for
	}
	if rows < g.K || g.Streamed {
		s.Panel = 1 << (bits.Len(uint(max(rows, least))) - 1)
	}
	return s
}

// width is the most elements of a tensor that a tile has for each k.
func (s *Schedule) width(of int) int {
	width := 1
	for label, extent := range s.Tile {
		if s.Tensors[of].Has(label) {
			width *= extent
		}
	}
	return width
}

// halved cuts the tile where that costs least. Each role offers its two outermost labels, since in Fortran's
// order the first is the contiguous one. The time is infinite if there is no cut.
func (s *Schedule) halved(panelBytes int) (best Schedule, least float64) {
	least = math.Inf(1)
	var tried [kernel.Column + 1]int
	for label, extent := range s.Tile {
		role := s.Labels[label].Role
		if extent == 1 || tried[role] == 2 || s.Triangular && role == kernel.Column || label == s.FeedLabel(Left) || label == s.FeedLabel(Right) {
			continue
		}
		tile := slices.Clone(s.Tile)
		if tile[label] = ints.CeilDiv(extent, 2); tile[label] > 96 {
			tile[label] = ints.CeilDiv(tile[label], 24) * 24 // whole micro-tiles
		}
		if s.Triangular && role == kernel.Row {
			if cycle := s.blockTile()[label]; cycle < s.Labels[label].Extent { // tiles must not straddle dealt blocks
				tile[label] = extent / largestPrimeFactor(extent)
			}
			tile[s.Twin(label)] = tile[label]
		}
		tried[role]++
		smaller := s.sized(tile, panelBytes, s.Window, 8*s.Fragment)
		smaller.slab = s.slab
		if seconds, _ := smaller.estimate(); seconds < least {
			best, least = smaller, seconds
		}
	}
	return best, least
}

func (g *Grid) streamSchedules(tile []int) []Schedule {
	rows := g.Stream()
	panelBytes := usualPanelBytes
	if rows.Dealt() { // every rank has a piece of each panel
		panelBytes *= max(1, rows.Parts/16)
	}
	full, lean := g.sized(tile, panelBytes, 3, fragmentBytes), g.sized(tile, 1, 1, leanFragment)
	if lean.Panel, lean.Ahead, lean.SumWindow, lean.Lean = tensor.Leaf, 1, 1, true; g.Summation == tensor.Compensated {
		lean.Panel = leanPanel
	}
	all := []Schedule{full, g.sized(tile, panelBytes/3, 2, fragmentBytes), g.sized(tile, panelBytes/8, 2, fragmentBytes/4), lean}

	// Where rows come in runs, the later ranks of a group can provide theirs during the earlier
	// ranks' turn, if they have room to keep them. That room is bounded by the output's size.
	if whole, element := g.wholeTile(), g.DType().Bytes(); !rows.Dealt() && g.Groups < rows.Parts {
		room := max(2*whole[0]*whole[1]*element, usualPanelBytes)
		if full.Ahead = room/max(full.Panel*(whole[0]+whole[1])*element, 1024) + 2; full.Ahead > full.Window {
			all = append(all, full)
		}
	}
	return all
}
