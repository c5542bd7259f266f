package sim

import "fmt"

// Message is one send, or one rank's part in a collective.
type Message struct {
	From, To, Tag int
	Data          []byte
}

// A rank's part in a collective is a message to itself with one of these tags.
const (
	BarrierTag   = -1
	AllgatherTag = -2
)

func (m *Message) String() string {
	return fmt.Sprintf("%d->%d tag %d, %d bytes %x", m.From, m.To, m.Tag, len(m.Data), m.Data[:min(len(m.Data), 40)])
}

// Stage is a point in a message's life at which it can be held.
type Stage int

// A plain send may complete before its delivery or after it. The other stages come in this order.
const (
	Posting           Stage = iota // the sending rank itself stops, just before its call
	Delivery                       // later messages on the same route queue behind a held one
	SendCompletion                 // the sender has not yet been told
	ReceiveCompletion              // nor has the receiver
)

func (s Stage) String() string {
	return [...]string{"posting", "delivery", "send completion", "receive completion"}[s]
}

// Gate holds events until it is released.
type Gate struct {
	world    *World
	stage    Stage
	matches  func(*Message) bool
	held     []func()
	released bool
}

// Hold returns a gate that stops every matching message at that stage.
func (w *World) Hold(stage Stage, matches func(*Message) bool) *Gate {
	gate := &Gate{world: w, stage: stage, matches: matches}
	w.gates = append(w.gates, gate)
	return gate
}

// Held is the number of events that the gate has stopped.
func (g *Gate) Held() int { return len(g.held) }

// Release lets the held events go on, and all later ones.
func (g *Gate) Release() {
	if !g.released {
		g.released = true
		for _, proceed := range g.held {
			g.world.After(0, proceed)
		}
	}
}

// gateFor returns the gate that stops m at that stage, if any does.
func (w *World) gateFor(stage Stage, m *Message) *Gate {
	for _, gate := range w.gates {
		if !gate.released && gate.stage == stage && gate.matches(m) {
			return gate
		}
	}
	return nil
}

// pass takes m through a stage, after a delay and any gate.
func (w *World) pass(stage Stage, m *Message, then func()) {
	proceed := func() {
		w.record(stage, m)
		then()
	}
	w.After(w.delay(latency), func() {
		if gate := w.gateFor(stage, m); gate != nil {
			gate.held = append(gate.held, proceed)
		} else {
			proceed()
		}
	})
}
