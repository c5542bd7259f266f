package plan

import "vqtc/core/tensor"

// Purpose says what the receiver of a partial sum does with it.
type Purpose int

// The purposes.
const (
	Merge   Purpose = iota // add it to the stack, as a subtree
	Deliver                // copy it into the result, as a finished block
	Absorb                 // add it to the result, as one row's product
)

// Move is the journey of one partial sum between this rank and a peer.
type Move struct {
	Purpose Purpose
	Peer    int
	K       tensor.Span // the rows that it sums
	Member  int         // whose block it is
	Entry   int         // its place in the sender's stack
}

// Moves lists a rank's outgoing or incoming moves in order, one at each call.
type Moves func() (Move, bool)

// subtree is the rows of the largest subtree that starts at a row.
func (p *Part) subtree(row int) tensor.Span {
	return tensor.Span{First: row, End: min(p.Tree.NodeEnd(row/tensor.Leaf)*tensor.Leaf, p.Rows)}
}

// holder is this rank's counterpart in the group that completes the subtrees starting at a row.
func (p *Part) holder(row int) int { return p.Rank(p.PanelAt(row).Group, p.Member) }

// Sends lists what this rank sends. After each run, its stack holds subtrees whose left siblings
// are elsewhere, and they go there.
func (p *Part) Sends() Moves {
	var run tensor.Span
	row, entry, delivered := 0, 0, p.SumsInPlace()
	return func() (Move, bool) {
		if p.Delivers() {
			pending := !delivered
			delivered = true
			return Move{Purpose: Deliver, Peer: p.OutputOwner, K: tensor.Span{End: p.Rows}, Member: p.Member}, pending
		}
		if row >= run.End {
			task, more := p.NextTask(run.End)
			if !more {
				return Move{}, false
			}
			run = p.Run(task)
			row, entry = run.First, 0
		}
		move := Move{Purpose: Absorb, Peer: p.OutputOwner, K: run, Member: p.Member, Entry: entry}
		if p.Executor == Auto {
			move.Purpose, move.K = Merge, p.subtree(row)
			move.Peer = p.holder(p.Tree.ParentStart(row/tensor.Leaf) * tensor.Leaf)
		}
		row, entry = move.K.End, entry+1
		return move, true
	}
}

// Receives lists what this rank receives: after each run, the right siblings that complete the
// top of its stack; and on the output's owner, at last, the result.
func (p *Part) Receives() Moves {
	var missing tensor.Span
	searched, collected := 0, 0
	return func() (Move, bool) {
		for missing.Len() <= 0 && p.Executor == Auto && p.Groups > 1 {
			task, more := p.NextTask(searched)
			if !more {
				break
			}
			run := p.Run(task)
			missing, searched = tensor.Span{First: run.End, End: p.reach(run)}, run.End
			if missing.Len() == 0 && !p.Delivers() {
				searched = p.Rows // all of this rank's runs are alike
			}
		}
		if missing.Len() > 0 {
			rows := p.subtree(missing.First)
			missing.First = rows.End
			return Move{Purpose: Merge, Peer: p.holder(rows.First), K: rows, Member: p.Member}, true
		}
		if p.SumsInPlace() && collected == p.Member {
			collected++
		}
		move, more := p.collection(collected)
		collected++
		return move, more
	}
}

// reach is how far the stack of a run must extend before this rank can go on.
func (p *Part) reach(run tensor.Span) int {
	if p.Delivers() {
		if next, more := p.NextTask(run.End); more {
			return next.First
		}
		return p.Rows
	}
	row := run.First
	for row < run.End {
		row = p.subtree(row).End
	}
	return row
}

// collection is one of the moves from which the output's owner makes the result.
func (p *Part) collection(index int) (Move, bool) {
	switch {
	case !p.OwnsOutput() || p.Rows == 0:
	case p.Executor == Owner && index < p.Rows:
		row := p.PanelAt(index)
		return Move{Purpose: Absorb, Peer: row.Group, K: row.Span}, true
	case p.Executor == Auto && index < p.Members():
		return Move{Purpose: Deliver, Peer: p.Rank(p.PanelAt(0).Group, index), K: tensor.Span{End: p.Rows}, Member: index}, true
	}
	return Move{}, false
}
