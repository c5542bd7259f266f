package kernel

import (
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// A tile needs several chains, since each multiply-add waits for the one before it. Where the output
// has too few elements for that, the leaves become a loop of the product and are summed side by side.

// Cycles for a step of a lone chain, for one of many side by side, and for staging a value.
const chainCycles, acrossCycles, stageCycles = 4, 0.4, 0.85

// across is a team's state for such a product.
type across struct {
	whole *Product
	// part has the whole product's loops, over which a leaf's sums are dense, and then the leaves.
	part     Product
	leafSums Target
	loops    [maxLanes / 2]Loop
	steps    [maxLanes / 2]Step
	k        [2][1]tensor.Axis
	sum      lanes
}

// goesAcross reports whether a product's leaves are better summed side by side. A short last one takes
// a turn of its own.
func (t *Team) goesAcross(p *Product) bool {
	left, right, lanes := &p.Operands[Left], &p.Operands[Right], p.DType().Lanes()
	if p.Summation != tensor.Pairwise || p.K.Len() < 2*tensor.Leaf*(1+min(p.K.Len()%tensor.Leaf, 1)) || p.K.First%tensor.Leaf != 0 || left.Depth != nil || right.Depth != nil {
		return false
	}
	stages, elements := ints.Bit(!left.even())+ints.Bit(!right.even()), volume(p.Loops)
	return elements*lanes < maxLanes && (stages == 0 || t.workspace.canStage(tensor.Leaf)) &&
		float64(elements)*(acrossCycles*float64(1+lanes)+stageCycles*float64(stages)) < chainCycles
}

// multiplyAcross is multiply for such a product.
func (t *Team) multiplyAcross(p *Product, target *Target, sums *Sums) (finite bool, err error) {
	a, mover := &t.across, &t.workers[0].mover
	a.whole, a.part = p, Product{Loops: a.loops[:0], Summation: tensor.Pairwise}
	steps, bytes := a.steps[:0], p.DType().Bytes()
	for role := Column; role >= Batch; role-- {
		for i := len(p.Loops) - 1; i >= 0; i-- {
			if l := p.Loops[i]; l.Role == role && l.Extent > 1 {
				steps, l.Stride[Out] = append(steps, Step{l.Extent, l.Stride[Out], bytes}), bytes
				a.part.Loops, bytes = append(a.part.Loops, l), bytes*l.Extent
			}
		}
	}
	a.part.Loops = append(a.part.Loops, Loop{Stride: [3]int{Out: bytes}, leaves: true})
	if sums == nil {
		if a.sum, err = t.sumSubtree(p.K); err == nil {
			mover.Store(target, 0, address(a.sum[:]), p.DType(), steps)
		}
		return true, err
	}
	finite = true
	for leaf, end := p.K.First/tensor.Leaf, tensor.Leaves(p.K.End); leaf < end && err == nil; {
		node := tensor.Span{First: leaf, End: sums.Tree.NextNode(leaf, end)}
		a.sum, err = t.sumSubtree(tensor.Span{First: leaf * tensor.Leaf, End: min(node.End*tensor.Leaf, p.K.End)})
		finite, leaf = mover.Merge(sums, node, 0, a.sum[:bytes/8]) && allFinite(a.sum[:bytes/8]) && finite, node.End
	}
	return finite, err
}

// sumSubtree sums a range of k that is a subtree.
func (t *Team) sumSubtree(k tensor.Span) (sum lanes, err error) {
	// Narrow tiles pack nothing, which leaves that buffer for the leaves' sums.
	loops, room := t.across.part.Loops, t.workers[0].right.buffer
	count, leaves := loops[len(loops)-1].Stride[Out]/8, tensor.Leaves(k.Len())
	if 8*count*leaves > len(room) {
		middle := k.First + tensor.Leaf*tensor.Tree(leaves).NextNode(0, leaves-1)
		var later lanes
		if sum, err = t.sumSubtree(tensor.Span{First: k.First, End: middle}); err == nil {
			later, err = t.sumSubtree(tensor.Span{First: middle, End: k.End})
		}
		for i := range count {
			sum[i] += later[i]
		}
		return sum, err
	}
	nodes, whole := values(unsafe.Pointer(&room[0]), 0, count*leaves), k.Len()/tensor.Leaf
	if whole > 0 {
		err = t.sumSideBySide(k.First, whole, tensor.Leaf, nodes)
	}
	if whole < leaves && err == nil {
		err = t.sumSideBySide(k.First+whole*tensor.Leaf, 1, k.Len()%tensor.Leaf, nodes[count*whole:])
	}
	for apart := count; apart < len(nodes); apart *= 2 {
		for first := 0; first+apart < len(nodes); first += 2 * apart {
			for i := first; i < first+count; i++ {
				nodes[i] += nodes[i+apart]
			}
		}
	}
	copy(sum[:], nodes[:count])
	return sum, err
}

// sumSideBySide sums that many leaves of one depth, from a k on.
func (t *Team) sumSideBySide(first, leaves, depth int, sums []float64) error {
	a := &t.across
	loop := &a.part.Loops[len(a.part.Loops)-1]
	loop.Extent, a.part.K, a.part.Operands = leaves, tensor.Span{End: depth}, a.whole.Operands
	for side := range a.part.Operands {
		o := &a.part.Operands[side]
		step, _ := o.step()
		if o.Origin += first - a.whole.K.First; o.even() {
			o.Data, o.Origin, o.K = unsafe.Add(o.Data, o.K.Offset(o.Origin)), 0, tensor.Axes(a.k[side][:0]).With(depth, step)
		} else {
			step = o.DType.Bytes() // as it will be once staged
		}
		loop.Stride[side] = tensor.Leaf * step
	}
	a.leafSums = Target{Data: address(sums), DType: a.whole.DType(), Alpha: 1}
	_, err := t.perform(&a.part, &a.leafSums, nil)
	return err
}
