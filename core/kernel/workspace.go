package kernel

import "vqtc/core/tensor"

// MaxThreads bounds the threads of one rank.
const MaxThreads = 1024

const (
	lineBytes = 64
	// stripValues is a multiple of every kernel's rows and columns.
	stripValues = 24
	// subtreeBytes is the room in which a thread stacks its own subtrees of a small output.
	subtreeBytes = 512 << 10
)

// Workspace is the shape of the memory that each thread packs into. It is the same for every
// kernel set and processor, so that a census is too.
type Workspace struct {
	// Rows and Columns are the most values of each operand, and Depth the most k, packed at once.
	Rows, Columns, Depth int
	// SubtreeBytes, if not zero, lets threads divide k rather than the output.
	SubtreeBytes int
}

// NewWorkspace sizes a workspace for products of that many values and that depth. A lean one packs
// the same data more often.
func NewWorkspace(rows, columns, depth int, lean bool) Workspace {
	w := Workspace{Rows: 42 * stripValues, Columns: 20 * stripValues, Depth: min(depth, tensor.Leaf)}
	if lean {
		w.Rows, w.Columns = 2*stripValues, 2*stripValues
	} else if depth > tensor.Leaf && rows*columns <= subtreeBytes/64 {
		w.SubtreeBytes = subtreeBytes
	}
	w.Rows, w.Columns = min(w.Rows, roundUp(rows, stripValues)), min(w.Columns, roundUp(columns, stripValues))
	return w
}

// packedBytes leaves room for a last strip that is mostly empty, and for cache lines between strips.
func (w Workspace) packedBytes(values int) int {
	return roundUp((values+2*maxLanes)*8*w.Depth+values/2*lineBytes, lineBytes)
}

// Bytes is the size of one thread's workspace.
func (w Workspace) Bytes() int {
	return w.packedBytes(w.Rows) + w.packedBytes(w.Columns) + w.SubtreeBytes
}

func roundUp(value, step int) int { return (value + step - 1) / step * step }
