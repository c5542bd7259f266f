package sparse

import (
	"math"
	"math/bits"
	"slices"
	"unsafe"

	"vqtc/core/budget"
	"vqtc/core/fault"
	"vqtc/core/group"
	"vqtc/core/ints"
	"vqtc/core/tensor"
	"vqtc/core/wire"
)

// Network is what planning needs of a context. All its exchanges lie in one round of the group,
// which the caller concludes.
type Network struct {
	Group       *group.Group
	Rank, Ranks int
	Ledger      *budget.Ledger
	*Allowance
	// InFlight is memory that the transport may still hold after a failure.
	InFlight *budget.Bundle

	exchanges int
	outgoing  []int // the room for other ranks' words, which each mail takes over from the last
}

// mail is some words for each rank.
type mail struct {
	boxes [][]int
	*Allowance
}

// newMail has room for about that many words, if they scatter evenly. This rank's box also has room
// for as many as will come, since growing tables is what planning would spend most of its time on.
func (n *Network) newMail(words int) mail {
	m, share := mail{table[[]int](n.Allowance, n.Ranks), n.Allowance}, (words+words/8)/n.Ranks
	n.outgoing = grown(n.Allowance, n.outgoing[:0], share*(n.Ranks-1))
	for distance := 1; distance < n.Ranks; distance++ {
		m.boxes[(n.Rank+distance)%n.Ranks] = n.outgoing[(distance-1)*share : distance*share][:0:share]
	}
	m.boxes[n.Rank] = roomFor[int](n.Allowance, share*n.Ranks)
	return m
}

func (m mail) post(rank int, words ...int) {
	m.boxes[rank] = appended(m.Allowance, m.boxes[rank], words...)
}

// registrar is the rank at which all that concerns a key meets. Keys scatter evenly over the ranks.
func (n *Network) registrar(key int) int {
	mixed := uint64(key) * 0x9e3779b97f4a7c15
	rank, _ := bits.Mul64((mixed^mixed>>29)*0xbf58476d1ce4e5b9, uint64(n.Ranks))
	return int(rank)
}

