package sparse

import (
	"math"
	"slices"
	"sort"

	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// share is what one piece of the anchor adds to a unit.
type share struct {
	unit, meeting   int
	terms, elements float32
	holder          int
}

// mostTerms keeps a rank's load within an int.
const mostTerms = 1 << 40

func byUnit(s *share) int { return s.unit }

// groupOf is the group of one of the other operand's strips. Groups are as large as their runs of ranks.
func (s *shaper) groupOf(strip int) int {
	free := s.free[1-s.anchor]
	return min(int(float64(strip%free)/float64(free)*float64(s.Ranks)), s.Ranks-1) * s.groups / s.Ranks
}

// distribute is collective. It takes this rank's entries, and returns those that its units meet.
// An entry's strip is then its unit, and meetings are told apart by group.
func (s *shaper) distribute(anchors, others []entry) (_, _ []entry, err error) {
	if anchors, err = s.register(anchors, s.anchor); err == nil && !s.alone() {
		others, err = s.register(others, 1-s.anchor)
	}
	if err != nil {
		return nil, nil, err
	}
	registered := grouped(s.Allowance, others, byMeeting)
	shares, err := s.sendHome(s.weigh(anchors, registered))
	if err == nil {
		shares, err = s.balance(shares)
	}
	if err != nil {
		return nil, nil, err
	}

	anchors = grown(s.Allowance, anchors[:0], len(shares))
	for _, this := range shares {
		anchors = append(anchors, entry{strip: this.unit, meeting: this.meeting*s.groups + this.unit%s.groups})
	}
	if s.alone() {
		return anchors, nil, nil
	}
	m := mailFor[claim](s.Network, len(anchors))
	sortBy(s.Allowance, anchors, byMeeting)
	for meeting := range runsOf(anchors, byMeeting) {
		postRecord(m, s.registrar(meeting/s.groups), claim{meeting, s.Rank})
	}
	requests, err := routeRecords[claim](s.Network, m)
	if err != nil {
		return nil, nil, err
	}
	m = mailFor[entry](s.Network, len(others))
	for _, request := range requests {
		for _, e := range registered.of(request.key / s.groups) {
			if s.groupOf(e.strip) == request.key%s.groups {
				postRecord(m, request.rank, entry{strip: e.strip, meeting: request.key})
			}
		}
	}
	others, err = routeRecords[entry](s.Network, m)
	return anchors, others, err
}

// register takes an operand's entries to the registrars of their meetings. Of an operand that is
// everywhere, each rank sends a part.
func (s *shaper) register(entries []entry, side int) ([]entry, error) {
	if s.terms[side].everywhere {
		sortBy(s.Allowance, entries, byStrip)
		parts := tensor.EvenSplit(len(entries), s.Ranks)
		entries = entries[parts.Start(s.Rank):parts.Start(s.Rank+1)]
	}
	m := mailFor[entry](s.Network, len(entries))
	for _, e := range entries {
		postRecord(m, s.registrar(e.meeting), e)
	}
	return routeRecords[entry](s.Network, m)
}

// weigh tells each unit's registrar of its shares.
func (s *shaper) weigh(anchors []entry, others groups[entry]) mail {
	const termsPerProduct = 2000 // a small one costs more than its flops
	type partners struct{ count, width, elements float32 }
	m, groups := mailFor[share](s.Network, len(anchors)*s.groups), make([]partners, s.groups)
	sortBy(s.Allowance, anchors, byMeeting)
	for meeting, run := range runsOf(anchors, byMeeting) {
		if clear(groups); s.alone() {
			groups[0] = partners{1, 1, math.MaxFloat32}
		}
		for _, e := range others.of(meeting) {
			g := &groups[s.groupOf(e.strip)]
			g.count, g.width, g.elements = g.count+1, g.width+e.width, g.elements+e.width*e.depth
		}
		for _, e := range run {
			for group, g := range groups {
				if unit := e.strip*s.groups + group; g.count > 0 {
					terms := e.width*min(e.depth*g.width, g.elements) + termsPerProduct*g.count
					postRecord(m, s.registrar(unit), share{unit, meeting, min(terms, mostTerms), e.width * e.depth, e.holder})
				}
			}
		}
	}
	return m
}

// sendHome puts each unit's shares together, and sends them to the rank that holds most of its strip
// or to the rank with the same place in the unit's group.
func (s *shaper) sendHome(weights mail) ([]share, error) {
	shares, err := routeRecords[share](s.Network, weights)
	if err != nil {
		return nil, err
	}
	m := mailFor[share](s.Network, len(shares))
	sortBy(s.Allowance, shares, byUnit)
	for unit, run := range runsOf(shares, byUnit) {
		holder, lead := 0, float32(0)
		for _, this := range run { // the majority vote of Boyer and Moore
			if this.holder == holder {
				lead += this.elements
			} else if lead -= this.elements; lead < 0 {
				holder, lead = this.holder, -lead
			}
		}
		start := func(group int) int { return (group*s.Ranks + s.groups - 1) / s.groups }
		first, end := start(unit%s.groups), start(unit%s.groups+1)
		for _, this := range run {
			postRecord(m, first+holder*(end-first)/s.Ranks, this)
		}
	}
	return routeRecords[share](s.Network, m)
}

func loadOf(shares []share) (terms, elements int) {
	for _, this := range shares {
		terms, elements = terms+int(this.terms), elements+int(min(this.elements, mostTerms))
	}
	return terms, elements
}

// termsPerMove is the fewest multiply-adds for which it pays to move an element to another rank.
const termsPerMove = 16

func flopsToMove(bytes int) float64 { return 2 * termsPerMove * float64(bytes/8) }

// slightFlops is the work below which moving an operand costs more than any imbalance does.
func (o *operands) slightFlops() float64 { return flopsToMove(max(o.bytes[left], o.bytes[right])) }

// balance lets the ranks with more than the mean hand their first units to those with less. The
// excesses and the shortfalls are laid end to end in the order of the ranks, and matched.
func (s *shaper) balance(shares []share) ([]share, error) {
	load, _ := loadOf(shares)
	loads, err := s.Survey(load)
	if err != nil {
		return nil, err
	}
	total, most := column(loads, 0)
	mean := total / s.Ranks
	if float64(most) <= 1.03*float64(mean)+Limits.SlackFlops/16 {
		return shares, nil
	}
	place, shortfalls := 0, table[int](s.Allowance, s.Ranks+1)
	for rank, figures := range loads {
		if shortfalls[rank+1] = shortfalls[rank] + max(mean-figures[0], 0); rank < s.Rank {
			place += max(figures[0]-mean, 0)
		}
	}
	m := mailFor[share](s.Network, len(shares))
	sortBy(s.Allowance, shares, byUnit)
	for _, run := range runsOf(shares, byUnit) {
		rank := s.Rank
		if terms, elements := loadOf(run); load-terms/2 > mean && terms >= termsPerMove*elements {
			rank = min(sort.SearchInts(shortfalls[1:], place+terms/2+1), s.Ranks-1)
			load, place = load-terms, place+terms
		}
		for _, this := range run {
			postRecord(m, rank, this)
		}
	}
	return routeRecords[share](s.Network, m)
}

// apart is collective. It reports whether all of each batch cell lies on one rank, so that the ranks
// need nothing from each other.
func (s *shaper) apart(entries [2][]entry) (bool, error) {
	placed := slices.DeleteFunc(s.sides(), func(side int) bool { return s.terms[side].everywhere })
	if len(placed) == 0 || s.counts[kernel.Batch] < s.Ranks {
		return false, nil
	}
	cells := roomFor[int](s.Allowance, len(entries[left])+len(entries[right]))
	for _, side := range placed {
		for _, e := range entries[side] {
			cells = append(cells, e.strip/s.free[side])
		}
	}
	sortBy(s.Allowance, cells, func(cell *int) int { return *cell })
	clash, err := s.findClash(slices.Compact(cells))
	if err != nil {
		return false, err
	}
	shared, err := s.anywhere(clash != nil)
	return !shared, err
}
