package core

import (
	"hash/fnv"
	"math"
	"math/bits"
	"slices"

	"vqtc/core/budget"
	"vqtc/core/engine"
	"vqtc/core/fault"
	"vqtc/core/group"
	"vqtc/core/ints"
	"vqtc/core/kernel"
	"vqtc/core/node"
	"vqtc/core/plan"
	"vqtc/core/record"
	"vqtc/core/tensor"
)

// Slab is a request for a part of a streamed operand, or a finished part of a streamed output.
type Slab struct {
	// Stream is the operand's number in its options, or zero for the output.
	Stream int
	// Span is the indices along the split axis. The other axes are whole.
	tensor.Span
	// Array starts, in a request, as a row-major buffer. The provider fills that, or sets Data and
	// Strides to memory of its own, which is borrowed until the next request for that stream.
	Array
}

// programAdmission is newAdmission for an einsum. Each option has its program's first schedule.
func (c *neighbourhood) programAdmission(me int, p *Plan) *admission {
	a, digest := &admission{}, fnv.New64a()
	for _, program := range p.programs() {
		o := option{schedule: *program.Schedules[0], bytes: program.Bytes(me, 1), together: c.sum(func(rank int) int { return program.Bytes(rank, 1) })}
		a.options = append(a.options, o)
		a.most = node.Memory{Node: max(a.most.Node, o.together.Node), Cgroup: max(a.most.Cgroup, o.together.Cgroup)}
		_, _ = digest.Write(program.Key())
	}
	a.digest, a.outputs = int(digest.Sum64()), c.sum(p.outputBytes)
	return a
}

// performance is one rank's run of a program. All its memory is reserved before the first stage.
type performance struct {
	*call
	*plan.Program
	// room is the limit for which the steps are laid out, and flops their work.
	room  int
	flops float64
	steps []execution
	slots shelf
	work  *budget.Bundle
	// arrays has the whole of each operand, and each result for as long as it is needed.
	arrays []Array
	// result is out, or what is copied there at the end, and update how sums enter it.
	result Array
	update kernel.Target
	// pass is negative outside the passes.
	pass int
	// uncommitted says that the commit point is still to come, and committed that it has passed.
	uncommitted, committed bool
	// failure is this rank's own, of which the next agreement tells the others.
	failure error
}

// runProgram runs the fastest of the agreed programs.
func (k *call) runProgram(a *admission, choices uint64) error {
	program := &k.plan.programs()[bits.TrailingZeros64(choices)]
	if _, room := k.chosen(a, choices, k.needs); k.program == nil || k.program.Program != program || k.program.room != room {
		k.program, k.report = &performance{call: k, Program: program, room: room}, Report{}
	}
	p := k.program
	p.result, p.update, p.pass = k.out, k.target, -1
	p.uncommitted, p.committed = choices&outputIsNew == 0 && !k.plan.einsum.Provided(), false
	defer func() { p.slots.Release() }() // the transport only ever sees the stages' own memory
	p.failure = p.reserve()
	for _, r := range p.Rounds {
		if err := p.runRound(r); err != nil {
			return err
		}
	}
	p.work.Release()
	if k.plan.einsum.Options.StreamedOutput {
		_, err := k.group.Conclude(p.failure)
		return err
	}
	return k.unstage(p.result)
}

func (p *performance) runRound(r plan.Round) error {
	for pass := r.Passes.First; pass < r.Passes.End; pass++ {
		if r.Sliced {
			p.pass = pass
		}
		for stage := r.Stages.First; stage < r.Stages.End; stage++ {
			if err := p.runStage(stage, r.Sliced && stage == r.Stages.End-1); err != nil {
				return err
			}
		}
	}
	if p.pass = -1; r.Sliced && p.Assembled != nil {
		p.arrays[p.Assembled.Output], _ = p.destination(p.Assembled.Output)
	}
	return nil
}

