package group

import (
	"slices"

	"vqtc/core/budget"
	"vqtc/core/fault"
)

// link is the exchange of notes with one peer, and what they have said so far.
type link struct {
	rank    int
	memory  budget.Block // the incoming note, then the outgoing one
	backlog []note       // notes that wait for the outgoing buffer

	listening, telling bool
	deaf               bool // the standing receive is being withdrawn

	// votes are by the parity of their round, since a peer may be one ahead.
	votes [2]cast
	// departure is set once the peer has begun to close.
	departure *fault.Error
	// silent is set once the peer has sent its last note.
	silent bool

	channels
}

// link returns the link to a rank, and listens to it from then on.
func (g *Group) link(rank int) *link {
	l, known := g.links[rank]
	if known {
		return l
	}
	l = &link{rank: rank}
	g.links[rank] = l
	g.linked = append(g.linked, l)
	if rank != g.rank {
		var err error
		l.memory, err = budget.Map(2 * noteBytes)
		g.must(err)
		g.listen(l)
	}
	return l
}

func (g *Group) listen(l *link) {
	if g.severed == nil && !l.deaf {
		l.listening = true
		g.must(g.transport.Receive(request(forListening, l.rank), l.rank, noteTag, l.memory.Bytes[:noteBytes]))
	}
}

func (g *Group) stopListening(l *link) {
	if g.severed == nil && l.listening && !l.deaf {
		g.must(g.transport.Cancel(request(forListening, l.rank)))
	}
	l.deaf = true
}

// compose starts a note of this round in the group's one draft buffer.
func (g *Group) compose(k kind) note { return g.draft.start(k, g.round) }

// tell sends a note to each link without waiting.
func (g *Group) tell(n note, links ...*link) {
	g.draft = n.sealed()
	for _, l := range links {
		g.dispatch(l, g.draft)
	}
}

func (g *Group) dispatch(l *link, sealed note) {
	if l.telling {
		l.backlog = append(l.backlog, slices.Clone(sealed))
	} else {
		g.post(l, sealed)
	}
}

func (g *Group) post(l *link, sealed note) {
	if g.severed == nil {
		outgoing := l.memory.Bytes[noteBytes:]
		l.telling = true
		g.must(g.transport.Send(request(forTelling, l.rank), l.rank, noteTag, outgoing[:copy(outgoing, sealed)]))
	}
}

func (g *Group) told(l *link) {
	l.telling = false
	if len(l.backlog) > 0 {
		next := l.backlog[0]
		l.backlog = l.backlog[1:]
		g.post(l, next)
	}
}

// ranksWhere lists the ranks of the links that pass a test, ascending.
func ranksWhere(links []*link, test func(*link) bool) (ranks []int) {
	for _, l := range links {
		if test(l) {
			ranks = append(ranks, l.rank)
		}
	}
	slices.Sort(ranks)
	return ranks
}

func isTelling(l *link) bool { return l.telling }

func (g *Group) isTelling() bool { return slices.ContainsFunc(g.linked, isTelling) }

func (g *Group) heard(l *link, bytes int) {
	l.listening = false
	if bytes != Withdrawn {
		g.read(l, l.memory.Bytes[:max(bytes, 0)])
	}
	g.heardLast = l
}

// listenAgain is put off until the next poll, so that what a note was awaited for comes first.
func (g *Group) listenAgain() {
	if l := g.heardLast; l != nil {
		g.heardLast = nil
		g.listen(l)
	}
}

// read acts on one note. A peer may be one round ahead, so what it says is kept with its round.
func (g *Group) read(l *link, message []byte) {
	var short []byte
	if len(message) > shortHeading && kind(message[0]) == kindShort {
		message, short = message[:shortHeading], message[shortHeading:]
	}
	k, round, body, intact := openNote(message)
	switch {
	case !intact && g.left:
		g.outcome.MalformedAcks++
	case !intact:
		// It may have been a vote, for which there is no waiting any more.
		g.garbled = fault.New(fault.Transport, "a control message from rank %d was damaged", l.rank).On(g.rank)
		g.raise(g.garbled, true)
	case k >= kindReady && k <= kindPage:
		g.readClosing(l, k, &body)
	case round < g.round || g.left:
	case round < l.channelRound && (k == kindCredit || k == kindShort):
	case k == kindCredit:
		g.readCredit(l, round, &body)
	case k == kindShort:
		g.readShort(l, round, &body, short)
	case k == kindAlarm:
		g.readAlarm(round, &body)
	case k == kindVerdict && round >= g.verdict.round:
		g.verdict.read(round, &body)
	case k == kindVote && round >= l.votes[round%2].round:
		l.votes[round%2].read(round, &body)
	}
}
