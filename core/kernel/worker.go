package kernel

import (
	"unsafe"

	"vqtc/core/ints"
	"vqtc/core/record"
	"vqtc/core/tensor"
)

// termsPerPause is the work between two pauses of the calling thread: some tens of microseconds.
const termsPerPause = 1 << 22

// worker is one thread's state.
type worker struct {
	tile tile
	team *Team
	*job
	// k is the thread's range, and chunk the part of it that is under way.
	k, chunk tensor.Span
	block    block
	// operands are the job's, or their stages.
	operands [2]Operand
	staged   [2]stage
	layout
	left, right side
	mover       Mover
	copySteps   [MaxSteps / 2]Step

	// stack is the job's sums, or this thread's own, which are dense over the block.
	stack      *Sums
	own        Sums
	ownEntries [maxHeight][]float64
	scratch    []byte

	onCaller bool
	unpaused int // terms since the last pause
	// recorder is the team's on the calling thread, and nil on the others.
	recorder *record.Recorder
	summed   int // multiply-adds that it has not been told of
}

// ThreadBytes is the size of the tables that each thread keeps on the Go heap, the first one's plans included.
const ThreadBytes = unsafe.Sizeof(worker{}) + unsafe.Sizeof(recentJobs{})

// forget drops the worker's pointers into its callers' memory.
func (w *worker) forget() {
	t := &w.tile
	t.left, t.right, t.out, t.seed = nil, nil, nil, nil
	for i := 0; i < len(t.sums) && t.sums[i] != nil; i++ {
		t.sums[i] = nil
	}
	w.left.view, w.right.view, w.mover.runs, w.mover.addition = view{}, view{}, runs{}, addition{}
	w.mover.squares.from, w.mover.squares.to, w.recorder = nil, nil, nil
	w.scratch, w.left.buffer, w.right.buffer, w.operands, w.stack = nil, nil, nil, [2]Operand{}, nil
	clear(w.own.Stack)
}

// work sums one thread's share of a job.
func (w *worker) work(j *job, thread int) {
	if w.job, w.k, w.bound = j, j.product.K, false; j.byLeaves {
		w.k = j.leavesOf(thread)
		w.sumBlock(j.sharedBlock)
		return
	}
	for end := 0; end < j.count; {
		end = int(j.nextBlock.Add(int64(j.claim)))
		for number := end - j.claim; number < min(end, j.count); number++ {
			if w.team.stopped.Load() || !w.sumBlock(number) {
				return
			}
		}
	}
}

// takeStack picks the partial sums for blocks of that many values.
func (w *worker) takeStack(memory []byte, count int) {
	if w.stack = w.sums; w.sums != nil && w.k.First == w.product.K.First {
		return
	}
	clear(w.own.Stack)
	w.stack, w.own = &w.own, Sums{Stack: w.ownEntries[:w.height], Tree: w.tree(), Start: w.k.First / tensor.Leaf}
	for i := range w.own.Stack {
		entry := memory[i*ints.RoundUp(8*count, lineBytes):][:8*count]
		w.own.Stack[i] = values(unsafe.Pointer(&entry[0]), 0, count)
	}
}

// stop lets the calling thread attend to messages now and then, and reports whether to give up.
func (w *worker) stop(terms int) bool {
	w.unpaused += terms
	return w.unpaused >= termsPerPause && w.pause()
}

func (w *worker) pause() (stopped bool) {
	t := w.team
	w.recorder.Advance(float64(2 * w.summed * w.threads))
	w.unpaused, w.summed = 0, 0
	if w.onCaller && t.cause == nil {
		defer w.recorder.Enter(w.recorder.Enter(record.Packing))
		if t.cause = t.pause(); t.cause != nil {
			t.stopped.Store(true)
		}
	}
	return t.stopped.Load()
}
