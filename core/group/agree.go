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

// Ballot is one rank's vote, the merged votes of a subtree, or the verdict.
type Ballot struct {
	// Manifest must be the same on every rank.
	Manifest wire.Manifest
	// Choices has a bit set for each option that is acceptable. The verdict has the common ones.
	Choices uint64
	// Reserved has the bit of the option for which the rank has its memory, if there is one. The verdict
	// has it only if all ranks have the same.
	Reserved uint64

	failure *fault.Error
	late    []int // ranks that did not answer a roll call
	load    record.Load
}

// repeated stands in for the length of a manifest that is the last one on its link. It keeps the vote
// of a repeated call within a few cache lines.
const repeated = -1

// write takes the link's last manifest, and keeps it up to date. So does read.
func (b *Ballot) write(n note, last *wire.Manifest) note {
	n = n.failure(b.failure).ranks(b.late).number(int(b.Choices)).number(int(b.Reserved)).load(&b.load)
	if len(b.Manifest) > 0 {
		if bytes.Equal(b.Manifest, *last) {
			return n.number(repeated)
		}
		*last = append((*last)[:0], b.Manifest...)
	}
	return n.bytes(b.Manifest)
}

func (b *Ballot) read(body *fields, last *wire.Manifest) {
	b.failure, b.late, b.Choices, b.Reserved, b.load = body.failure(), body.ranks(), uint64(body.number()), uint64(body.number()), body.load()
	length := body.number()
	if length > 0 {
		*last = append((*last)[:0], body.take(length)...)
	}
	if b.Manifest = nil; length != 0 {
		b.Manifest = *last
	}
}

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

func (g *Group) agree(phase string, ballot *Ballot) error {
	if g.broken != nil {
		g.recorder.Agreed(&ballot.load, true)
		return g.broken
	}
	g.recorder.Weigh(&ballot.load, g.rank)
	if ballot.failure = g.failure(); len(g.children) > 0 {
		g.collect(phase, ballot)
	}
	if g.parent == nil {
		ballot.failure = decide(ballot.failure, ballot.late)
	} else {
		*ballot = g.submit(phase, ballot)
	}
	if ballot.Manifest = nil; len(g.children) > 0 {
		g.tell(ballot.write(g.compose(kindVerdict), nil), g.children...)
	}
	g.round++
	g.flushNotes()
	g.recorder.Agreed(&ballot.load, ballot.failure != nil)

	if failure := ballot.failure; failure != nil {
		if failure.Code.Fatal() {
			g.broken = failure
		}
		return failure
	}
	return nil
}

// answered reports whether a neighbour has sent this round's ballot, or never will.
func (g *Group) answered(l *link) bool { return l.ballotRound >= g.round || l.departure != nil }

// overruled reports whether the verdict has come without this rank's vote.
func (g *Group) overruled() bool { return g.parent != nil && g.answered(g.parent) }

// collect merges the children's votes and any alarm into the ballot.
func (g *Group) collect(phase string, ballot *Ballot) {
	silent := func(l *link) bool {
		if l.ballotRound < g.round && l.departure != nil {
			g.raise(l.departure, true)
		}
		return !g.answered(l)
	}
	levelsBelow := levelOf(g.size-1) - levelOf(g.rank)
	g.untilNone(wait{
		phase:    phase,
		awaited:  func() []int { return ranksWhere(g.children, silent) },
		deadline: func() time.Duration { return g.rollCallEnd(levelsBelow) },
	}, func() bool {
		pending := false
		for _, child := range g.children {
			pending = silent(child) || pending
		}
		return pending && !g.overruled()
	})

	ballot.failure, ballot.late = g.failure(), ranksWhere(g.children, silent)
	voted := func(l *link) bool { return l.ballotRound == g.round }
	for _, child := range g.children {
		if voted(child) {
			ballot.failure = graver(ballot.failure, child.ballot.failure)
			ballot.late = append(ballot.late, child.ballot.late...)
			ballot.Choices &= child.ballot.Choices
			ballot.Reserved &= child.ballot.Reserved
			ballot.load.Add(&child.ballot.load)
		}
	}
	for _, child := range g.children {
		if ballot.failure == nil && voted(child) && !bytes.Equal(ballot.Manifest, child.ballot.Manifest) {
			field, mine, theirs := wire.Difference(ballot.Manifest, child.ballot.Manifest)
			ballot.failure = fault.New(fault.Disagreement, "%s is %s here but %s on rank %d; every rank must pass the same",
				field, theirs, mine, g.rank).On(child.rank)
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

// submit sends the subtree's vote to the parent and returns the verdict.
func (g *Group) submit(phase string, ballot *Ballot) Ballot {
	parent := g.parent
	g.tell(ballot.write(g.compose(kindVote), &parent.manifest), parent)
	// Ranks nearer the root give up first, so that their verdict reaches the ones below in time.
	steps := levelOf(g.size-1) + levelOf(g.rank)
	g.untilNone(wait{
		phase:    phase,
		awaited:  func() []int { return []int{parent.rank} },
		deadline: func() time.Duration { return g.rollCallEnd(steps) },
	}, func() bool { return !g.answered(parent) })
	switch {
	case parent.ballotRound >= g.round:
		return parent.ballot
	case g.severed != nil:
		return Ballot{failure: g.severed}
	case parent.departure != nil:
		return Ballot{failure: parent.departure}
	}
	// Should the parent come back, it learns from a second vote that it was the late one.
	lastWord := Ballot{failure: g.failure(), late: []int{parent.rank}}
	g.tell(lastWord.write(g.compose(kindVote), nil), parent)
	return Ballot{failure: decide(lastWord.failure, lastWord.late)}
}

// flushNotes hands every note to its receiver, since nothing moves once the call has returned.
func (g *Group) flushNotes() {
	pending := func() bool { return slices.ContainsFunc(g.linked, isTelling) }
	if pending() {
		g.untilNone(wait{
			phase:    "completion",
			awaited:  func() []int { return ranksWhere(g.linked, isTelling) },
			deadline: g.after(rollCallStep),
			quiet:    true,
		}, pending)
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
