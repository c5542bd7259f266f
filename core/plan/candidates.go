package plan

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"vqtc/core/tensor"
)

// MaxCandidates is the number of bits in a vote.
const MaxCandidates = 64

// Sizes that suit the caches and amortise a message or a call to the provider.
const (
	directPanelBytes = 4 << 20
	movedPanelBytes  = 1 << 20
	fragmentBytes    = 256 << 10
	leanFragment     = 16 << 10
	leanPanel        = 64 // rows, where no leaf has to be whole
	maxPanel         = 1 << 16
)

// Candidates lists the schedules worth running, the fastest first by the cost model. The last is
// the leanest, whose census is the least that is admitted.
func (p *Problem) Candidates() []Schedule {
	if p.Executor == Owner {
		return []Schedule{{Problem: p, Groups: p.Ranks, Down: 1, Across: 1, Panel: 1, Window: 1, Ahead: 1, Fragment: max(2*p.Left*p.Right, 1), Lean: true}}
	}
	type priced struct {
		Schedule
		seconds float64
	}
	var all []priced
	var leanest Schedule
	least := math.MaxInt
	for _, grid := range p.grids() {
		for _, s := range grid.tiers() {
			all = append(all, priced{s, s.seconds()})
			if !s.Lean {
				continue
			}
			if bytes := max(s.Bytes(p.OutputOwner, 1), s.Bytes(p.Ranks-1, 1)); bytes < least {
				leanest, least = s, bytes
			}
		}
	}
	slices.SortStableFunc(all, func(a, b priced) int { return cmp.Compare(a.seconds, b.seconds) })
	candidates := make([]Schedule, 0, len(all))
	for _, s := range all[:min(len(all), MaxCandidates-1)] {
		if s.Schedule == leanest {
			break // every admitted cap fits it, so nothing slower is ever chosen
		}
		candidates = append(candidates, s.Schedule)
	}
	return append(candidates, leanest)
}

// grids lists the ways to arrange the ranks, without sizes.
func (p *Problem) grids() (grids []Schedule) {
	add := func(groups, members int) {
		s := Schedule{Problem: p, Groups: groups}
		if s.shapeBlocks(members) && !slices.Contains(grids, s) {
			grids = append(grids, s)
		}
	}
	for members := 1; members < 2*p.Ranks; members *= 2 {
		add(1, min(members, p.Ranks))
	}
	if p.Summation == tensor.Compensated || p.Rows <= tensor.Leaf || p.Left*p.Right == 0 {
		return grids
	}
	if p.Placement.Dealt() {
		// A round of panels is then one subtree.
		for groups := 2; groups <= p.Ranks; groups *= 2 {
			add(groups, 1)
			add(groups, p.Ranks/groups)
		}
		return grids
	}
	for members := 1; members <= p.Ranks/2; members = max(members+1, members*3/2) {
		add(p.Ranks/members, members)
	}
	return grids
}

// shapeBlocks cuts the output into the blocks that need the fewest input columns, if it can.
func (s *Schedule) shapeBlocks(members int) bool {
	if members == 1 {
		s.Down, s.Across = 1, 1
		return true
	}
	least := math.Inf(1)
	try := func(down, across int) {
		columns := float64(s.Left)/float64(down) + float64(s.Right)/float64(across)
		if across == 1 {
			columns *= 0.85 // whole rows can be summed in the result itself
		}
		if down <= s.Left && across <= s.Right && columns < least {
			s.Down, s.Across, least = down, across, columns
		}
	}
	for factor := 1; factor*factor <= members; factor++ {
		if members%factor == 0 {
			try(members/factor, factor)
			try(factor, members/factor)
		}
	}
	return s.Down > 0
}

// tiers gives a grid its sizes, from generous to lean.
func (s Schedule) tiers() []Schedule {
	rowBytes := max((s.Left+s.Right)*s.DType.Bytes(), 1)
	shortest := tensor.Leaf
	if s.Summation == tensor.Compensated {
		shortest = leanPanel
	}
	panelBytes := movedPanelBytes * max(1, s.Active/4)
	if s.Members() == 1 && !s.Placement.Dealt() {
		panelBytes = directPanelBytes
	}
	sized := func(panelBytes, window, fragmentBytes int) Schedule {
		t := s
		rows := min(panelBytes/rowBytes, maxPanel)
		if t.dealt() {
			rows = min(rows, t.Rows/(8*t.Groups)) // enough turns to keep the groups even
		}
		t.Panel = 1 << (bits.Len(uint(max(rows, tensor.Leaf))) - 1)
		t.Window, t.Ahead, t.Fragment = window, window, fragmentBytes/8
		if t.dealt() {
			t.Ahead *= t.Groups
		}
		return t
	}
	full, lean := sized(panelBytes, 3, fragmentBytes), sized(0, 1, leanFragment)
	lean.Panel, lean.Ahead, lean.Lean = shortest, 1, true
	tiers := []Schedule{full, sized(panelBytes/8, 2, fragmentBytes/4), lean}

	// Where rows come in runs, the later ranks of a group can provide theirs during the earlier
	// ranks' turn, if they have room to keep them. That room is bounded by the output's size.
	if !s.Placement.Dealt() && s.Groups < s.Active {
		outputBytes := s.Left * s.Right * s.DType.Bytes()
		if ahead := max(2*outputBytes, directPanelBytes)/(full.Panel*rowBytes) + 2; ahead > full.Ahead {
			full.Ahead = ahead
			tiers = append(tiers, full)
		}
	}
	return tiers
}
