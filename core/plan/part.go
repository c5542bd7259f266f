package plan

import "vqtc/core/tensor"

// Part is one rank's share of a schedule. Its steps are computed as they are needed, so it takes
// the same room for any number of rows.
type Part struct {
	*Schedule
	Me int
	// Group and Member place the rank in the grid. A rank outside it only provides rows.
	Group, Member int
	// BlockRows and BlockColumns are empty on a rank that multiplies nothing.
	BlockRows, BlockColumns tensor.Span
	Tree                    tensor.Tree
}

// Part returns a rank's share.
func (s *Schedule) Part(rank int) Part {
	place := (rank - s.rotation() + s.Ranks) % s.Ranks
	p := Part{Schedule: s, Me: rank, Group: place / s.Members(), Member: place % s.Members(), Tree: tensor.Tree(tensor.Leaves(s.Rows))}
	if _, works := p.NextTask(0); works {
		p.BlockRows, p.BlockColumns = s.Block(p.Member)
	}
	return p
}

// NextTask is the first panel at or after a row that this rank multiplies.
func (p *Part) NextTask(row int) (Panel, bool) {
	inTurn := func(turn, turns int) int {
		index := (row + p.Panel - 1) / p.Panel
		return (index + (turn-index%turns+turns)%turns) * p.Panel
	}
	end := p.Rows
	switch owner := (p.Me - p.ExecutorShift + p.Ranks) % p.Ranks; {
	case p.Group >= p.Groups || p.Executor == Owner && owner >= p.Active:
		return Panel{}, false
	case p.Executor == Owner:
		row = inTurn(owner, p.Active)
	case p.dealt():
		row = inTurn(p.Group, p.Groups)
	case p.Groups > 1:
		run := p.run(p.Group)
		row, end = max(row, run.First), run.End
	}
	if row >= end {
		return Panel{}, false
	}
	return p.PanelAt(row), true
}

// NextSupply is the first panel at or after a row in which this rank owns rows.
func (p *Part) NextSupply(row int) (Panel, bool) {
	position := p.Placement.Before(p.Me, row)
	if position == p.Placement.Count(p.Me) {
		return Panel{}, false
	}
	return p.PanelAt(p.Placement.Index(p.Me, position)), true
}

// Direct reports whether this rank alone both owns and multiplies a panel, which then never moves.
func (p *Part) Direct(panel Panel) bool {
	return p.Members() == 1 && panel.Group == p.Group && p.Placement.Local(p.Me, panel.Span).Len() == panel.Len()
}

// OwnsOutput reports whether the result is published on this rank.
func (p *Part) OwnsOutput() bool { return p.Me == p.OutputOwner }

// Delivers reports whether this rank ends up with the finished sum of its block.
func (p *Part) Delivers() bool {
	return p.Executor == Auto && p.Rows > 0 && p.Group == p.PanelAt(0).Group
}

// SumsInPlace reports whether the bottom of this rank's stack is its block of the result.
func (p *Part) SumsInPlace() bool { return p.OwnsOutput() && p.Delivers() && p.Across == 1 }

// Run is the rows that this rank multiplies without a break, given one panel of them.
func (p *Part) Run(panel Panel) tensor.Span {
	switch {
	case p.Executor == Owner || p.dealt():
		return panel.Span
	case p.Groups > 1:
		return p.run(p.Group)
	}
	return tensor.Span{End: p.Rows}
}

// StackStart is the first row of what is on this rank's stack during a run. The rank that delivers
// keeps all that came before; the others have sent it on.
func (p *Part) StackStart(run tensor.Span) int {
	if p.Delivers() {
		return 0
	}
	return run.First
}
