package sim

import (
	"slices"
	"time"

	"vqtc/core/group"
)

// latency is the usual time that a message takes for one stage.
const latency = 10 * time.Microsecond

type route struct{ from, to, tag int }

// channel matches the messages of one route to its receives, both in the order of posting.
type channel struct {
	messages []*flight
	receives []*request
	// credit is how many more messages the sender could know to have a receive.
	credit int
	// lapsed is set by a withdrawal, of which a sender may not have heard yet.
	lapsed bool
}

type flight struct {
	Message
	delivered bool
	onMatch   func()
}

func (w *World) channel(key route) *channel {
	c := w.channels[key]
	if c == nil {
		c = new(channel)
		w.channels[key] = c
	}
	return c
}

// Unreceived lists the messages that no receive has taken.
func (w *World) Unreceived() (messages []*Message) {
	for _, c := range w.channels {
		for _, f := range c.messages {
			messages = append(messages, &f.Message)
		}
	}
	return messages
}

// Send mostly completes on its own. Like MPI's, it may also wait for a matching receive.
func (r *Rank) Send(name group.Request, peer, tag int, data []byte) error {
	return r.send(name, peer, tag, data, r.world.random.IntN(4) == 0)
}

// SendMatched completes only once a receive has taken the message.
func (r *Rank) SendMatched(name group.Request, peer, tag int, data []byte) error {
	return r.send(name, peer, tag, data, true)
}

func (r *Rank) send(name group.Request, peer, tag int, data []byte, awaitMatch bool) error {
	w, q := r.world, &request{name: name, peer: peer, tag: tag, source: data}
	m, err := r.launch(q)
	if err != nil {
		return err
	}
	c := r.channel(q, route{r.id, peer, tag})
	if c.credit--; tag != 0 && c.credit < 0 {
		r.breach("%v came before its receive was posted", q)
	}
	arrivals := [][]byte{m.Data}
	if w.Tamper != nil {
		arrivals = w.Tamper(m)
	}
	complete := func() { w.pass(SendCompletion, m, q.finish) }
	if awaitMatch = awaitMatch && len(arrivals) > 0; !awaitMatch {
		complete()
	}
	for i, data := range arrivals {
		w.dispatch(c, Message{r.id, peer, tag, data}, func() {
			if !q.reported {
				q.inspect()
			}
			if awaitMatch && i == 0 {
				complete()
			}
		})
	}
	return nil
}

// launch posts a request that sends something, once any gate lets the rank go on.
func (r *Rank) launch(q *request) (*Message, error) {
	m := &Message{r.id, q.peer, q.tag, q.source}
	if gate := r.world.gateFor(Posting, m); gate != nil {
		gate.held = append(gate.held, func() { r.resume() })
		r.Freeze()
	}
	if err := r.post(q); err != nil {
		return nil, err
	}
	m.Data = q.snapshot
	r.world.record(Posting, m)
	return m, nil
}

func (r *Rank) channel(q *request, key route) *channel {
	if q.peer < 0 || q.peer >= r.Size() || q.tag < 0 || q.tag >= group.Tags {
		r.breach("%v is out of range", q)
	}
	return r.world.channel(key)
}

// Inject puts a message on its route that no rank has sent.
func (w *World) Inject(m Message) { w.dispatch(w.channel(route{m.From, m.To, m.Tag}), m, func() {}) }

func (w *World) dispatch(c *channel, m Message, onMatch func()) {
	f := &flight{Message: m, onMatch: onMatch}
	c.messages = append(c.messages, f)
	w.pass(Delivery, &f.Message, func() {
		f.delivered = true
		w.match(c)
	})
}

func (w *World) match(c *channel) {
	for len(c.messages) > 0 && c.messages[0].delivered && len(c.receives) > 0 {
		f, q := c.messages[0], c.receives[0]
		c.messages, c.receives = c.messages[1:], c.receives[1:]
		q.arrived = f.Data
		f.onMatch()
		w.pass(ReceiveCompletion, &f.Message, q.finish)
	}
}

// Receive offers a buffer for the next message on a route.
func (r *Rank) Receive(name group.Request, peer, tag int, into []byte) error {
	q := &request{name: name, peer: peer, tag: tag, target: into, receiving: true}
	if err := r.post(q); err != nil {
		return err
	}
	c := r.channel(q, route{peer, r.id, tag})
	if c.lapsed {
		c.credit, c.lapsed = len(c.receives), false
	}
	c.credit++
	c.receives = append(c.receives, q)
	r.world.match(c)
	return nil
}

// Cancel withdraws a receive, unless a message has matched it already.
func (r *Rank) Cancel(name group.Request) error {
	if err := r.step(); err != nil {
		return err
	}
	at := slices.IndexFunc(r.open, func(q *request) bool { return q.name == name && q.receiving })
	if at < 0 {
		r.breach("request %d, which it cancels, is not an open receive", name)
		return nil
	}
	q := r.open[at]
	c := r.world.channel(route{q.peer, r.id, q.tag})
	if at := slices.Index(c.receives, q); at >= 0 {
		c.receives, c.lapsed, q.withdrawn = slices.Delete(c.receives, at, at+1), true, true
		r.world.After(r.world.delay(latency), q.finish)
	}
	return nil
}

// collective is the parts, by rank, that have been posted for one barrier or allgather.
type collective struct {
	parts  []*request
	posted int
}

// Barrier completes once every rank has posted its own.
func (r *Rank) Barrier(name group.Request) error {
	return r.join(&request{name: name, peer: r.id, tag: BarrierTag})
}

// Allgather fills all with every rank's mine.
func (r *Rank) Allgather(name group.Request, mine, all []byte) error {
	return r.join(&request{name: name, peer: r.id, tag: AllgatherTag, source: mine, target: all})
}

func (r *Rank) join(q *request) error {
	if _, err := r.launch(q); err != nil {
		return err
	}
	w := r.world
	if r.collectives == len(w.collectives) {
		w.collectives = append(w.collectives, &collective{parts: make([]*request, r.Size())})
	}
	c := w.collectives[r.collectives]
	r.collectives++
	c.parts[r.id] = q
	if c.posted++; c.posted < r.Size() {
		return nil
	}
	var all []byte
	for _, part := range c.parts {
		if part.tag != q.tag || len(part.target) != r.Size()*len(q.source) {
			r.breach("its collective does not match that of rank %d", part.peer)
		}
		all = append(all, part.snapshot...)
	}
	for id, part := range c.parts {
		part.arrived = all
		w.pass(ReceiveCompletion, &Message{id, id, q.tag, part.snapshot}, part.finish)
	}
	return nil
}
