package group

import (
	"slices"
	"time"

	"vqtc/core/fault"
	"vqtc/core/record"
	"vqtc/core/wire"
)

// Settings are one rank's own: they need not match the other ranks'.
type Settings struct {
	// Timeout makes a longer wait fatal. Zero waits for ever.
	Timeout time.Duration
	Getenv  func(name string) string
	Warn    func(line string)
}

// Journal is what the ranks hand to rank 0 as they close, in pages of up to 7 KiB.
type Journal interface {
	Pages(yield func(page []byte) bool)
	Read(rank int, page []byte)
}

// Group is one rank's end of the protocol. It is not safe for concurrent use.
type Group struct {
	// Journal may be nil.
	Journal Journal

	transport  Transport // nil when alone
	settings   Settings
	recorder   *record.Recorder
	rank, size int

	// Agreement runs on a tree, so that no rank talks to more than fanIn others.
	parent   *link // nil on rank 0
	children []*link
	// neighbours are those, or in a small group all other ranks. They are in ascending order.
	neighbours []*link
	small      bool // it has at most smallGroup ranks
	links      map[int]*link
	linked     []*link // in the order of first use
	// heardLast is the link whose note was the last to come, until it is listened to again.
	heardLast *link
	draft     note

	// A round is one agreement and the transfers before it. Notes of earlier rounds are dropped.
	round, committed, hastened, concluded int
	// alarms are by the parity of their round.
	alarms [2]alarm
	// verdict is the parent's latest, and agreed the last manifest that all ranks had.
	verdict  cast
	agreed   wire.Manifest
	lastVote time.Duration
	// garbled is set once a note has come damaged.
	garbled *fault.Error
	// broken is the fatal error after which only Close works.
	broken *fault.Error
	// severed is set once the transport has failed: it is never called again.
	severed *fault.Error

	// brief is set during brief transfers, and waived if no agreement concludes them.
	brief, waived     bool
	collectivePending bool
	transfers
	watch
	closing
}

// fanIn is a variable so that tests can grow deep trees from few ranks.
var fanIn = 64

// smallGroup is the most ranks that all hear each other's votes.
const smallGroup = 4

// New starts this rank's end of a group. A nil transport gives a group of one.
func New(transport Transport, settings Settings) *Group {
	g := &Group{transport: transport, settings: settings, size: 1, round: 1, links: map[int]*link{}}
	if transport == nil {
		g.recorder = record.New(record.Clock)
		return g
	}
	g.recorder = record.New(transport.Now)
	g.rank, g.size = transport.Rank(), transport.Size()
	if g.rank > 0 {
		g.parent = g.link(parentOf(g.rank))
	}
	for child := g.rank*fanIn + 1; child < min(g.size, (g.rank+1)*fanIn+1); child++ {
		g.children = append(g.children, g.link(child))
	}
	if g.small = g.size <= min(smallGroup, fanIn+1); g.small {
		g.everyone()
	}
	g.neighbours, g.lastVote = slices.Clone(g.linked), -hostInterval
	return g
}

func parentOf(rank int) int { return (rank - 1) / fanIn }

// levelOf is the distance from rank 0 in the tree.
func levelOf(rank int) (level int) {
	for ; rank > 0; rank = parentOf(rank) {
		level++
	}
	return level
}

// Rank is this rank's number.
func (g *Group) Rank() int { return g.rank }

// Size is the number of ranks.
func (g *Group) Size() int { return g.size }

// Recorder times this rank's operations on the transport's clock.
func (g *Group) Recorder() *record.Recorder { return g.recorder }

// Round numbers the transfers that precede the next agreement. It is the same on every rank.
func (g *Group) Round() int { return g.round }

// Broken returns the fatal error that ended the group's working life, if there was one.
func (g *Group) Broken() error {
	if g.broken == nil {
		return nil
	}
	return g.broken
}

// must records a transport's failure.
func (g *Group) must(err error) {
	if err != nil && g.severed == nil {
		g.severed = fault.New(fault.Transport, "the transport failed: %s", fault.From(err, fault.Transport).Cause()).On(g.rank)
		g.broken = g.severed
	}
}

// A request's low bits say what it is for; the rest is a rank or a ticket's place.
const (
	forListening Request = iota
	forTelling
	forTicket
	forCollective
	purposes
)

func request(purpose Request, index int) Request { return Request(index)*purposes + purpose }

// pollBurst bounds one poll, so that a flood of notes cannot hold off a deadline.
const pollBurst = 256

// poll handles what has completed and sends what that allows. It reports whether anything had.
func (g *Group) poll(enough func() bool) (active bool) {
	if g.transport == nil {
		return false
	}
	for range pollBurst {
		g.listenAgain()
		g.sendCredits()
		if g.severed != nil {
			break
		}
		done, ok, err := g.transport.Poll()
		if g.must(err); !ok || err != nil {
			break
		}
		active = true
		switch index := int(done.Request / purposes); done.Request % purposes {
		case forListening:
			g.heard(g.links[index], done.Bytes)
		case forTelling:
			g.told(g.links[index])
		case forTicket:
			g.transported(index, done.Bytes)
		case forCollective:
			g.collectivePending = false
		}
		if enough != nil && enough() {
			break
		}
	}
	return active
}
