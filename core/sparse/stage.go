package sparse

import (
	"maps"
	"math"
	"slices"
	"unsafe"

	"vqtc/core/budget"
	"vqtc/core/fault"
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
	"vqtc/core/wire"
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
	// fetchedBytes is the size of those pieces, and replyBytes that of the longest reply to a client.
	fetchedBytes, replyBytes int
}

// newStage is collective. flops may be negative, if it is not known.
func (n *Network) newStage(p *problem, flops float64) (*stage, error) {
	cuts, nest := p.fineCuts([2]int{Limits.Side, Limits.Side})
	s := &stage{grid: newGrid(p, cuts), nest: nest, rank: n.Rank, cells: make([]cell, 0, p.terms[out].Len())}
	if err := s.frames[out].cut(n, func(p piece) {
		s.cells, s.mostElements = append(s.cells, cell{key: p.key, block: p.block}), max(s.mostElements, p.bytes)
	}); err != nil {
		return nil, err
	}
	s.mostElements /= p.terms[out].DType.Bytes()
	if err := s.findPieces(n); err != nil {
		return nil, err
	}
	s.orderCells()
	s.sizePatch()
	s.flat = s.mayBeFlat()
	missing := slices.ContainsFunc(p.sides(), func(side int) bool { return len(p.terms[side].missing) > 0 })
	if s.flops = flops; n.Ranks == 1 && flops >= 0 && !missing {
		return s, nil
	}
	return s, s.survey(n)
}

// findPieces fills the sources. The holders of a strip's pieces and the ranks that need it all tell
// the strip's registrar, so no rank hears of pieces outside its strips.
func (s *stage) findPieces(n *Network) error {
	const offer, request = 0, 2
	m, depth := n.newMail(), s.grid.cells[summed]
	for _, side := range s.sides() {
		source, shared := &s.sources[side], n.Ranks > 1 && !s.terms[side].everywhere
		source.pieces = make([]piece, 0, s.terms[side].Len())
		err := s.frames[side].cut(n, func(p piece) {
			if shared {
				m.post(n.registrar(p.key/depth), offer+side, p.key, p.bytes, int(p.holder)<<32|int(uint32(p.block)), wordOf(p.width, p.depth))
			} else {
				source.pieces = append(source.pieces, p)
			}
		})
		if err != nil {
			return err
		}
		for i, asked := 0, map[int]bool{}; i < len(s.cells) && shared; i++ {
			if strip := s.stripsOf(s.cells[i].key)[side]; !asked[strip] {
				asked[strip] = true
				m.post(n.registrar(strip), request+side, strip, n.Rank, 0, 0)
			}
		}
	}
	words, err := n.route(m)
	if err != nil {
		return err
	}
	offers, stripOf := [2][][]int{}, func(w *[]int) int { return (*w)[1] / depth }
	for w := range slices.Chunk(words, 5) {
		if w[0] < request {
			offers[w[0]] = append(offers[w[0]], w)
		}
	}
	m, registered, replied := n.newMail(), [2]map[int][][]int{grouped(offers[left], stripOf), grouped(offers[right], stripOf)}, 0
	for w := range slices.Chunk(words, 5) {
		if w[0] >= request {
			strip := registered[w[0]-request][w[1]]
			replied += len(strip)
			if err := n.room(float64(replied) * tableBytes); err != nil {
				return err
			}
			for _, offered := range strip {
				m.post(w[2], offered...)
			}
		}
	}
	if words, err = n.route(m); err != nil {
		return err
	}
	for w := range slices.Chunk(words, 5) {
		p := piece{key: w[1], bytes: w[2], holder: int32(w[3] >> 32), block: int32(w[3])}
		p.width, p.depth = floatsOf(w[4])
		s.sources[w[0]].pieces = append(s.sources[w[0]].pieces, p)
	}
	a, b := &s.sources[left], &s.sources[right]
	a.index(depth)
	b.index(depth)
	if words := ints.CeilDiv(depth, 64); !s.alone() && words*(len(a.strips)+len(b.strips)) <= len(a.pieces)+len(b.pieces) {
		a.mapOut(words)
		b.mapOut(words)
	}
	return nil
}

