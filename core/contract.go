package core

import (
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
	c.begin("contract", provider.Poll)
	defer c.end()
	s.state = ended
	defer s.unbind()

	n := needs{limit: c.within(s.limit()), held: s.options.ProviderBytes}
	a, ballot, err := c.voteOnSession(s, provider, n)
	choices, err := c.group.Admit("admission", ballot, err)
	if err != nil {
		return nil, err
	}
	schedule, limit := c.chosen(a, choices, n)
	setup := engine.Setup{Threads: c.options.Threads, Provider: provider}
	layOut(&setup, schedule.Part(c.group.Rank()), n.held, limit)
	err = reserve(&setup, &c.ledger, &s.report)
	if err == nil {
		err = c.reserveDevice(0, &s.report, &setup)
	}
	if err = c.execute(setup, err, &s.report); err != nil {
		return nil, err
	}
	defer setup.Memory.Release()
	return s.publish(setup.Memory)
}

// voteOnSession checks what only this rank can know, and says which schedules suit it.
func (c *Context) voteOnSession(s *Session, provider Provider, n needs) (a *admission, ballot group.Ballot, err error) {
	defer fault.Recover(&err)
	rank, rows := c.group.Rank(), s.rows
	switch {
	case rows.Ranks != c.group.Size():
		return nil, ballot, fault.New(fault.Argument, "the operation has ranks=%d, but the communicator has %d", rows.Ranks, c.group.Size())
	case s.options.Rank != rank:
		return nil, ballot, fault.New(fault.Argument, "its session was made for rank %d", s.options.Rank)
	case provider.MaxRows < 0:
		return nil, ballot, fault.New(fault.Argument, "max_rows must be positive, but is %d", provider.MaxRows)
	case provider.Provide == nil && rows.Placement.Count(rank) > 0:
		return nil, ballot, fault.New(fault.Argument, "it owns %d rows but has no provider", rows.Placement.Count(rank))
	}
	a, _ = cached(&c.contractions, string(rows.Problem.Manifest), func() (*admission, error) {
		return c.newAdmission(rank, rows.Problem.Candidates()), nil
	})
	ballot.Manifest = rows.Problem.Manifest.Int(digestField, a.digest)
	if ballot.Choices, err = c.choices(a, n); err != nil {
		return nil, ballot, err
	}
	if err = c.device.Admit(0); err != nil {
		return nil, ballot, err
	}
	return a, ballot, s.bind()
}
