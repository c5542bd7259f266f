package sparse

import (
	"slices"
	"unsafe"

	"vqtc/core/budget"
	"vqtc/core/group"
	"vqtc/core/kernel"
	"vqtc/core/ring"
	"vqtc/core/wire"
)

// supplier answers other ranks' requests.
type supplier struct {
	requests    []client
	openClients int
	turn        int // the client to look at first, so that none starves
	replies     ring.Ring[group.Ticket]

	finder       locator
	packer       mover
	stored, sent view
}

type client struct {
	group.Ticket
	served int
	over   bool
}

func (r *Run) startSupplying() {
	if r.openClients = len(r.clients); r.openClients == 0 {
		return
	}
	r.requests, r.replies = make([]client, len(r.clients)), ring.Of[group.Ticket](r.Replies)
	r.packer, r.stored, r.sent = r.newMover(&kernel.Mover{Set: r.Kernels}), r.newView(), r.newView()
	for i, rank := range r.clients {
		r.requests[i].Ticket = group.Ticket{Peer: rank, Stream: requestStream, Data: r.Memory.Buffer(itemRequests, callsPerServer*len(r.servers)+i)}
		r.Group.Receive(&r.requests[i].Ticket)
	}
}

func (r *Run) supply() (progressed bool, err error) {
	for ; !r.replies.Empty() && r.replies.Oldest().Retired(); progressed = true {
		r.replies.GiveBack()
	}
	for range r.requests {
		if r.replies.Full() {
			break
		}
		c := &r.requests[r.turn]
		if r.turn = (r.turn + 1) % len(r.requests); c.over || !c.Transported {
			continue
		}
		if err := open(r.codec, &c.Ticket, wire.Envelope{Content: wire.BlockRequest, First: c.served, Sender: c.Peer, Receiver: r.rank}); err != nil {
			return false, err
		}
		words := wordsOf(c.Data)
		if c.over = words[0] == 0; c.over {
			r.openClients--
		} else {
			r.reply(c, words[2:][:2*words[0]])
		}
		r.Group.Release(&c.Ticket)
		if c.served, progressed = c.served+1, true; !c.over {
			r.Group.Receive(&c.Ticket)
		}
	}
	return progressed, nil
}

func (r *Run) reply(c *client, pieces []int) {
	_, index := r.replies.Vacant()
	slot, end := r.Memory.Buffer(itemReplies, index), wire.BulkHeaderBytes
	for p := range slices.Chunk(pieces, 2) {
		side := p[1] % 2
		f := &r.frames[side]
		r.finder.locate(f, &r.stored, p[0], r.tensors[side], p[1]/2)
		copy(r.sent.tracks, r.stored.tracks)
		bytes := f.pack(&r.sent, unsafe.Pointer(&slot[end]))
		clear(slot[end+bytes : end+budget.Aligned(bytes)])
		r.packer.move(&r.sent, &r.stored, r.sent.tracks, f.labels, f.shape.DType)
		end += budget.Aligned(bytes)
	}
	t := r.replies.Take()
	*t = group.Ticket{Peer: c.Peer, Stream: replyStream, Data: slot[:end]}
	r.codec.Seal(t.Data, wire.Envelope{Content: wire.BlockData, First: c.served, Sender: r.rank, Receiver: c.Peer})
	r.Group.Send(t)
	r.SentBytes += end - wire.BulkHeaderBytes
}
