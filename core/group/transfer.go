package group

import "slices"

// Stream is one ordered sequence of messages between two ranks.
type Stream int

// The streams. Each has its own credits, so neither can hold up the other.
const (
	Inputs Stream = iota
	Sums
	streams
)

func (s Stream) tag() int { return noteTag + 1 + int(s) }

// maxMessageBytes keeps counts within MPI's int. It is a variable so that tests can lower it.
var maxMessageBytes = 1 << 30

// Ticket follows one message. The sender's goes through credit, transport and receipt; the
// receiver's through transport and Release, which sends the receipt.
type Ticket struct {
	Peer   int
	Stream Stream
	// Data is the message, or the room for it.
	// A ticket that receives from its own rank may leave it nil, to read the sender's in place.
	Data []byte

	// Transported says that the transport is done with Data: it has been sent, or has arrived.
	Transported bool
	// Receipted says that the receiver has consumed the message.
	Receipted bool

	next             *Ticket
	requests         int // in flight; a long message takes several
	arrived          int // bytes
	receiving, short bool
}

// Retired reports whether the sender may reuse the ticket and its buffer.
func (t *Ticket) Retired() bool { return t.Transported && t.Receipted }

// Message is what has arrived, which is less than Data if the message was damaged.
func (t *Ticket) Message() []byte { return t.Data[:t.arrived] }

// Fill completes a receive from a message that is already at hand and fits.
func (t *Ticket) Fill(message []byte) {
	if t.Data == nil {
		t.Data = message
	} else {
		copy(t.Data, message)
	}
	t.Transported, t.arrived = true, len(message)
}

// queue is a list of tickets in the order of their messages.
type queue struct{ head, tail *Ticket }

func (q *queue) push(t *Ticket) {
	t.next = nil
	if q.head == nil {
		q.head = t
	} else {
		q.tail.next = t
	}
	q.tail = t
}

func (q *queue) pop() *Ticket {
	t := q.head
	q.head = t.next
	return t
}

// tally counts a stream's messages from the start of the round. Being totals, tallies mean the
// same however often and in whatever order they are told.
type tally struct{ credited, consumed int }

type channel struct {
	granted tally // by this rank, as the receiver
	allowed tally // by the peer
	done    tally // how much of allowed has been acted on

	unsent, unreceipted queue
	// offered holds receives until they are released or, from this same rank, until they arrive.
	offered queue
	shorts  shorts
}

// channels are a link's streams in one round.
type channels struct {
	channelRound int
	channel      [streams]channel
	owesCredit   bool
}

// transfers are the tickets that the transport or the consumer still holds.
type transfers struct {
	open        []*Ticket // by request; nil where vacant
	vacant      []int
	owing       []*link
	brevity     Brevity
	draining    bool // the round's work is over: send nothing more and discard what comes
	withdrawing bool // the verdict is in: nothing more can come
	strays      bool // some round has failed, so credits may have gone to ranks that never listened
}

func (l *link) inRound(round int) *[streams]channel {
	if l.channelRound < round {
		l.channelRound, l.channel = round, [streams]channel{}
	}
	return &l.channel
}

// Send sends the ticket's Data once the peer has a slot for it.
func (g *Group) Send(t *Ticket) {
	*t = Ticket{Peer: t.Peer, Stream: t.Stream, Data: t.Data}
	l := g.link(t.Peer)
	c := &l.inRound(g.round)[t.Stream]
	if g.isShort(t, &c.shorts.sentBytes) {
		g.sendShort(l, &c.shorts, t)
		return
	}
	c.unsent.push(t)
	g.advance(l, t.Stream)
}

// Receive offers the ticket's Data for the peer's next message, and credits the peer.
func (g *Group) Receive(t *Ticket) {
	*t = Ticket{Peer: t.Peer, Stream: t.Stream, Data: t.Data, receiving: true}
	l := g.link(t.Peer)
	c := &l.inRound(g.round)[t.Stream]
	if g.isShort(t, &c.shorts.offeredBytes) {
		c.shorts.receive(t)
		return
	}
	c.offered.push(t)
	if t.Peer != g.rank {
		g.start(t, g.transport.Receive)
	}
	c.granted.credited++
	g.grant(l, t.Stream)
}

// Release says that the consumer has finished with a received message. A peer's messages on one
// stream are released in order.
func (g *Group) Release(t *Ticket) {
	if t.short {
		return
	}
	l := g.link(t.Peer)
	if t.Peer != g.rank {
		l.channel[t.Stream].offered.pop()
	}
	l.channel[t.Stream].granted.consumed++
	g.grant(l, t.Stream)
}

func (g *Group) grant(l *link, stream Stream) {
	if l.rank == g.rank {
		l.channel[stream].allowed = l.channel[stream].granted
		g.advance(l, stream)
	} else if !l.owesCredit {
		l.owesCredit = true
		g.owing = append(g.owing, l)
	}
}

// sendCredits tells peers their new tallies. Those for a busy link wait and are merged.
func (g *Group) sendCredits() {
	if len(g.owing) == 0 {
		return
	}
	g.owing = slices.DeleteFunc(g.owing, func(l *link) bool {
		if l.telling {
			return false
		}
		l.owesCredit = false
		n := g.draft.start(kindCredit, l.channelRound)
		for stream := range streams {
			granted := l.channel[stream].granted
			n = n.number(granted.credited).number(granted.consumed)
		}
		g.tell(n, l)
		return true
	})
}

func (g *Group) readCredit(l *link, round int, body *fields) {
	for stream := range streams {
		allowed := &l.inRound(round)[stream].allowed
		allowed.credited = max(allowed.credited, body.number())
		allowed.consumed = max(allowed.consumed, body.number())
		g.advance(l, stream)
	}
}

// advance acts on a channel's credits and receipts.
func (g *Group) advance(l *link, stream Stream) {
	if g.draining {
		return
	}
	c := &l.channel[stream]
	for ; c.done.credited < c.allowed.credited && c.unsent.head != nil; c.done.credited++ {
		t := c.unsent.pop()
		c.unreceipted.push(t)
		if l.rank == g.rank {
			c.offered.pop().Fill(t.Data)
			t.Transported = true
		} else {
			g.start(t, g.transport.SendMatched)
		}
	}
	for ; c.done.consumed < c.allowed.consumed && c.unreceipted.head != nil; c.done.consumed++ {
		c.unreceipted.pop().Receipted = true
	}
}

// start hands a ticket's buffer to the transport, in as many parts as its length needs.
func (g *Group) start(t *Ticket, operation func(Request, int, int, []byte) error) {
	for part := range slices.Chunk(t.Data, maxMessageBytes) {
		if g.severed != nil {
			return
		}
		place := len(g.open)
		if last := len(g.vacant) - 1; last >= 0 {
			place, g.vacant = g.vacant[last], g.vacant[:last]
			g.open[place] = t
		} else {
			g.open = append(g.open, t)
		}
		t.requests++
		g.must(operation(request(forTicket, place), t.Peer, t.Stream.tag(), part))
	}
}

func (g *Group) transported(place, bytes int) {
	t := g.open[place]
	g.open[place], g.vacant = nil, append(g.vacant, place)
	t.requests--
	switch {
	case t.receiving && g.draining:
		g.discardInto(t)
	case t.receiving:
		t.arrived += max(bytes, 0)
		fallthrough
	default:
		t.Transported = t.requests == 0
	}
}
