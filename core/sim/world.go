// Package sim runs the ranks of a job in one process, over a simulated group.Transport with a
// virtual clock. One rank runs at a time and every choice comes from a seed, so a run replays
// exactly. Tests hold events at gates and damage messages; the transport reports each breach of
// its contract.
package sim

import (
	"cmp"
	"container/heap"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"
	"math/rand/v2"
	"time"

	"vqtc/core/fault"
)

// Ways in which a run can fail.
var (
	ErrDeadlock = errors.New("deadlock")
	ErrContract = errors.New("breach of the transport contract")
)

// horizon is how long a world may go without any traffic. It is past the longest shutdown grace.
const horizon = 3 * time.Hour

// World is one simulated job. Set its fields and gates before Run, or from within it.
type World struct {
	// Tamper, if set, gives what arrives in place of each message.
	Tamper Tamper
	// Log, if set, gets one line for each event.
	Log io.Writer

	ranks       []*Rank
	channels    map[route]*channel
	collectives []*collective
	gates       []*Gate
	random      *rand.Rand
	agenda      agenda
	scheduled   int
	now         time.Duration
	lastTraffic time.Duration
	trace       uint64
	breach      error
	ended       bool
}

// New returns a world of that many ranks. The seed chooses all delays, and so the order of events.
func New(ranks int, seed uint64) *World {
	w := &World{random: rand.New(rand.NewPCG(seed, 0)), channels: map[route]*channel{}}
	for id := range ranks {
		// Ranks differ in speed by up to 64 times, so that some are always well behind.
		w.ranks = append(w.ranks, &Rank{world: w, id: id, pace: time.Microsecond << w.random.IntN(7)})
	}
	return w
}

// Rank returns one rank's transport.
func (w *World) Rank(id int) *Rank { return w.ranks[id] }

// Now is the virtual time.
func (w *World) Now() time.Duration { return w.now }

// Trace is a digest of every event so far, with its time and its bytes.
func (w *World) Trace() uint64 { return w.trace }

// After calls action, outside all ranks, once that much virtual time has passed.
func (w *World) After(delay time.Duration, action func()) {
	w.scheduled++
	heap.Push(&w.agenda, &appointment{w.now + delay, w.scheduled, action})
}

// Run calls main on every rank, until each has returned or is held at a gate for good. It reports
// a deadlock or the first breach of the contract.
//
// A rank that is still inside main at the end is unwound: its transport fails from then on.
func (w *World) Run(main func(*Rank)) error {
	for _, r := range w.ranks {
		var stop func()
		r.resume, stop = iter.Pull(func(yield func(struct{}) bool) {
			r.yield = yield
			main(r)
			r.returned = !w.ended
		})
		defer stop()
		r.wakeAfter(w.delay(r.pace))
	}
	defer func() { w.ended = true }()
	for len(w.agenda) > 0 && w.breach == nil {
		next := heap.Pop(&w.agenda).(*appointment)
		w.now = next.due
		next.action()
		if waiting := w.stuck(); waiting != nil {
			w.inspectOpen()
			return cmp.Or(w.breach, fmt.Errorf("%w: ranks %s have waited since %v", ErrDeadlock, fault.Ranges(waiting), w.lastTraffic))
		}
	}
	w.inspectOpen()
	return w.breach
}

// inspectOpen checks the buffers of requests that never finished, which the transport owns for ever.
func (w *World) inspectOpen() {
	for _, r := range w.ranks {
		for _, q := range r.open {
			q.inspect()
		}
	}
}

func (w *World) stuck() (waiting []int) {
	if w.now-w.lastTraffic < horizon {
		return nil
	}
	for _, r := range w.ranks {
		if r.idle {
			waiting = append(waiting, r.id)
		}
	}
	return waiting
}

// delay is usually below typical, and now and then up to 64 times that.
func (w *World) delay(typical time.Duration) time.Duration {
	if w.random.IntN(16) == 0 {
		typical *= 64
	}
	return 1 + time.Duration(w.random.Int64N(int64(typical)))
}

func (w *World) record(stage Stage, m *Message) {
	w.lastTraffic = w.now
	for _, word := range [...]int{int(w.now), int(stage), m.From, m.To, m.Tag, int(crc32.ChecksumIEEE(m.Data))} {
		w.trace = (w.trace ^ uint64(word)) * 0x100000001b3
	}
	if w.Log != nil {
		_, _ = fmt.Fprintf(w.Log, "%14v %-18v %v\n", w.now, stage, m)
	}
}

type appointment struct {
	due    time.Duration
	order  int
	action func()
}

// agenda is a heap with the earliest appointment on top.
type agenda []*appointment

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(x any)   { *a = append(*a, x.(*appointment)) }

func (a agenda) Less(i, j int) bool {
	return a[i].due < a[j].due || a[i].due == a[j].due && a[i].order < a[j].order
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