// route is collective, and returns all words that were posted to this rank. They travel in hops of
// 1, 2, 4, ... ranks, so that a rank talks to few others.
func (n *Network) route(m mail) ([]int, error) {
	// A parcel has a label and then the words for each rank that it is bound for.
	parcel, labels := roomFor[[]int](n.Allowance, n.Ranks), table[[2]int](n.Allowance, n.Ranks)
	for hop := 1; hop < n.Ranks; hop *= 2 {
		parcel = parcel[:0]
		for rank, words := range m.boxes {
			if (rank-n.Rank+n.Ranks)%n.Ranks&hop != 0 && len(words) > 0 {
				labels[rank] = [2]int{rank, len(words)}
				parcel, m.boxes[rank] = append(parcel, labels[rank][:], words), words[:0] // it is sent before more come
			}
		}
		err := n.pass(hop, parcel, func(words []int) {
			for ; len(words) > 0; words = words[2+words[1]:] {
				m.post(words[0], words[2:2+words[1]]...)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return m.boxes[n.Rank], nil
}

// postRecord posts a struct without pointers, whose size is a number of words.
func postRecord[T any](m mail, rank int, record T) {
	m.post(rank, unsafe.Slice((*int)(unsafe.Pointer(&record)), unsafe.Sizeof(record)/8)...)
}

// mailFor has room for that many records.
func mailFor[T any](n *Network, count int) mail {
	var record T
	return n.newMail(min(count, MaxElements>>8) * int(unsafe.Sizeof(record)) / 8)
}

// routeRecords is route for mail that has records of one type.
func routeRecords[T any](n *Network, m mail) ([]T, error) {
	var record T
	words, err := n.route(m)
	if len(words) == 0 {
		return nil, err
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(words))), 8*len(words)/int(unsafe.Sizeof(record))), err
}

// Survey is collective, and returns each rank's figures.
func (n *Network) Survey(figures ...int) ([][]int, error) {
	row := append([]int{n.Rank}, figures...)
	m := n.newMail(n.Ranks * len(row))
	for rank := range n.Ranks {
		m.post(rank, row...)
	}
	words, err := n.route(m)
	all := table[[]int](n.Allowance, n.Ranks)
	for row := range slices.Chunk(words, len(row)) {
		all[row[0]] = row[1:]
	}
	return all, err
}

// claim says that a rank has or wants what a key stands for.
type claim struct{ key, rank int }

// findClash is collective. Where a key is given twice, its registrar returns two of the claims.
func (n *Network) findClash(keys []int) ([]claim, error) {
	m := mailFor[claim](n, len(keys))
	for _, key := range keys {
		postRecord(m, n.registrar(key), claim{key, n.Rank})
	}
	claims, err := routeRecords[claim](n, m)
	sortBy(n.Allowance, claims, func(c *claim) int { return c.key })
	for i := 1; i < len(claims); i++ {
		if claims[i].key == claims[i-1].key {
			return claims[i-1 : i+1], nil
		}
	}
	return nil, err
}

// anywhere is collective, and reports whether something holds on some rank.
func (n *Network) anywhere(holds bool) (bool, error) {
	all, err := n.Survey(ints.Bit(holds))
	if err != nil {
		return false, err
	}
	count, _ := column(all, 0)
	return count > 0, nil
}

// even is collective, and reports whether no rank has more of something than the mean times a
// factor, plus some slack. A total that is slight counts as even.
func (n *Network) even(own, factor, slack, slight float64) (bool, error) {
	all, err := n.Survey(int(math.Float64bits(own)))
	var total, most float64
	for i := 0; i < len(all) && err == nil; i++ {
		theirs := math.Float64frombits(uint64(all[i][0]))
		total, most = total+theirs, max(most, theirs)
	}
	return total < slight || most <= factor*total/float64(n.Ranks)+slack, err
}

func column(survey [][]int, index int) (total, most int) {
	for _, figures := range survey {
		total, most = total+figures[index], max(most, figures[index])
	}
	return total, most
}

// pass sends a parcel some ranks ahead, and unpacks the one from as many behind. A first message of
// fixed size has the parcel's length and, if there is room, the parcel.
func (n *Network) pass(hop int, parcel [][]int, unpack func([]int)) error {
	const inline = 111
	length, expected := 0, 0
	for _, part := range parcel {
		length += len(part)
	}
	head, tail := [][]int{{length}}, parcel
	if length <= inline {
		head, tail, length = append(head, parcel...), nil, 0
	}
	err := n.exchange(hop, head, 1+inline, 1+inline, func(words []int) {
		if expected = words[0]; expected <= inline {
			unpack(words[1 : 1+expected])
			expected = 0
		}
	})
	if err != nil {
		return err
	}
	return n.exchange(hop, tail, length, expected, unpack)
}

func wordsOf(message []byte) []int {
	payload := message[wire.BulkHeaderBytes:]
	return unsafe.Slice((*int)(unsafe.Pointer(unsafe.SliceData(payload))), len(payload)/8)
}

func codecOf(g *group.Group) wire.Codec { return wire.NewBulk(&tensor.Identity{}, uint64(g.Round())) }

// exchange sends some parts as a message of that many words, and receives one. Either may be none.
func (n *Network) exchange(hop int, parts [][]int, length, expected int, read func([]int)) (err error) {
	if n.exchanges++; length == 0 && expected == 0 {
		return nil
	}
	messages := budget.Census{{Count: 1, Bytes: wire.BulkHeaderBytes + 8*length}, {Count: 1, Bytes: wire.BulkHeaderBytes + 8*expected}}
	n.raise(&n.exchanging, messages.Total())
	if n.InFlight, err = n.Ledger.Reserve(messages); err != nil {
		return err
	}
	s := &swap{Network: n, codec: codecOf(n.Group), sending: length > 0, receiving: expected > 0}
	s.out = group.Ticket{Peer: (n.Rank + hop) % n.Ranks, Data: n.InFlight.Buffer(0, 0)}
	s.in = group.Ticket{Peer: (n.Rank - hop + n.Ranks) % n.Ranks, Data: n.InFlight.Buffer(1, 0)}
	if s.receiving {
		n.Group.Receive(&s.in)
	}
	if s.sending {
		rest := wordsOf(s.out.Data)
		for _, part := range parts {
			rest = rest[copy(rest, part):]
		}
		clear(rest)
		s.codec.Seal(s.out.Data, s.envelope(n.Rank, s.out.Peer))
		n.Group.Send(&s.out)
	}
	if err = n.Group.Run(s); err == nil && !s.Done() {
		err = n.Group.Broken()
	}
	if err != nil {
		return err
	}
	read(wordsOf(s.in.Data))
	n.InFlight.Release()
	return nil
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
