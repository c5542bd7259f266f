package group

import (
	"crypto/sha256"
	"encoding/hex"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"vqtc/core/fault"
)

// Exit statuses for a close that did not finish.
const (
	AbortPending = 70 // some rank did not acknowledge
	AbortBarrier = 71 // the final barrier timed out
)

const (
	coordinator  = 0
	defaultGrace = 120 * time.Second
	barrierGrace = 30 * time.Second
	maxGrace     = time.Hour
	tokenPrefix  = "vqtc-shutdown-v1"
)

// Outcome says how a close went. The coordinator sees every rank, the others their own exchange.
type Outcome struct {
	// Clean means that every rank acknowledged and passed the final barrier.
	Clean     bool
	AbortCode int

	StopsSent, Acknowledged, Pending []int

	MalformedAcks, StaleAcks, MisdirectedAcks, UnsolicitedAcks int

	TransportError error
	Elapsed        time.Duration
}

// closing is the state of the shutdown: READY, STOP with a token, clean-up, ACK, RELEASE, barrier.
type closing struct {
	left, closed bool
	abnormal     bool
	outcome      Outcome
	// deserter is the departure of some neighbour, for which no transfer must wait.
	deserter *fault.Error

	// On the coordinator, by rank.
	stops []stop
	// On the other ranks.
	token    string
	released bool
}

type stop struct {
	token        string // empty until the STOP is sent
	sentAt       time.Duration
	acknowledged bool
}

// Leave tells the other ranks that this one makes no more calls, without waiting for them. A
// reason marks the close as abnormal and becomes their error.
func (g *Group) Leave(reason string) {
	if g.left {
		return
	}
	g.left, g.abnormal, g.askHost = true, g.abnormal || reason != "" || g.broken != nil, nil
	if g.transport == nil {
		return
	}
	g.owing, g.strays = nil, g.strays || g.broken != nil
	if g.rank == coordinator || g.strays {
		g.everyone()
	}
	told := g.neighbours
	if g.parent != nil && g.parent.rank != coordinator {
		told = append(slices.Clone(told), g.link(coordinator))
	}
	// A rank that gave up on its own passes on why, so that late ranks get the same error.
	departure := g.broken
	if departure == nil && reason != "" {
		departure = fault.New(fault.Abandoned, "left the context: %s", reason).On(g.rank)
	} else if departure == nil {
		departure = fault.New(fault.Abandoned, "closed the context while other ranks still use it; make every rank call the same operations before it closes").On(g.rank)
	}
	g.tell(g.compose(kindReady).failure(departure).flag(g.abnormal).flag(g.strays), told...)
	g.poll(nil)
}

// everyone returns the links to all other ranks.
func (g *Group) everyone() (others []*link) {
	for rank := range g.size {
		if rank != g.rank {
			others = append(others, g.link(rank))
		}
	}
	return others
}

// Close ends the group, and names through Warn the ranks that did not answer.
func (g *Group) Close() Outcome {
	if g.closed {
		return g.outcome
	}
	g.Leave("")
	g.closed = true
	if g.transport == nil {
		g.outcome.Clean = true
		return g.outcome
	}
	start := g.now()
	grace, graceSet := parseGrace(g.settings.Getenv("VQTC_SHUTDOWN_GRACE_SEC"), max(defaultGrace, 4*g.settings.Timeout))
	// Unless something asks for a bound, a late rank may just be doing the host's work.
	deadline := never
	if graceSet || g.abnormal || g.settings.Timeout > 0 {
		deadline = start + grace
	}
	if g.rank == coordinator {
		g.coordinate(deadline, grace)
	} else {
		g.acknowledge(deadline)
	}

	switch {
	case g.severed != nil:
	case len(g.outcome.Pending) > 0:
		g.outcome.AbortCode = AbortPending
	case !g.passBarrier():
		g.outcome.AbortCode = AbortBarrier
	default:
		g.outcome.Clean = true
	}
	if g.severed != nil {
		g.warnf("cannot close: %v", g.severed)
		g.outcome.Clean, g.outcome.AbortCode, g.outcome.TransportError = false, AbortPending, g.severed
	}
	g.outcome.Elapsed = g.now() - start
	return g.outcome
}

// parseGrace reads seconds, clamped to between zero and an hour. Nonsense gives the default.
func parseGrace(text string, byDefault time.Duration) (grace time.Duration, set bool) {
	seconds, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(seconds) || math.IsInf(seconds, 0) {
		return byDefault, false
	}
	return time.Duration(min(max(seconds, 0), maxGrace.Seconds()) * float64(time.Second)), true
}

func shutdownToken(epoch time.Duration, rank int) string {
	digest := sha256.Sum256(note(tokenPrefix).number(int(epoch)).number(rank))
	return hex.EncodeToString(digest[:])
}

func wellFormed(token string) bool {
	return len(token) == 2*sha256.Size && strings.Trim(token, "0123456789abcdef") == ""
}

