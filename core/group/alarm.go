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
	if g.alarm.round == g.round {
		return g.alarm.failure
	}
	return nil
}

func (g *Group) callingRoll() bool { return g.alarm.round == g.round && g.alarm.rollCall }

// rollCallEnd is when that many steps of this round's roll call are over.
func (g *Group) rollCallEnd(steps int) time.Duration {
	if !g.callingRoll() {
		return never
	}
	return g.alarm.since + time.Duration(steps)*rollCallStep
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
	if round < g.alarm.round {
		return
	}
	first := round > g.alarm.round
	if first {
		g.alarm = alarm{round: round}
	}
	g.alarm.failure = graver(g.alarm.failure, failure)
	startsRollCall := (rollCall || failure.Code.Fatal()) && !g.alarm.rollCall
	if startsRollCall {
		g.alarm.rollCall, g.alarm.since = true, g.now()
	}
	if first || startsRollCall {
		g.tell(g.draft.start(kindAlarm, round).flag(g.alarm.rollCall).failure(g.alarm.failure), g.neighbours()...)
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
