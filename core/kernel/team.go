package kernel

import (
	"math"
	"sync"
	"sync/atomic"
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/record"
	"vqtc/core/tensor"
)

// Team is the threads that multiply for one rank, with their workspaces.
type Team struct {
	// Recorder, if not nil, is told what the calling thread does.
	Recorder *record.Recorder

	set       *Set
	workspace Workspace
	workers   []*worker
	crew      crew

	// The current product. It ends in the target or, if that is nil, in the sums.
	product *Product
	target  *Target
	sums    *Sums
	copying bool
	arrangement
	blocking
	// Threads either claim blocks, that many at a time, or each take a run of leaves.
	byLeaves  bool
	claim     int
	working   int // threads
	nextBlock atomic.Int64

	// pause is called on the calling thread between tiles. Its error stops all threads.
	pause   func() error
	stopped atomic.Bool
	cause   error
}

var (
	idleWorkers = sync.Pool{New: func() any { return new(worker) }}
	idleTeams   = sync.Pool{New: func() any {
		t := new(Team)
		t.crew.task = func(index int, onCaller bool) {
			if t.copying {
				t.workers[index].copyShare(index)
			} else {
				t.workers[index].work(onCaller)
			}
		}
		return t
	}}
)

// NewTeam makes a team with one thread for each workspace buffer.
func NewTeam(set *Set, workspace Workspace, buffers [][]byte, pause func() error) *Team {
	t := idleTeams.Get().(*Team)
	t.set, t.workspace, t.pause, t.cause = set, workspace, pause, nil
	t.stopped.Store(false)
	left, right := workspace.packedBytes(workspace.Rows), workspace.packedBytes(workspace.Columns)
	for _, buffer := range buffers {
		w := idleWorkers.Get().(*worker)
		w.Team, w.mover.Set, w.tile.poison, w.unpaused, w.summed = t, set, lanes{}, 0, 0
		w.left.buffer, w.right.buffer, w.stackMemory = buffer[:left], buffer[left:left+right], buffer[left+right:]
		t.workers = append(t.workers, w)
	}
	return t
}

// Disband lets later teams reuse this one's tables.
func (t *Team) Disband() {
	for _, w := range t.workers {
		w.forget()
		idleWorkers.Put(w)
	}
	t.workers, t.product, t.target, t.sums, t.pause, t.operands = t.workers[:0], nil, nil, nil, nil, [2]Operand{}
	t.Recorder = nil
	idleTeams.Put(t)
}

// Accumulate adds a product to partial sums, whose byte strides are the loops' third. It reports
// whether they stay finite, which they do not if any value of an operand is not finite. Of a
// symmetric product it forms the upper triangle, and leaves the rest undefined.
func (t *Team) Accumulate(p *Product, s *Sums) (finite bool, err error) {
	defer t.Recorder.Enter(t.Recorder.Enter(record.Arithmetic))
	t.product, t.target, t.sums = p, nil, s
	t.arrange(t.set, p, nil, choice{})
	t.direct = true
	return t.multiply(limits{rows: t.workspace.Rows, values: math.MaxInt})
}

// Contract enters a whole product, whose range of k starts at zero, into a target.
func (t *Team) Contract(p *Product, target *Target) error {
	defer t.Recorder.Enter(t.Recorder.Enter(record.Arithmetic))
	t.product, t.target, t.sums = p, target, nil
	t.choose(t.set, p, target)
	most := limits{rows: t.workspace.Rows, values: math.MaxInt}
	if height := t.ownHeight(); height > 0 {
		most.values = t.workspace.StackBytes/height/8 - maxLanes
		// With little arithmetic to a sum, the sums must stay in the cache until they are copied out.
		if p.K.Len() <= 64 || min(volume(t.byRole(Row)), volume(t.byRole(Column))) <= 128 && p.K.Len() <= 2*tensor.Leaf {
			most.values = min(most.values, cacheBytes/16)
		}
	}
	// Where only the left operand is large, a few of its rows at a time make long streams.
	if step, steps := t.operands[Left].step(); step == t.operands[Left].DType.Bytes() && steps > 2*tensor.Leaf &&
		volume(t.byRole(Column))*t.dtype.Lanes() <= maxLanes && t.inPlace(Right, t.byRole(Column), 0) {
		most.rows = 4 * t.family.rows
	}
	_, err := t.multiply(most)
	return err
}