// coordinate stops each rank once it is ready and collects the acknowledgements.
func (g *Group) coordinate(deadline, grace time.Duration) {
	epoch := g.now()
	g.stops = make([]stop, g.size)
	others := g.everyone()
	pending := func(l *link) bool { return !g.stops[l.rank].acknowledged }
	due := deadline
	g.untilNone(wait{
		phase:    "close",
		awaited:  func() []int { return ranksWhere(others, pending) },
		deadline: func() time.Duration { return due },
		quiet:    true,
	}, func() (waiting bool) {
		if g.abnormal && deadline == never { // some rank has left by an error, so the job is not healthy
			deadline = g.now() + grace
		}
		due = deadline
		for _, l := range others {
			s := &g.stops[l.rank]
			if l.departure != nil && s.token == "" {
				s.token, s.sentAt = shutdownToken(epoch, l.rank), g.now()
				g.tell(g.compose(kindStop).number(l.rank).text(s.token), l)
			}
			if s.token != "" && !s.acknowledged {
				due = min(due, s.sentAt+grace)
			}
			waiting = waiting || !s.acknowledged
		}
		return waiting
	})

	g.outcome.StopsSent = ranksWhere(others, func(l *link) bool { return g.stops[l.rank].token != "" })
	g.outcome.Acknowledged = ranksWhere(others, func(l *link) bool { return !pending(l) })
	if g.outcome.Pending = ranksWhere(others, pending); len(g.outcome.Pending) > 0 && g.severed == nil {
		g.warnf("%s did not acknowledge the close within %v", nameRanks(g.outcome.Pending), grace)
	}
	g.finishLateSends()
	// Only now may the barrier's clock start on the ranks that acknowledged early.
	g.tell(g.compose(kindRelease).ranks(g.outcome.Pending).flag(g.strays), others...)
	g.poll(nil)
}

// acknowledge waits for this rank's STOP, cleans up, acknowledges and waits to be released.
func (g *Group) acknowledge(deadline time.Duration) {
	if deadline != never && (g.broken == nil || g.broken.Rank != coordinator) {
		deadline += 2 * rollCallStep // the coordinator knows who is late, so let it speak first
	}
	w := wait{
		phase:    "close",
		awaited:  func() []int { return []int{coordinator} },
		deadline: func() time.Duration { return deadline },
		quiet:    true,
	}
	if g.untilNone(w, func() bool { return g.token == "" && !g.released }) && !g.released {
		g.finishLateSends()
		g.sendPages(w)
		g.tell(g.compose(kindAck).number(g.rank).text(g.token), g.link(coordinator))
		g.outcome.Acknowledged = []int{g.rank}
		g.untilNone(w, func() bool { return !g.released })
	}
	if !g.released && g.severed == nil {
		g.outcome.Pending = []int{coordinator}
		g.warnf("rank 0 did not answer the close of rank %d in time", g.rank)
	}
}

// sendPages goes before the acknowledgement, by which the coordinator knows that it has them all.
func (g *Group) sendPages(w wait) {
	if g.Journal == nil {
		return
	}
	l := g.link(coordinator)
	for page := range g.Journal.Pages {
		if !g.untilNone(w, func() bool { return l.telling && !g.released }) || g.released {
			return
		}
		g.tell(g.compose(kindPage).bytes(page), l)
	}
}

func (g *Group) readClosing(l *link, k kind, body *fields) {
	switch {
	case k == kindReady:
		l.departure = body.failure()
		g.deserter = graver(g.deserter, l.departure)
		g.abnormal = body.flag() && g.rank == coordinator || g.abnormal
		g.strays = body.flag() || g.strays
	case k == kindFarewell:
		l.silent = true
	case k == kindAck:
		g.readAck(l, body)
	case k == kindPage && g.Journal != nil:
		g.Journal.Read(l.rank, body.bytes())
	case l.rank != coordinator:
	case k == kindStop && g.left:
		if rank, token := body.number(), body.text(); rank == g.rank && wellFormed(token) && g.token == "" {
			g.token = token
		}
	case k == kindRelease:
		g.released, g.outcome.Pending = true, body.ranks()
		g.strays = body.flag() || g.strays
	}
}

func (g *Group) readAck(l *link, body *fields) {
	rank, token := body.number(), body.text()
	switch {
	case body.short || !wellFormed(token):
		g.outcome.MalformedAcks++
	case g.stops == nil || g.stops[l.rank].token == "":
		g.outcome.UnsolicitedAcks++
	case rank != l.rank:
		g.outcome.MisdirectedAcks++
	case token != g.stops[l.rank].token:
		g.outcome.StaleAcks++
	default:
		g.stops[l.rank].acknowledged = true
	}
}

// passBarrier leaves no message unmatched and no request open, since some MPIs abort when a
// communicator is freed with one.
func (g *Group) passBarrier() bool {
	grace, _ := parseGrace(g.settings.Getenv("VQTC_FINALIZE_GRACE_SEC"), barrierGrace)
	w := wait{phase: "the final barrier", awaited: func() []int { return nil }, deadline: g.after(grace), quiet: true}
	// Notes keep their order, so a farewell shows that all earlier ones have been read. Outside the
	// tree, only a failed round leaves any unread.
	talkers := g.neighbours
	if g.strays {
		talkers = g.everyone()
	}
	g.tell(g.compose(kindFarewell), talkers...)
	g.collectivePending = true
	g.must(g.transport.Barrier(request(forCollective, 0)))
	passed := g.untilNone(w, func() bool {
		return g.collectivePending || slices.ContainsFunc(talkers, func(l *link) bool { return !l.silent })
	})
	if passed {
		g.withdrawReceives()
		for _, l := range g.linked {
			g.stopListening(l)
		}
		passed = g.untilNone(w, func() bool {
			return slices.ContainsFunc(g.linked, func(l *link) bool { return l.listening || l.telling })
		})
	}
	if !passed {
		if g.severed == nil {
			g.warnf("rank %d: the final barrier did not complete within %v", g.rank, grace)
		}
		return false
	}
	for _, l := range g.linked {
		l.memory.Free()
	}
	return true
}
