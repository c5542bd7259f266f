package sparse

import (
	"slices"
	"unsafe"

	"vqtc/core/budget"
	"vqtc/core/group"
	"vqtc/core/ring"
	"vqtc/core/wire"
)

// A rank asks for the pieces of its next cells, so it alone decides how much it holds, and no rank
// keeps a list of what others will need. A request is a count and then a key and a block for each
// piece. It is sent only once the receive for the reply is posted, so a holder never waits for a
// client's arithmetic. An empty request is a client's last.
const (
	piecesPerRequest = 119
	requestBytes     = wire.BulkHeaderBytes + 8*(2+2*piecesPerRequest)
	callsPerServer   = 2
	batchesAhead     = 4

	requestStream, replyStream = group.Sums, group.Inputs
)

// fetcher fills the window with pieces, a batch of cells at a time. When the window is full and
// all its batches are summed, a new epoch starts with an empty one.
type fetcher struct {
	window []byte
	places [2][]place // by piece
	// promised is what the epoch's pieces may take of the window, and used what their messages do.
	epoch          int32
	promised, used int

	cursor      int // the first cell that is in no batch yet
	batches     ring.Ring[batch]
	pairs       []pair
	fetchers    []server
	openServers int
}

type place struct {
	offset int
	// next links the pieces that are yet to be requested from one server, by twice the place plus the side.
	epoch, batch, next int32
}

type batch struct{ end, missing int }

type server struct {
	rank        int
	queued      int
	first, last int32
	calls       ring.Ring[call]
	// answered counts the calls whose reply has been checked.
	answered int
	told     bool // that there will be no more requests
}

type call struct {
	request, reply group.Ticket
	pieces, batch  int
}

func (s *stage) fetcherBytes() int {
	const server = int(unsafe.Sizeof(server{}) + callsPerServer*unsafe.Sizeof(call{}))
	pieces := (len(s.sources[left].pieces) + len(s.sources[right].pieces)) * min(len(s.servers), 1)
	return pieces*int(unsafe.Sizeof(place{})) + len(s.servers)*server + len(s.clients)*int(unsafe.Sizeof(client{}))
}

func (r *Run) startFetching() {
	r.window, r.epoch, r.batches = r.Memory.Buffer(itemWindow, 0), 1, ring.Of[batch](batchesAhead)
	r.window = r.window[:min(len(r.window), r.preferredWindow())]
	if r.openServers = len(r.servers); r.openServers == 0 {
		return
	}
	r.pairs, r.fetchers = make([]pair, 0, r.mostTerms), make([]server, len(r.servers))
	for side := range r.places {
		r.places[side] = make([]place, len(r.sources[side].pieces))
	}
	for i, rank := range r.servers {
		r.fetchers[i] = server{rank: rank, calls: ring.Of[call](callsPerServer)}
		for slot := range callsPerServer {
			r.fetchers[i].calls.Slots[slot].request.Data = r.Memory.Buffer(itemRequests, i*callsPerServer+slot)
		}
	}
}

// preferredWindow is small enough to stay in the cache, unless pieces are needed again.
func (s *stage) preferredWindow() int {
	if s.reused {
		return max(s.leastWindow, min(s.wholeWindow, Limits.WindowBytes))
	}
	return max(s.leastWindow, min(s.wholeWindow, batchesAhead*Limits.BatchBytes))
}

func (r *Run) fetched(side int, piece int32) unsafe.Pointer {
	return unsafe.Pointer(&r.window[r.places[side][piece].offset])
}

func (r *Run) fetch() (progressed bool, err error) {
	progressed = r.planBatch()
	for i := range r.fetchers {
		s := &r.fetchers[i]
		for ; s.answered < s.calls.Taken; s.answered, progressed = s.answered+1, true {
			c := s.calls.Numbered(s.answered)
			if c.pieces == 0 {
				continue
			} else if !c.reply.Transported {
				break
			}
			if err := open(r.codec, &c.reply, wire.Envelope{Content: wire.BlockData, First: s.answered, Sender: s.rank, Receiver: r.rank}); err != nil {
				return false, err
			}
			r.Group.Release(&c.reply)
			r.batches.Numbered(c.batch).missing -= c.pieces
			r.ReceivedBytes += len(c.reply.Data) - wire.BulkHeaderBytes
		}
		for s.calls.Returned < s.answered && s.calls.Oldest().request.Retired() {
			if s.calls.GiveBack(); s.told && s.calls.Empty() {
				r.openServers--
			}
			progressed = true
		}
		for !s.calls.Full() && !s.told && (s.queued > 0 || r.cursor == len(r.cells)) {
			r.request(s)
			progressed = true
		}
	}
	return progressed, nil
}

