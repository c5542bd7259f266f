package kernel

import (
	"slices"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// signature lists all that a job's plan depends on. One that runs out of room matches nothing.
type signature struct {
	count int
	words [80]int
}

func (s *signature) add(words ...int) {
	copy(s.words[min(s.count, len(s.words)):], words)
	s.count += len(words)
}

func (s *signature) matches(other *signature) bool {
	return s.count == other.count && s.count <= len(s.words) && slices.Equal(s.words[:s.count], other.words[:s.count])
}

func (s *signature) describe(t *Team, p *Product, target *Target, sums *Sums) {
	s.count = 0
	space, first := &t.workspace, p.K.First
	if len(t.workers) == 1 { // only threads that divide the leaves care which those are
		first %= tensor.Leaf
	}
	s.add(space.Rows, space.Columns, space.Depth, space.ScratchBytes, len(t.workers),
		first, p.K.Len(), int(p.Summation), int(p.Symmetry), len(p.Loops))
	if target == nil {
		s.add(-1, int(sums.Tree))
	} else {
		s.add(ints.Bit(target.Plain(p.DType())), ints.Bit(target.Streams)*(1+int(uintptr(target.Data)%lineBytes)))
	}
	for i := range p.Loops {
		l := &p.Loops[i]
		s.add(int(l.Role)+ints.Bit(l.leaves)<<2, l.Extent, l.Stride[Left], l.Stride[Right], l.Stride[Out])
	}
	for side := range p.Operands {
		o := &p.Operands[side]
		s.add(int(o.DType), ints.Bit(o.Depth == nil), len(o.K), o.Origin, o.ArrayBytes)
		for _, axis := range o.K {
			s.add(axis.Extent, axis.Stride)
		}
	}
	s.add(ints.Bit(p.Operands[Left].Data == p.Operands[Right].Data))
}

// recentJobs keeps the plans of the last few products, so that another of the same shape and strides
// starts at once.
type recentJobs struct {
	jobs           [16]job
	oldest, latest int
	wanted         signature
	planning       planning
}

// take makes a product the team's job.
func (t *Team) take(p *Product, target *Target, sums *Sums) {
	r, known := t.recent, false
	r.wanted.describe(t, p, target, sums)
	for range r.jobs {
		if known = r.jobs[r.latest].signature.matches(&r.wanted) && r.jobs[r.latest].set == t.set; known {
			break
		}
		r.latest = (r.latest + 1) % len(r.jobs)
	}
	if !known {
		r.latest, r.oldest = r.oldest, (r.oldest+1)%len(r.jobs)
	}
	j := &r.jobs[r.latest]
	t.job, j.product, j.target, j.sums = j, p, target, sums
	if j.nextBlock.Store(0); known {
		j.operands = j.choice.operands(p)
		return
	}
	j.signature.count = 0 // in case planning fails
	j.set, j.caches, j.workspace, j.planning = t.set, caches, t.workspace, &r.planning
	j.plan(len(t.workers))
	j.signature, j.plans = r.wanted, j.plans+1
}
