package core

import (
	"math"
	"math/bits"

	"vqtc/core/engine"
	"vqtc/core/fault"
	"vqtc/core/group"
)

// Provider is the host's source of rows, and Rows one request to it.
type (
	Provider = engine.Provider
	Rows     = engine.Rows
)

// Contract admits, runs and publishes a session. It is collective: either the output's owner gets
// the result and the others nil, or every rank gets the same error.
func (c *Context) Contract(s *Session, provider Provider) (*Result, error) {
	if err := c.usable(); err != nil {
		return nil, err
	}
	if s == nil {
		return nil, c.Decline(fault.New(fault.Argument, "there is no session"))
	}
	if err := s.checkFresh(); err != nil {
		return nil, c.Decline(err)
	}
	c.group.Watch(provider.Poll)
	defer c.group.Watch(nil)
	s.state = ended
	defer s.unbind()

	limit := s.limit()
	if c.options.MemoryLimit > 0 {
		limit = min(limit, c.options.MemoryLimit)
	}
	a, ballot, err := c.vote(s, provider, limit)
	choices, err := c.group.Admit("admission", ballot, err)
	if err != nil {
		return nil, err
	}

	chosen := a.options[bits.TrailingZeros64(choices)]
	limit = min(limit, chosen.bytes+s.options.ProviderBytes+min(c.spare(chosen), math.MaxInt/4))
	setup, err := s.reserve(&c.ledger, &chosen.schedule, c.options.Threads, limit)
	if err == nil {
		setup.Codec, setup.Link, setup.Kernels, setup.Provider = s.problem.Codec(c.group.Round()), c.group, c.kernels, provider
		run := engine.New(setup)
		err = c.group.Run(run)
		s.record(run)
		run.Close()
	}
	settled, err := c.group.Conclude(err)
	if settled {
		defer setup.Memory.Release()
	} else {
		c.stranded = setup.Memory
	}
	if err != nil {
		return nil, err
	}
	return s.publish(setup.Memory)
}

// vote checks what only this rank can know, and says which schedules suit it.
func (c *Context) vote(s *Session, provider Provider, limit int) (a *admission, ballot group.Ballot, err error) {
	defer fault.Recover(&err)
	rank, p := c.group.Rank(), s.problem
	switch {
	case p.Ranks != c.group.Size():
		return nil, ballot, fault.New(fault.Argument, "the operation has ranks=%d, but the communicator has %d", p.Ranks, c.group.Size())
	case s.options.Rank != rank:
		return nil, ballot, fault.New(fault.Argument, "its session was made for rank %d", s.options.Rank)
	case provider.MaxRows < 0:
		return nil, ballot, fault.New(fault.Argument, "max_rows must be positive, but is %d", provider.MaxRows)
	case provider.Provide == nil && p.Placement.Count(rank) > 0:
		return nil, ballot, fault.New(fault.Argument, "it owns %d rows but has no provider", p.Placement.Count(rank))
	}
	a = c.admissionOf(p)
	ballot.Manifest = a.manifest
	if ballot.Choices, err = c.choices(a, limit, s.options.ProviderBytes); err != nil {
		return nil, ballot, err
	}
	return a, ballot, s.bind()
}
