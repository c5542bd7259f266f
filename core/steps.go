package core

import (
	"cmp"
	"slices"

	"vqtc/core/budget"
	"vqtc/core/engine"
	"vqtc/core/fault"
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/tensor"
	"vqtc/core/wire"
)

// Packet is a message for the host to carry. It stays valid until its row is retired or the
// session is closed.
type Packet = engine.Packet

// hosted is the state of a session whose steps the host drives.
type hosted struct {
	steps    *engine.Steps
	ledger   budget.Ledger
	manifest budget.Block
}

// Contribution says who does what for one row, and which blocks are involved.
type Contribution struct {
	Row, InputOwner, Executor, OutputOwner int
	Left, Right, Output                    tensor.ValueRef
}

func (s *Session) checkOwnerExecutor() error {
	if s.rows.Executor != plan.Owner {
		return fault.New(fault.Unsupported, `a session's steps need executor "owner"`)
	}
	return nil
}

// Contribution describes one row.
func (s *Session) Contribution(row int) (Contribution, error) {
	p := s.rows
	if err := s.checkOwnerExecutor(); err != nil {
		return Contribution{}, err
	}
	if row < 0 || row >= p.Rows {
		return Contribution{}, fault.New(fault.Argument, "there is no row %d among %d", row, p.Rows)
	}
	c := Contribution{Row: row, InputOwner: p.Placement.Owner(row), Executor: p.Problem.Candidates()[0].TaskAt(0, row).Group, OutputOwner: p.OutputOwner}
	block := func(d *tensor.Descriptor, columns int) (tensor.ValueRef, error) {
		return d.Block([]uint64{uint64(row), 0}, []uint64{uint64(row + 1), uint64(columns)}, p.Identity.ValueEpoch)
	}
	var errs [3]error
	c.Left, errs[0] = block(&p.Identity.Left, p.Left)
	c.Right, errs[1] = block(&p.Identity.Right, p.Right)
	c.Output, errs[2] = s.outputValue()
	return c, cmp.Or(errs[:]...)
}

// step admits the session if this is its first step. A step that fails ends it, though its memory
// stays until Close, since the host may still be sending a packet.
func (s *Session) step(do func() error) (err error) {
	if err := s.checkOwnerExecutor(); err != nil {
		return err
	}
	if s.state == ended {
		return fault.New(fault.State, "the session has ended; make a new one")
	}
	if s.state == fresh {
		s.state, err = stepping, s.admitSteps()
	}
	if err == nil {
		err = do()
		s.report.SentBytes, s.report.ReceivedBytes = s.steps.SentBytes, s.steps.ReceivedBytes
	}
	if err != nil {
		s.state = ended
		s.unbind()
		return fault.From(err, fault.Internal).On(s.options.Rank)
	}
	return nil
}

func (s *Session) admitSteps() error {
	schedule := &s.rows.Problem.Candidates()[0]
	err := checkCap(schedule.Bytes(s.options.Rank, 1)+s.options.ProviderBytes, s.limit())
	if err == nil {
		err = s.bind()
	}
	if err == nil {
		s.manifest, err = budget.Map(len(s.rows.Problem.Manifest))
	}
	if err != nil {
		return err
	}
	copy(s.manifest.Bytes, s.rows.Problem.Manifest)
	setup := engine.Setup{Threads: 1, Codec: s.rows.Problem.Codec(0)}
	if setup.Kernels, err = kernel.Named(""); err != nil {
		return err
	}
	layOut(&setup, schedule.Part(s.options.Rank), s.options.ProviderBytes, s.limit())
	if err := reserve(&setup, &s.ledger, &s.report); err != nil {
		return err
	}
	s.steps, err = engine.NewSteps(setup)
	return err
}

func (s *Session) releaseSteps() {
	if s.steps != nil {
		s.steps.Close()
		s.steps.Memory.Release()
		s.steps = nil
	}
}

func (s *Session) closeSteps() {
	s.releaseSteps()
	s.manifest.Free()
}

// Manifest admits the session and returns what the other ranks must check.
func (s *Session) Manifest() ([]byte, error) {
	if err := s.step(func() error { return nil }); err != nil {
		return nil, err
	}
	return slices.Clip(s.manifest.Bytes), nil
}

// CheckManifest refuses another rank's manifest if it differs from this one's.
func (s *Session) CheckManifest(other []byte) error {
	return s.step(func() error {
		if field, mine, theirs := wire.Difference(s.rows.Problem.Manifest, other); field != "" {
			return fault.New(fault.Disagreement, "%s is %s here but %s in the other manifest", field, mine, theirs)
		}
		return nil
	})
}

// Produce reads a row, on its owner, before it returns. The packet holds the product or, under an
// executor shift, the row itself.
func (s *Session) Produce(row int, left, right tensor.View) (packet Packet, err error) {
	err = s.step(func() error {
		packet, err = s.steps.Produce(row, left, right)
		return err
	})
	return packet, err
}

// Consume checks and applies a packet. An executor gets the product to send on.
func (s *Session) Consume(packet []byte) (next Packet, err error) {
	err = s.step(func() error {
		next, err = s.steps.Consume(packet)
		return err
	})
	return next, err
}

// Retire is the receipt for a row: it has been consumed, and this rank's send is over.
func (s *Session) Retire(row int) error {
	return s.step(func() error { return s.steps.Retire(row) })
}

// Publish ends a session whose rows are all retired. Only the output's owner gets a result.
func (s *Session) Publish() (result *Result, err error) {
	err = s.step(func() error {
		if err = s.steps.CheckComplete(); err == nil {
			result, err = s.publish(s.steps.Memory)
		}
		return err
	})
	if err == nil {
		s.state = ended
		s.unbind()
		s.releaseSteps()
	}
	return result, err
}
