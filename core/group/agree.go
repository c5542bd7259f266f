package group

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"vqtc/core/budget"
	"vqtc/core/fault"
	"vqtc/core/record"
	"vqtc/core/wire"
)

// Admit is the agreement that opens a collective call. It returns the choices that suit every
// rank, or on every rank the same error: some rank's own, or a difference between manifests.
func (g *Group) Admit(phase string, mine Ballot, own error) (choices uint64, err error) {
	if err := g.Decide(phase, &mine, own); err != nil {
		return 0, err
	}
	return mine.Choices, nil
}

// Decide is Admit, but turns the whole ballot into the verdict.
func (g *Group) Decide(phase string, ballot *Ballot, own error) error {
	g.admitting = true
	defer func() { g.admitting = false }()
	g.fail(own)
	return g.agree(phase, ballot)
}

// fail raises this rank's own error, if it has one.
func (g *Group) fail(own error) {
	if own != nil && g.broken == nil {
		g.raise(fault.From(own, fault.Internal).On(g.rank), false)
	}
}

// agree merges the votes up the tree, and passes the verdict down. In a small group every rank hears
// every vote, so unanimous ones need no verdict.
func (g *Group) agree(phase string, ballot *Ballot) error {
	if g.broken != nil {
		g.recorder.Agreed(&ballot.Load, true)
		return g.broken
	}
	if ballot.Load.Ranks == 0 {
		g.recorder.Weigh(&ballot.Load, g.rank)
	}
	if ballot.failure = g.failure(); g.size == 1 {
		ballot.failure = decide(ballot.failure, nil)
	} else {
		g.vote(phase, ballot)
	}
	g.round++
	g.flushNotes()
	g.recorder.Agreed(&ballot.Load, ballot.failure != nil)

	if failure := ballot.failure; failure != nil {
		if failure.Code.Fatal() {
			g.broken = failure
		}
		return failure
	}
	if g.garbled != nil { // the note may have been one of the new round
		g.raise(g.garbled, true)
	}
	return nil
}

// vote turns a ballot into the verdict.
func (g *Group) vote(phase string, ballot *Ballot) {
	defer g.recorder.Enter(g.recorder.Enter(record.Waiting))
	g.sendCredits() // a rank that awaits a receipt cannot vote
	mine := cast{Ballot: *ballot, repeats: len(ballot.Manifest) > 0 && bytes.Equal(ballot.Manifest, g.agreed)}
	if g.small {
		// No rank enters a round before all have voted in the last, and none cancels or gives up this soon.
		now := g.recorder.Latest()
		mine.prompt, g.lastVote = now-g.lastVote < hostInterval/2, now
		g.tell(mine.write(g.compose(kindVote)), g.neighbours...)
	}
	g.collect(phase, &mine)
	switch {
	case g.parent != nil:
		*ballot = g.submit(phase, &mine)
	case g.unanimous(&mine):
		*ballot = g.sum(&mine.Ballot)
	default:
		g.merge(&mine)
		*ballot = mine.Ballot
		ballot.failure = decide(mine.failure, mine.late)
	}
	if ballot.Manifest = nil; len(g.children) > 0 && !g.unanimous(&mine) {
		g.tell((&cast{Ballot: *ballot}).write(g.compose(kindVerdict)), g.children...)
	}
	if ballot.failure == nil && len(mine.Manifest) > 0 && !mine.repeats {
		g.agreed = append(g.agreed[:0], mine.Manifest...)
	}
}

// voteOf is a neighbour's vote in this round, if it has come.
func (g *Group) voteOf(l *link) *cast {
	if vote := &l.votes[g.round%2]; vote.round == g.round {
		return vote
	}
	return nil
}

// unanimous reports whether a small group's votes are all in, and make a success that each rank can
// see for itself. An alarm that follows a rank's vote has no say in that.
func (g *Group) unanimous(mine *cast) bool {
	if !mine.prompt || mine.failure != nil {
		return false
	}
	for _, l := range g.neighbours {
		if vote := g.voteOf(l); vote == nil || !vote.prompt || vote.failure != nil || !g.sameManifests(mine, vote) {
			return false
		}
	}
	return true
}

// sum merges unanimous votes in the order of the ranks, so that all get the same bits.
func (g *Group) sum(mine *Ballot) Ballot {
	total := Ballot{Choices: mine.Choices, Reserved: mine.Reserved, Brevity: mine.Brevity}
	for _, l := range g.neighbours[:g.rank] {
		total.add(&g.voteOf(l).Ballot)
	}
	total.add(mine)
	for _, l := range g.neighbours[g.rank:] {
		total.add(&g.voteOf(l).Ballot)
	}
	return total
}

// overruled reports whether the verdict has come or never will, which is early if this rank has not voted.
func (g *Group) overruled() bool {
	return g.parent != nil && (g.verdict.round >= g.round || g.parent.departure != nil && g.voteOf(g.parent) == nil)
}

