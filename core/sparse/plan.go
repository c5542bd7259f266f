package sparse

import (
	"fmt"
	"slices"
	"strings"

	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/tensor"
)

// Request is an einsum on tensors. It is the same on every rank, but for the blocks that they hold.
type Request struct {
	Chain     *plan.Chain
	Operands  []*Tensor
	Conjugate []bool
	Summation tensor.Summation
	// Out is nil for a new block-sparse result. If Masked, it may lack parts of the result, which
	// are then not computed.
	Out    *Tensor
	Masked bool
	// Threads is how many this rank is likely to run on.
	Threads int
}

// Plan is one rank's part of a request. It keeps the tensors' structure but none of their values.
type Plan struct {
	// slots has the operands, out if it is given, and then the tensors that the plan makes.
	slots    []slot
	operands int
	result   int
	stages   []*stage
	// heapBytes is the room for the intermediates.
	heapBytes int
}

// planner makes a plan. Its methods are collective.
type planner struct {
	*Plan
	*Network
	*Request
}

// operands is the size of a problem's operands, and the threads for it, on all ranks together.
type operands struct {
	bytes, blocks [2]int
	threads       int
}

// NewPlan is collective.
func NewPlan(n *Network, r *Request) (*Plan, error) {
	p := planner{&Plan{operands: len(r.Operands)}, n, r}
	var terms []term
	for i, t := range r.Operands {
		terms = append(terms, p.adopt(t.like(t.DType), r.Chain.Terms[i].Labels))
		terms[i].conjugate = r.Conjugate[i] && t.DType == tensor.Complex128
	}
	var given term
	if r.Out != nil {
		given = p.adopt(r.Out.like(r.Out.DType), r.Chain.Terms[len(r.Chain.Terms)-1].Labels)
	}
	for i, step := range r.Chain.Steps {
		var inputs []term
		for _, input := range step.Inputs {
			inputs = append(inputs, terms[input])
		}
		made := r.Chain.Terms[len(terms)]
		problem, err := newProblem(n.Allowance, inputs, made.Labels, step.Summed, r.Summation)
		if err != nil {
			return nil, err
		}
		var result term
		switch last := i == len(r.Chain.Steps)-1; {
		case last:
			result, err = p.step(problem, given, r.Masked)
		case !slices.ContainsFunc(inputs, func(t term) bool { return !t.dense }):
			result, err = p.step(problem, p.create(slabs(n.Allowance, problem.dtype, made.Shape, n.Rank, n.Ranks), made.Labels), false)
		default:
			result, err = p.step(problem, term{}, false)
		}
		if err != nil {
			return nil, err
		}
		terms, p.result = append(terms, result), result.slot
	}
	p.layOut()
	return p.Plan, nil
}

func (p *planner) adopt(t *Tensor, names []rune) term {
	p.slots = append(p.slots, slot{Tensor: t})
	return term{Tensor: t, slot: len(p.slots) - 1, names: names}
}

func (p *planner) create(t *Tensor, names []rune) term {
	made := p.adopt(t, names)
	p.slots[made.slot].made = true
	return made
}

func (p *problem) into(result term) *problem {
	q := *p
	q.terms[out] = result
	q.terms[out].conjugate = p.terms[out].conjugate
	return &q
}

// step adds the stages that sum a problem into a result, which it makes if there is none.
//
// The owners of the result's blocks sum them, if that shares the work out well. Otherwise the sums go
// to an intermediate with smaller blocks, from which the owners fetch them.
func (p *planner) step(problem *problem, result term, masked bool) (_ term, err error) {
	given := result.Tensor != nil && !p.slots[result.slot].made
	sizes, overlaps, err := p.measure(problem, given)
	if err != nil {
		return result, err
	}
	var k known
	slight := 0.0
	if result.Tensor == nil || !result.dense && !masked {
		natural := term{Tensor: &Tensor{DType: problem.dtype, Domains: problem.resultDomains(problem.inherited)}, names: problem.terms[out].names}
		if k, err = p.shape(problem.into(natural), sizes); err != nil {
			return result, err
		}
		if result.Tensor == nil {
			result, slight = p.create(natural.Tensor, natural.names), sizes.slightFlops() // it already lies with its operand
		} else if k, err = p.checkCover(natural, result, k); err != nil {
			return result, err
		}
	}

	leaves := 0
	if !masked {
		if leaves, err = p.subtreeLeaves(problem, sizes); err != nil {
			return result, err
		}
	}
	bound := masked || problem.copies() // to the owners, come what may
	direct := bound || leaves == 0 && (p.Ranks == 1 || k.apart)
	if !direct && leaves == 0 && !result.everywhere {
		bytes := result.Bytes()
		if direct, err = p.even(float64(bytes), 2, Limits.SlackFlops/64, 0); err != nil {
			return result, err
		}
	}
	if direct {
		s, err := p.newStage(problem.into(result), k)
		if err == nil && !bound && !k.apart {
			direct, err = p.even(s.flops+flopsToMove(s.fetchedBytes), 1.2, Limits.SlackFlops, slight)
		}
		if err != nil {
			return result, err
		}
		if direct {
			if p.stages = append(p.stages, s); !overlaps {
				return result, nil
			}
			s.terms[out] = p.create(result.like(problem.dtype), result.names)
			s.terms[out].conjugate = problem.terms[out].conjugate
			return result, p.deliver(s.terms[out], result)
		}
	}
	sums, err := p.sumApart(problem, leaves, sizes)
	if err != nil {
		return result, err
	}
	return result, p.deliver(sums, result)
}

