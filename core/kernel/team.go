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
	job       *job
	recent    *recentJobs
	across    across
	workers   []*worker
	// hired has the workers of this team and of those whose tables it reuses.
	hired []*worker
	crew  Crew
	// boundTask is the method, made into a value once.
	boundTask func(index int, onCaller bool)
	// phase is what the threads do when they are next run.
	phase phase

	// pause is called on the calling thread between tiles. Its error stops all threads.
	pause   func() error
	stopped atomic.Bool
	cause   error
}

type phase int

const (
	summing phase = iota
	merging
	copying
)

var idleTeams = sync.Pool{New: func() any {
	t := &Team{recent: new(recentJobs)}
	t.boundTask = t.task
	return t
}}

func (t *Team) task(index int, onCaller bool) {
	defer drainStreams()
	w := t.workers[index]
	if w.onCaller, w.recorder = onCaller, nil; onCaller {
		w.recorder = t.Recorder
	}
	switch t.phase {
	case summing:
		w.work(t.job, index)
	case merging:
		t.mergeRuns(index)
	case copying:
		w.copyShare(t.job, index)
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
	if t.cause = nil; t.stopped.Load() { // a store is far slower
		t.stopped.Store(false)
	}
	for i, buffer := range buffers {
		w := t.workers[i]
		w.mover.Set, w.tile.poison, w.tile.again, w.unpaused, w.summed = t.set, lanes{}, 0, 0, 0
		w.left.buffer, w.right.buffer, w.scratch = t.workspace.divide(buffer)
	}
}

// Disband lets later teams reuse this one's tables.
func (t *Team) Disband() {
	for _, w := range t.workers {
		w.forget()
	}
	for i := range t.recent.jobs {
		if j := &t.recent.jobs[i]; j.product != nil {
			j.forget()
		}
	}
	if t.pause, t.Recorder = nil, nil; t.across.whole != nil {
		t.across = across{}
	}
	idleTeams.Put(t)
}

// Accumulate adds a product to partial sums, whose byte strides are the loops' third. It reports
// whether they stay finite, which they do not if any value of an operand is not finite. Of a
// symmetric product it forms the upper triangle, and leaves the rest undefined.
func (t *Team) Accumulate(p *Product, s *Sums) (finite bool, err error) { return t.multiply(p, nil, s) }

// Contract enters a whole product, whose range of k starts at zero, into a target. Or the product is
// a later part of the first leaf, and its chains go on from the values in a plain target.
func (t *Team) Contract(p *Product, target *Target) error {
	_, err := t.multiply(p, target, nil)
	return err
}

func (t *Team) multiply(p *Product, target *Target, sums *Sums) (finite bool, err error) {
	defer t.Recorder.Enter(t.Recorder.Enter(record.Arithmetic))
	if t.goesAcross(p) {
		return t.multiplyAcross(p, target, sums)
	}
	return t.perform(p, target, sums)
}

func (t *Team) perform(p *Product, target *Target, sums *Sums) (finite bool, err error) {
	if t.take(p, target, sums); t.job.byLeaves {
		err = t.sumByLeaves()
	} else {
		err = t.run(summing)
	}
	finite = true
	for _, w := range t.workers[:t.job.threads] {
		finite = w.tile.poison.clean() && finite
	}
	return finite, err
}

func (t *Team) run(p phase) error {
	t.phase = p
	if err := t.crew.Run(t.job.threads, t.boundTask); err != nil {
		return err
	}
	return t.cause
}

// sumByLeaves has all threads work on one block after another.
func (t *Team) sumByLeaves() error {
	j, first := t.job, t.workers[0]
	for j.sharedBlock = 0; j.sharedBlock < j.count; j.sharedBlock++ {
		if err := t.run(summing); err != nil {
			return err
		}
		if first.block.side < 0 {
			continue
		}
		if err := t.run(merging); err != nil {
			return err
		}
		if j.target != nil {
			first.recorder = t.Recorder
			first.store()
			drainStreams()
		}
	}
	return nil
}

// mergeRuns moves one thread's part of all the others' subtrees to the first one's stack.
func (t *Team) mergeRuns(thread int) {
	w, first := t.workers[thread], t.workers[0]
	values := volume(first.block.loops) * first.dtype.Lanes()
	each := ints.RoundUp(ints.CeilDiv(values, first.threads), maxLanes)
	from, to := thread*each, min((thread+1)*each, values)
	for i := 1; i < first.threads && from < to; i++ {
		other := t.workers[i]
		for leaf, end, entry := other.stack.Start, tensor.Leaves(other.k.End), 0; leaf < end; entry++ {
			next := other.stack.Tree.NextNode(leaf, end)
			if !w.mover.Merge(first.stack, tensor.Span{First: leaf, End: next}, from, other.stack.Stack[entry][from:to]) {
				w.tile.poison[0] = math.NaN()
			}
			leaf = next
		}
	}
}

func address(values []float64) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(values)) }
