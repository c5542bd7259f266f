package core

import (
	"vqtc/core/engine"
	"vqtc/core/group"
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/record"
	"vqtc/core/tensor"
)

// single is the one stage of an einsum from memory to memory.
type single struct {
	execution
	// room is the limit for which it is laid out.
	room    int
	staging shelf
	// brevity and load are those of its last run, if that was so small that an agreement takes much of it.
	brevity group.Brevity
	load    record.Load
}

// waivedWork takes at most about a millisecond, for which a cancellation can wait.
const waivedWork = 1 << 23

// work counts the flops and the elements of a call that has run.
func (k *call) work() float64 {
	elements := tensor.Volume(k.out.Shape)
	for i := range k.operands {
		elements += tensor.Volume(k.operands[i].Shape)
	}
	return k.single.flops + float64(elements)
}

// runSingle reserves memory for this rank's fastest option before it votes. Mostly that is every
// rank's, and then the admission is the commit point too.
func (k *call) runSingle(ballot *group.Ballot) (err error) {
	s := &k.single
	defer func() { s.staging.Release() }() // the transport only ever sees the stage's own memory
	if k.device == nil && k.reserveSingle(ballot.Choices) == nil {
		ballot.Reserved, ballot.Brevity, ballot.Load = fastest(ballot.Choices), s.brevity, s.load
	}
	reserved := ballot.Reserved
	if err := k.admit(ballot); err != nil {
		s.Memory.Release()
		return err
	}
	if reserved != fastest(ballot.Choices) {
		err = k.reserveSingle(ballot.Choices)
	}
	commits := ballot.Choices&outputIsNew == 0
	brief := ballot.Reserved != 0 && ballot.Brevity != group.Lengthy
	if brief {
		k.group.ExpectBrief()
	}
	switch {
	case brief && ballot.Brevity == group.NoMessages: // all must learn of a message that was damaged
		k.group.Waive()
	case ballot.Reserved != 0 && commits:
		k.group.Commit()
	case commits:
		if err = k.commit(err); err != nil {
			s.Memory.Release()
			return err
		}
	}
	k.group.Hasten()
	if err = k.perform(&s.execution, err, &k.report); err != nil {
		return err
	}
	if s.Memory.Release(); k.work() <= waivedWork {
		s.brevity = k.group.Brevity()
		k.recorder.Weigh(&s.load, k.rank)
	}
	return k.unstage(s.Arrays[plan.Out])
}

// fastest is the lowest bit.
func fastest(choices uint64) uint64 { return choices & -choices }

// reserveSingle binds the arrays, and takes memory for the fastest of some options in place of any
// that it holds.
func (k *call) reserveSingle(choices uint64) (err error) {
	s := &k.single
	s.Memory.Release()
	s.staging.Release()
	stage := k.plan.einsum.Single
	if schedule, room := k.chosen(k.options, choices, k.needs); s.Part == nil || s.Part.Schedule != schedule || s.room != room {
		*s, k.report = single{execution: execution{Setup: engine.Setup{Threads: k.given.Threads}}, room: room}, Report{}
		layOut(&s.Setup, schedule.Part(k.rank), k.held, room)
	}
	for side, input := range stage.Inputs {
		if input >= 0 {
			s.Arrays[side] = k.operands[input]
		} else {
			s.Arrays[side] = constants[input]
		}
	}
	s.Arrays[plan.Out], s.Target = k.out, k.target
	deviceHeld := k.deviceHeld
	if s.Target.Streams = streamed(&k.out); k.staged {
		if s.staging.Bundle, err = k.ledger.Reserve(k.kept); err != nil {
			return err
		}
		deviceHeld = k.shelve(&s.staging)
		s.Arrays[plan.Out], s.Target = s.staging.array(0, &stage.Result, k.rank, k.plan.ranks), kernel.Target{DType: stage.DType(), Alpha: 1}
	}
	if s.Memory != nil {
		err = s.Memory.Renew()
	} else {
		err = reserve(&s.Setup, &k.ledger, &k.report)
	}
	if err != nil {
		return err
	}
	return k.reserveDevice(deviceHeld, &k.report, &s.Setup)
}
