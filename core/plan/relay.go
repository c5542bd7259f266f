package plan

import (
	"math/bits"

	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// On a grid that relays, each group multiplies just the rows of its home. A leaf that several homes
// share goes in legs, from one to the next of which its unfinished chains are passed, and counts as a
// leaf of the group that finishes it.
//
// Homes that are slabs of an inner summed label recur: k comes round to each of them again and again.
// The subtrees of a run then cannot wait for their siblings, which may be in the group's own later
// runs, so all go to the first group.

// relaying makes a grid with homes relay, if it can.
func (g *Grid) relaying() bool {
	g.Relays = true
	for part := 0; part < g.Groups && g.recurs(); part++ {
		if g.homes.Count(part) == 0 {
			return false
		}
	}
	return g.Groups > 1 && g.Free+kernel.ChainLoops <= kernel.MaxLoops && (g.feeds == nil || !g.recurs())
}

// round is the number of values of k after which the homes repeat.
func (g *Grid) round() int { return g.homes.Extent * g.homeRows }

func (g *Grid) rounds() int { return g.K / g.round() }

func (g *Grid) recurs() bool { return g.Relays && g.round() < g.K }

// longHomes reports whether the grid relays, and its groups have most leaves to themselves.
func (g *Grid) longHomes() bool { return g.Relays && g.homes.Largest()*g.homeRows >= 2*tensor.Leaf }

// homeIn is a group's own values of k in one round.
func (g *Grid) homeIn(round, group int) tensor.Span {
	start := round * g.round()
	return tensor.Span{First: start + g.home(group), End: start + g.homes.Start(group+1)*g.homeRows}
}

// homeAt gives the home that has a value of k.
func (g *Grid) homeAt(k int) (round, group int) { return k / g.round(), g.homeOf(k % g.round()) }

// runIn is the leaves that a group finishes in one round. There may be none.
func (g *Grid) runIn(round, group int) tensor.Span {
	edge := func(k int) int {
		if k >= g.K {
			return g.K
		}
		return k - k%tensor.Leaf
	}
	home := g.homeIn(round, group)
	return tensor.Span{First: edge(home.First), End: edge(home.End)}
}

func (p *Problem) leafAt(k int) tensor.Span {
	first := k - k%tensor.Leaf
	return tensor.Span{First: first, End: min(first+tensor.Leaf, p.K)}
}

// runAt gives the run that has a value of k.
func (g *Grid) runAt(k int) (round, group int) { return g.homeAt(g.leafAt(k).End - 1) }

// fitRelayed keeps the task that holds a value of k within its run, whose shared leaf is a task to itself.
func (g *Grid) fitRelayed(t *Task, k int) {
	round, group := g.runAt(k)
	home := g.homeIn(round, group)
	if t.Group, t.Relayed = group, g.leafAt(k).First < home.First; t.Relayed {
		t.Span = g.leafAt(k)
	} else {
		t.First, t.End = max(t.First, ints.RoundUp(home.First, tensor.Leaf)), min(t.End, g.runIn(round, group).End)
	}
}

// firstRecurring is firstOfGroup on a grid that recurs.
func (p *Part) firstRecurring(k int) int {
	for k < p.K {
		round, group := p.runAt(k)
		if group == p.Group {
			return k
		}
		k = p.runIn(round+ints.Bit(group > p.Group), p.Group).First
	}
	return p.K
}

// runSubtrees bounds the subtrees of one run.
func (g *Grid) runSubtrees() int {
	leaves := tensor.Leaves(g.homes.Largest()*g.homeRows) + 1
	return min(leaves, 2*bits.Len(uint(leaves)))
}

// recurringSubtrees is about how many subtrees all the runs of one group have.
func (g *Grid) recurringSubtrees() float64 {
	leaves := float64(g.homes.Largest()*g.homeRows) / tensor.Leaf
	return float64(g.rounds()) * min(leaves, float64(bits.Len(uint(leaves)))+0.5)
}

// Leg is the rows that one home has of a shared leaf.
type Leg struct {
	Task
	// From passes the chains to this rank, and To takes them over. At the leaf's ends they are Nobody.
	From, To int
}

// Nobody is in the place of a rank.
const Nobody = -1

// heat gives the tiles and the values of k whose shared leaves advance side by side, so that a group
// can work on some while the chains of the others travel. A heat of several tiles has all of k.
func (s *Schedule) heat() (tiles, rows int) {
	rows = max(s.Abreast*tensor.Leaf, ints.RoundUp(s.Abreast/s.Groups*s.round(), tensor.Leaf))
	if !s.recurs() {
		return 1, s.K
	} else if rows < s.K {
		return 1, rows
	}
	return max(s.Abreast/s.sharedLeaves(s.K), 1), s.K
}

// sharedLeaves bounds the leaves, among that many rows, that one group shares with others.
func (g *Grid) sharedLeaves(rows int) int {
	return min(tensor.Leaves(rows), 2*min(ints.CeilDiv(rows, g.round())+1, g.rounds()))
}

// lanes bounds the leaves that a rank shares in one heat.
func (p *Part) lanes() int {
	if home := p.homeIn(0, p.Group); !p.recurs() {
		return min(ints.Bit(home.First%tensor.Leaf != 0)+ints.Bit(home.End%tensor.Leaf != 0 && home.End < p.K), home.Len())
	}
	tiles, rows := p.heat()
	return min(tiles, p.tiles) * p.sharedLeaves(rows)
}

// Legs lists a rank's legs. All ranks go through the heats in order, and within one take a leg of each
// leaf in turn, so that the leaves finish last and in their order. The earliest open leg can then always
// be run by a rank that has a slot for each of its lanes.
type Legs struct {
	*Part
	tile, k int // where the next heat starts
	lanes   []lane
	// The lanes before next have had their turn at the legs that are that many from their ends.
	next, fromEnd int
}

// lane is what remains of a shared leaf.
type lane struct {
	tile, legs int
	rest       tensor.Span
}

// Legs starts the list.
func (p *Part) Legs() *Legs { return &Legs{Part: p, lanes: make([]lane, 0, p.lanes())} }

// Rewind starts the list again.
func (l *Legs) Rewind() { *l = Legs{Part: l.Part, lanes: l.lanes[:0]} }

// Next returns the next leg.
func (l *Legs) Next() (Leg, bool) {
	for l.next < len(l.lanes) || l.nextTurn() {
		lane := &l.lanes[l.next]
		if l.next++; lane.legs < l.fromEnd {
			continue
		}
		round, group := l.homeAt(lane.rest.First)
		rows := tensor.Span{First: lane.rest.First, End: min(l.homeIn(round, group).End, lane.rest.End)}
		if lane.legs, lane.rest.First = lane.legs-1, rows.End; group != l.Group {
			continue
		}
		leg := Leg{Task{Tile: lane.tile, Span: rows, Group: group}, Nobody, Nobody}
		if rows.First%tensor.Leaf != 0 {
			leg.From = l.host(rows.First - 1)
		}
		if lane.legs > 0 {
			leg.To = l.host(rows.End)
		}
		return leg, true
	}
	return Leg{}, false
}

// host is this rank's counterpart in the group whose home has a value of k.
func (p *Part) host(k int) int {
	_, group := p.homeAt(k)
	return p.Rank(group, p.Member)
}

// nextTurn goes on to the lanes' next legs, or to the next heat that has lanes.
func (l *Legs) nextTurn() bool {
	if l.next, l.fromEnd = 0, l.fromEnd-1; l.fromEnd > 0 {
		return true
	}
	tiles, rows := l.heat()
	for l.lanes = l.lanes[:0]; len(l.lanes) == 0 && l.tile < l.tiles; {
		within := tensor.Span{First: l.k, End: min(l.k+rows, l.K)}
		for range tiles {
			if l.tile = l.nextTile(l.tile); l.tile < l.tiles {
				l.addLanes(within)
				l.tile += ints.Bit(within.End == l.K)
			}
		}
		l.k = within.End % l.K
	}
	return len(l.lanes) > 0
}

// addLanes adds the current tile's leaves, among some, that this rank shares.
func (l *Legs) addLanes(within tensor.Span) {
	for round := within.First / l.round(); round*l.round() < within.End; round++ {
		home := l.homeIn(round, l.Group)
		for _, k := range [...]int{home.First, home.End - 1} {
			leaf := l.leafAt(k)
			if leaf.First < within.First || leaf.First >= within.End || leaf.First >= home.First && leaf.End <= home.End {
				continue
			}
			legs := 0
			for k := leaf.First; k < leaf.End; k = l.homeIn(l.homeAt(k)).End {
				legs++
			}
			l.lanes, l.fromEnd, within.First = append(l.lanes, lane{l.tile, legs, leaf}), max(l.fromEnd, legs), leaf.End
		}
	}
}

// ChainValues is the number of unfinished chains for each element of the output.
func (p *Problem) ChainValues() int {
	return p.Tensors[Left].DType.Lanes() * p.Tensors[Right].DType.Lanes()
}
