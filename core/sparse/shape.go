package sparse

import (
	"slices"

	"vqtc/core/fault"
	"vqtc/core/ints"
	"vqtc/core/kernel"
)

// entry is what finding the result's blocks needs to know of a piece.
type entry struct {
	// strip numbers its batch and free cells, and meeting its batch and summed cells. Pieces of the
	// two operands multiply if they have one meeting.
	strip, meeting int
	width, depth   float32
	holder         int
}

func byStrip(e *entry) int   { return e.strip }
func byMeeting(e *entry) int { return e.meeting }

// shaper finds the blocks of a result, and an owner for each.
//
// One operand is the anchor. A unit of work is one of its strips times the other operand, or times
// one of several groups of that one's strips. A unit stays where most of its strip lies, unless that
// rank has more than its share of the flops.
type shaper struct {
	*grid
	*Network
	anchor, groups int
	// free counts each operand's cells along its own labels.
	free [2]int
}

// shape is collective. It gives the output term, whose domains are set, this rank's blocks.
func (n *Network) shape(p *problem, census *operands) (k known, err error) {
	cuts := make([][]int, len(p.labels))
	for l, this := range p.labels {
		if axis := slices.Index(p.terms[out].names, this.name); axis >= 0 {
			cuts[l] = p.joined(p.terms[out].Domains[axis].starts, nil)
		} else {
			cuts[l] = p.joined(p.inherited(l).starts, nil)
		}
	}
	s := shaper{grid: newGrid(p, cuts), Network: n, groups: 1}
	s.free = [2]int{s.counts[kernel.Row], s.counts[kernel.Column]}
	s.chooseAnchor(census)
	var entries [2][]entry
	for _, side := range p.sides() {
		entries[side] = s.entriesOf(side)
	}
	if k.apart = n.Ranks == 1; !k.apart {
		k.apart, err = s.apart(entries)
	}
	if k.apart && err == nil {
		// Moving pieces that are used once would cost more than a slight imbalance does.
		others := entries[1-s.anchor]
		if n.Ranks > 1 { // they may be needed again
			others = appended(n.Allowance, nil, others...)
		}
		k.flops = s.join(entries[s.anchor], others, 1)
		k.apart, err = n.even(k.flops, 1.15, Limits.SlackFlops, census.slightFlops())
	}
	if k.apart || err != nil {
		return k, err
	}
	units, others, err := s.distribute(entries[s.anchor], entries[1-s.anchor])
	if err == nil {
		s.join(units, others, s.groups)
	}
	return k, err
}

func (s *shaper) chooseAnchor(census *operands) {
	if s.anchor = right; s.alone() {
		return
	}
	moving := func(side int) int { return census.bytes[side] * ints.Bit(!s.terms[side].everywhere) }
	s.anchor = ints.Bit(moving(right) > 2*moving(left) && s.Ranks > 1)
	if s.counts[kernel.Batch]*s.free[s.anchor] < 4*s.Ranks && s.free[1-s.anchor] > s.free[s.anchor] {
		s.anchor = 1 - s.anchor
	}
	// Where every rank would need most of the other operand, a grid of ranks lets each need a part.
	meetings := s.counts[kernel.Batch] * s.counts[summed]
	if census.blocks[s.anchor]/meetings >= 4*s.Ranks && 2*moving(1-s.anchor) >= moving(s.anchor) && max(meetings, s.counts[kernel.Batch]*s.free[s.anchor]) < 1<<40 {
		for (s.groups+1)*(s.groups+1) <= s.Ranks && 4*s.Ranks <= s.free[1-s.anchor] {
			s.groups++
		}
	}
}

// entriesOf lists an operand's pieces.
func (s *shaper) entriesOf(side int) []entry {
	f, depth := &s.frames[side], s.counts[summed]
	entries := roomFor[entry](s.Allowance, f.count())
	f.cut(s.Rank, func(p piece) {
		strip := p.key / depth
		entries = appended(s.Allowance, entries, entry{strip, strip/s.free[side]*depth + p.key%depth, p.width, p.depth, s.Rank})
	})
	return entries
}

