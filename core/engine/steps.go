package engine

import (
	"vqtc/core/fault"
	"vqtc/core/group"
	"vqtc/core/plan"
	"vqtc/core/tensor"
)

// Packet is a message for the host to carry. It stays valid until its row is retired.
type Packet struct {
	Data     []byte
	Receiver int
}

// Steps lets a host with its own transport drive a wire v1 run. The host takes the place of the
// link: each step gives the run one fact and advances it as far as that allows.
type Steps struct {
	*Run
	row int // the one not yet retired
	// What this rank has done for that row.
	produced, executed, consumed bool

	left, right tensor.View
	sent        []*group.Ticket
	offered     [2][]*group.Ticket // by stream
}

// NewSteps starts a run whose link and provider are the host's steps.
func NewSteps(setup Setup) (*Steps, error) {
	s := &Steps{}
	setup.Link = hostLink{s}
	setup.Provider = Provider{Provide: func(rows *Rows) error {
		rows.Left, rows.Right, s.withheld = s.left, s.right, true
		return nil
	}}
	s.Run = New(setup)
	s.withheld = true
	_, err := s.settle()
	return s, err
}

type hostLink struct{ *Steps }

func (l hostLink) Send(t *group.Ticket)    { l.sent = append(l.sent, t) }
func (l hostLink) Receive(t *group.Ticket) { l.offered[t.Stream] = append(l.offered[t.Stream], t) }
func (hostLink) Release(*group.Ticket)     {}
func (hostLink) Progress() error           { return nil }

// settle advances the run until it needs the host, and returns what it sent meanwhile.
func (s *Steps) settle() (Packet, error) {
	before := len(s.sent)
	for progressed := true; progressed; {
		var err error
		if progressed, err = s.Advance(); err != nil {
			return Packet{}, err
		}
	}
	sent := s.sent[before:]
	if len(sent) == 0 {
		return Packet{Receiver: fault.None}, nil
	}
	// The left and the right row share a slot, so closing the gap between them makes one packet.
	packet := Packet{Data: sent[0].Data, Receiver: sent[0].Peer}
	for _, t := range sent[1:] {
		packet.Data = append(packet.Data, t.Data...)
	}
	return packet, nil
}

// roles says what this rank has to do for the current row.
func (s *Steps) roles() (produces, executes, consumes bool) {
	p := s.Part
	if s.row == p.K {
		return false, false, false
	}
	produces = p.Stream().Owner(s.row) == p.Me
	return produces, !produces && p.TaskAt(0, s.row).Group == p.Me, p.Tensors[plan.Out].Holds(p.Me)
}

func (s *Steps) checkRow(row int) error {
	switch {
	case s.row == s.Part.K:
		return fault.New(fault.State, "all %d rows are retired", s.row).At(row)
	case row != s.row:
		return fault.New(fault.State, "out of turn: row %d is the next to retire", s.row).At(row)
	}
	return nil
}

// Produce reads a row on its owner.
func (s *Steps) Produce(row int, left, right tensor.View) (Packet, error) {
	if err := s.checkRow(row); err != nil {
		return Packet{}, err
	}
	if produces, _, _ := s.roles(); !produces {
		return Packet{}, fault.New(fault.Argument, "only its owner, rank %d, may produce it", s.Part.Stream().Owner(row)).At(row)
	} else if s.produced {
		return Packet{}, fault.New(fault.State, "already produced").At(row)
	}
	s.left, s.right, s.withheld, s.produced = left, right, false, true
	return s.settle()
}

// Consume applies a packet. On an executor that is not the row's owner it returns the product.
func (s *Steps) Consume(packet []byte) (Packet, error) {
	stream := group.Sums
	switch _, executes, consumes := s.roles(); {
	case executes && !s.executed:
		stream, s.executed = group.Inputs, true
	case consumes && !s.consumed:
		s.consumed = true
	default:
		return Packet{}, fault.New(fault.Message, "a duplicate or misdirected packet: none is due here before the next row").At(s.row)
	}
	tickets, size := s.offered[stream], 0
	s.offered[stream] = nil
	for _, t := range tickets {
		size += len(t.Data)
	}
	if len(packet) != size {
		return Packet{}, fault.New(fault.Message, "a damaged packet: it has %d bytes instead of %d", len(packet), size).At(s.row)
	}
	for _, t := range tickets {
		t.Fill(packet[:len(t.Data)])
		packet = packet[len(t.Data):]
	}
	return s.settle()
}

// Retire is the host's word that the row has been consumed and this rank's send is over.
func (s *Steps) Retire(row int) error {
	if err := s.checkRow(row); err != nil {
		return err
	}
	switch produces, executes, consumes := s.roles(); {
	case produces && !s.produced:
		return fault.New(fault.State, "cannot retire before it is produced").At(row)
	case executes && !s.executed || consumes && !s.consumed:
		return fault.New(fault.Message, "missing: cannot retire before its packet is consumed").At(row)
	}
	for _, t := range s.sent {
		t.Transported, t.Receipted = true, true
	}
	s.row, s.sent, s.produced, s.executed, s.consumed = row+1, s.sent[:0], false, false, false
	_, err := s.settle()
	return err
}

// CheckComplete refuses a run with rows left.
func (s *Steps) CheckComplete() error {
	if s.row < s.Part.K || !s.Done() {
		return fault.New(fault.Message, "missing: only %d of %d rows are retired", s.row, s.Part.K).At(s.row)
	}
	return nil
}
