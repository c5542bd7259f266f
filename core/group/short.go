package group

// In a hastened round, the first few kilobytes of each stream travel behind notes, on the receives
// that are always open. They need neither credit nor receipt, which for so little data take longer
// than the data do. Both ends know a message's length, so they agree on which are short.
const (
	// Short messages that come early wait outside the census, so many ranks get less each.
	shortBytes, smallGroupShortBytes = 3 << 10, 15 << 10
	// shortHeading is the note that goes before a short message: its stream and its number. The message
	// has a checksum of its own, so damage to it is no graver than to a long one.
	shortHeading = 1 + 3*8 + 4
)

// shorts are a channel's short messages in one round.
type shorts struct {
	sentBytes, offeredBytes int
	sent, arrived           int
	// Receives wait for their messages, or the other way round.
	awaiting queue
	early    [][]byte
}

// Hasten applies to the transfers before the next agreement. Every rank must call it, or none.
func (g *Group) Hasten() { g.hastened, g.brevity = g.round, NoMessages }

// isShort takes a message off an allowance, if that has room for it.
func (g *Group) isShort(t *Ticket, used *int) bool {
	allowance := shortBytes
	if g.small {
		allowance = smallGroupShortBytes
	}
	if t.short = g.hastened == g.round && t.Peer != g.rank && *used+len(t.Data) <= allowance; t.short {
		*used += len(t.Data)
	}
	if t.short && g.small {
		g.brevity = min(g.brevity, OnlyShorts)
	} else if t.Peer != g.rank {
		g.brevity = Lengthy
	}
	return t.short
}

func (g *Group) sendShort(l *link, s *shorts, t *Ticket) {
	g.draft = append(g.compose(kindShort).number(int(t.Stream)).number(s.sent).sealed(), t.Data...)
	g.dispatch(l, g.draft)
	s.sent, t.Transported, t.Receipted = s.sent+1, true, true
}

func (s *shorts) receive(t *Ticket) {
	if len(s.early) == 0 {
		s.awaiting.push(t)
		return
	}
	t.fillShort(s.early[0])
	s.early = s.early[1:]
}

func (g *Group) readShort(l *link, round int, body *fields, message []byte) {
	stream, number := Stream(body.number()), body.number()
	// The tickets of a round that is being concluded may have lost their memory.
	if round == g.concluded || stream < 0 || stream >= streams {
		return
	}
	s := &l.inRound(round)[stream].shorts
	if number != s.arrived { // a duplicate, or one after a loss
		return
	}
	if s.arrived++; s.awaiting.head != nil {
		s.awaiting.pop().fillShort(message)
	} else {
		s.early = append(s.early, append([]byte{}, message...))
	}
}

// fillShort treats a message that is too long as the transport does: nothing of it arrives.
func (t *Ticket) fillShort(message []byte) {
	if len(message) > len(t.Data) {
		message = nil
	}
	t.Fill(message)
}
