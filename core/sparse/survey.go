package sparse

import (
	"math"
	"slices"

	"vqtc/core/budget"
	"vqtc/core/fault"
	"vqtc/core/wire"
)

// windowBytes is the most that a fetched piece takes of the window: it may come in a message of its own.
func (p *piece) windowBytes() int { return budget.Aligned(p.bytes) + wire.BulkHeaderBytes }

// demand is the size of the pieces that a rank needs from another, and of the largest.
type demand struct{ bytes, largest int }

// survey goes through all terms, for their flops and for what must be fetched from each rank.
func (s *stage) survey(ranks int) ([]demand, error) {
	demands, terms, uses := table[demand](s.allowance, ranks), roomFor[pair](s.allowance, s.mostTerms), 0
	used := [2][]bool{table[bool](s.allowance, len(s.sources[left].pieces)), table[bool](s.allowance, len(s.sources[right].pieces))}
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
					return nil, s.unavailable(side, p)
				}
				if int(p.holder) == s.rank {
					continue
				}
				if window += p.windowBytes(); !used[side][place] {
					d := &demands[p.holder]
					d.bytes, d.largest = d.bytes+budget.Aligned(p.bytes), max(d.largest, budget.Aligned(p.bytes))
					used[side][place], s.wholeWindow = true, s.wholeWindow+p.windowBytes()
				}
			}
			s.flops += float64(width) * float64(depth)
		}
		s.leastWindow, uses = max(s.leastWindow, window), uses+window
	}
	s.flops, s.reused = s.flops*s.flopsPerTerm(), uses > s.wholeWindow+s.wholeWindow/4
	return demands, nil
}

// meetServers is collective. It tells them what this rank needs of them.
func (s *stage) meetServers(n *Network, demands []demand) error {
	m := n.newMail(0)
	for server, d := range demands {
		if d.bytes > 0 {
			s.servers, s.fetchedBytes = appended(n.Allowance, s.servers, server), s.fetchedBytes+d.bytes
			m.post(server, s.rank, d.bytes, d.largest)
		}
	}
	words, err := n.route(m)
	for w := range slices.Chunk(words, 3) {
		client, d := w[0], demand{w[1], w[2]}
		s.clients, s.suppliedBytes = appended(n.Allowance, s.clients, client), s.suppliedBytes+d.bytes
		s.replyBytes = max(s.replyBytes, wire.BulkHeaderBytes+max(min(d.bytes, Limits.MessageBytes), d.largest))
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
