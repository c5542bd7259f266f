package plan

import (
	"slices"
	"sort"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// Part is one rank's share of a schedule. Its steps are computed as they are needed, so it takes
// the same room for any number of them. It is not safe for concurrent use.
type Part struct {
	*Schedule
	Me int
	// Group and Member place the rank in the grid. Off the grid, Group is past the last.
	Group, Member int
	// RootGroup is where the sums end.
	RootGroup int
	Tree      tensor.Tree
	// Own is what the rank holds of each tensor.
	Own [3]*Region

	tiles          int
	region, narrow *Region
}

// Part returns a rank's share.
func (s *Schedule) Part(rank int) *Part {
	p := &Part{Schedule: s, Me: rank, Tree: tensor.Tree(tensor.Leaves(s.K)), tiles: s.Tiles() * ints.Bit(s.K > 0)}
	labels, regions := make([]tensor.Selection, 5*len(s.Labels)), make([]Region, 5)
	for i, region := range [...]**Region{&p.Own[Left], &p.Own[Right], &p.Own[Out], &p.region, &p.narrow} {
		*region, regions[i].Labels = &regions[i], labels[i*len(s.Labels):][:len(s.Labels)]
		s.reset(*region)
	}
	for of := range s.Tensors {
		p.Own[of].Keep(&s.Tensors[of], rank)
	}
	p.RootGroup = s.rootGroup()
	p.Group, p.Member = s.place(rank)
	return p
}

func (g *Grid) place(rank int) (group, member int) {
	if g.Work.Everywhere {
		return 0, 0
	}
	for side := range g.Work.Sides {
		member = member*g.Work.Sides[side].Parts + g.Work.Part(side, rank)
	}
	groups := max(g.Groups, g.Echoes)
	if group = (rank - g.Work.Base + g.Ranks) % g.Ranks / g.GroupStride % groups; g.Rank(group, member) != rank {
		return groups, 0
	}
	return group, member
}

// Peer is the rank of a group's member, as this rank sees it.
func (p *Part) Peer(group, member int) int {
	if p.Work.Everywhere {
		return p.Me
	}
	return p.Rank(group, member)
}

// nextTile is this member's first tile at or after one. It is past the last if there is none.
func (p *Part) nextTile(tile int) int {
	for tile < p.tiles && p.Locate(p.region, p.Member, tile) == Absent {
		// The tiles that differ only inside the label that rules this one out are absent too.
		culprit := slices.IndexFunc(p.region.Labels[:p.Free], func(s tensor.Selection) bool { return s.Len() == 0 })
		if culprit < 0 {
			culprit = p.Twin(p.firstOffDiagonal(p.region)) + 1
		} else if p.Positions(culprit, p.Member, 0).Len() == 0 {
			return p.tiles
		}
		inner := 1
		for label := range p.Free {
			if label == culprit || p.nests(label, culprit) {
				inner *= p.tilesAlong(label)
			}
		}
		tile += inner - tile%inner
	}
	return tile
}

// firstOfGroup is the first value of k at or after one that this rank's group multiplies, or K.
func (p *Part) firstOfGroup(k int) int {
	inTurn := func(turn, turns int) int {
		index := ints.CeilDiv(k, p.Panel)
		return min((index+(turn-index%turns+turns)%turns)*p.Panel, p.K)
	}
	switch owner := (p.Me - p.Shift + p.Ranks) % p.Ranks; {
	case p.Group >= p.Groups || p.Executor == Owner && owner >= p.Stream().Parts:
		return p.K
	case p.Executor == Owner:
		return inTurn(owner, p.Stream().Parts)
	case p.recurs():
		return p.firstRecurring(k)
	case p.InTurn:
		return inTurn(p.Group, p.Groups)
	}
	if run := p.run(p.Group); max(k, run.First) < run.End {
		return max(k, run.First)
	}
	return p.K
}

// FirstTask is the first task that this rank multiplies.
func (p *Part) FirstTask() (Task, bool) { return p.firstTaskFrom(0) }

func (p *Part) firstTaskFrom(tile int) (Task, bool) {
	k := p.firstOfGroup(0)
	if k == p.K {
		return Task{}, false
	}
	tile = p.nextTile(tile)
	return p.TaskAt(tile, k), tile < p.tiles
}

// NextTask is this rank's task after one.
func (p *Part) NextTask(last Task) (Task, bool) {
	if k := p.firstOfGroup(last.End); k < p.K {
		return p.TaskAt(last.Tile, k), true
	}
	return p.firstTaskFrom(last.Tile + 1)
}

// InPlace reports whether this rank holds all that a region has of a tensor, at even strides.
func (p *Part) InPlace(r *Region, of int) bool {
	t := &p.Tensors[of]
	p.narrow.Set(r)
	if p.narrow.Keep(t, p.Me); p.Rows(p.narrow) != r.K.Len() || p.Width(p.narrow, of) != p.Width(r, of) {
		return false
	}
	for axis, label := range t.Labels {
		if split, part := p.AxisCut(of, axis); label != Broadcast && !p.narrow.Labels[label].Consecutive(split, part) {
			return false
		}
	}
	return true
}

// AxisCut is the split of one axis of a tensor, and this rank's part. It is nil for a whole axis.
func (p *Part) AxisCut(of, axis int) (split *tensor.Split, part int) {
	t := &p.Tensors[of]
	for side := range t.Sides {
		if t.Axes[side] == axis {
			return &t.Sides[side].Split, t.Part(side, p.Me)
		}
	}
	return nil, 0
}

// Direct reports whether this rank alone both owns and multiplies some streamed rows, which then
// never move.
func (p *Part) Direct(t Task) bool {
	return p.Streamed && p.Members == 1 && t.Group == p.Group && p.Stream().Local(p.Me, t.Span).Len() == t.Len()
}

// Delivers reports whether this rank's group ends up with the finished sums.
func (p *Part) Delivers() bool { return p.Executor == Auto && p.Group == p.RootGroup }

// SumsInPlace reports whether the bottom of this rank's stack is its block of a streamed result.
func (p *Part) SumsInPlace() bool {
	split, _ := p.Cut(p.Free-1, 0)
	return p.Streamed && p.K > 0 && p.Tensors[Out].Holds(p.Me) && p.Delivers() && split == nil
}

// Run is the values of k that this rank multiplies without a break, given one task of them.
func (p *Part) Run(t Task) tensor.Span {
	if p.recurs() {
		return p.runIn(p.runAt(t.First))
	} else if p.Executor == Owner || p.InTurn {
		return t.Span
	}
	return p.run(p.Group)
}

// StackStart is the first value of k on this rank's stack during a run. The group that delivers
// keeps all that came before; the others have sent it on.
func (p *Part) StackStart(run tensor.Span) int {
	if p.Delivers() {
		return 0
	}
	return run.First
}

// nextOwned is the first value of k, within a span, of which this rank has something to send. It is
// the span's end if there is none.
func (p *Part) nextOwned(within tensor.Span) int {
	first := within.End
	for side := range p.Operands() {
		if own := p.Own[side]; p.supplies(side) {
			before := p.RowsBefore(own, within.First)
			gap := 0
			if p.RowsBefore(own, min(within.First+1, first)) == before {
				gap = sort.Search(first-within.First, func(i int) bool { return p.RowsBefore(own, within.First+i+1) > before })
			}
			first = min(first, within.First+gap)
		}
	}
	return first
}

// supplies reports whether some of this rank's part of an operand may have to be sent.
func (p *Part) supplies(side int) bool {
	stays := p.Tensors[side].Everywhere || p.aligned[side] && (p.Groups == 1 || p.Relays) && !p.Streamed
	return !stays && p.Occupied(p.Own[side], side)
}

// SuppliesSlabs reports whether this rank may have to send some of a fed operand.
func (p *Part) SuppliesSlabs(side int) bool { return p.Tensors[side].Feed != nil && p.supplies(side) }

// Supplies lists the tasks for which this rank holds inputs, in the order of their turns.
type Supplies struct {
	*Part
	tile int
	// next has, for each group that can need this rank's rows, the first k not yet supplied.
	next       []int
	firstGroup int
}

// supplied gives the groups whose runs this rank's rows reach. Those that take turns count as one.
func (p *Part) supplied() tensor.Span {
	first := p.nextOwned(tensor.Span{End: p.K})
	switch {
	case first == p.K:
		return tensor.Span{}
	case p.Streamed || p.InTurn:
		return tensor.Span{End: 1}
	}
	last := sort.Search(p.K, func(k int) bool { return p.nextOwned(tensor.Span{First: k + 1, End: p.K}) == p.K })
	return tensor.Span{First: p.TaskAt(0, first).Group, End: p.TaskAt(0, last).Group + 1}
}

// Supplies starts the list.
func (p *Part) Supplies() *Supplies {
	groups := p.supplied()
	return &Supplies{Part: p, tile: -1, next: make([]int, groups.Len()), firstGroup: groups.First}
}

// Rewind starts the list again.
func (s *Supplies) Rewind() { s.tile = -1 }

func (s *Supplies) lane(index int) tensor.Span {
	if s.Streamed || s.InTurn {
		return tensor.Span{End: s.K}
	}
	return s.run(s.firstGroup + index)
}

// Next returns the next task. The groups work side by side, so the one that is least far into its
// run comes first; but a stream can only be read in the order of k.
func (s *Supplies) Next() (Task, bool) {
	for len(s.next) > 0 {
		best, least := -1, s.K
		for i, k := range s.next {
			if lane := s.lane(i); s.tile >= 0 && k < lane.End && s.TaskAt(0, k).First-lane.First < least {
				best, least = i, s.TaskAt(0, k).First-lane.First
			}
		}
		if best >= 0 {
			task := s.TaskAt(s.tile, s.next[best])
			s.next[best] = s.nextOwned(tensor.Span{First: task.End, End: s.lane(best).End})
			return task, true
		}
		if s.tile+1 >= s.tiles {
			break
		}
		s.tile++
		for i := range s.next {
			s.next[i] = s.nextOwned(s.lane(i))
		}
	}
	return Task{}, false
}

// Slices lists, as sums of one of each, the members of a group that may need some of this rank's
// part of an operand. Those that differ only in the second need the same elements.
func (p *Part) Slices(side int) (distinct, sharing []int) {
	if p.aligned[side] {
		return []int{p.Member}, []int{0}
	}
	distinct, sharing = []int{0}, []int{0}
	for i, step := len(p.Work.Sides)-1, 1; i >= 0; i-- {
		cut, list := &p.Work.Sides[i], &sharing
		if p.Tensors[side].Has(cut.Along) {
			list = &distinct
		}
		var longer []int
		for part := range cut.Parts {
			mine := p.Own[side].Labels[cut.Along]
			if mine.Keep(&cut.Split, part); mine.Count() > 0 || p.Streamed {
				for _, member := range *list {
					longer = append(longer, member+part*step)
				}
			}
		}
		*list, step = longer, step*cut.Parts
	}
	return distinct, sharing
}