// join finds the blocks to which some units contribute, as Gustavson's product does. It spoils the
// other operand's entries.
func (s *shaper) join(units, others []entry, groups int) (flops float64) {
	result, other := s.terms[out].Tensor, 1-s.anchor
	result.keys = result.keys[:0]
	parts := roomFor[int](s.Allowance, min(len(others), s.free[other]*s.counts[kernel.Batch])) // what each of the other operand's strips adds to a block's key
	sortBy(s.Allowance, others, byStrip)
	for strip, run := range runsOf(others, byStrip) {
		for i := range run {
			run[i].strip = len(parts)
		}
		parts = append(parts, s.keyPart(strip%s.free[other], kernel.Row+kernel.Role(other)))
	}
	met, seen := grouped(s.Allowance, others, byMeeting), table[int](s.Allowance, len(parts))
	if s.alone() {
		parts, seen = []int{0}, []int{0}
	}

	found := roomFor[int](s.Allowance, len(parts))
	sortBy(s.Allowance, units, byStrip)
	for unit, run := range runsOf(units, byStrip) {
		found = found[:0]
		for _, a := range run {
			partners := met.of(a.meeting)
			if s.alone() {
				partners = []entry{{width: 1, depth: a.depth}}
			}
			var terms float32
			for _, b := range partners {
				if terms += b.width * min(a.depth, b.depth); seen[b.strip] != unit+1 {
					seen[b.strip], found = unit+1, append(found, b.strip)
				}
			}
			flops += float64(terms) * float64(a.width)
		}
		const denseEnough = 16
		if len(found)*denseEnough < len(seen) {
			slices.Sort(found)
		} else {
			found = found[:0]
			for strip, by := range seen {
				if by == unit+1 {
					found = append(found, strip)
				}
			}
		}
		result.keys = grown(s.Allowance, result.keys, len(found))
		strip := unit / groups
		base := s.keyPart(strip/s.free[s.anchor], kernel.Batch) + s.keyPart(strip%s.free[s.anchor], kernel.Row+kernel.Role(s.anchor))
		for _, strip := range found {
			result.keys = append(result.keys, base+parts[strip])
		}
	}
	return flops * s.flopsPerTerm()
}

func (p *problem) flopsPerTerm() float64 {
	if p.copies() {
		return 0
	}
	flops := 2
	for _, side := range p.sides() {
		flops *= p.terms[side].DType.Lanes()
	}
	return float64(flops)
}

// keyPart is what the cells of one role, given as one number, add to the key of an output block.
func (s *shaper) keyPart(cells int, role kernel.Role) (part int) {
	f, step := &s.frames[out], 1
	for axis := len(f.axes) - 1; axis >= 0; axis-- { // a role's labels are in the order of the axes
		a := &f.axes[axis]
		if count := len(s.cuts[a.label]) - 1; s.labels[a.label].role == role {
			part, cells = part+step*a.tileAt(cells%count), cells/count
		}
		step *= a.Tiles()
	}
	return part
}

// covers is collective. It refuses an output that lacks an element of a result's blocks.
func (n *Network) covers(result, output term) error {
	p, err := newProblem(n.Allowance, []term{result}, result.names, nil, 0)
	if err != nil {
		return err
	}
	p.terms[out] = output
	cuts := make([][]int, len(p.labels))
	for l := range cuts {
		cuts[l] = p.joined(result.Domains[l].starts, output.Domains[l].starts)
	}
	g := newGrid(p, cuts)
	m := n.newMail(g.frames[out].count() + g.frames[right].count())
	for _, of := range [...]int{out, right} {
		g.frames[of].cut(n.Rank, func(p piece) { m.post(n.registrar(p.key), 2*p.key+ints.Bit(of == right)) })
	}
	words, err := n.route(m)
	sortBy(n.Allowance, words, func(word *int) int { return *word })
	var c locator
	tables, needed, given := scratch(roomFor[int](n.Allowance, g.tableRoom())), view{tracks: make([]track, len(cuts))}, view{tracks: make([]track, len(cuts))}
	for i, word := range words {
		if word%2 == 0 {
			continue
		}
		c.locate(&g.frames[right], &needed, word/2, nil, 0)
		c.locate(&g.frames[out], &given, word/2, nil, 0)
		whole := i > 0 && words[i-1] == word-1
		for l := 0; l < len(cuts) && whole; l++ {
			tables = tables[:0]
			given.tracks[l].meet(&needed.tracks[l], &tables)
			whole = given.tracks[l].count == needed.tracks[l].count
		}
		if !whole {
			return fault.New(fault.Argument, "the result reaches block %s of out, which out lacks or has fewer coordinates of; add it, or pass masked=True to compute only what out has",
				output.keyText(c.tiles[:len(cuts)]))
		}
	}
	return err
}
