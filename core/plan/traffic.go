package plan

import (
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// Traffic is what a rank does in all, counted without going through its steps. The bytes leave out
// headers. They are exact unless the schedule is triangular, its groups take turns or its homes recur.
type Traffic struct {
	Sent, Received float64
	Flops          float64
}

// Traffic counts this rank's bytes and arithmetic.
func (p *Part) Traffic() (w Traffic) {
	if p.tiles == 0 {
		return w
	}
	// The member's whole block, over its group's share of k.
	block, held := p.NewRegion(), p.NewRegion()
	for label := range p.Free {
		if split, part := p.Cut(label, p.Member); split != nil {
			block.Labels[label].Keep(split, part)
		}
	}
	task, works := p.FirstTask()
	run, turns, share := tensor.Span{}, 1.0, p.triangleShare()
	if works {
		if run = p.Run(task); p.InTurn {
			turns = float64(ints.CeilDiv(p.K-run.First, p.Panel*p.Groups))
		}
	}
	blockBytes := float64(p.Width(block, Out)*p.DType().Bytes()) * share
	rows := run
	if p.Relays && p.Group < p.Groups {
		rows, turns = p.homeIn(0, p.Group), float64(p.rounds())
		w.Sent, w.Received = p.relayed(blockBytes)
	}
	w.Flops = blockBytes / 4 * float64(rows.Len()*p.Tensors[Left].DType.Lanes()*ints.Bit(!p.Copies)) * turns
	if p.Triangular {
		w.Flops /= 2 * share
	}
	for _, f := range p.feeds {
		if f.Maker != nil {
			w.Flops += f.Making.Part(p.Me).Traffic().Flops * p.reads(f.side)
		}
	}

	for side := range p.Operands() {
		if t := &p.Tensors[side]; !t.Everywhere && !p.Relays {
			block.K = rows
			held.Set(block)
			held.Keep(t, p.Me)
			mine, all := p.rereads(side)
			bytes := func(r *Region) float64 {
				return float64(p.Rows(r)) * float64(p.Width(r, side)*t.DType.Bytes()) * (share - p.diagonalShare(side))
			}
			w.Received += (bytes(block) - bytes(held)) * mine * turns
			w.Sent += max(bytes(p.Own[side])*all-bytes(held)*mine*turns, 0)
		}
	}
	if works && !p.recurs() {
		for k := run.First; k < run.End && !p.Delivers(); k = p.subtree(k).End {
			w.Sent += blockBytes * turns
		}
		for k := run.End; k < p.reach(run); k = p.subtree(k).End {
			w.Received += blockBytes * turns
		}
	}

	// Of the output, a rank receives what it holds and does not finish itself.
	kept := 0.0
	if place, echoes := p.echoPlace(); echoes {
		block.K = tensor.Span{End: p.K}
		if block.Keep(&p.Tensors[Out], p.Me); block.K.Len() > 0 {
			kept = float64(p.Width(block, Out)*p.DType().Bytes()) * share
		}
		copies := 1
		if p.Tensors[Out].Everywhere {
			copies = p.Members + p.bystanders()*ints.Bit(p.Delivers()) + min(max(p.Echoes-2*place-1, 0), 2)
		}
		w.Sent += blockBytes*float64(copies) - kept
		w.Received += blockBytes * float64(ints.Bit(place > 0))
	}
	if p.Own[Out].K.Len() > 0 {
		w.Received += float64(p.Width(p.Own[Out], Out)*p.DType().Bytes())*share - kept
	}
	return w
}

// relayed counts the chains that this rank sends and receives and, where homes recur, about how many
// subtrees.
func (p *Part) relayed(blockBytes float64) (sent, received float64) {
	home, chains := p.homeIn(0, p.Group), blockBytes*float64(p.Tensors[Left].DType.Lanes())
	if !p.recurs() {
		chains *= float64(min(home.Len(), 1))
		return chains * float64(ints.Bit(home.End%tensor.Leaf != 0 && home.End < p.K)), chains * float64(ints.Bit(home.First%tensor.Leaf != 0))
	}
	chains, subtrees := chains*float64(p.rounds()), blockBytes*p.recurringSubtrees()
	if p.Delivers() {
		return chains, chains + subtrees*float64(p.Groups-1)
	}
	return chains + subtrees, chains
}

// rereads counts the panels that get one element of an operand: this member's, and all members'.
func (p *Part) rereads(side int) (mine, all float64) {
	mine, all = 1, 1
	for label, l := range p.Labels[:p.Free] {
		if p.Tensors[side].Has(label) || l.Role == kernel.Batch {
			continue
		}
		split, part := p.Cut(label, p.Member)
		if split == nil {
			whole := tensor.EvenSplit(l.Extent, 1)
			split = &whole
		}
		tiles, step := 0, p.Tile[label]
		if label >= p.firstKept(side) {
			step = l.Extent
		}
		for other := range split.Parts {
			tiles += ints.CeilDiv(split.Count(other), step)
		}
		mine, all = mine*float64(ints.CeilDiv(split.Count(part), step)), all*float64(tiles)
	}
	return mine, all
}