// destination is the whole of what a pass or the last stage writes to, and how sums enter it.
func (p *performance) destination(array plan.Input) (Array, kernel.Target) {
	if a := p.Assembled; a != nil && a.Output == array {
		return p.slots.array(a.Slot, &a.Result, p.rank, p.plan.ranks), kernel.Target{DType: a.Result.DType, Alpha: 1}
	}
	return p.result, p.update
}

func (p *performance) reserve() (err error) {
	defer fault.Recover(&err)
	if p.work == nil {
		err = p.layOut()
	} else if err = p.slots.Renew(); err == nil {
		err = p.work.Renew()
	}
	if err != nil {
		return err
	}
	copy(p.arrays, p.operands)
	deviceHeld := p.shelve(&p.slots)
	if p.recorder.Expect(p.flops); p.staged {
		output := &p.plan.einsum.Output
		p.result, p.update = p.slots.array(p.Slots, output, p.rank, p.plan.ranks), kernel.Target{DType: output.DType, Alpha: 1}
	}
	return p.reserveDevice(deviceHeld, &p.report, p.rehearse()...)
}

// rehearse binds each stage once, so that a device sees where its arrays will be.
func (p *performance) rehearse() (setups []*engine.Setup) {
	for i := 0; i < len(p.Stages) && p.device != nil; i++ {
		setup, stage := &p.steps[i].Setup, &p.Stages[i]
		p.bind(setup, stage, false)
		p.arrays[stage.Output], setups = setup.Arrays[plan.Out], append(setups, setup)
	}
	return setups
}

// layOut gives each step its census, and reserves for the largest.
func (p *performance) layOut() (err error) {
	slots, largest := p.Kept(p.rank), 0
	held := p.held + slots.Total()
	p.steps, p.arrays = make([]execution, len(p.Stages)), make([]Array, p.Arrays)
	for i, schedule := range p.Schedules {
		s := &p.steps[i]
		s.Sources, s.Threads = p, p.given.Threads
		if layOut(&s.Setup, schedule.Part(p.rank), held, p.room); s.Census.Total() > p.steps[largest].Census.Total() {
			largest = i
		}
		p.flops += s.Part.Traffic().Flops * float64(p.Runs(i))
		p.report.Threads = max(p.report.Threads, s.Census[plan.ItemWorkspace].Count, 1)
	}
	most := slices.Clone(p.steps[largest].Census)
	most[plan.ItemHeld].Bytes = p.held
	p.report.schedule, p.report.census = p.Program, slices.Concat(slots, most)

	if p.slots.Bundle, err = p.ledger.Reserve(append(slots, p.kept...)); err != nil {
		return err
	}
	total := p.report.census.Total()
	if p.work, err = p.ledger.Reserve(budget.Census{{Storage: budget.Declared, Count: 1, Bytes: held}, {Count: 1, Bytes: total - held}}); err != nil {
		return err
	}
	p.report.CensusBytes, p.report.PeakBytes = total, p.work.Peak()
	return nil
}

// runStage leaves the memory to the caller unless it fails.
func (p *performance) runStage(index int, endsPass bool) error {
	stage, step := &p.Stages[index], &p.steps[index]
	if p.uncommitted && stage.Output == p.Stages[len(p.Stages)-1].Output {
		// Past the commit point out changes, so no rank may still be about to fail for want of memory.
		if _, err := p.group.Admit("the commit", group.Ballot{}, p.failure); err != nil {
			p.work.Release()
			return err
		}
		p.uncommitted, p.committed = false, true
	}
	if p.group.Hasten(); p.committed {
		p.group.Commit()
	}
	if p.failure != nil {
		return p.execute(engine.Setup{Memory: p.work}, p.failure, &p.report)
	}
	p.bind(&step.Setup, stage, endsPass)
	if err := p.perform(step, nil, &p.report); err != nil {
		return err
	}
	if !p.restarts(step) {
		step.run = nil
	}
	if p.arrays[stage.Output] = step.Arrays[plan.Out]; endsPass && stage.Slot != plan.Direct {
		p.failure = p.deliver(stage)
	}
	return nil
}