// measure also finds whether out overlaps an operand of the problem on some rank.
func (p *planner) measure(problem *problem, given bool) (sizes *operands, overlaps bool, err error) {
	figures := [6]int{5: p.Threads}
	for _, side := range problem.sides() {
		t := &problem.terms[side]
		if !t.everywhere || p.Rank == 0 {
			figures[side], figures[2+side] = t.Bytes(), t.Len()
		}
		overlaps = overlaps || given && t.slot < p.operands && p.Operands[t.slot].Overlaps(p.Out)
	}
	figures[4] = ints.Bit(overlaps)
	all, err := p.Survey(figures[:]...)
	if err != nil {
		return nil, false, err
	}
	sizes = new(operands)
	sizes.threads, _ = column(all, 5)
	for side := range sizes.bytes {
		sizes.bytes[side], _ = column(all, side)
		sizes.blocks[side], _ = column(all, 2+side)
	}
	overlapping, _ := column(all, 4)
	return sizes, overlapping > 0, nil
}

// checkCover refuses a result that lacks a part of the natural one. What is known of that holds for
// the result too if the two are alike.
func (p *planner) checkCover(natural, result term, k known) (known, error) {
	differs, err := p.anywhere(!natural.Alike(result.Tensor))
	if err != nil || !differs {
		return k, err
	}
	return known{}, p.covers(natural, result)
}

// sumApart sums a problem, or each of its subtrees of that many leaves, into a new tensor whose
// blocks are small enough to be shared out evenly.
func (p *planner) sumApart(problem *problem, leaves int, sizes *operands) (sums term, err error) {
	if leaves > 0 {
		problem = problem.divided(leaves)
	}
	const unitsPerRank = 8
	var cuts [][]int
	for side := Limits.Side; cuts == nil; side /= 2 {
		cuts, _ = problem.fineCuts([2]int{side, side})
		cells := newGrid(problem, cuts).counts
		if side >= Limits.Side/4 && side > 1 && cells[kernel.Batch]*max(cells[kernel.Row], cells[kernel.Column]) < unitsPerRank*p.Ranks {
			cuts = nil
		}
	}
	domains := problem.resultDomains(func(l int) *Domain { return p.tiling(cuts[l]) })
	sums = p.create(&Tensor{DType: problem.dtype, Domains: domains}, problem.terms[out].names)
	problem = problem.into(sums)
	k, err := p.shape(problem, sizes)
	if err != nil {
		return sums, err
	}
	s, err := p.newStage(problem, k)
	p.stages = append(p.stages, s)
	return sums, err
}

// deliver adds the stage that takes sums to a result's owners, and adds up any subtrees there.
func (p *planner) deliver(sums, result term) error {
	sums.conjugate = false
	problem, err := newProblem(p.Allowance, []term{sums}, result.names, sums.names[:len(sums.names)-len(result.names)], tensor.Pairwise)
	if err != nil {
		return err
	}
	if !problem.copies() { // each subtree stands in for a leaf
		problem.labels[len(problem.labels)-1].weight, problem.k = tensor.Leaf, problem.k*tensor.Leaf
	}
	s, err := p.newStage(problem.into(result), known{})
	p.stages = append(p.stages, s)
	return err
}

// Stages is the number of stages, each of which all ranks finish before any starts the next.
func (p *Plan) Stages() int { return len(p.stages) }

// Flops is this rank's in one stage.
func (p *Plan) Flops(stage int) float64 { return p.stages[stage].flops }

// Check reports how tensors differ from those for which the plan was made, if they do.
func (p *Plan) Check(operands []*Tensor, output *Tensor) error {
	const advice = "plan again with these tensors"
	if len(operands) != p.operands {
		return fmt.Errorf("the plan takes %d operands, not %d", p.operands, len(operands))
	}
	for i, t := range operands {
		if !t.Alike(p.slots[i].Tensor) || t.DType != p.slots[i].DType {
			return fmt.Errorf("operand %d has other blocks, axes or another dtype than the planned one; %s", i, advice)
		}
	}
	if planned := &p.slots[p.result]; planned.made != (output == nil) || output != nil && !output.Alike(planned.Tensor) {
		return fmt.Errorf("out is not like the one that was planned for; %s", advice)
	}
	last := p.stages[len(p.stages)-1]
	for _, side := range last.sides() {
		if slot := last.terms[side].slot; slot < p.operands && output != nil && operands[slot].Overlaps(output) {
			return fmt.Errorf("out overlaps operand %d, which it did not when the plan was made; %s", slot, advice)
		}
	}
	return nil
}

// String describes the stages on this rank.
func (p *Plan) String() string {
	var stages []string
	for _, s := range p.stages {
		what := "summed by the owners of the result's blocks"
		switch made := p.slots[s.terms[out].slot].made; {
		case s.span > 0:
			what = fmt.Sprintf("summed in %d subtrees, shared out by flops", s.labels[0].extent)
		case s.copies():
			what = "copied to the owners of the result"
		case made && !s.terms[out].dense:
			what = "summed into new blocks, shared out by flops"
		}
		stages = append(stages, fmt.Sprintf("%d cells %s, with pieces from %d other ranks", len(s.cells), what, len(s.servers)))
	}
	return strings.Join(stages, "; then ")
}
