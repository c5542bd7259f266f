package sparse

import (
	"slices"

	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// cell is a piece of the output, with the place of its strip in each source, or -1.
type cell struct {
	key    int
	block  int32
	strips [2]int32
}

// pair is one term of a cell's sum, as the places of its pieces.
type pair [2]int32

// stage is one rank's part of a problem: the cells of its own output blocks. Their terms are found
// again whenever they are needed, so a stage grows with the blocks and not with their products.
type stage struct {
	*grid
	nest
	rank    int
	sources [2]source
	cells   []cell
	flops   float64
	patch   kernel.PatchShape
	flat    bool
	// mostTerms bounds the terms of a cell, and mostElements its elements.
	mostTerms, mostElements int

	// servers hold pieces that this rank needs, and clients need some of its own.
	servers, clients []int
	// The window must hold the fetched pieces of any one cell. With all, nothing is fetched twice.
	leastWindow, wholeWindow int
	reused                   bool
	// The sizes of those pieces, of the ones that clients need, and of the longest reply.
	fetchedBytes, suppliedBytes, replyBytes int
}

// known is what finding a result's blocks has shown of the stage that sums them.
type known struct {
	// apart says that no rank needs another's pieces. The flops are then this rank's.
	apart bool
	flops float64
}

// newStage is collective.
func (n *Network) newStage(p *problem, k known) (*stage, error) {
	cuts, nest := p.fineCuts([2]int{Limits.Side, Limits.Side})
	s := &stage{grid: newGrid(p, cuts), nest: nest, rank: n.Rank}
	s.cells = roomFor[cell](n.Allowance, s.frames[out].count())
	s.frames[out].cut(n.Rank, func(p piece) {
		s.cells, s.mostElements = append(s.cells, cell{key: p.key, block: p.block}), max(s.mostElements, p.bytes)
	})
	s.mostElements /= p.terms[out].DType.Bytes()
	if err := s.findSources(n, k.apart || n.Ranks == 1); err != nil {
		return nil, err
	}
	s.orderCells()
	s.sizePatch()
	s.flat = s.mayBeFlat()
	missing := slices.ContainsFunc(p.sides(), func(side int) bool { return len(p.terms[side].missing) > 0 })
	if s.flops = k.flops; k.apart && !missing {
		return s, nil
	}
	demands, err := s.survey(n.Ranks)
	if err != nil || k.apart {
		return s, err
	}
	return s, s.meetServers(n, demands)
}

// findPieces lists the pieces of an operand's strips that this rank's cells need. Holders and
// users all tell a strip's registrar, so no rank hears of pieces outside its strips.
func (s *stage) findPieces(n *Network, side int, apart bool) (pieces []piece, err error) {
	f, depth := &s.frames[side], s.counts[summed]
	if apart || f.shape.everywhere {
		pieces = roomFor[piece](n.Allowance, f.count())
		f.cut(n.Rank, func(p piece) { pieces = appended(n.Allowance, pieces, p) })
		return pieces, nil
	}
	m := mailFor[piece](n, f.count())
	f.cut(n.Rank, func(p piece) { postRecord(m, n.registrar(p.key/depth), p) })
	if pieces, err = routeRecords[piece](n, m); err != nil {
		return nil, err
	}
	registered := grouped(n.Allowance, pieces, func(p *piece) int { return p.key / depth })

	// Strips recur, and a small table of the latest catches most repeats before they are sorted out.
	var strips []int
	var latest [1024]int
	for _, c := range s.cells {
		if strip := s.stripsOf(c.key)[side]; latest[strip%len(latest)] != strip+1 {
			latest[strip%len(latest)], strips = strip+1, appended(n.Allowance, strips, strip)
		}
	}
	sortBy(n.Allowance, strips, func(strip *int) int { return *strip })
	m = mailFor[claim](n, len(strips))
	for _, strip := range slices.Compact(strips) {
		postRecord(m, n.registrar(strip), claim{strip, n.Rank})
	}
	requests, err := routeRecords[claim](n, m)
	if err != nil {
		return nil, err
	}
	replies := 0
	for _, request := range requests {
		replies += len(registered.of(request.key))
	}
	m = mailFor[piece](n, replies)
	for _, request := range requests {
		for _, p := range registered.of(request.key) {
			postRecord(m, request.rank, p)
		}
	}
	return routeRecords[piece](n, m)
}

func (s *stage) findSources(n *Network, apart bool) error {
	depth := s.counts[summed]
	for _, side := range s.sides() {
		pieces, err := s.findPieces(n, side, apart)
		if err != nil {
			return err
		}
		s.sources[side] = newSource(n.Allowance, pieces, depth)
	}
	a, b := &s.sources[left], &s.sources[right]
	if words := ints.CeilDiv(depth, 64); !s.alone() && words*(len(a.strips.keys)+len(b.strips.keys)) <= len(a.pieces)+len(b.pieces) {
		a.mapOut(n.Allowance, words)
		b.mapOut(n.Allowance, words)
	}
	return nil
}

// orderCells puts cells that use the same groups of strips together, for the caches and the window.
func (s *stage) orderCells() {
	var groups [2][]int // shifted by one, for the cells without a strip
	var longest [2]int
	for side := range s.sources {
		source, bytes := &s.sources[side], 0
		groups[side] = table[int](s.allowance, len(source.strips.keys)+1)
		for strip := range source.strips.keys {
			pieces := source.strips.at(strip)
			place := [2]int{}
			place[side], longest[side] = bytes/Limits.GroupBytes, max(longest[side], len(pieces))
			groups[side][strip+1] = interleave(place[left], place[right])
			for _, p := range pieces {
				bytes += p.bytes
			}
		}
	}
	if s.mostTerms = longest[right]; !s.alone() {
		s.mostTerms = min(longest[left], longest[right])
	}
	for i := range s.cells {
		for side, strip := range s.stripsOf(s.cells[i].key) {
			s.cells[i].strips[side] = int32(s.sources[side].strips.keys.find(strip))
		}
	}
	sortBy(s.allowance, s.cells, func(c *cell) int { return groups[left][c.strips[left]+1] | groups[right][c.strips[right]+1] })
}

func (s *stage) sizePatch() {
	sizes := sizer{s.problem, s.cuts}
	most := func(side int, labels []int) int {
		elements, widest := 1, float32(1)
		for _, l := range labels {
			elements *= sizes.longest(l)
		}
		// A tile without blocks may be far longer than any piece.
		for _, p := range s.sources[side].pieces {
			widest = max(widest, p.width)
		}
		if !s.scattered && !s.lanewise && !s.alone() && widest < 1<<24 {
			elements = min(elements, int(widest))
		}
		return min(elements, s.mostElements)
	}
	s.patch = kernel.PatchShape{
		DTypes: [2]tensor.DType{tensor.Float64, s.dtype}, Conjugate: [2]bool{s.terms[left].conjugate, s.terms[right].conjugate},
		Summation: s.summation, Rows: most(left, s.rows), Columns: most(right, s.columns), K: s.k, Lanewise: s.lanewise, Scattered: s.scattered,
	}
	if s.span > 0 {
		s.patch.K = s.span
	}
	if !s.alone() {
		s.patch.DTypes[left] = s.terms[left].DType
	}
	if s.copies() {
		s.patch.Rows, s.patch.K = 0, 0
	}
}
