package core

import (
	"cmp"
	"fmt"
	"sort"

	"vqtc/core/budget"
	"vqtc/core/engine"
	"vqtc/core/fault"
	"vqtc/core/plan"
)

const digestField = "the planner's list of schedules"

// Report is what a rank's admitted plan was, and what it did.
type Report struct {
	CensusBytes, PeakBytes   int
	SentBytes, ReceivedBytes int
	// DeviceBytes is the census of device and pinned memory, which has a cap of its own.
	DeviceBytes int
	Threads     int
	// Route and Census are what Describe gives. Only a session's report has them filled in.
	Route, Census string

	schedule             fmt.Stringer
	census, deviceCensus budget.Census
}

// Describe gives the route, and the census with a line for each item.
func (r *Report) Describe() (route, census string) {
	if r.schedule == nil {
		return "", ""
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

// reserve allocates a rank's census.
func reserve(setup *engine.Setup, ledger *budget.Ledger, part *plan.Part, held, limit int, report *Report) (err error) {
	setup.Part, setup.Sizes = part, part.Sizes()
	setup.Census, setup.Threads = fitThreads(part, &setup.Sizes, setup.Threads, held, limit)
	if setup.Memory, err = ledger.Reserve(setup.Census); err != nil {
		return err
	}
	report.schedule, report.census, report.Threads = part.Schedule, setup.Census, max(setup.Census[plan.ItemWorkspace].Count, 1)
	report.CensusBytes, report.PeakBytes = max(report.CensusBytes, setup.Census.Total()), max(report.PeakBytes, setup.Memory.Peak())
	return nil
}

// execute runs an admitted schedule, unless this rank has already failed, and agrees on the outcome.
// After an error the memory is freed, or kept for as long as the transport may touch it.
func (c *Context) execute(setup engine.Setup, failure error, report *Report) error {
	if failure == nil {
		failure = c.run(setup, report)
	}
	settled, err := c.group.Conclude(failure)
	if !settled {
		c.stranded = setup.Memory
	} else if err != nil {
		setup.Memory.Release()
	}
	return err
}

func (c *Context) run(setup engine.Setup, report *Report) (err error) {
	defer fault.Recover(&err)
	setup.Codec, setup.Link, setup.Kernels, setup.Recorder = setup.Part.Codec(c.group.Round()), c.group, c.kernels, c.recorder
	c.recorder.Step(setup.Part.Traffic().Flops)
	c.recorder.Held(setup.Census.Total(), setup.Memory.Peak())
	run := engine.New(setup)
	defer run.Close()
	err = cmp.Or(c.group.Run(run), c.device.Finish())
	c.recorder.Moved(run.SentBytes, run.ReceivedBytes)
	report.SentBytes, report.ReceivedBytes = report.SentBytes+run.SentBytes, report.ReceivedBytes+run.ReceivedBytes
	return err
}
