package kernel

import (
	"math/bits"

	"vqtc/core/ints"
	"vqtc/core/tensor"
)

// MaxThreads bounds the threads of one rank.
const MaxThreads = 1024

const (
	lineBytes = 64
	// stripValues is a multiple of every kernel's rows and columns.
	stripValues = 24
	// A block has at most this many values of the left operand a side, and strips of the right.
	maxRows   = 42 * stripValues
	maxStrips = maxRows / 4
	// overrunBytes is how far packing may write past a strip: a square, in the widest one.
	overrunBytes = maxLanes * 8 * maxLanes * maxLanes
	// termsPerThread is the least work, in multiply-adds, that repays handing it to another thread.
	termsPerThread = 1 << 18
	// All threads' workspaces together stay within teamBytes, until each is down to leastThreadBytes.
	teamBytes, leastThreadBytes, mostThreadBytes = 30 << 20, 13 << 17, 15 << 20
	leastStageBytes, mostStageBytes              = 16 << 10, 3 << 20
	// Memory that is mapped for one call costs page faults, which only a long product repays. A
	// thread with fewer multiply-adds than longTerms has at most shortBytes, or half more if alone.
	longTerms, shortBytes = 1 << 28, 15 << 18
)

// Shape is the size of the products that a workspace is for.
type Shape struct {
	// Rows and Columns count float64 values.
	Batch, Rows, Columns, Depth int
	// Whole says that the products go to Contract, which stacks partial sums in the workspace.
	Whole bool
	// Modest keeps a workspace to a few megabytes, which costs a long product a little speed.
	Modest bool
}

// Threads is the most threads that such a product keeps busy.
func (s Shape) Threads() int {
	// A product with a short side is bound by memory, where a value costs as much as a tile's row.
	terms := float64(s.Batch) * float64(s.Rows*s.Columns+maxLanes*(s.Rows+s.Columns)) * float64(s.Depth+maxLanes)
	return int(max(1, min(MaxThreads, terms/termsPerThread)))
}

// Workspace is the layout of the memory that each thread works in. It is the same for every kernel
// set and processor, so that a census is too.
type Workspace struct {
	// Rows and Columns are the most values of each operand, and Depth the most k, packed at once.
	Rows, Columns, Depth int
	// ScratchBytes is for partial sums and staged operands.
	ScratchBytes int
}

// Workspace sizes the memory of each of that many threads. A lean one packs more often.
func (s Shape) Workspace(threads int, lean bool) Workspace {
	budget := min(max(teamBytes/threads, leastThreadBytes), mostThreadBytes)
	if s.Modest || float64(s.Batch)*float64(s.Rows)*float64(s.Columns)*float64(s.Depth) < float64(threads*longTerms) {
		budget = min(budget, shortBytes+shortBytes/2*ints.Bit(threads == 1 && !s.Modest))
	}
	// Packing takes up to half of the budget.
	quarter := budget / 4 / (8 * tensor.Leaf) / stripValues * stripValues
	w := Workspace{Rows: min(quarter, maxRows), Columns: min(quarter, 20*stripValues), Depth: min(s.Depth, tensor.Leaf)}
	if s.Whole || s.Depth > tensor.Leaf && (s.Batch > 1 || min(s.Rows, s.Columns) <= stripValues) {
		values := float64(s.Batch) * (float64(s.Depth)*float64(s.Rows+s.Columns) + float64(s.Rows)*float64(s.Columns))
		w.ScratchBytes = ints.RoundUp(int(min(max(32*values, leastStageBytes), mostStageBytes, float64(budget/5*2))), 4*lineBytes)
	}
	if lean {
		w.Rows, w.Columns, w.ScratchBytes = 2*stripValues, 2*stripValues, 0
	}
	rows, columns := s.Rows, s.Columns
	if s.Whole { // either operand may become the left one, and the batch may become the columns
		rows = max(s.Rows, s.Columns, min(2*s.Batch, w.Columns))
		columns = rows
	}
	w.Rows, w.Columns = min(w.Rows, ints.RoundUp(rows, stripValues)), min(w.Columns, ints.RoundUp(columns, stripValues))

	allowance := (budget - w.Bytes()) / lineBytes * lineBytes * ints.Bit(!lean)
	height := max(bits.Len(uint(tensor.Leaves(s.Depth))), 2)
	sumBytes := ints.RoundUp(8*min(s.Batch*s.Rows*s.Columns, allowance), lineBytes)
	switch {
	case s.Whole || w.ScratchBytes > 0:
		w.ScratchBytes += max(min(2*height*sumBytes, allowance), height*8*stripValues*stripValues)
	case threads > 1 && s.Batch == 1 && s.Depth > tensor.Leaf && height*sumBytes <= allowance:
		w.ScratchBytes = min(2*height*sumBytes, allowance) // lets the threads divide k
	}
	return w
}

// packedBytes leaves room for cache lines between strips.
func (w Workspace) packedBytes(values int) int {
	return ints.RoundUp(values*8*w.Depth+values/2*lineBytes, lineBytes) + overrunBytes
}

// Bytes is the size of one thread's workspace.
func (w Workspace) Bytes() int {
	return w.packedBytes(w.Rows) + w.packedBytes(w.Columns) + w.ScratchBytes
}

// canStage reports whether there is room to stage that much of k, for a few elements of each operand.
func (w *Workspace) canStage(depth int) bool {
	return lineBytes*depth+maxHeight*lineBytes <= w.ScratchBytes
}

func (w Workspace) divide(buffer []byte) (left, right, scratch []byte) {
	left, buffer = buffer[:w.packedBytes(w.Rows)], buffer[w.packedBytes(w.Rows):]
	return left, buffer[:w.packedBytes(w.Columns)], buffer[w.packedBytes(w.Columns):]
}
