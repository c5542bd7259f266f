package group

// Brevity says how little a rank's transfers in a round take.
type Brevity byte

// From the least.
const (
	Lengthy    Brevity = iota
	OnlyShorts         // within a small group, where an alarm needs no rank to pass it on
	NoMessages
)

// Brevity is that of this rank's transfers since it called Hasten.
func (g *Group) Brevity() Brevity { return g.brevity }

// ExpectBrief says that all ranks have voted the coming transfers brief.
func (g *Group) ExpectBrief() { g.brief = true }

// IsBrief reports whether the current transfers are such.
func (g *Group) IsBrief() bool { return g.brief }

// Waive commits to brief work without messages, and does without the agreement that would end it: the
// next call's takes its place. Only a fatal error can still come between a rank and its result.
func (g *Group) Waive() {
	g.Commit()
	g.waived = true
}

// runBriefly polls only while the work is held up. It also sees its messages off, since a rank that
// awaits one must not have to await this one's next call.
func (g *Group) runBriefly(work Work) (err error) {
	step := func() (done, progressed bool) {
		for more := true; more && err == nil && !work.Done(); progressed = progressed || more {
			more, err = work.Advance()
		}
		return err != nil || work.Done() && !g.isTelling(), progressed
	}
	if done, _ := step(); done {
		return err
	}
	awaited := func() []int {
		if work.Done() {
			return ranksWhere(g.linked, isTelling)
		}
		return work.Awaited()
	}
	finished := g.until(wait{phase: "transfer", awaited: awaited, enough: func() bool { return true }}, func() (done, progressed bool) {
		if done, progressed = step(); !done && !progressed {
			err = g.obstacle()
		}
		return done || err != nil, progressed
	})
	if !finished {
		return g.severed
	}
	return err
}

// obstacle is why brief transfers may never end. A rank that has merely finished its own is none.
func (g *Group) obstacle() error {
	if !g.waived {
		return g.stopped()
	}
	// Other ranks may be in their next call, whose errors are not this one's.
	if failure := g.failure(); failure != nil && failure.Code.Fatal() {
		return failure
	}
	return nil
}

// concludeBriefly stops the ranks that have not finished, if this one has failed. The others fail
// in their next call.
func (g *Group) concludeBriefly(own error) error {
	if g.waived = false; own == nil {
		return nil
	}
	g.fail(own)
	g.broken, g.concluded = g.failure(), g.round
	g.flushNotes()
	g.recorder.Agreed(&g.recorder.All, true)
	return g.broken
}
