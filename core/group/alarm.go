package group

import (
	"time"

	"vqtc/core/fault"
)

// rollCallStep is how long the ranks on one level of the tree have to answer a roll call.
const rollCallStep = 400 * time.Millisecond

// alarm is the failure of a round as far as this rank knows it. It spreads along the tree so that
// every rank stops work and votes. A roll call also bounds the wait for those votes, which is how
// the ranks that are late are told apart from the ranks that only wait for them.
type alarm struct {
	round    int
	failure  *fault.Error
	rollCall bool
	since    time.Duration // of the roll call
}

// failure is this round's failure, if one is known.
func (g *Group) failure() *fault.Error {
	if g.severed != nil {
		return g.severed
	}
	if a := &g.alarms[g.round%2]; a.round == g.round {
		return a.failure
	}
	return nil
}

func (g *Group) callingRoll() bool { return g.rollCallEnd(0) != never }

// rollCallEnd is when that many steps of this round's roll call are over.
func (g *Group) rollCallEnd(steps int) time.Duration {
	if a := &g.alarms[g.round%2]; a.round == g.round && a.rollCall {
		return a.since + time.Duration(steps)*rollCallStep
	}
	return never
}

// raise fails this round on every rank.
func (g *Group) raise(failure *fault.Error, rollCall bool) { g.spread(g.round, failure, rollCall) }

func (g *Group) readAlarm(round int, body *fields) {
	rollCall := body.flag()
	if failure := body.failure(); failure != nil {
		g.spread(round, failure, rollCall)
	}
}

func (g *Group) spread(round int, failure *fault.Error, rollCall bool) {
	a := &g.alarms[round%2]
	if round < a.round {
		return
	}
	first := round > a.round
	if first {
		*a = alarm{round: round}
	}
	a.failure = graver(a.failure, failure)
	startsRollCall := (rollCall || failure.Code.Fatal()) && !a.rollCall
	if startsRollCall {
		a.rollCall, a.since = true, g.now()
	}
	if first || startsRollCall {
		g.tell(g.draft.start(kindAlarm, round).flag(a.rollCall).failure(a.failure), g.neighbours...)
	}
}

// graver picks the failure that all ranks will report: the graver kind, else the lowest rank's.
func graver(a, b *fault.Error) *fault.Error {
	if gravity(b) > gravity(a) || b != nil && gravity(b) == gravity(a) && b.Rank < a.Rank {
		return b
	}
	return a
}

func gravity(failure *fault.Error) int {
	switch {
	case failure == nil:
		return 0
	case failure.Code == fault.Admission:
		return 1 // may only follow from another rank's mistake
	case failure.Code.Fatal():
		return 3
	}
	return 2
}
