package sparse

import (
	"math/bits"
	"slices"
	"unsafe"

	"vqtc/core/budget"
	"vqtc/core/fault"
	"vqtc/core/group"
	"vqtc/core/plan"
	"vqtc/core/tensor"
	"vqtc/core/wire"
)

// Network is what planning needs of a context. All its exchanges lie in one round of the group,
// which the caller concludes.
type Network struct {
	Group       *group.Group
	Rank, Ranks int
	Ledger      *budget.Ledger
	// Room refuses tables of that many bytes if the node cannot hold them.
	Room func(bytes int) error
	// InFlight is memory that the transport may still hold after a failure.
	InFlight *budget.Bundle

	exchanges int
	cleared   float64
}

// room asks for Room only when the tables have grown by a good part since it last did.
func (n *Network) room(bytes float64) error {
	if bytes <= n.cleared {
		return nil
	}
	n.cleared = 1.25 * bytes
	return n.Room(int(min(bytes, MaxElements/plan.MaxRanks)))
}

// mail is some words for each rank.
type mail [][]int

func (n *Network) newMail() mail { return make(mail, n.Ranks) }

func (m mail) post(rank int, words ...int) { m[rank] = append(m[rank], words...) }

// registrar is the rank at which all that concerns a key meets. Keys scatter evenly over the ranks.
func (n *Network) registrar(key int) int {
	mixed := uint64(key) * 0x9e3779b97f4a7c15
	rank, _ := bits.Mul64((mixed^mixed>>29)*0xbf58476d1ce4e5b9, uint64(n.Ranks))
	return int(rank)
}

// route is collective, and returns all words that were posted to this rank. They travel in hops of
// 1, 2, 4, ... ranks, so that a rank talks to few others.
func (n *Network) route(m mail) ([]int, error) {
	boxes := slices.Concat(m[n.Rank:], m[:n.Rank]) // by the distance still to go
	for hop := 1; hop < n.Ranks; hop *= 2 {
		var parcel []int
		for distance, words := range boxes {
			if distance&hop != 0 && len(words) > 0 {
				parcel, boxes[distance] = append(append(parcel, distance-hop, len(words)), words...), nil
			}
		}
		parcel, err := n.pass(hop, parcel)
		if err != nil {
			return nil, err
		}
		for ; len(parcel) > 0; parcel = parcel[2+parcel[1]:] {
			boxes[parcel[0]] = append(boxes[parcel[0]], parcel[2:2+parcel[1]]...)
		}
	}
	return boxes[0], nil
}

// Survey is collective, and returns each rank's figures.
func (n *Network) Survey(figures ...int) ([][]int, error) {
	m := n.newMail()
	for rank := range m {
		m.post(rank, append([]int{n.Rank}, figures...)...)
	}
	words, err := n.route(m)
	all := make([][]int, n.Ranks)
	for row := range slices.Chunk(words, 1+len(figures)) {
		all[row[0]] = row[1:]
	}
	return all, err
}

func column(Survey [][]int, index int) (total, most int) {
	for _, figures := range Survey {
		total, most = total+figures[index], max(most, figures[index])
	}
	return total, most
}

// pass sends a parcel some ranks ahead, and returns the one from as many behind. The first message
// has a fixed size and gives the length of the second, which a short parcel does not need.
func (n *Network) pass(hop int, parcel []int) ([]int, error) {
	const inline = 111
	head := make([]int, 1+inline)
	head[0] = len(parcel)
	rest := parcel[copy(head[1:], parcel):]
	head, err := n.exchange(hop, head, len(head))
	if err != nil {
		return nil, err
	}
	if rest, err = n.exchange(hop, rest, max(head[0]-inline, 0)); err != nil {
		return nil, err
	}
	return append(head[1:1+min(head[0], inline)], rest...), nil
}

func wordsOf(message []byte) []int {
	payload := message[wire.BulkHeaderBytes:]
	return unsafe.Slice((*int)(unsafe.Pointer(unsafe.SliceData(payload))), len(payload)/8)
}

func codecOf(g *group.Group) wire.Codec { return wire.NewBulk(&tensor.Identity{}, uint64(g.Round())) }

// exchange sends words, if there are any, and receives that many.
func (n *Network) exchange(hop int, words []int, expected int) (received []int, err error) {
	if n.exchanges++; len(words) == 0 && expected == 0 {
		return nil, nil
	}
	const copiesWhilePlanning = 6
	if err := n.room(8 * copiesWhilePlanning * float64(expected)); err != nil {
		return nil, err
	}
	n.InFlight, err = n.Ledger.Reserve(budget.Census{
		{Count: 1, Bytes: wire.BulkHeaderBytes + 8*len(words)}, {Count: 1, Bytes: wire.BulkHeaderBytes + 8*expected},
	})
	if err != nil {
		return nil, err
	}
	s := &swap{Network: n, codec: codecOf(n.Group), sending: len(words) > 0, receiving: expected > 0}
	s.out = group.Ticket{Peer: (n.Rank + hop) % n.Ranks, Data: n.InFlight.Buffer(0, 0)}
	s.in = group.Ticket{Peer: (n.Rank - hop + n.Ranks) % n.Ranks, Data: n.InFlight.Buffer(1, 0)}
	if s.receiving {
		n.Group.Receive(&s.in)
	}
	if s.sending {
		copy(wordsOf(s.out.Data), words)
		s.codec.Seal(s.out.Data, s.envelope(n.Rank, s.out.Peer))
		n.Group.Send(&s.out)
	}
	if err = n.Group.Run(s); err == nil && !s.Done() {
		err = n.Group.Broken()
	}
	if err != nil {
		return nil, err
	}
	received = slices.Clone(wordsOf(s.in.Data))
	n.InFlight.Release()
	return received, nil
}

// swap is the work of one exchange.
type swap struct {
	*Network
	codec              wire.Codec
	out, in            group.Ticket
	sending, receiving bool
}

func (s *swap) envelope(sender, receiver int) wire.Envelope {
	return wire.Envelope{Content: wire.BlockList, First: s.exchanges, Sender: sender, Receiver: receiver}
}

func (s *swap) Advance() (progressed bool, err error) {
	if !s.receiving || !s.in.Transported {
		return false, nil
	}
	if err := open(s.codec, &s.in, s.envelope(s.in.Peer, s.Rank)); err != nil {
		return false, err
	}
	s.receiving = false
	s.Group.Release(&s.in)
	return true, nil
}

func open(codec wire.Codec, t *group.Ticket, e wire.Envelope) error {
	if err := codec.Open(t.Message(), e, len(t.Data)-wire.BulkHeaderBytes); err != nil {
		return fault.From(err, fault.Message).On(e.Receiver)
	}
	return nil
}

func (s *swap) Done() bool { return !s.receiving && (!s.sending || s.out.Retired()) }

func (s *swap) Awaited() []int {
	if s.receiving {
		return []int{s.in.Peer}
	}
	return []int{s.out.Peer}
}
