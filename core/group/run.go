package group

import (
	"slices"
	"time"

	"vqtc/core/fault"
	"vqtc/core/record"
)

// Progress moves messages along. Its error means that some rank has failed and work should stop.
func (g *Group) Progress() error {
	if g.brief {
		return nil
	}
	g.poll(nil)
	if g.askHost != nil {
		g.consultHost(g.now())
	}
	return g.stopped()
}

func (g *Group) stopped() error {
	if reason := graver(g.deserter, g.cancelled); reason != nil && g.failure() == nil {
		g.raise(reason, false)
	}
	if failure := g.failure(); failure != nil {
		return failure
	}
	if g.overruled() {
		return fault.New(fault.Abandoned, "the other ranks have given up this operation")
	}
	return nil
}

// Work is a rank's part of an operation.
type Work interface {
	// Advance does something that is possible now, if anything is.
	Advance() (progressed bool, err error)
	Done() bool
	// Awaited lists the ranks that hold it up, ascending.
	Awaited() []int
}

// Run advances the work until it is done or some rank fails. Conclude must follow.
func (g *Group) Run(work Work) (err error) {
	defer fault.Recover(&err)
	defer g.recorder.Enter(g.recorder.Enter(record.Packing))
	if g.brief {
		return g.runBriefly(work)
	}
	g.until(wait{phase: "transfer", awaited: work.Awaited}, func() (done, progressed bool) {
		if err = g.stopped(); err == nil {
			progressed, err = work.Advance()
		}
		return err != nil || work.Done(), progressed
	})
	return err
}

// Commit says that this round changes the caller's data. From here the host cannot cancel it, and any
// failure is fatal.
func (g *Group) Commit() { g.askHost, g.cancelled, g.committed = nil, nil, g.round }

// Conclude is the agreement that ends a call's transfers: it succeeds only if every rank did. It
// also reports whether the transport is done with this rank's buffers. If not, which only follows
// a fatal error, they must stay alive for as long as InFlight says so.
func (g *Group) Conclude(own error) (settled bool, err error) {
	if failure := fault.From(own, fault.Internal); failure != nil && g.committed == g.round && !failure.Code.Fatal() && (g.waived || g.failure() == nil) {
		own = fault.New(fault.Transport, "out is partly written, after: %v", failure.Text).On(g.rank)
	}
	if g.brief = false; g.waived {
		return true, g.concludeBriefly(own)
	}
	g.draining, g.concluded = true, g.round
	g.fail(own)
	g.finishSends()
	err = g.agree("completion", &Ballot{})
	g.strays = g.strays || err != nil
	if g.broken == nil { // otherwise a late rank may yet use its credits, until it has closed
		g.withdrawReceives()
	}
	return !g.InFlight(), err
}

// InFlight reports whether the transport still holds a ticket's buffer.
func (g *Group) InFlight() bool { return len(g.open) > len(g.vacant) }

func (g *Group) openPeers(receiving bool) (peers []int) {
	for _, t := range g.open {
		if t != nil && t.receiving == receiving {
			peers = append(peers, t.Peer)
		}
	}
	slices.Sort(peers)
	return slices.Compact(peers)
}

// finishSends runs before a rank votes. Every send was credited, so it has a receive that stays
// open until the verdict; and once all ranks have voted, no message is left in flight.
func (g *Group) finishSends() {
	if g.failure() == nil {
		return
	}
	for _, l := range g.linked {
		for _, c := range l.inRound(g.round) {
			for t := c.offered.head; t != nil && l.rank != g.rank; t = t.next {
				g.discardInto(t)
			}
		}
	}
	g.untilNone(wait{
		phase:    "transfer",
		awaited:  func() []int { return g.openPeers(false) },
		deadline: func() time.Duration { return g.rollCallEnd(1) - rollCallStep/2 },
	}, func() bool { return g.sending() && !g.overruled() })
}

func (g *Group) sending() bool {
	return slices.ContainsFunc(g.open, func(t *Ticket) bool { return t != nil && !t.receiving })
}

// finishLateSends is the clean-up of a rank that sent after the others had given up on it.
func (g *Group) finishLateSends() {
	g.untilNone(wait{phase: "close", awaited: func() []int { return g.openPeers(false) }, deadline: g.after(rollCallStep / 2), quiet: true}, g.sending)
}

// discardInto keeps a failed round's receive open. Without this, a duplicate that took the place
// of a credited message would leave that message's send unmatched for ever.
func (g *Group) discardInto(t *Ticket) {
	if t.requests == 0 && !g.withdrawing {
		g.start(t, g.transport.Receive)
	}
}

// withdrawReceives ends what a failed round left open.
func (g *Group) withdrawReceives() {
	if g.InFlight() {
		g.withdrawing = true
		for place, t := range g.open {
			if t != nil && t.receiving && g.severed == nil {
				g.must(g.transport.Cancel(request(forTicket, place)))
			}
		}
		w := wait{
			phase:   "clean-up",
			awaited: func() []int { return g.openPeers(true) },
			quiet:   true,
		}
		if g.broken != nil {
			w.deadline = g.after(rollCallStep / 4)
		} else if g.settings.Timeout > 0 {
			w.deadline = g.after(g.settings.Timeout)
		}
		if !g.untilNone(w, g.InFlight) {
			g.broken = graver(g.broken, fault.New(fault.Timeout, "%s left a message half sent", nameRanks(w.awaited())).On(g.rank))
			return
		}
	}
	g.draining, g.withdrawing = false, false
}
