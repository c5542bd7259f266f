package plan

import (
	"slices"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// Purpose says what the receiver of a partial sum does with it.
type Purpose int

// The purposes, in the order in which a tile meets them.
const (
	Merge   Purpose = iota // add it to the stack, as a subtree
	Echo                   // keep it as the finished tile
	Deliver                // store its own part of it in the output
	Absorb                 // add it to the output, as one row's product
)

// Move is the journey of one partial sum between this rank and a peer.
type Move struct {
	Purpose      Purpose
	Peer         int
	Tile, Member int
	K            tensor.Span // the values that it sums
	Entry        int         // its place in the sender's stack
}

// Moves lists a rank's outgoing or incoming moves. Every rank goes through the tiles in order and
// through a tile's moves by purpose, so the earliest move still open can always finish.
type Moves struct {
	*Part
	// fill lists the moves of one turn: a run of the current tile, or the tile's end.
	fill    func(*Moves)
	tile, k int
	// until is how far the subtrees that are being received reach.
	until   int
	pending []Move
	taken   int
}

// Sends lists what this rank sends. Each of its tiles ends with a delivery to itself if with no other.
func (p *Part) Sends(room int) *Moves {
	return &Moves{Part: p, fill: (*Moves).fillSends, pending: make([]Move, 0, room)}
}

// Receives lists what this rank receives.
func (p *Part) Receives(room int) *Moves {
	return &Moves{Part: p, fill: (*Moves).fillReceives, pending: make([]Move, 0, room)}
}

// Rewind starts the list again.
func (m *Moves) Rewind() { *m = Moves{Part: m.Part, fill: m.fill, pending: m.pending[:0]} }

// Next returns the next move.
func (m *Moves) Next() (Move, bool) {
	for m.taken == len(m.pending) {
		if m.tile >= m.tiles {
			return Move{}, false
		}
		m.pending, m.taken = m.pending[:0], 0
		m.fill(m)
	}
	m.taken++
	return m.pending[m.taken-1], true
}

func (m *Moves) add(purpose Purpose, peer, member int, k tensor.Span) {
	entry := len(m.pending) * ints.Bit(purpose == Merge)
	m.pending = append(m.pending, Move{purpose, peer, m.tile, member, k, entry})
}

// nextRun moves past this rank's next run of the current tile, if there is one.
func (m *Moves) nextRun() (run tensor.Span, ok bool) {
	if k := m.firstOfGroup(m.k); k < m.K && m.Locate(m.region, m.Member, m.tile) != Absent {
		run = m.Run(m.TaskAt(m.tile, k))
		m.k = run.End
		return run, true
	}
	return run, false
}

// subtree is the largest subtree that starts at a value of k and moves as one.
func (p *Part) subtree(k int) tensor.Span {
	if p.recurs() {
		return tensor.Span{First: k, End: min(p.Tree.NextNode(k/tensor.Leaf, tensor.Leaves(p.runIn(p.runAt(k)).End))*tensor.Leaf, p.K)}
	}
	return tensor.Span{First: k, End: min(p.Tree.NodeEnd(k/tensor.Leaf)*tensor.Leaf, p.K)}
}

// holder is this rank's counterpart in the group that completes the subtrees starting at a k.
func (p *Part) holder(k int) int { return p.Rank(p.TaskAt(0, k).Group, p.Member) }

// parent is the rank to which this one sends the subtree that starts at a k.
func (p *Part) parent(k int) int {
	if p.recurs() {
		return p.Rank(p.RootGroup, p.Member)
	}
	return p.holder(p.Tree.ParentStart(k/tensor.Leaf) * tensor.Leaf)
}

// echoPlace is this rank's place in the binary tree down which finished tiles pass, if it has one.
func (p *Part) echoPlace() (place int, echoes bool) {
	if p.Echoes <= 1 {
		return 0, p.Delivers()
	}
	return (p.Group - p.RootGroup + p.Echoes) % p.Echoes, p.Group < p.Echoes
}

func (p *Part) echoRank(place int) int { return p.Rank((place+p.RootGroup)%p.Echoes, p.Member) }

// fillSends: after each run, the stack holds subtrees whose left siblings are elsewhere, and they go
// there. A finished tile goes to the ranks that hold its part of the output.
func (m *Moves) fillSends() {
	if !m.Delivers() {
		if run, ok := m.nextRun(); ok && m.Executor == Owner {
			m.add(Absorb, m.Tensors[Out].Base, 0, run)
			return
		} else if ok {
			for k := run.First; k < run.End; k = m.subtree(k).End {
				m.add(Merge, m.parent(k), m.Member, m.subtree(k))
			}
			return
		}
	}
	all := tensor.Span{End: m.K}
	if place, echoes := m.echoPlace(); echoes && m.Locate(m.region, m.Member, m.tile) != Absent {
		for child := 2*place + 1; child < min(2*place+3, m.Echoes); child++ {
			m.add(Echo, m.echoRank(child), m.Member, all)
		}
		m.addDeliveries(all)
	}
	m.tile, m.k = m.tile+1, 0
}

func (m *Moves) addDeliveries(all tensor.Span) {
	if !m.Tensors[Out].Everywhere {
		m.Holders(Out, m.region, m.narrow, func(rank int) bool {
			m.add(Deliver, rank, m.Member, all)
			return true
		})
		return
	}
	for member := range m.Members {
		m.add(Deliver, m.Peer(m.Group, member), m.Member, all)
	}
	for rank := 0; m.Delivers() && m.bystanders() > 0 && rank < m.Ranks; rank++ {
		if group, _ := m.place(rank); group >= m.Echoes {
			m.add(Deliver, rank, m.Member, all)
		}
	}
}

// bystanders is the number of ranks off the grid, which get a replicated output from the root group.
func (g *Grid) bystanders() int { return (g.Ranks - g.Echoes*g.Members) * ints.Bit(!g.Work.Everywhere) }

// fillReceives: after each run come the right siblings that complete the top of the stack. At a
// tile's end come the finished tile and the other members' parts of the output.
func (m *Moves) fillReceives() {
	if m.Executor == Owner {
		if m.k < m.K && m.Tensors[Out].Holds(m.Me) {
			row := m.TaskAt(0, m.k)
			m.add(Absorb, row.Group, 0, row.Span)
			m.k = row.End
			return
		}
		m.tile++
		return
	}
	if m.k == 0 && m.Delivers() && m.Locate(m.region, m.Member, m.tile) != Absent {
		m.until = m.firstOfGroup(0)
	}
	for m.k >= m.until {
		run, ok := m.nextRun()
		if !ok {
			break
		} else if m.until = m.reach(run); m.until == run.End && !m.Delivers() { // no later run has any either
			break
		}
	}
	if m.k < m.until {
		m.add(Merge, m.holder(m.k), m.Member, m.subtree(m.k))
		m.k = m.subtree(m.k).End
		return
	}
	all := tensor.Span{End: m.K}
	place, echoes := m.echoPlace()
	if echoes && place > 0 && m.Locate(m.region, m.Member, m.tile) != Absent {
		m.add(Echo, m.echoRank((place-1)/2), m.Member, all)
	}
	if m.collects() {
		m.addCollections(echoes, all)
	}
	m.tile, m.k, m.until = m.tile+1, 0, 0
}

// collects reports whether other ranks may deliver some of this rank's part of the output.
func (p *Part) collects() bool {
	_, echoes := p.echoPlace()
	alone := p.aligned[Out] || p.Members == 1 && echoes
	return !alone && p.Occupied(p.Own[Out], Out)
}

func (m *Moves) addCollections(echoes bool, all tensor.Span) {
	group := m.RootGroup
	if echoes {
		group = m.Group
	}
	for member := range m.Members {
		if rank := m.Peer(group, member); rank != m.Me && m.Locate(m.region, member, m.tile) != Absent {
			if m.region.Keep(&m.Tensors[Out], m.Me); m.Occupied(m.region, Out) {
				m.add(Deliver, rank, member, all)
			}
		}
	}
}

// reach is how far the stack of a run must extend before this rank can go on.
func (p *Part) reach(run tensor.Span) int {
	if p.Delivers() {
		return p.firstOfGroup(run.End)
	}
	k := run.First
	for k < run.End {
		k = p.subtree(k).End
	}
	return k
}

// Fragments cuts a tile into boxes that each fit a message, by their extents along each label.
func (s *Schedule) Fragments() []int {
	extents, room := slices.Repeat([]int{1}, s.Free), max(s.Fragment/s.DType().Lanes(), 1)
	for _, label := range slices.Backward(s.Order(Out)) {
		extents[label] = max(min(s.Tile[label], room), 1)
		room /= extents[label]
	}
	return extents
}
