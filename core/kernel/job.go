package kernel

import (
	"sync/atomic"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// job is a product with the plan for it. It ends in the target or, if that is nil, in the sums.
type job struct {
	product *Product
	target  *Target
	sums    *Sums

	blocking
	count, threads int
	// Threads either claim blocks, that many at a time, or each take a run of leaves of the shared one.
	byLeaves    bool
	sharedBlock int
	claim       int
	nextBlock   atomic.Int64

	signature signature
	plans     int // made so far
}

// forget drops the job's pointers into its callers' memory.
func (j *job) forget() { j.product, j.target, j.sums, j.operands = nil, nil, nil, [2]Operand{} }

func (j *job) plan(threads int) {
	j.choose()
	lanes := j.dtype.Lanes()
	shape := Shape{Batch: volume(j.byRole(Batch)), Rows: volume(j.byRole(Row)) * lanes, Columns: volume(j.byRole(Column)) * lanes, Depth: j.depth}
	if j.threads, j.byLeaves = min(threads, shape.Threads()), false; j.threads > 1 {
		j.divide()
	}
	if j.count = j.blocks(); !j.byLeaves {
		j.threads = min(j.threads, j.count)
	}
	j.claim = max(1, j.count/(16*j.threads))
}

// adopt makes a choice the job's, with the whole product as one block.
func (j *job) adopt(c choice) {
	p := j.product
	j.arrange(p, j.target, c)
	j.shared = false
	j.depth, j.symmetric, j.ranges = p.K.Len(), p.Symmetry != General, p.Symmetry != General && j.sums != nil
	for i, loop := range j.loops {
		j.size[i] = loop.Extent
	}
	for of := range j.footprints {
		j.footprints[of].list(&j.arrangement, of, j.depth)
	}
	j.height = j.ownHeight()
	j.stage(c.stages)
}

// stage says which operands are staged.
func (j *job) stage(stages [2]bool) {
	j.stages = stages
	for side, staged := range stages {
		j.far[side] = !staged && j.footprints[side].homeBytes > float64(4*j.caches.second)
	}
	j.pickFamily(j.set, j.product, j.far[Left] || j.dots && j.far[Right])
	j.chunkDepth, j.leastRun = j.leastChunk(j.depth, &j.workspace), j.stripRun(0, j.byRole(Column))/j.dtype.Lanes()
}

// leastChunk is how much of k the nest takes at a time: enough for the cache lines of what is staged.
func (a *arrangement) leastChunk(depth int, space *Workspace) int {
	if a.stages == [2]bool{} {
		return depth
	}
	leaves := 1
	for side, staged := range a.stages {
		leaves = max(leaves, ints.Bit(staged)*tensor.Leaves(a.operands[side].depthForLines()))
	}
	for leaves > 1 && !space.canStage(min(maxLanes*leaves*tensor.Leaf, depth)) {
		leaves /= 2
	}
	return min(leaves*tensor.Leaf, depth)
}

// ownHeight is the height of the stack that a thread needs to sum a whole product.
func (j *job) ownHeight() int {
	leaves := tensor.Leaves(j.product.K.Len())
	switch {
	case j.sums != nil || leaves == 1 && j.direct:
		return 0
	case leaves > 1 && j.product.Summation == tensor.Compensated:
		return 2
	}
	return tensor.Tree(leaves).Depth(0, leaves)
}

func (j *job) tree() tensor.Tree {
	if j.sums != nil {
		return j.sums.Tree
	}
	return tensor.Tree(tensor.Leaves(j.product.K.End))
}

// leavesOf is the run of k that one of the threads sums, if they divide the leaves.
func (j *job) leavesOf(thread int) tensor.Span {
	k := j.product.K
	runs := tensor.EvenSplit(tensor.Leaves(k.Len()), j.threads)
	return tensor.Span{First: k.First + runs.Start(thread)*tensor.Leaf, End: min(k.First+runs.Start(thread+1)*tensor.Leaf, k.End)}
}

// divide has the threads share the blocks or, if that takes less time, the leaves. Each then has a
// stack of whole blocks, which must be laid out like the job's sums if it has any.
func (j *job) divide() {
	alone, leaves := j.cutting, tensor.Leaves(j.depth)
	j.shared = true
	j.fit(j.threads)
	if j.product.Summation != tensor.Pairwise || leaves < j.threads || j.sums != nil && run(j.loops, Out, j.dtype.Bytes()) < volume(j.loops) {
		return
	}
	byBlocks, direct, height := j.cutting, j.direct, j.height
	cycles := j.cycles(false) * j.imbalance(j.threads)

	j.height += ints.Bit(j.sums == nil) // the first thread also takes the others' subtrees
	for thread := 1; thread < j.threads; thread++ {
		k := j.leavesOf(thread)
		j.height = max(j.height, j.tree().Depth(k.First/tensor.Leaf, tensor.Leaves(k.End)))
	}
	j.cutting, j.direct, j.shared = alone, false, false
	j.fit(1)
	merges := float64(j.threads * (2*j.threads*volume(j.loops)*j.dtype.Lanes() + j.blocks()*meetingCycles))
	j.byLeaves = j.fullness() <= 1 && (j.sums == nil || j.blocks() == 1) &&
		meetingLoss*j.cycles(false)*float64(ints.RoundUp(leaves, j.threads))/float64(leaves)+merges < cycles
	if !j.byLeaves {
		j.cutting, j.direct, j.height = byBlocks, direct, height
	}
}

// Threads that divide the leaves meet after each block. That takes some cycles, and they wait for the
// slowest.
const meetingCycles, meetingLoss = 5000, 1.08
