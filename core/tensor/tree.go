package tensor

import "math/bits"

// Summation names the order in which products are added. The numbers are the C header's.
type Summation int

// The summations, which docs/arithmetic.md defines.
const (
	Compensated Summation = 0
	Pairwise    Summation = 1
)

func (s Summation) String() string {
	if s == Pairwise {
		return "pairwise"
	}
	return "compensated"
}

// Leaf is the number of consecutive products in one leaf of the pairwise tree.
const Leaf = 256

// Leaves is the number of leaves that cover that many products.
func Leaves(products int) int { return (products + Leaf - 1) / Leaf }

// Tree is the pairwise tree over that many leaves.
//
// Whoever sums a run of leaves keeps a stack of the largest subtrees that fit in the run so far.
// The stack's shape follows from the run's two ends alone, so it is computed and never stored.
type Tree int

// NodeEnd is the end of the largest subtree that starts at the leaf.
func (t Tree) NodeEnd(leaf int) int {
	if leaf == 0 {
		return int(t)
	}
	return min(leaf+leaf&-leaf, int(t))
}

// ParentStart is the first leaf of the subtree into which the one at this leaf is added.
func (Tree) ParentStart(leaf int) int { return leaf & (leaf - 1) }

// Height is the number of subtrees on the stack once the leaves from start to end are summed.
func (t Tree) Height(start, end int) int {
	if start == end {
		return 0
	}
	if end == int(t) {
		height := 0
		for leaf := start; leaf < end; leaf = t.NodeEnd(leaf) {
			height++
		}
		return height
	}
	// Subtrees grow up to the most aligned leaf of the run, then shrink.
	crest := end &^ (1<<(bits.Len(uint(start^end))-1) - 1)
	return bits.OnesCount(uint(crest-start)) + bits.OnesCount(uint(end-crest))
}

// NextNode is the end of the largest subtree that starts at the leaf and stops by end.
func (t Tree) NextNode(leaf, end int) int {
	if whole := t.NodeEnd(leaf); whole <= end {
		return whole
	}
	return leaf + 1<<(bits.Len(uint(end-leaf))-1)
}

// Depth is the tallest that the stack gets on the way from start to end.
func (t Tree) Depth(start, end int) int {
	depth := 0
	for leaf, below := start, 0; leaf < end; below++ {
		next := t.NextNode(leaf, end)
		depth = max(depth, below+max(1, bits.Len(uint(next-leaf))-1))
		leaf = next
	}
	return depth
}