// silent reports whether a child's vote is still to come.
func (g *Group) silent(l *link) bool {
	if g.voteOf(l) != nil {
		return false
	} else if l.departure != nil {
		g.raise(l.departure, true)
	}
	return l.departure == nil
}

// collect waits for the children's votes.
func (g *Group) collect(phase string, mine *cast) {
	g.untilNone(wait{
		phase:    phase,
		awaited:  func() []int { return ranksWhere(g.children, g.silent) },
		deadline: func() time.Duration { return g.rollCallEnd(levelOf(g.size-1) - levelOf(g.rank)) },
		enough:   func() bool { return g.unanimous(mine) },
	}, func() bool {
		pending := false
		for _, child := range g.children {
			pending = g.silent(child) || pending
		}
		return pending && !g.overruled()
	})
}

// merge adds the children's votes and any alarm to this rank's.
func (g *Group) merge(mine *cast) {
	mine.failure, mine.late, mine.prompt = g.failure(), ranksWhere(g.children, g.silent), false
	for _, child := range g.children {
		if vote := g.voteOf(child); vote != nil {
			mine.add(&vote.Ballot)
		}
	}
	for _, child := range g.children {
		if vote := g.voteOf(child); mine.failure == nil && vote != nil && !g.sameManifests(mine, vote) {
			field, ours, theirs := wire.Difference(mine.Manifest, g.manifestOf(vote))
			mine.failure = fault.New(fault.Disagreement, "%s is %s here but %s on rank %d; every rank must pass the same",
				field, theirs, ours, g.rank).On(child.rank)
		}
	}
}

// decide words the verdict's failure. Ranks that missed a roll call make any failure fatal.
func decide(failure *fault.Error, late []int) *fault.Error {
	if failure == nil {
		return nil
	}
	decided := *failure
	slices.Sort(late)
	if late = slices.Compact(late); len(late) > 0 && decided.Code != fault.Abandoned {
		decided.Text = fmt.Sprintf("%s did not answer (%v)", nameRanks(late), failure.Cause())
		decided.Rank, decided.Row = late[0], fault.None
		if !decided.Code.Fatal() {
			decided.Code = fault.Abandoned
		}
	}
	decided.Text = clip(decided.Text)
	return &decided
}

// submit sends the subtree's vote to the parent, unless all have it, and returns the verdict.
func (g *Group) submit(phase string, mine *cast) Ballot {
	parent := g.parent
	if !g.small {
		g.merge(mine)
		g.tell(mine.write(g.compose(kindVote)), parent)
	}
	g.untilNone(wait{
		phase:   phase,
		awaited: func() []int { return []int{parent.rank} },
		// Ranks nearer the root give up first, so that their verdict reaches the ones below in time.
		deadline: func() time.Duration { return g.rollCallEnd(levelOf(g.size-1) + levelOf(g.rank)) },
		enough:   func() bool { return g.unanimous(mine) },
	}, func() bool { return !g.overruled() && !g.unanimous(mine) })
	switch {
	case g.verdict.round >= g.round:
		return g.verdict.Ballot
	case g.unanimous(mine):
		return g.sum(&mine.Ballot)
	case g.severed != nil:
		return Ballot{failure: g.severed}
	case g.overruled():
		return Ballot{failure: parent.departure}
	}
	// Should the parent come back, it learns from a second vote that it was the late one.
	lastWord := cast{Ballot: Ballot{failure: g.failure(), late: []int{parent.rank}}}
	g.tell(lastWord.write(g.compose(kindVote)), parent)
	return Ballot{failure: decide(lastWord.failure, lastWord.late)}
}

// flushNotes hands every note to its receiver, since nothing moves once the call has returned.
func (g *Group) flushNotes() {
	if g.isTelling() {
		g.untilNone(wait{
			phase:    "completion",
			awaited:  func() []int { return ranksWhere(g.linked, isTelling) },
			deadline: g.after(rollCallStep),
			quiet:    true,
		}, g.isTelling)
	}
}

// Gather returns every rank's record, in rank order. It must directly follow an agreement, and all
// records must have one length.
func (g *Group) Gather(phase string, mine []byte) ([]byte, error) {
	if g.transport == nil {
		return mine, nil
	}
	memory, err := budget.Map(len(mine) * (1 + g.size))
	if g.must(err); err == nil {
		record, all := memory.Bytes[:len(mine)], memory.Bytes[len(mine):]
		copy(record, mine)
		g.collectivePending = true
		g.must(g.transport.Allgather(request(forCollective, 0), record, all))
		g.untilNone(wait{phase: phase, awaited: func() []int { return nil }},
			func() bool { return g.collectivePending && !g.callingRoll() })
	}
	if err := g.agree(phase, &Ballot{}); err != nil {
		return nil, err // the transport may still write to the memory
	}
	defer memory.Free()
	return slices.Clone(memory.Bytes[len(mine):]), nil
}
