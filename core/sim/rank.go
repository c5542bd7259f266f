package sim

import (
	"errors"
	"fmt"
	"time"

	"vqtc/core/group"
)

// Errors that a Rank's methods return.
var (
	ErrInjected = errors.New("injected transport failure")
	ErrEnded    = errors.New("the simulation has ended")
)

// maxFruitlessPolls catches a loop that polls for ever, which would never reach the horizon.
const maxFruitlessPolls = 1 << 20

// Rank is one rank's transport. Only the main function that got it may call its methods, but for
// Returned, Open and AtStep.
type Rank struct {
	world *World
	id    int
	pace  time.Duration

	resume   func() (struct{}, bool)
	yield    func(struct{}) bool
	alarm    int // numbers the wake-ups, so that a superseded one does nothing
	idle     bool
	returned bool

	open        []*request
	finished    []*request
	collectives int
	fruitless   int
	steps       int
	atStep      map[int]func()
	failure     error
}

var _ group.Transport = (*Rank)(nil)

// Rank is this rank's number.
func (r *Rank) Rank() int { return r.id }

// Size is the number of ranks.
func (r *Rank) Size() int { return len(r.world.ranks) }

// Now is the virtual time.
func (r *Rank) Now() time.Duration { return r.world.now }

// Returned reports whether main returned on its own, rather than being unwound at the end.
func (r *Rank) Returned() bool { return r.returned }

// Ended reports whether the run is over, so that main is only being unwound.
func (r *Rank) Ended() bool { return r.world.ended }

// Open is the number of requests that Poll has not yet reported.
func (r *Rank) Open() int { return len(r.open) }

// Steps counts the requests that this rank has posted or has been told of.
func (r *Rank) Steps() int { return r.steps }

// AtStep has the rank run action, which may be its Fail, Freeze or Sleep, just before that step.
func (r *Rank) AtStep(step int, action func()) {
	if r.atStep == nil {
		r.atStep = map[int]func(){}
	}
	r.atStep[step] = action
}

// Fail makes every later call return ErrInjected.
func (r *Rank) Fail() { r.failure = ErrInjected }

// Sleep lets virtual time pass, as when the host computes.
func (r *Rank) Sleep(d time.Duration) {
	r.wakeAfter(d)
	r.Freeze()
}

// Freeze makes the rank silent for good. Its posted requests still make progress.
func (r *Rank) Freeze() {
	if r.world.ended || !r.yield(struct{}{}) {
		r.failure = ErrEnded
	}
}

// Closed says that the communicator is being freed, which is a breach if any request is open.
func (r *Rank) Closed() {
	if len(r.open) > 0 {
		r.breach("%v is still open after a clean close", r.open[0])
	}
}

func (r *Rank) wakeAfter(d time.Duration) {
	r.alarm++
	alarm := r.alarm
	r.world.After(d, func() {
		if alarm == r.alarm {
			r.resume()
		}
	})
}

func (r *Rank) step() error {
	if action := r.atStep[r.steps]; action != nil {
		action()
	}
	r.steps++
	r.fruitless = 0
	return r.failure
}

// Idle sleeps until a request finishes, or for a time that grows with the wait. A deadline is
// therefore noticed late by at most 20 ms plus 1/64 of the wait.
func (r *Rank) Idle(_ int, waited time.Duration) {
	if len(r.finished) == 0 {
		r.idle = true
		r.Sleep(time.Millisecond + min(waited, 19*time.Millisecond) + waited/64)
		r.idle = false
	}
}

// Poll reports finished requests in any order.
func (r *Rank) Poll() (done group.Completion, ok bool, err error) {
	if r.world.random.IntN(4) == 0 {
		r.Sleep(r.world.delay(r.pace))
	}
	if r.fruitless++; r.fruitless == maxFruitlessPolls {
		r.breach("it polls without end")
		r.Freeze()
	}
	if len(r.finished) == 0 || r.failure != nil {
		return done, false, r.failure
	}
	if err := r.step(); err != nil {
		return done, false, err
	}
	return r.report(r.finished[r.world.random.IntN(len(r.finished))]), true, nil
}

func (r *Rank) breach(format string, args ...any) {
	if w := r.world; w.breach == nil && !w.ended {
		w.breach = fmt.Errorf("%w by rank %d at %v: %s", ErrContract, r.id, w.now, fmt.Sprintf(format, args...))
	}
}