// eachAbsent visits the pieces of some terms that are neither this rank's nor in the window.
func (r *Run) eachAbsent(terms []pair, visit func(side int, index int32, p *piece)) {
	for _, term := range terms {
		for side := r.firstSide; side <= right; side++ {
			if p := &r.sources[side].pieces[term[side]]; int(p.holder) != r.rank && r.places[side][term[side]].epoch != r.epoch {
				visit(side, term[side], p)
			}
		}
	}
}

// planBatch makes a batch of the next cells, and queues their pieces.
func (r *Run) planBatch() bool {
	cells := r.cells
	if r.cursor == len(cells) || r.batches.Full() {
		return false
	}
	b, number, first := batch{}, int32(r.batches.Taken), r.cursor
	most := Limits.BatchBytes >> max(batchesAhead-r.batches.Taken, 0) // nothing is summed until the first has come
	if len(r.servers) == 0 {
		r.cursor = len(cells)
	}
	for bytes := 0; r.cursor < len(cells) && bytes < most; r.cursor++ {
		terms, needed := r.termsOf(&cells[r.cursor], r.pairs), 0
		r.eachAbsent(terms, func(_ int, _ int32, p *piece) { needed += p.windowBytes() })
		if r.promised+needed > len(r.window) {
			if r.cursor > first || !r.batches.Empty() {
				break
			}
			r.epoch, r.promised, r.used = r.epoch+1, 0, 0
		}
		r.eachAbsent(terms, func(side int, index int32, p *piece) {
			r.places[side][index] = place{epoch: r.epoch, batch: number}
			b.missing, bytes, r.promised = b.missing+1, bytes+p.bytes, r.promised+p.windowBytes()
			i, _ := slices.BinarySearch(r.servers, int(p.holder))
			s, link := &r.fetchers[i], 2*index+int32(side)
			if s.queued++; s.queued == 1 {
				s.first = link
			} else {
				r.places[s.last%2][s.last/2].next = link
			}
			s.last = link
		})
	}
	if b.end = r.cursor; b.end > first {
		*r.batches.Take() = b
	}
	return b.end > first
}

// request asks a server for as many of its queued pieces of one batch as make a message.
func (r *Run) request(s *server) {
	number := s.calls.Taken
	c := s.calls.Take()
	words, bytes := wordsOf(c.request.Data), 0
	clear(words)
	for c.pieces = 0; s.queued > 0 && c.pieces < piecesPerRequest; c.pieces, s.queued = c.pieces+1, s.queued-1 {
		side, index := s.first%2, s.first/2
		p, at := &r.sources[side].pieces[index], &r.places[side][index]
		if c.pieces > 0 && (int(at.batch) != c.batch || bytes+budget.Aligned(p.bytes) > Limits.MessageBytes) {
			break
		}
		words[2+2*c.pieces], words[3+2*c.pieces] = p.key, 2*int(p.block)+int(side)
		at.offset, bytes, c.batch, s.first = r.used+wire.BulkHeaderBytes+bytes, bytes+budget.Aligned(p.bytes), int(at.batch), at.next
	}
	if words[0], s.told = c.pieces, c.pieces == 0; !s.told {
		c.reply = group.Ticket{Peer: s.rank, Stream: replyStream, Data: r.window[r.used:][:wire.BulkHeaderBytes+bytes]}
		r.used += len(c.reply.Data)
		r.Group.Receive(&c.reply)
	}
	c.request.Peer, c.request.Stream = s.rank, requestStream
	r.codec.Seal(c.request.Data, wire.Envelope{Content: wire.BlockRequest, First: number, Sender: r.rank, Receiver: s.rank})
	r.Group.Send(&c.request)
}
