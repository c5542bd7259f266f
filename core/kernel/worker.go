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
	// share is what the loop nest works on: the team's job or, if that goes in pieces, one of those.
	share
	pieces
	layout
	left, right side
	mover       Mover
	signature   signature

	stackMemory, pieceMemory []byte

	onCaller bool
	unpaused int // terms since the last pause
	// recorder is the team's on the calling thread, and nil on the others.
	recorder *record.Recorder
	summed   int // multiply-adds that it has not been told of
}

// ThreadBytes is the size of the tables that each thread keeps on the Go heap.
const ThreadBytes = unsafe.Sizeof(worker{})

// share is one thread's part of a job.
type share struct {
	*job
	k         tensor.Span
	block     block
	following [3]int // the offsets of the next block

	// stack is the job's sums, or this thread's own, which are dense over the block.
	stack      *Sums
	own        Sums
	ownEntries [maxHeight][]float64
}

// forget drops the worker's pointers into its callers' memory.
func (w *worker) forget() {
	t := &w.tile
	t.left, t.right, t.out, t.seed, t.sums = nil, nil, nil, nil, [maxHeight]unsafe.Pointer{}
	w.left.view, w.right.view, w.mover.runs, w.mover.addition = view{}, view{}, runs{}, addition{}
	w.mover.squares.from, w.mover.squares.to, w.recorder = nil, nil, nil
	w.stackMemory, w.pieceMemory, w.left.buffer, w.right.buffer = nil, nil, nil, nil
	w.share.forget()
	w.pieces.forget()
}

func (s *share) forget() {
	s.stack = nil
	clear(s.own.Stack)
}

func (w *worker) shareOf(j *job) *share {
	if j.pieceLeaves > 0 {
		return &w.whole
	}
	return &w.share
}

// work sums one thread's share of a job, and reports whether it finished.
func (w *worker) work(j *job, thread int) bool {
	s := w.shareOf(j)
	if s.job, s.k = j, j.product.K; j.byLeaves {
		s.k = j.leavesOf(thread)
	}
	if w.bound = false; s == &w.whole {
		w.staged = [2]staged{}
	}
	if j.byLeaves {
		return w.sumBlock(s, j.sharedBlock)
	}
	for {
		end := int(j.nextBlock.Add(int64(j.claim)))
		for number := end - j.claim; number < min(end, j.count); number++ {
			if w.team.stopped.Load() || !w.sumBlock(s, number) {
				return false
			}
		}
		if end >= j.count {
			return true
		}
	}
}

func (w *worker) sumBlock(s *share, number int) bool {
	if reshaped := s.locate(number, &s.block); reshaped && s == &w.whole {
		w.staged = [2]staged{}
	} else if reshaped {
		w.laidOut.job = nil
	}
	switch {
	case s.block.side < 0:
		return true
	case s == &w.whole:
		return w.sumPieces()
	}
	if s.following = s.block.offsets; number+1 < s.count {
		s.following = s.offsetsOf(number + 1)
	}
	if w.prepare(); s.target != nil && !s.direct && s.k.First%tensor.Leaf != 0 {
		w.load(s)
	}
	finished := w.sumBatch()
	if finished && s.target != nil && !s.direct && !s.byLeaves {
		w.store(s)
	}
	return finished
}

// takeStack picks the partial sums for blocks of that many values.
func (s *share) takeStack(memory []byte, count int) {
	if s.stack = s.sums; s.sums != nil && s.k.First == s.product.K.First {
		return
	}
	clear(s.own.Stack)
	s.stack, s.own = &s.own, Sums{Stack: s.ownEntries[:0], Tree: s.tree(), Start: s.k.First / tensor.Leaf}
	height := s.ownHeight()
	if s.byLeaves {
		height = maxHeight
	}
	for len(memory) >= 8*count && len(s.own.Stack) < height {
		s.own.Stack = append(s.own.Stack, values(unsafe.Pointer(&memory[0]), 0, count))
		memory = memory[min(ints.RoundUp(8*count, lineBytes), len(memory)):]
	}
}

// stop lets the calling thread attend to messages now and then, and reports whether to give up.
func (w *worker) stop(terms int) bool {
	w.unpaused += terms
	return w.unpaused >= termsPerPause && w.pause()
}

func (w *worker) pause() (stopped bool) {
	t := w.team
	w.recorder.Advance(float64(2 * w.summed * t.threads))
	w.unpaused, w.summed = 0, 0
	if w.onCaller && t.cause == nil {
		defer w.recorder.Enter(w.recorder.Enter(record.Packing))
		if t.cause = t.pause(); t.cause != nil {
			t.stopped.Store(true)
		}
	}
	return t.stopped.Load()
}