// orderCells puts cells that use the same groups of strips together, for the caches and the window.
func (s *stage) orderCells() {
	var groups [2][]int // shifted by one, for the cells without a strip
	var longest [2]int
	for side := range s.sources {
		source, bytes := &s.sources[side], 0
		groups[side] = make([]int, len(source.strips)+1)
		for strip := range source.strips {
			pieces := source.pieces[source.starts[strip]:source.starts[strip+1]]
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
			s.cells[i].strips[side] = s.sources[side].find(strip)
		}
	}
	sortBy(s.cells, func(c *cell) int { return groups[left][c.strips[left]+1] | groups[right][c.strips[right]+1] })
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

// windowBytes is the most that a fetched piece takes of the window: it may come in a message of its own.
func (p *piece) windowBytes() int { return budget.Aligned(p.bytes) + wire.BulkHeaderBytes }

// survey is collective. It goes through all terms for their flops and for what must be fetched, and
// tells the ranks that hold it.
func (s *stage) survey(n *Network) error {
	type demand struct{ bytes, largest int }
	demands, terms, uses := map[int]demand{}, make([]pair, 0, s.mostTerms), 0
	used := [2][]bool{make([]bool, len(s.sources[left].pieces)), make([]bool, len(s.sources[right].pieces))}
	s.flops = 0
	var finder locator
	v, irregular := s.newView(), s.terms[out].irregular()
	for i := range s.cells {
		window, widest := 0, [2]float32{math.MaxFloat32, math.MaxFloat32}
		if irregular { // it may have fewer rows or columns than the operands
			finder.locate(&s.frames[out], &v, s.cells[i].key, nil, 0)
			widest = [2]float32{float32(volumeOf(v.tracks, s.rows)), float32(volumeOf(v.tracks, s.columns))}
		}
		for _, term := range s.termsOf(&s.cells[i], terms) {
			width, depth := float32(1), s.sources[right].pieces[term[right]].depth
			for side, place := range term {
				if place < 0 {
					continue
				}
				p := &s.sources[side].pieces[place]
				if width, depth = width*min(p.width, widest[side]), min(depth, p.depth); p.block < 0 {
					return s.unavailable(side, p)
				}
				if int(p.holder) == s.rank {
					continue
				}
				if window += p.windowBytes(); !used[side][place] {
					d := demands[int(p.holder)]
					demands[int(p.holder)] = demand{d.bytes + budget.Aligned(p.bytes), max(d.largest, budget.Aligned(p.bytes))}
					used[side][place], s.wholeWindow = true, s.wholeWindow+p.windowBytes()
				}
			}
			s.flops += float64(width) * float64(depth)
		}
		s.leastWindow, uses = max(s.leastWindow, window), uses+window
	}
	s.flops, s.reused = s.flops*s.flopsPerTerm(), uses > s.wholeWindow+s.wholeWindow/4

	m := n.newMail()
	s.servers = slices.Sorted(maps.Keys(demands))
	for _, server := range s.servers {
		s.fetchedBytes += demands[server].bytes
		m.post(server, s.rank, max(min(demands[server].bytes, Limits.MessageBytes), demands[server].largest))
	}
	words, err := n.route(m)
	for w := range slices.Chunk(words, 2) {
		s.clients, s.replyBytes = append(s.clients, w[0]), max(s.replyBytes, wire.BulkHeaderBytes+w[1])
	}
	slices.Sort(s.clients)
	return err
}

func (s *stage) unavailable(side int, p *piece) error {
	var c locator
	t := &s.terms[side]
	c.locate(&s.frames[side], &view{tracks: make([]track, len(s.labels))}, p.key, nil, 0)
	return fault.New(fault.Argument, "block %s of operand %d is unavailable, but the result depends on it; supply it, or leave it out if it is zero",
		t.keyText(c.tiles[:len(t.names)]), t.slot).On(int(p.holder))
}

func bytesOf[T any](table []T) int { return len(table) * int(unsafe.Sizeof(table[0])) }

// tableBytes is what the stage keeps on the Go heap.
func (s *stage) tableBytes() int {
	bytes := bytesOf(s.cells) + bytesOf(s.servers) + bytesOf(s.clients)
	for _, source := range s.sources {
		bytes += bytesOf(source.pieces) + bytesOf(source.ks) + bytesOf(source.strips) + bytesOf(source.starts) + bytesOf(source.bitmaps)
	}
	for _, cuts := range s.cuts {
		bytes += bytesOf(cuts)
	}
	for _, f := range s.frames {
		for _, a := range f.axes {
			bytes += bytesOf(a.tiles)
		}
	}
	return bytes
}
