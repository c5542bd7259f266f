package core

import (
	"cmp"
	"fmt"
	"sort"

	"vqtc/core/budget"
	"vqtc/core/engine"
	"vqtc/core/fault"
	"vqtc/core/group"
	"vqtc/core/plan"
	"vqtc/core/wire"
)

const digestField = "the planner's list of schedules"

// Report is what a rank's admitted plan was, and what it did.
type Report struct {
	CensusBytes, PeakBytes   int
	SentBytes, ReceivedBytes int
	// DeviceBytes is the census of device and pinned memory, which has a cap of its own.
	DeviceBytes int
	Threads     int
	// Route and Census are what Describe gives. They are filled in for a session, or on request.
	Route, Census string

	schedule             fmt.Stringer
	census, deviceCensus budget.Census
}

// Describe gives the route, and the census with a line for each item.
func (r *Report) Describe() (route, census string) {
	if r.schedule == nil || r.Route != "" {
		return r.Route, r.Census
	}
	return r.schedule.String(), r.census.String() + r.deviceCensus.String()
}

// fitThreads gives the census for as many of the threads as a limit has room for, and at least one.
func fitThreads(part *plan.Part, sizes *plan.Sizes, threads, held, limit int) (budget.Census, int) {
	if census := part.Census(sizes, threads, held); census.Total() <= limit {
		return census, threads
	}
	sizes.Shape.Modest = true
	// Counting down, since one more thread can make each one's share smaller.
	fewer := sort.Search(threads-1, func(fewer int) bool { return part.Census(sizes, threads-fewer, held).Total() <= limit })
	return part.Census(sizes, threads-fewer, held), threads - fewer
}

// layOut gives a setup its part and its census.
func layOut(setup *engine.Setup, part *plan.Part, held, limit int) {
	setup.Part, setup.Sizes = part, part.Sizes()
	setup.Census, setup.Threads = fitThreads(part, &setup.Sizes, setup.Threads, held, limit)
}

// reserve allocates a setup's census.
func reserve(setup *engine.Setup, ledger *budget.Ledger, report *Report) (err error) {
	if setup.Memory, err = ledger.Reserve(setup.Census); err != nil {
		return err
	}
	report.schedule, report.census, report.Threads = setup.Part.Schedule, setup.Census, max(setup.Census[plan.ItemWorkspace].Count, 1)
	report.CensusBytes, report.PeakBytes = setup.Census.Total(), setup.Memory.Peak()
	return nil
}

// briefFlops take a few microseconds.
const briefFlops = 1 << 17

// execution is a rank's part of an admitted schedule. After a success it can be performed again.
type execution struct {
	engine.Setup
	run   *engine.Run
	flops float64
}

// execute performs a setup once.
func (c *Context) execute(setup engine.Setup, failure error, report *Report) error {
	return c.perform(&execution{Setup: setup}, failure, report)
}

// perform runs an execution, unless this rank has already failed, and agrees on the outcome.
func (c *Context) perform(e *execution, failure error, report *Report) error {
	if failure == nil {
		failure = c.run(e, report)
	}
	return c.conclude(failure, e.Memory)
}

// conclude agrees on the outcome of some transfers. After an error their memory is freed, or kept for
// as long as the transport may touch it.
func (c *Context) conclude(failure error, memory *budget.Bundle) error {
	settled, err := c.group.Conclude(failure)
	if !settled {
		c.stranded = memory
	} else if err != nil {
		memory.Release()
	}
	return err
}

// commit is the agreement past which out changes, so no rank may still be about to fail for want of memory.
func (c *Context) commit(failure error) error {
	_, err := c.group.Admit("the commit", group.Ballot{}, failure)
	if err == nil {
		c.group.Commit()
	}
	return err
}

func (c *Context) run(e *execution, report *Report) (err error) {
	defer fault.Recover(&err)
	if e.Codec == nil {
		e.Codec = e.Part.Codec(c.group.Round())
	} else {
		wire.Renumber(e.Codec, uint64(c.group.Round()))
	}
	if e.run == nil {
		e.Link, e.Kernels, e.Recorder = c.group, c.kernels, c.recorder
		e.run, e.flops = engine.New(e.Setup), e.Part.Traffic().Flops
	} else {
		e.run.Restart(&e.Setup)
	}
	run := e.run
	defer run.Close()
	c.recorder.Step(e.flops)
	c.recorder.Brief(e.flops < briefFlops && (c.group.IsBrief() || c.group.Size() == 1 && e.flops > 0))
	c.recorder.Held(report.CensusBytes, report.PeakBytes)
	err = cmp.Or(c.group.Run(run), c.device.Finish())
	c.countTraffic(report, run.SentBytes, run.ReceivedBytes)
	return err
}

func (c *Context) countTraffic(report *Report, sentBytes, receivedBytes int) {
	c.recorder.Moved(sentBytes, receivedBytes)
	report.SentBytes += sentBytes
	report.ReceivedBytes += receivedBytes
}
