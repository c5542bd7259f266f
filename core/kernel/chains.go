package kernel

import (
	"slices"
	"unsafe"

	"vqtc/core/tensor"
)

// ChainLoops is the most loops that a product's chains have beyond its own.
const ChainLoops = 2

// Chains is a part of one leaf, as a product whose sums are its unfinished chains. Where both operands
// are complex, the parts of the left one are taken as reals, and each has a complex plane of sums.
type Chains struct {
	Product
	Target Target
	// planes is nil for a real left operand, whose sums are its chains.
	planes               [2][]float64
	ownSigns, crossSigns [2]float64
}

// Set makes the chains those of a product whose output strides are dense. They take all of some memory.
func (c *Chains) Set(p *Product, memory []float64) {
	// Only whether the chains start from zero matters, so parts of one length share a plan.
	k := tensor.Span{End: p.K.Len()}
	if p.K.First%tensor.Leaf != 0 {
		k = tensor.Span{First: tensor.Leaf - k.End, End: tensor.Leaf}
	}
	c.Product = Product{Operands: p.Operands, Loops: append(c.Loops[:0], p.Loops...), K: k, Summation: p.Summation, Symmetry: min(p.Symmetry, Symmetric)}
	if c.planes = [2][]float64{}; p.Operands[Left].DType == tensor.Complex128 {
		c.splitParts(memory)
	}
	c.Target = Target{Data: unsafe.Pointer(&memory[0]), DType: c.DType(), Alpha: 1}
}

func (c *Chains) splitParts(memory []float64) {
	half := len(memory) / 2
	c.planes = [2][]float64{memory[:half], memory[half:]}
	left, right := &c.Operands[Left], &c.Operands[Right]
	if c.ownSigns, c.crossSigns = [2]float64{1, 1}, [2]float64{-1, 1}; left.Conjugate {
		c.crossSigns = [2]float64{1, -1}
	} else if right.Conjugate {
		c.ownSigns, c.crossSigns = [2]float64{1, -1}, [2]float64{1, 1}
	}
	left.DType, left.Conjugate, right.Conjugate = tensor.Float64, false, false
	if c.Loops = append(c.Loops, Loop{Role: Row, Extent: 2, Stride: [3]int{Left: 8, Out: 8 * half}}); c.Symmetry != General {
		right.DType, c.Loops = tensor.Float64, append(c.Loops, Loop{Role: Column, Extent: 2, Stride: [3]int{Right: 8, Out: 8}})
	}
	slices.SortStableFunc(c.Loops, func(a, b Loop) int { return int(a.Role - b.Role) })
}

// Finish combines the chains, once they have reached the end of the leaf, into sums at the start of
// their memory.
func (c *Chains) Finish() {
	own, cross := c.planes[0], c.planes[1][:len(c.planes[0])]
	for i := 1; i < len(own); i += 2 {
		own[i-1] = float64(own[i-1]*c.ownSigns[0]) + float64(cross[i]*c.crossSigns[0])
		own[i] = float64(own[i]*c.ownSigns[1]) + float64(cross[i-1]*c.crossSigns[1])
	}
}

// Forget drops the pointers into the operands.
func (c *Chains) Forget() { *c = Chains{Product: Product{Loops: c.Loops}} }
