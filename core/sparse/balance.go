package sparse

import (
	"math"
	"slices"
	"sort"
)

// A unit travels as its number, its flops, and how many meetings follow.
type unit struct {
	number, flops int
	meetings      []int
}

func (m mail) postUnit(rank int, u *unit) {
	m.post(rank, u.number, u.flops, len(u.meetings))
	m.post(rank, u.meetings...)
}

func (n *Network) routeUnits(m mail) (units []unit, err error) {
	words, err := n.route(m)
	for ; len(words) > 0; words = words[3+words[2]:] {
		units = append(units, unit{words[0], words[1], words[3 : 3+words[2]]})
	}
	sortBy(units, func(u *unit) int { return u.number })
	return units, err
}

func wordOf(a, b float32) int { return int(math.Float32bits(a))<<32 | int(math.Float32bits(b)) }

func floatsOf(word int) (a, b float32) {
	return math.Float32frombits(uint32(word >> 32)), math.Float32frombits(uint32(word))
}

// groupOf is the group of one of the other operand's strips. Groups are as large as their runs of ranks.
func (s *shaper) groupOf(strip int) int {
	free := s.free[1-s.anchor]
	return min(int(float64(strip%free)/float64(free)*float64(s.Ranks)), s.Ranks-1) * s.groups / s.Ranks
}

// distribute is collective. It takes this rank's entries, and returns those that its units meet.
// An entry's strip is then its unit, and meetings are told apart by group.
func (s *shaper) distribute(anchors, others []entry) (_, _ []entry, err error) {
	var registered map[int][]entry
	if !s.alone() {
		if anchors, registered, err = s.register(anchors, others); err != nil {
			return nil, nil, err
		}
	}
	units, err := s.sendHome(s.weigh(anchors, registered))
	if err == nil {
		units, err = s.balance(units)
	}
	if err != nil {
		return nil, nil, err
	}

	anchors, others = nil, nil
	wanted, requests := map[int]bool{}, s.newMail()
	for _, u := range units {
		for _, meeting := range u.meetings {
			e := entry{strip: u.number, meeting: meeting*s.groups + u.number%s.groups}
			if anchors = append(anchors, e); !wanted[e.meeting] && !s.alone() {
				wanted[e.meeting] = true
				requests.post(s.registrar(meeting), e.meeting, s.Rank)
			}
		}
	}
	if s.alone() {
		return anchors, nil, nil
	}
	words, err := s.route(requests)
	if err != nil {
		return nil, nil, err
	}
	replies := s.newMail()
	for request := range slices.Chunk(words, 2) {
		for _, e := range registered[request[0]/s.groups] {
			if s.groupOf(e.strip) == request[0]%s.groups {
				replies.post(request[1], e.strip, request[0])
			}
		}
	}
	words, err = s.route(replies)
	for reply := range slices.Chunk(words, 2) {
		others = append(others, entry{strip: reply[0], meeting: reply[1]})
	}
	return anchors, others, err
}

// register takes both operands' entries to the registrars of their meetings.
func (s *shaper) register(anchors, others []entry) ([]entry, map[int][]entry, error) {
	m := s.newMail()
	for side, entries := range [...][]entry{anchors, others} {
		for _, e := range entries {
			m.post(s.registrar(e.meeting), e.strip, e.meeting, wordOf(e.width, e.depth), 2*e.holder+side)
		}
	}
	words, err := s.route(m)
	var arrived [2][]entry
	for w := range slices.Chunk(words, 4) {
		e := entry{strip: w[0], meeting: w[1], holder: w[3] / 2}
		e.width, e.depth = floatsOf(w[2])
		arrived[w[3]%2] = append(arrived[w[3]%2], e)
	}
	return arrived[0], grouped(arrived[1], byMeeting), err
}

// weigh tells each unit's registrar what one meeting adds to it, and who holds that piece.
func (s *shaper) weigh(anchors []entry, others map[int][]entry) mail {
	// A small product costs more than its flops, and a unit's weight must fit an int.
	const termsPerProduct, mostTerms = 2000, 1 << 40
	type partners struct{ count, width, elements float32 }
	m, groups := s.newMail(), make([]partners, s.groups)
	sortBy(anchors, byMeeting)
	for meeting, run := range runsOf(anchors, byMeeting) {
		if clear(groups); s.alone() {
			groups[0] = partners{1, 1, math.MaxFloat32}
		}
		for _, e := range others[meeting] {
			g := &groups[s.groupOf(e.strip)]
			g.count, g.width, g.elements = g.count+1, g.width+e.width, g.elements+e.width*e.depth
		}
		for _, e := range run {
			for group, g := range groups {
				if number := e.strip*s.groups + group; g.count > 0 {
					terms := e.width*min(e.depth*g.width, g.elements) + termsPerProduct*g.count
					m.post(s.registrar(number), number, meeting, wordOf(min(terms, mostTerms), e.width*e.depth), e.holder)
				}
			}
		}
	}
	return m
}

// sendHome puts each unit together and sends it to the rank that holds most of its strip, or to the
// rank with the same place in the unit's group.
func (s *shaper) sendHome(weights mail) ([]unit, error) {
	words, err := s.route(weights)
	if err != nil {
		return nil, err
	}
	shares, m := slices.Collect(slices.Chunk(words, 4)), s.newMail()
	numberOf := func(share *[]int) int { return (*share)[0] }
	sortBy(shares, numberOf)
	var u unit
	for number, run := range runsOf(shares, numberOf) {
		u = unit{number: number, meetings: u.meetings[:0]}
		holder, lead := 0, float32(0)
		for _, share := range run {
			terms, elements := floatsOf(share[2])
			u.flops, u.meetings = u.flops+int(terms), append(u.meetings, share[1])
			// The majority vote of Boyer and Moore.
			if share[3] == holder {
				lead += elements
			} else if lead -= elements; lead < 0 {
				holder, lead = share[3], -lead
			}
		}
		start := func(group int) int { return (group*s.Ranks + s.groups - 1) / s.groups }
		group := number % s.groups
		m.postUnit(start(group)+holder*(start(group+1)-start(group))/s.Ranks, &u)
	}
	return s.routeUnits(m)
}

// balance lets the ranks with more than their share hand their last units to those with less. The
// excesses and the shortfalls are laid end to end in the order of the ranks, and matched.
func (s *shaper) balance(units []unit) ([]unit, error) {
	load := 0
	for _, u := range units {
		load += u.flops
	}
	loads, err := s.Survey(load)
	if err != nil {
		return nil, err
	}
	total, most := column(loads, 0)
	share := total / s.Ranks
	if float64(most) <= 1.03*float64(share)+Limits.SlackFlops/16 {
		return units, nil
	}
	place, shortfalls := 0, make([]int, s.Ranks+1)
	for rank, figures := range loads {
		if shortfalls[rank+1] = shortfalls[rank] + max(share-figures[0], 0); rank < s.Rank {
			place += max(figures[0]-share, 0)
		}
	}
	m := s.newMail()
	for i := len(units) - 1; i >= 0; i-- {
		u, rank := &units[i], s.Rank
		if load-u.flops/2 > share {
			rank = min(sort.SearchInts(shortfalls[1:], place+u.flops/2+1), s.Ranks-1)
			load, place = load-u.flops, place+u.flops
		}
		m.postUnit(rank, u)
	}
	return s.routeUnits(m)
}
