package kernel

import (
	"math"
	"slices"
	"sync/atomic"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// job is a product with the plan for it. It ends in the target or, if that is nil, in the sums.
type job struct {
	set       *Set
	workspace Workspace
	product   *Product
	target    *Target
	sums      *Sums

	arrangement
	blocking
	threads int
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

func (j *job) plan(workspace Workspace, threads int) {
	p := j.product
	j.workspace, j.byLeaves = workspace, false
	j.choose(j.set, p, j.target, &j.workspace)
	j.blocking = blocking{
		arrangement: &j.arrangement, depth: p.K.Len(), chunkDepth: j.leastChunk(p.K.Len(), &j.workspace), stripWidth: min(j.family.vectors, 2) * j.set.lanes,
		symmetric: p.Symmetry != General, ranges: p.Symmetry != General && j.sums != nil,
		leastRun: j.stripRun(0, j.byRole(Column)) / j.dtype.Lanes(), height: j.ownHeight(),
	}
	lanes, most := j.dtype.Lanes(), j.limits()
	shape := Shape{Batch: volume(j.byRole(Batch)), Rows: volume(j.byRole(Row)) * lanes, Columns: volume(j.byRole(Column)) * lanes, Depth: p.K.Len()}
	j.threads = min(threads, shape.Threads())

	if j.cut(most, j.threads); j.threads > 1 {
		j.considerLeaves(most)
	}
	if !j.byLeaves {
		j.threads = min(j.threads, j.count)
	}
	j.claim = max(1, j.count/(16*j.threads))
	j.deepenChunks()
}

// limits keeps a block within the workspace and the caches.
func (j *job) limits() limits {
	depth, rows, columns := j.product.K.Len(), j.byRole(Row), j.byRole(Column)
	most := limits{rows: j.workspace.Rows, strips: maxStrips, scratchBytes: j.workspace.ScratchBytes, sumBytes: math.MaxInt, stageBytes: math.MaxInt}
	if j.narrow || !j.scattered(rows, depth) { // they need no packing
		most.rows = maxRows
	}
	// With little arithmetic to a value, what is copied in or out must stay in the cache meanwhile.
	thin := min(volume(rows), volume(columns))
	if depth <= 64 || thin <= 128 && depth <= 2*tensor.Leaf {
		most.sumBytes = caches.second / 2
	}
	if thin <= fewRows && j.chunkDepth <= 2*tensor.Leaf {
		most.stageBytes = caches.second / 2
	}
	// Positions of the batch wait for each other only to make the runs of that copy long.
	batch := j.byRole(Batch)
	if j.stages == [2]bool{} && !slices.ContainsFunc(batch, func(l Loop) bool { return ints.Abs(l.Stride[Out]) < 4*lineBytes }) {
		most.sumBytes = min(most.sumBytes, max(volume(j.loops[len(batch):])*j.dtype.Bytes(), caches.first))
	}
	// Where only the left operand is large, a few of its rows at a time make long streams.
	if step, steps := j.operands[Left].step(); step == j.operands[Left].DType.Bytes() && steps > tensor.Leaf && !j.symmetric &&
		volume(columns)*j.dtype.Lanes() <= maxLanes && j.inPlace(Right, columns, 0) && j.stages == [2]bool{} {
		most.rows = 16 * j.family.rows
	}
	return most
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

// deepenChunks takes more of k at a time while the stages stay in the cache.
func (j *job) deepenChunks() {
	for was := j.chunkDepth; was < j.depth; was = j.chunkDepth {
		if j.chunkDepth = min(2*was, j.depth); j.stageBytes() > min(caches.second/4, j.workspace.ScratchBytes-j.stackBytes()) {
			j.chunkDepth = was
			return
		}
	}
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

// considerLeaves has the threads divide the leaves rather than the blocks, if that costs less. Each
// then has a stack of whole blocks, which must be laid out like the job's sums if it has any.
func (j *job) considerLeaves(most limits) {
	leaves := tensor.Leaves(j.product.K.Len())
	if j.product.Summation != tensor.Pairwise || leaves < j.threads || j.sums != nil && run(j.loops, Out, j.dtype.Bytes()) < volume(j.loops) {
		return
	}
	byBlocks, direct := j.blocking, j.direct
	traffic := j.traffic() * float64(ints.RoundUp(j.count, j.threads)) / float64(j.count)

	j.height += ints.Bit(j.sums == nil) // the first thread also takes the others' subtrees
	for thread := 1; thread < j.threads; thread++ {
		k := j.leavesOf(thread)
		j.height = max(j.height, j.tree().Depth(k.First/tensor.Leaf, tensor.Leaves(k.End)))
	}
	j.direct, most.sumBytes = false, math.MaxInt
	j.cut(most, 1)
	merges := float64(4 * j.threads * volume(j.loops) * j.dtype.Bytes())
	j.byLeaves = j.stackBytes()+j.stageBytes() <= most.scratchBytes && (j.count == 1 || j.sums == nil) &&
		j.traffic()*float64(ints.RoundUp(leaves, j.threads))/float64(leaves)+merges < traffic
	if !j.byLeaves {
		j.blocking, j.direct = byBlocks, direct
	}
}
