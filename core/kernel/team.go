package kernel

import (
	"sync"
	"sync/atomic"
	"unsafe"

	"vqtc/core/record"
	"vqtc/core/tensor"
)

// Team is the threads that multiply for one rank, with their workspaces. It keeps the plan of its
// last product, so that another of the same shape and strides starts at once.
type Team struct {
	// Recorder, if not nil, is told what the calling thread does.
	Recorder *record.Recorder

	job
	workers []*worker
	// hired has the workers of this team and of those whose tables it reuses.
	hired   []*worker
	crew    crew
	copying bool

	// pause is called on the calling thread between tiles. Its error stops all threads.
	pause   func() error
	stopped atomic.Bool
	cause   error
}

var idleTeams = sync.Pool{New: func() any {
	t := new(Team)
	t.crew.task = t.task
	return t
}}

func (t *Team) task(index int, onCaller bool) {
	defer drainStreams()
	w := t.workers[index]
	if w.onCaller, w.recorder = onCaller, nil; onCaller {
		w.recorder = t.Recorder
	}
	if t.copying {
		w.copyShare(&t.job, index)
	} else {
		w.work(&t.job, index)
	}
}

// NewTeam makes a team with one thread for each workspace buffer.
func NewTeam(set *Set, workspace Workspace, buffers [][]byte, pause func() error) *Team {
	t := idleTeams.Get().(*Team)
	t.set, t.workspace, t.pause = set, workspace, pause
	for len(t.hired) < len(buffers) {
		t.hired = append(t.hired, &worker{team: t})
	}
	t.workers = t.hired[:len(buffers)]
	t.Rebind(buffers)
	return t
}

// Rebind gives the threads other buffers of the same size, and clears what stopped the last product.
func (t *Team) Rebind(buffers [][]byte) {
	t.cause = nil
	t.stopped.Store(false)
	for i, buffer := range buffers {
		w := t.workers[i]
		w.mover.Set, w.tile.poison, w.tile.again, w.unpaused, w.summed = t.set, lanes{}, 0, 0, 0
		w.left.buffer, w.right.buffer, w.stackMemory, w.pieceMemory = t.workspace.divide(buffer)
	}
}

// Disband lets later teams reuse this one's tables.
func (t *Team) Disband() {
	for _, w := range t.workers {
		w.forget()
	}
	t.forget()
	t.pause, t.Recorder = nil, nil
	idleTeams.Put(t)
}

// Accumulate adds a product to partial sums, whose byte strides are the loops' third. It reports
// whether they stay finite, which they do not if any value of an operand is not finite. Of a
// symmetric product it forms the upper triangle, and leaves the rest undefined.
func (t *Team) Accumulate(p *Product, s *Sums) (finite bool, err error) { return t.multiply(p, nil, s) }

// Contract enters a whole product, whose range of k starts at zero, into a target.
func (t *Team) Contract(p *Product, target *Target) error {
	_, err := t.multiply(p, target, nil)
	return err
}

func (t *Team) multiply(p *Product, target *Target, sums *Sums) (finite bool, err error) {
	defer t.Recorder.Enter(t.Recorder.Enter(record.Arithmetic))
	s := &t.workers[0].signature
	s.describe(t.set, &t.workspace, len(t.workers), p, target, sums)
	t.take(s, len(t.workers), p, target, sums)
	t.watches = sums != nil
	if err = t.run(t.threads); err != nil {
		return false, err
	}

	finite = true
	for _, w := range t.workers[:t.threads] {
		finite = w.tile.poison.clean() && finite
	}
	if t.byLeaves && t.cause == nil {
		finite = t.mergeRuns() && finite
	}
	return finite, t.cause
}

func (t *Team) run(threads int) error {
	if threads == 1 {
		t.task(0, true)
		return nil
	}
	return t.crew.run(threads)
}

// mergeRuns moves the other threads' subtrees to the first one's stack.
func (t *Team) mergeRuns() bool {
	finite, first := true, t.workers[0]
	for _, w := range t.workers[1:t.threads] {
		s := w.shareOf(&t.job)
		for leaf, end, entry := s.stack.Start, tensor.Leaves(s.k.End), 0; leaf < end; entry++ {
			next := s.stack.Tree.NextNode(leaf, end)
			finite = first.mover.Merge(first.shareOf(&t.job).stack, tensor.Span{First: leaf, End: next}, 0, s.stack.Stack[entry]) && finite
			leaf = next
		}
	}
	if t.target != nil {
		first.recorder = t.Recorder
		first.store(first.shareOf(&t.job))
		drainStreams()
	}
	return finite
}

func address(values []float64) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(values)) }
