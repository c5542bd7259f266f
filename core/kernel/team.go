package kernel

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"unsafe"

	"vqtc/core/tensor"
)

// termsPerThread is the least work, in multiply-adds, that repays handing it to another thread.
const termsPerThread = 1 << 18

// Threads is the most threads that a product of that many values and that depth keeps busy.
func Threads(rows, columns, depth int) int {
	return int(max(1, min(MaxThreads, float64(rows)*float64(columns)*float64(depth)/termsPerThread)))
}

// Team is the threads that multiply for one rank, with their workspaces.
type Team struct {
	set       *Set
	workspace Workspace
	workers   []*worker
	addition  addition
	crew      crew

	// pause is called on the calling thread between tiles. Its error stops all threads.
	pause   func() error
	stopped atomic.Bool
	cause   error
}

var idleWorkers = sync.Pool{New: func() any { return new(worker) }}

// NewTeam makes a team with one thread for each workspace buffer.
func NewTeam(set *Set, workspace Workspace, buffers [][]byte, pause func() error) *Team {
	t := &Team{set: set, workspace: workspace, pause: pause}
	t.crew.task = func(index int, onCaller bool) { t.workers[index].multiply(onCaller) }
	for _, buffer := range buffers {
		w := idleWorkers.Get().(*worker)
		left, right := workspace.packedBytes(workspace.Rows), workspace.packedBytes(workspace.Columns)
		w.team, w.left.buffer, w.right.buffer, w.subtrees = t, buffer[:left], buffer[left:left+right], buffer[left+right:]
		t.workers = append(t.workers, w)
	}
	return t
}

// Disband lets other teams reuse this one's tables.
func (t *Team) Disband() {
	for _, w := range t.workers {
		*w = worker{}
		idleWorkers.Put(w)
	}
	t.workers = nil
}

// Accumulate adds a product to the partial sums and reports whether they stay finite, which they
// do not if any value of an operand is not finite.
func (t *Team) Accumulate(p *Product, s *Sums) (finite bool, err error) {
	lanes := s.DType.Lanes()
	whole := share{product: p, sums: s, k: p.K, rows: tensor.Span{End: s.Rows * lanes}, columns: tensor.Span{End: s.Columns * lanes}}
	threads := min(len(t.workers), Threads(whole.rows.End, whole.columns.End, p.K.Len()))

	byLeaves := threads > 1 && t.shareLeaves(whole, threads)
	if !byLeaves {
		threads = t.shareOutput(whole, threads)
	}
	if threads == 1 {
		t.workers[0].multiply(true)
	} else if err = t.crew.run(threads); err != nil {
		return false, err
	}

	finite = true
	for i, w := range t.workers[:threads] {
		finite = w.tile.poison.clean() && finite
		if byLeaves && i > 0 {
			finite = t.mergeRun(s, w) && finite
		}
	}
	return finite, t.cause
}

// shareLeaves gives each thread a run of leaves with a stack of its own, if those fit.
func (t *Team) shareLeaves(whole share, threads int) bool {
	s, leaves := whole.sums, tensor.Leaves(whole.k.Len())
	height, values := 2*bits.Len(uint(leaves/threads+1)), roundUp(s.Values(), maxLanes)
	if s.Summation != tensor.Pairwise || leaves < 2*threads || height*values*8 > t.workspace.SubtreeBytes {
		return false
	}
	runs := tensor.EvenSplit(leaves, threads)
	for i, w := range t.workers[:threads] {
		w.share = whole
		w.k = tensor.Span{
			First: whole.k.First + runs.Start(i)*tensor.Leaf,
			End:   min(whole.k.First+runs.Start(i+1)*tensor.Leaf, whole.k.End),
		}
		if i > 0 {
			w.own, w.sums = *s, &w.own
			w.own.Start, w.own.Stack = w.k.First/tensor.Leaf, w.ownStack[:height]
			for entry := range height {
				w.own.Stack[entry] = unsafe.Slice((*float64)(unsafe.Pointer(&w.subtrees[entry*values*8])), s.Values())
			}
		}
	}
	return true
}

// mergeRun moves a thread's subtrees to the main stack.
func (t *Team) mergeRun(s *Sums, w *worker) bool {
	finite, end := true, tensor.Leaves(w.k.End)
	for leaf, entry := w.own.Start, 0; leaf < end; entry++ {
		next := s.Tree.NextNode(leaf, end)
		finite = t.Merge(s, tensor.Span{First: leaf, End: next}, 0, w.own.Stack[entry]) && finite
		leaf = next
	}
	return finite
}

// shareOutput cuts the output into a grid of whole tiles, and returns the number of its cells.
func (t *Team) shareOutput(whole share, threads int) int {
	f := t.set.family(whole.sums)
	tileRows, tileColumns := f.rows, f.vectors*t.set.lanes
	rowTiles, columnTiles := (whole.rows.End+tileRows-1)/tileRows, (whole.columns.End+tileColumns-1)/tileColumns
	down, across, least := 1, 1, 0
	for d := 1; d <= min(threads, rowTiles); d++ {
		a := min(threads/d, columnTiles)
		rows, columns := (rowTiles+d-1)/d*tileRows, (columnTiles+a-1)/a*tileColumns
		// Packing a value costs about as much as that many multiply-adds.
		if cost := rows*columns + 16*(rows+columns); d == 1 || cost <= least {
			down, across, least = d, a, cost
		}
	}
	rowParts, columnParts := tensor.EvenSplit(rowTiles, down), tensor.EvenSplit(columnTiles, across)
	part := func(parts *tensor.Split, index, size, end int) tensor.Span {
		return tensor.Span{First: parts.Start(index) * size, End: min(parts.Start(index+1)*size, end)}
	}
	for i, w := range t.workers[:down*across] {
		w.share = whole
		w.rows = part(&rowParts, i/across, tileRows, whole.rows.End)
		w.columns = part(&columnParts, i%across, tileColumns, whole.columns.End)
	}
	return down * across
}

func (s *Set) family(sums *Sums) *family {
	switch {
	case sums.Summation == tensor.Pairwise:
		return &s.pairwise
	case sums.DType == tensor.Complex128:
		return &s.compensatedComplex
	}
	return &s.compensatedReal
}
