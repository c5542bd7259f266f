package engine

import (
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/tensor"
)

// crew is the run's threads, and what it takes to call them together.
type crew struct {
	team       *kernel.Team
	workspace  kernel.Workspace
	workspaces [][]byte
	onPause    func() error
}

// New makes a run's tables and starts it.
func New(setup Setup) *Run {
	r, p := &Run{Setup: setup, result: floats(setup.Memory.Output())}, setup.Part
	workspace, threads := p.Workspace(&r.Sizes, r.Threads)
	r.crew = crew{workspace: workspace, workspaces: make([][]byte, threads), onPause: r.pause}
	r.region, r.piece = p.NewRegion(), p.NewRegion()
	labels := len(p.Labels)
	for of := range r.orders {
		r.orders[of] = p.Order(of)
	}
	r.repeats = [2]int{p.Repeats(plan.Left), p.Repeats(plan.Right)}
	r.copier.problem, r.copier.orders, r.copier.mover.Set = p.Problem, &r.orders, r.Kernels
	r.copier.labels, r.copier.packings, r.copier.steps = make([]int, labels), make([]int, labels), make([]kernel.Step, 2*labels)
	r.buffered.axes = make([]frameAxis, labels)
	r.sums = kernel.Sums{Tree: p.Tree, Stack: make([][]float64, 0, r.Sizes.Height)}

	if p.Streamed {
		r.Arrays[plan.Out] = tensor.Array{Data: address(r.result), DType: p.DType(), Shape: []int{p.Labels[0].Extent, p.Labels[1].Extent}}
		r.Target = kernel.Target{DType: p.DType(), Alpha: 1}
	}
	r.start(p, &r.Arrays)
	r.startWindows()
	r.makeSupply()
	r.makeRelay()
	r.makeTasks()
	r.makeMoves()
	r.begin()
	return r
}

// Restart starts a run of resident operands again, once it is done and closed. The setup may differ
// in where its memory and its arrays lie, in its codec and in its target.
func (r *Run) Restart(setup *Setup) {
	r.Memory, r.Codec, r.Target = setup.Memory, setup.Codec, setup.Target
	for of := range r.stored {
		r.Arrays[of].Data, r.stored[of].data = setup.Arrays[of].Data, setup.Arrays[of].Data
	}
	r.SentBytes, r.ReceivedBytes, r.covered, r.finished = 0, 0, 0, false
	r.begin()
}

// begin lays the run out in its memory, and puts each stage at its first step.
func (r *Run) begin() {
	p := r.Part
	for i := range r.workspaces {
		r.workspaces[i] = r.Memory.Buffer(plan.ItemWorkspace, i)
	}
	r.team = kernel.NewTeam(r.Kernels, r.workspace, r.workspaces, r.onPause)
	r.team.Recorder = r.Recorder
	r.startDevice()
	r.Target.Data, r.Target.Conjugate = r.Arrays[plan.Out].Data, p.Tensors[plan.Out].Conjugate

	if r.sums.Stack = r.sums.Stack[:0]; p.SumsInPlace() {
		p.Locate(r.region, p.Member, 0)
		r.sums.Stack = append(r.sums.Stack, r.result[r.stored[plan.Out].at(0, r.region.Labels[0].First)/8:][:r.Sizes.TileValues])
	}
	for i := range r.Census[plan.ItemStack].Count {
		entry := floats(r.Memory.Buffer(plan.ItemStack, i))
		if r.sums.Stack = append(r.sums.Stack, entry); p.Triangular && p.Groups > 1 {
			clear(entry) // what lies below the diagonal travels too
		}
	}
	r.hasSupply = r.supplies.first(&r.supplying)
	r.hasLeg = r.legs.first(&r.nextLeg)
	r.startTasks()
	r.startMoves()
}

// Close ends the run's use of everything but its memory, and lets go of the caller's arrays.
func (r *Run) Close() {
	if r.Target.Streams {
		r.copier.mover.Drain()
	}
	if r.team.Disband(); r.Sizes.Batons > 0 {
		r.chains.Forget()
	}
	for of := range r.stored {
		r.Arrays[of].Data, r.stored[of].data = nil, nil
	}
	r.Target.Data, r.target.Data, r.product.Operands[plan.Left].Data, r.product.Operands[plan.Right].Data = nil, nil, nil, nil
}