// ownHeight is the height of the stack that a thread needs to sum a whole product.
func (t *Team) ownHeight() int {
	leaves := tensor.Leaves(t.product.K.Len())
	switch {
	case t.product.Summation == tensor.Compensated:
		return 2
	case leaves == 1 && t.direct:
		return 0
	}
	return tensor.Tree(leaves).Depth(0, leaves)
}

func (t *Team) multiply(most limits) (finite bool, err error) {
	p := t.product
	t.blocking = blocking{
		arrangement: &t.arrangement, depth: p.K.Len(), stripWidth: min(t.family.vectors, 2) * t.set.lanes,
		symmetric: p.Symmetry != General, ranges: p.Symmetry != General && t.sums != nil,
	}
	lanes := t.dtype.Lanes()
	shape := Shape{Batch: volume(t.byRole(Batch)), Rows: volume(t.byRole(Row)) * lanes, Columns: volume(t.byRole(Column)) * lanes, Depth: p.K.Len()}
	threads := min(len(t.workers), shape.Threads())

	t.cut(most, 1)
	if t.byLeaves = threads > 1 && t.count*shape.Batch == 1 && t.shareLeaves(threads); !t.byLeaves {
		if threads > 1 {
			t.cut(most, threads)
		}
		threads = min(threads, t.count)
		t.claim = max(1, t.count/(16*threads))
		t.nextBlock.Store(0)
	}
	if t.working = threads; threads == 1 {
		t.workers[0].work(true)
	} else if err = t.crew.run(threads); err != nil {
		return false, err
	}

	finite = true
	for _, w := range t.workers[:threads] {
		finite = w.tile.poison.clean() && finite
	}
	if t.byLeaves && t.cause == nil {
		finite = t.mergeRuns(threads) && finite
	}
	return finite, t.cause
}

// shareLeaves gives each thread a run of leaves, if a stack of whole outputs fits each.
func (t *Team) shareLeaves(threads int) bool {
	k := t.product.K
	tree, first, leaves := tensor.Tree(tensor.Leaves(k.End)), k.First/tensor.Leaf, tensor.Leaves(k.Len())
	if t.sums != nil {
		tree = t.sums.Tree
	}
	runs := tensor.EvenSplit(leaves, threads)
	if t.product.Summation != tensor.Pairwise || 10*leaves < 9*ints.RoundUp(leaves, threads) {
		return false
	}
	sumBytes := ints.RoundUp(volume(t.loops)*t.dtype.Bytes(), lineBytes)
	for i, w := range t.workers[:threads] {
		start, end := first+runs.Start(i), first+runs.Start(i+1)
		w.k = tensor.Span{First: start * tensor.Leaf, End: min(end*tensor.Leaf, k.End)}
		height := tree.Depth(start, end)
		if i == 0 {
			height = t.ownHeight() + 1 // it also takes the other threads' subtrees
		}
		if (i > 0 || t.sums == nil) && height*sumBytes > t.workspace.StackBytes {
			return false
		}
	}
	t.direct = t.sums != nil
	return true
}

// mergeRuns moves the other threads' subtrees to the first one's stack.
func (t *Team) mergeRuns(threads int) bool {
	finite, first := true, t.workers[0]
	for _, w := range t.workers[1:threads] {
		end := tensor.Leaves(w.k.End)
		for leaf, entry := w.stack.Start, 0; leaf < end; entry++ {
			next := w.stack.Tree.NextNode(leaf, end)
			finite = first.mover.Merge(first.stack, tensor.Span{First: leaf, End: next}, 0, w.stack.Stack[entry]) && finite
			leaf = next
		}
	}
	if t.target != nil {
		first.store(0)
		drainStreams()
	}
	return finite
}

func address(values []float64) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(values)) }

// Rebind gives the threads other buffers of the same size, and clears what stopped the last product.
func (t *Team) Rebind(buffers [][]byte) {
	t.cause = nil
	t.stopped.Store(false)
	left, right := t.workspace.packedBytes(t.workspace.Rows), t.workspace.packedBytes(t.workspace.Columns)
	for i, buffer := range buffers {
		w := t.workers[i]
		w.tile.poison = lanes{}
		w.left.buffer, w.right.buffer, w.stackMemory = buffer[:left], buffer[left:left+right], buffer[left+right:]
	}
}