// restarts reports whether a step's run is worth keeping, and would find its arrays laid out the same.
func (p *performance) restarts(step *execution) bool {
	return p.Passes == nil && step.Sizes.SlabBytes == 0 && len(p.steps) <= keptSteps && p.isSmall(step)
}

func (p *performance) bind(setup *engine.Setup, stage *plan.Stage, endsPass bool) {
	p.work.Recast(setup.Census)
	setup.Memory, setup.Target, setup.Provider.Poll = p.work, kernel.Target{DType: stage.DType(), Alpha: 1}, p.given.Poll
	for side, input := range stage.Inputs {
		setup.Arrays[side] = p.Array(input)
	}
	if stage.Slot == plan.Direct {
		whole, update := p.destination(stage.Output)
		setup.Arrays[plan.Out], setup.Target = p.view(stage.Output, whole, -1), update
	} else if setup.Arrays[plan.Out] = p.slots.array(stage.Slot, &stage.Result, p.group.Rank(), p.plan.ranks); endsPass && p.plan.einsum.Options.StreamedOutput {
		setup.Target = p.update
	}
	setup.Target.Streams = streamed(&setup.Arrays[plan.Out])
}

func (p *performance) view(input plan.Input, array Array, spared int) Array {
	if p.pass < 0 {
		return array
	}
	return p.Passes.View(input, array, p.pass, p.group.Rank(), spared)
}

// Array implements engine.Sources.
func (p *performance) Array(input plan.Input) Array {
	if input < 0 {
		return constants[input]
	}
	return p.view(input, p.arrays[input], -1)
}

// Provide implements engine.Sources.
func (p *performance) Provide(feed *plan.Feed, indices tensor.Span, slab *Array) error {
	if p.pass >= 0 {
		indices = p.Passes.Indices(feed.Input, feed.Axis, indices, p.pass, p.group.Rank())
	}
	request := Slab{Stream: p.plan.einsum.Options.Operand(int(feed.Input)).Stream, Span: indices, Array: *slab}
	if err := p.given.Provide(&request); err != nil {
		return err
	}
	slab.Data, slab.Strides = request.Data, request.Strides
	if err := slab.Check("the slab"); err != nil {
		return fault.New(fault.Provider, "%s", fault.From(err, fault.Provider).Text)
	}
	*slab = p.view(feed.Input, *slab, feed.Axis)
	return nil
}

// deliver hands a pass's result to the host, or enters it into the whole one.
func (p *performance) deliver(last *plan.Stage) (err error) {
	defer fault.Recover(&err)
	p.Passes.Pieces(last, p.arrays[last.Output], p.pass, p.group.Rank(), func(axis int, indices tensor.Span, piece Array) bool {
		if !p.plan.einsum.Options.StreamedOutput {
			whole, update := p.destination(last.Output)
			p.store(whole.Slice(axis, indices), piece, update)
			return true
		}
		was := p.recorder.Enter(record.Provider)
		err = p.given.Consume(&Slab{Span: indices, Array: piece})
		p.recorder.Enter(was)
		return err == nil
	})
	if err != nil {
		return engine.Explain(err, p.given.Poll)
	}
	return p.device.Finish()
}

// unsuited has a bit for each program that would crowd this rank's threads out, or that takes two
// operands for one array, which here they are not.
func (k *call) unsuited() (choices uint64) {
	if k.limit < math.MaxInt {
		choices = plan.Crowded(k.plan.programs(), k.rank, k.given.Threads, k.limit-k.held)
	}
	differ := func(pair [2]plan.Input) bool { return !k.operands[pair[0]].Same(&k.operands[pair[1]]) }
	for i, program := range k.plan.programs() {
		choices |= uint64(ints.Bit(slices.ContainsFunc(program.Mirrored(), differ))) << i
	}
	return choices
}
