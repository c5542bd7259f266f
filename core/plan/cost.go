package plan

import (
	"math/bits"

	"vqtc/core/tensor"
)

// The cost model's machine. It is the same everywhere, since every rank must rank the candidates
// alike; only the ratios matter.
const (
	termsPerSecond       = 40e9 // real multiply-adds
	compensatedSlowdown  = 3.5
	leanSlowdown         = 1.25
	copyBytesPerSecond   = 20e9
	linkBytesPerSecond   = 8e9 // with the checksums
	touchBytesPerSecond  = 10e9
	secondsPerMessage    = 3e-6
	secondsPerValueGiven = 10e-9 // a provider that computes its rows
)

// seconds estimates the time of the busiest rank.
func (s *Schedule) seconds() float64 {
	rows, columns := s.Block(0)
	element, lanes := float64(s.DType.Bytes()), float64(s.DType.Lanes())
	height, width := float64(rows.Len()), float64(columns.Len())
	blockBytes, panel := height*width*element, float64(s.Panel)
	members := float64(s.Members())
	load := s.load()

	arithmetic := load.multiplied * height * width * lanes * lanes / termsPerSecond
	if s.Summation == tensor.Compensated {
		arithmetic *= compensatedSlowdown
	}
	if s.Lean {
		arithmetic *= leanSlowdown
	}
	provided := load.owned
	if !s.Placement.Dealt() {
		provided = max(provided, load.multiplied-(members-1)*float64(s.Ahead)*panel-panel)
	}
	rowValues := float64(s.Left+s.Right) * lanes
	providing := provided * rowValues * secondsPerValueGiven

	sliceBytes := (height + width) * element
	moving := load.copied*rowValues*8/copyBytesPerSecond + max(load.received, load.copied*(members-1))*sliceBytes/linkBytesPerSecond
	messages := 2 * (load.multiplied/panel + 1) * load.sources

	sums := load.merges + members - 1
	if first := s.Part(s.OutputOwner); !first.SumsInPlace() {
		sums++
	}
	moving += sums * blockBytes * (1/linkBytesPerSecond + 1/copyBytesPerSecond)
	messages += sums * (1 + blockBytes/float64(8*s.Fragment))
	// With one slot nothing overlaps, and with two every hiccup stalls the peer.
	waiting := (moving + messages*secondsPerMessage) * (1 + 1/float64(s.Window*s.Window))
	touching := float64(s.Bytes(s.OutputOwner, 1)) / touchBytesPerSecond
	return float64(arithmetic) + float64(providing) + float64(waiting) + float64(touching)
}

// load is the most that one rank does, in rows unless said otherwise.
type load struct {
	multiplied, owned, copied, received float64
	sources                             float64 // of one panel
	merges                              float64 // partial sums on the longest path
}

func (s *Schedule) load() load {
	owned := s.Placement.Largest()
	l := load{owned: float64(owned), copied: float64(owned), sources: 1}
	levels := bits.Len(uint(s.Groups - 1))
	if s.Placement.Dealt() {
		turns := (s.Rows + s.Panel*s.Groups - 1) / (s.Panel * s.Groups)
		l.multiplied = float64(min(turns*s.Panel, s.Rows))
		l.received = l.multiplied * (1 - 1/float64(s.Active))
		l.sources, l.merges = float64(min(s.Active, s.Panel)), float64(turns*levels)
		return l
	}
	longest, last := 0, tensor.Span{}
	for group := range s.Groups {
		if run := s.run(group); run.Len() > 0 {
			longest, last = max(longest, run.Len()), run
		}
	}
	l.multiplied, l.received = float64(longest), float64(longest)
	if s.Groups > 1 {
		tree := tensor.Tree(tensor.Leaves(s.Rows))
		l.merges = float64(tree.Height(last.First/tensor.Leaf, int(tree)) + 2*(levels-1))
	}
	if s.Members() == 1 && s.Groups == s.Ranks {
		straddling := float64(min(owned, tensor.Leaf/2) * one(s.Ranks > 1))
		l.copied, l.received = straddling, straddling
	}
	return l
}
