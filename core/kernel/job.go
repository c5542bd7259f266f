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
	// watches asks for the sums to be checked for values that are not finite.
	watches bool

	arrangement
	blocking
	piecing
	threads int
	// Threads either claim blocks, that many at a time, or each take a run of leaves of the shared one.
	byLeaves    bool
	sharedBlock int
	claim       int
	nextBlock   atomic.Int64

	// signature is all that the plan depends on, and plans counts the plans made so far.
	signature signature
	plans     int
}

// signature lists numbers. One that runs out of room matches nothing.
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

func (s *signature) describe(set *Set, space *Workspace, threads int, p *Product, target *Target, sums *Sums) {
	s.count = 0
	s.add(set.lanes, set.outer.rows, space.Rows, space.Columns, space.Depth, space.StackBytes, space.PieceBytes, threads,
		p.K.First, p.K.End, int(p.Summation), int(p.Symmetry), len(p.Loops))
	if target == nil {
		s.add(-1, int(sums.Tree))
	} else {
		s.add(ints.Bit(target.Plain(p.DType())), ints.Bit(target.Streams)*(1+int(uintptr(target.Data)%lineBytes)))
	}
	for i := range p.Loops {
		l := &p.Loops[i]
		s.add(int(l.Role), l.Extent, l.Stride[Left], l.Stride[Right], l.Stride[Out])
	}
	for side := range p.Operands {
		o := &p.Operands[side]
		s.add(int(o.DType), ints.Bit(o.Depth == nil), len(o.K), o.Origin)
		for _, axis := range o.K {
			s.add(axis.Extent, axis.Stride)
		}
	}
	s.add(ints.Bit(p.Operands[Left].Data == p.Operands[Right].Data))
}

// take gives the job a product that has that signature, and plans it unless the last one had too.
func (j *job) take(s *signature, threads int, p *Product, target *Target, sums *Sums) {
	j.product, j.target, j.sums = p, target, sums
	j.nextBlock.Store(0)
	if j.signature.matches(s) {
		j.operands = j.choice.operands(p)
		return
	}
	j.signature.count = 0 // in case planning fails
	j.plan(threads)
	j.signature, j.plans = *s, j.plans+1
}

// forget drops the job's pointers into its callers' memory.
func (j *job) forget() { j.product, j.target, j.sums, j.operands = nil, nil, nil, [2]Operand{} }

func (j *job) plan(threads int) {
	p := j.product
	j.byLeaves = false
	j.arrangeWhole()
	j.blocking = blocking{
		arrangement: &j.arrangement, depth: p.K.Len(), stripWidth: min(j.family.vectors, 2) * j.set.lanes,
		symmetric: p.Symmetry != General && !j.acrossLeaves,
	}
	j.leastRun = j.stripRun(0, j.byRole(Column)) / j.dtype.Lanes()
	j.ranges = j.symmetric && j.sums != nil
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
	j.deepenPieces()
}

// limits keeps a block within the workspace and the caches.
func (j *job) limits() limits {
	if j.pieceLeaves > 0 {
		return j.pieceLimits()
	}
	most, depth := limits{rows: j.workspace.Rows, strips: maxStrips, bytes: math.MaxInt}, j.product.K.Len()
	if j.narrow || !j.scattered(j.byRole(Row), depth) { // they need no packing
		most.rows = maxRows
	}
	if height := j.ownHeight(); height > 0 && j.sums == nil {
		most.bytes = j.workspace.stackRoom()/height - lineBytes
		// Sums that go straight to the output need room for one position of the batch only.
		most.weights[Out], most.batched = j.dtype.Bytes(), !j.direct
		// With little arithmetic to a sum, the sums must stay in the cache until they are copied out.
		if depth <= 64 || min(volume(j.byRole(Row)), volume(j.byRole(Column))) <= 128 && depth <= 2*tensor.Leaf {
			most.bytes = min(most.bytes, caches.second/2)
		}
		// Positions of the batch wait for each other only to make the runs of that copy long.
		batch := j.byRole(Batch)
		if !slices.ContainsFunc(batch, func(l Loop) bool { return ints.Abs(l.Stride[Out]) < 4*lineBytes }) {
			most.bytes = min(most.bytes, max(volume(j.loops[len(batch):])*j.dtype.Bytes(), caches.first))
		}
	}
	// Where only the left operand is large, a few of its rows at a time make long streams.
	if step, steps := j.operands[Left].step(); step == j.operands[Left].DType.Bytes() && steps > 2*tensor.Leaf && !j.symmetric &&
		volume(j.byRole(Column))*j.dtype.Lanes() <= maxLanes && j.inPlace(Right, j.byRole(Column), 0) {
		most.rows = 16 * j.family.rows
	}
	return most
}

// ownHeight is the height of the stack that a thread needs to sum a whole product.
func (j *job) ownHeight() int {
	leaves := tensor.Leaves(j.product.K.Len())
	switch {
	case leaves == 1 && j.direct:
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
	height := (j.ownHeight() + 1) * ints.Bit(j.sums == nil) // the first thread also takes the others' subtrees
	for thread := 1; thread < j.threads; thread++ {
		k := j.leavesOf(thread)
		height = max(height, j.tree().Depth(k.First/tensor.Leaf, tensor.Leaves(k.End)))
	}
	room := j.workspace.stackRoom()
	if j.pieceLeaves > 0 {
		room = j.pieceStackBytes()
	}
	switch element := j.dtype.Bytes(); {
	case j.sums != nil && height*volume(j.loops)*element > room:
		return
	case j.pieceLeaves > 0:
		most.weights[Out] = max(most.weights[Out], piecesWeight*height*element)
	default:
		most.weights[Out], most.batched, most.bytes = element, true, room/height-lineBytes
	}
	size, count := j.size, j.count
	byBlocks := j.traffic() * float64(ints.RoundUp(count, j.threads)) / float64(count)

	j.cut(most, 1)
	merges := float64(4 * j.threads * volume(j.loops) * j.dtype.Bytes())
	byLeaves := j.traffic()*float64(ints.RoundUp(leaves, j.threads))/float64(leaves) + merges
	fits := height*ints.RoundUp(j.elements(true)[Out]*j.dtype.Bytes(), lineBytes) <= room
	if j.byLeaves = fits && (j.count == 1 || j.sums == nil) && byLeaves < byBlocks; j.byLeaves {
		j.direct = j.sums != nil
	} else {
		j.size, j.count = size, count
	}
}
