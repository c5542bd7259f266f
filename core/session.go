package core

import (
	"cmp"
	"math"
	"unsafe"

	"vqtc/core/budget"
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
	rows    *plan.Rows
	options SessionOptions
	state   state
	binding *registry.Binding

	report Report
	hosted
}

// NewSession checks the operation. The cap is checked at admission, where all ranks hear of it.
func NewSession(op Operation, options SessionOptions) (*Session, error) {
	rows, err := plan.NewRows(op)
	if err != nil {
		return nil, err
	}
	if options.Cap < NoCap {
		return nil, fault.New(fault.Argument, "cap must not be negative, but is %d", options.Cap)
	}
	if err := cmp.Or(rows.Problem.CheckRank(options.Rank), checkHeldBytes(options.ProviderBytes)); err != nil {
		return nil, err
	}
	return &Session{rows: rows, options: options}, nil
}

// Operation returns the session's operation, with its defaults filled in.
func (s *Session) Operation() Operation { return s.rows.Operation }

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
		s.binding, err = s.options.Registry.Bind(s.rows.Identity)
	}
	return err
}

func (s *Session) unbind() { s.binding.Release() }

// Report is available once the session has been admitted.
func (s *Session) Report() (Report, error) {
	if s.report.schedule == nil {
		return Report{}, fault.New(fault.State, "the session has not been admitted, so it has no report")
	}
	report := s.report
	report.Route, report.Census = report.Describe()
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
	p := s.rows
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
	p := s.rows
	return p.Identity.Output.Block([]uint64{0, 0}, []uint64{uint64(p.Left), uint64(p.Right)}, p.Identity.ValueEpoch)
}
