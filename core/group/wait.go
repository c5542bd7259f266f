package group

import (
	"fmt"
	"time"

	"vqtc/core/fault"
	"vqtc/core/record"
)

const (
	// Patience is how long a rank waits before it says, once, whom it is waiting for.
	Patience = 60 * time.Second
	// hostInterval is the time between calls to the host's poll.
	hostInterval = 20 * time.Millisecond
	never        = time.Duration(1<<63 - 1)
)

func (g *Group) now() time.Duration {
	if g.transport == nil {
		return record.Clock()
	}
	return g.transport.Now()
}

// watch is the host's means to cancel the current call.
type watch struct {
	askHost   func() error
	lastAsked time.Duration
	// cancelled outlasts a round whose verdict was out before the alarm reached the root.
	cancelled *fault.Error
	// admitting is set until every rank is known to have entered the call.
	admitting bool
}

// Watch has the host asked now and then whether to go on. Its error fails the operation.
func (g *Group) Watch(ask func() error) {
	g.askHost, g.cancelled, g.lastAsked = ask, nil, g.recorder.Latest()
}

func (g *Group) consultHost(now time.Duration) {
	if g.askHost == nil || now-g.lastAsked < hostInterval {
		return
	}
	g.lastAsked = now
	if err := g.askHost(); err != nil {
		g.askHost, g.cancelled = nil, fault.From(err, fault.Cancelled).On(g.rank)
		// A rank that has not entered the call may never do so: wait for it only briefly.
		g.raise(g.cancelled, g.admitting)
	}
}

// wait is one stretch of time in which a rank needs something from others.
type wait struct {
	phase string
	// awaited lists the ranks from which something is due.
	awaited func() []int
	// deadline, if not nil, gives the time at which to give up. It may move during the wait.
	deadline func() time.Duration
	// enough, if not nil, says that what else has completed can wait for the next poll.
	enough func() bool
	// quiet waits lie outside any round, so neither the host nor the timeout can fail one.
	quiet bool
}

func (w *wait) describe() string { return "in " + w.phase + " for " + nameRanks(w.awaited()) }

// until polls until step says done, and reports whether it did. Progress restarts the clocks.
func (g *Group) until(w wait, step func() (done, progressed bool)) bool {
	var since, silentSince time.Duration
	polls, stalled, warned := 0, false, false
	for {
		active := g.poll(w.enough)
		done, progressed := step()
		if done || g.severed != nil {
			return done
		}
		now := g.recorder.Turn(progressed)
		if !w.quiet {
			g.consultHost(now)
		}
		if w.deadline != nil && now >= w.deadline() {
			return false
		}
		if progressed {
			polls, stalled = 0, false
			continue
		}
		if !stalled {
			since, stalled = now, true
		}
		waited := now - since
		if waited >= Patience && !warned {
			warned = true
			g.warnf("rank %d has waited %.0f s %s", g.rank, waited.Seconds(), w.describe())
		}
		if timeout := g.settings.Timeout; timeout > 0 && waited >= timeout && !w.quiet && !g.callingRoll() {
			g.raise(fault.New(fault.Timeout, "waited %v %s", timeout, w.describe()).On(g.rank), true)
		}
		if active || polls == 0 {
			polls, silentSince = 0, now
		}
		if polls++; g.transport != nil {
			g.transport.Idle(polls, now-silentSince)
		}
	}
}

// untilNone waits until no rank is awaited any more. pending says so without building the list.
func (g *Group) untilNone(w wait, pending func() bool) bool {
	if !pending() {
		return true
	}
	defer g.recorder.Enter(g.recorder.Enter(record.Waiting))
	return g.until(w, func() (bool, bool) { return !pending(), false })
}

// after returns a deadline that lies a fixed time from now.
func (g *Group) after(limit time.Duration) func() time.Duration {
	deadline := g.now() + limit
	return func() time.Duration { return deadline }
}

func (g *Group) warnf(format string, args ...any) { g.settings.Warn(fmt.Sprintf(format, args...)) }

func nameRanks(ranks []int) string {
	switch len(ranks) {
	case 0:
		return "the other ranks"
	case 1:
		return "rank " + fault.Ranges(ranks)
	}
	return "ranks " + fault.Ranges(ranks)
}
