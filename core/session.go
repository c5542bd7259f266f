package core

import (
	"cmp"
	"math"
	"sort"
	"unsafe"

	"vqtc/core/budget"
	"vqtc/core/engine"
	"vqtc/core/fault"
	"vqtc/core/plan"
	"vqtc/core/registry"
	"vqtc/core/tensor"
)

// Operation is a row contraction and its placement.
type Operation = plan.Operation

// NoCap leaves a session to its context's memory limit.
const NoCap = -1

// SessionOptions are one rank's own.
type SessionOptions struct {
	Rank int
	// Cap bounds the census, which includes ProviderBytes: what the provider keeps alive.
	Cap, ProviderBytes int
	// Registry, if not nil, checks the operation's identity and leases its inputs.
	Registry *registry.Registry
}

type state int

const (
	fresh state = iota
	stepping
	ended
)

// Session is one rank's part in one run of an operation. It is not safe for concurrent use.
type Session struct {
	problem *plan.Problem
	options SessionOptions
	state   state
	binding *registry.Binding

	// What was admitted and done, for the report.
	schedule *plan.Schedule
	census   budget.Census
	report   Report

	hosted
}

// NewSession checks the operation. The cap is checked at admission, where all ranks hear of it.
func NewSession(op Operation, options SessionOptions) (*Session, error) {
	problem, err := plan.NewProblem(op)
	if err != nil {
		return nil, err
	}
	if options.Cap < NoCap {
		return nil, fault.New(fault.Argument, "cap must not be negative, but is %d", options.Cap)
	}
	if err := cmp.Or(problem.CheckRank(options.Rank), checkProviderBytes(options.ProviderBytes)); err != nil {
		return nil, err
	}
	return &Session{problem: problem, options: options}, nil
}

// Operation returns the session's operation, with its defaults filled in.
func (s *Session) Operation() Operation { return s.problem.Operation }

// Close discards unpublished work. Published results stay valid.
func (s *Session) Close() {
	s.state = ended
	s.unbind()
	s.closeSteps()
}

func (s *Session) checkFresh() error {
	if s.state != fresh {
		return fault.New(fault.State, "the session has already run; make a new one for each call")
	}
	return nil
}

func (s *Session) limit() int {
	if s.options.Cap == NoCap {
		return math.MaxInt
	}
	return s.options.Cap
}

// bind takes the read leases, which last until no rank can be reading the inputs.
func (s *Session) bind() (err error) {
	if s.options.Registry != nil {
		s.binding, err = s.options.Registry.Bind(s.problem.Identity)
	}
	return err
}

func (s *Session) unbind() { s.binding.Release() }

// reserve allocates the schedule's census, for as many of the threads as the limit has room for.
func (s *Session) reserve(ledger *budget.Ledger, schedule *plan.Schedule, threads, limit int) (setup engine.Setup, err error) {
	setup.Part = schedule.Part(s.options.Rank)
	setup.Sizes = setup.Part.Sizes()
	census := func(threads int) budget.Census {
		return setup.Part.Census(&setup.Sizes, threads, s.options.ProviderBytes)
	}
	if setup.Census = census(threads); setup.Census.Total() > limit {
		setup.Census = census(sort.Search(threads, func(fewer int) bool { return census(fewer+1).Total() > limit }))
	}
	if setup.Memory, err = ledger.Reserve(setup.Census); err != nil {
		return setup, err
	}
	s.schedule, s.census = schedule, setup.Census
	s.report = Report{CensusBytes: s.census.Total(), PeakBytes: setup.Memory.Peak(), Threads: max(s.census[plan.ItemWorkspace].Count, 1)}
	return setup, nil
}

// Report is what a rank's admitted plan was, and what it did.
type Report struct {
	CensusBytes, PeakBytes   int
	SentBytes, ReceivedBytes int
	Threads                  int
	Route                    string
	// Census has a line for each item.
	Census string
}

func (s *Session) record(run *engine.Run) {
	s.report.SentBytes, s.report.ReceivedBytes = run.SentBytes, run.ReceivedBytes
}

// Report is available once the session has been admitted.
func (s *Session) Report() (Report, error) {
	if s.schedule == nil {
		return Report{}, fault.New(fault.State, "the session has not been admitted, so it has no report")
	}
	report := s.report
	report.Route, report.Census = s.schedule.String(), s.census.String()
	return report, nil
}

// Result is a published output. It outlives its session and its context.
type Result struct {
	// Data is row-major, lies off the Go heap and must not be changed.
	Data          unsafe.Pointer
	Rows, Columns int
	DType         tensor.DType
	Value         tensor.ValueRef
	release       func()
}

// Release frees the data. Releasing again does nothing.
func (r *Result) Release() {
	r.Data = nil
	r.release()
}

func (s *Session) publish(memory *budget.Bundle) (*Result, error) {
	p := s.problem
	if s.options.Rank != p.OutputOwner {
		return nil, nil //nolint:nilnil // only the owner has a result
	}
	value, err := s.outputValue()
	if err != nil {
		return nil, err
	}
	data := unsafe.Pointer(unsafe.SliceData(memory.Output()))
	return &Result{Data: data, Rows: p.Left, Columns: p.Right, DType: p.DType, Value: value, release: memory.Publish()}, nil
}

func (s *Session) outputValue() (tensor.ValueRef, error) {
	p := s.problem
	return p.Identity.Output.Block([]uint64{0, 0}, []uint64{uint64(p.Left), uint64(p.Right)}, p.Identity.ValueEpoch)
}
