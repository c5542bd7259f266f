package sim_test

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"
	"time"

	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/core/registry"
	"vqtc/core/sim"
)

// pause is long enough for all that can happen to happen, and too short for a warning.
const pause = 10 * time.Second

// withRegistries gives each rank a registry of its own, and returns them.
func (c *call) withRegistries() []*registry.Registry {
	registries := make([]*registry.Registry, c.op.Ranks)
	for rank := range registries {
		registries[rank] = registry.New()
	}
	c.prepare = func(h *host, op *operation, options *core.SessionOptions) error {
		options.Registry = registries[h.id]
		return leastCap(h, op, options)
	}
	return registries
}

// runPaused checks, at the end of a pause, that the call is still open with all that it holds, and
// that after the release it succeeds and lets go. Meanwhile the transport watches every buffer.
func runPaused(t *testing.T, j *job, c *call, release func()) {
	t.Helper()
	registries, left := c.withRegistries(), c.op.Identity.Left.Tensor
	j.After(pause, func() {
		for _, h := range j.hosts {
			if err := registries[h.id].BeginWrite(left); err == nil || !strings.Contains(err.Error(), "read lease") {
				t.Errorf("rank %d: the fence gave %v", h.id, err)
			}
			if c.endings[h.id].returned || h.context.Info().HeldBytes == 0 {
				t.Errorf("rank %d has let go early", h.id)
			}
		}
		release()
	})
	j.runAndRecover(t, c)
	succeeded(t, c)
	for _, r := range registries {
		must(t, r.BeginWrite(left))
	}
}

// count returns the number of matching messages that have been posted so far.
func (j *job) count(matches matcher) *int {
	posted := new(int)
	j.Hold(sim.Posting, func(m *sim.Message) bool {
		if matches(m) {
			*posted++
		}
		return false
	})
	return posted
}

// window is how many messages one slot holds. The least caps leave one slot.
func (r route) window() int {
	if r.tag == rowsTag {
		return 2
	}
	return 1
}

func TestASlotWaitsForEachOfItsCompletions(t *testing.T) {
	onEachRoute(t, func(t *testing.T, r route, c *call) {
		// Holding the receive's completion holds the consumer, although the send is over.
		for _, stage := range []sim.Stage{sim.SendCompletion, sim.Delivery, sim.ReceiveCompletion} {
			j := newJob(routeRanks, 1)
			posted, gate := j.count(r.fromRankOne()), j.Hold(stage, r.fromRankOne())
			runPaused(t, j, c.again(), func() {
				if gate.Held() == 0 || *posted != r.window() {
					t.Errorf("%v: %d messages were posted and %d held", stage, *posted, gate.Held())
				}
				gate.Release()
			})
		}
	})
}

func TestASlotWaitsForItsReceipt(t *testing.T) {
	onEachRoute(t, func(t *testing.T, r route, c *call) {
		j, matches, rowsAtFirstSend := newJob(routeRanks, 1), r.fromRankOne(), 0
		posted := j.count(func(m *sim.Message) bool {
			if rowsAtFirstSend == 0 && matches(m) {
				rowsAtFirstSend = len(c.endings[1].rows)
			}
			return matches(m)
		})
		// A receipt travels as a credit. The sends complete, but nothing tells rank 1 of the consumer.
		gate := j.Hold(sim.Delivery, between(anyRank, 1, func(m *sim.Message) bool {
			return isNote(credit)(m) && consumedIn(m, r.tag) > 0
		}))
		runPaused(t, j, c, func() {
			// Partial sums leave from a slot of their own, so only a row's slot holds up the provider.
			if rows := len(c.endings[1].rows); gate.Held() == 0 || *posted > r.window() || r.name != "tree" && rows != rowsAtFirstSend {
				t.Errorf("without a receipt rank 1 sent %d messages and went from %d rows to %d", *posted, rowsAtFirstSend, rows)
			}
			gate.Release()
		})
	})
}

// consumedIn reads from a credit how many messages with that tag its sender has consumed.
func consumedIn(m *sim.Message, tag int) uint64 {
	return binary.BigEndian.Uint64(m.Data[noteHeading+16*(tag-1)+8:])
}

func TestNothingIsSentBeforeItsProducerReturns(t *testing.T) {
	onEachRoute(t, func(t *testing.T, _ route, c *call) {
		j := newJob(routeRanks, 1)
		posted := j.count(between(1, anyRank, isData))
		c.onRows = func(h *host, _ *core.Rows) error {
			if h.id == 1 && h.Now() < pause {
				h.Sleep(pause)
			}
			return nil
		}
		runPaused(t, j, c, func() {
			if *posted != 0 {
				t.Errorf("%d messages left first", *posted)
			}
		})
	})
}

func TestCancellationKeepsBuffersUntilTheirRequestsEnd(t *testing.T) {
	onEachRoute(t, func(t *testing.T, r route, c *call) {
		for _, stage := range []sim.Stage{sim.SendCompletion, sim.Delivery, sim.ReceiveCompletion} {
			j, c := newJob(routeRanks, 1), c.again()
			registries, gate := c.withRegistries(), j.Hold(stage, r.fromRankOne())
			c.poll = func(h *host) error {
				if h.id == emptyRank && h.Now() > time.Second {
					return errHost
				}
				return nil
			}
			j.After(pause, gate.Release)
			j.runAndRecover(t, c)
			failed(t, c, fault.Cancelled, "rank 3")
			if !slices.ContainsFunc(c.endings, func(e ending) bool { return e.at >= pause }) {
				t.Errorf("%v: every rank returned with a request in flight", stage)
			}
			for _, r := range registries {
				must(t, r.BeginWrite(c.op.Identity.Left.Tensor))
			}
		}
	})
}

func TestTheFenceOnOneRankRefusesTheCallOnAll(t *testing.T) {
	onEachRoute(t, func(t *testing.T, _ route, c *call) {
		id, writer := c.op.Identity, c.withRegistries()[2]
		must(t, writer.Add(id.Right, 7, 2))
		must(t, writer.BeginWrite(id.Right.Tensor))
		newJob(routeRanks, 1).runAndRecover(t, c)
		failed(t, c, fault.Conflict, "rank 2", "write lease")

		must(t, writer.EndWrite(id.Right.Tensor, 8, 2))
		stale := c.again()
		newJob(routeRanks, 1).runAndRecover(t, stale)
		if failed(t, stale, fault.Conflict, "rank 2", "stale epoch"); c.rowsRead()+stale.rowsRead() != 0 {
			t.Error("a provider was called")
		}
	})
}

func TestAFatalTransportErrorKeepsBuffersAlive(t *testing.T) {
	onEachRoute(t, func(t *testing.T, r route, c *call) {
		j, next := newJob(routeRanks, 1), c.again()
		j.setTimeout(time.Minute)
		j.Hold(sim.SendCompletion, r.fromRankOne())
		j.After(pause, j.Rank(1).Fail)
		must(t, j.runCalls(c, next))
		failure, err := c.agreed(subtree(1))
		must(t, err)
		own, outcome := c.endings[1], j.hosts[1].outcome
		if failure == nil || failure.Code != fault.Timeout || failure.Rank != 1 {
			t.Errorf("the others got %#v", failure)
		}
		if own.err.Code != fault.Transport || own.held == 0 || j.leaked == 0 || *next.endings[1].err != *own.err {
			t.Errorf("rank 1 got %v and holds %d bytes", own.err, own.held)
		}
		if outcome.Clean || outcome.TransportError == nil || outcome.AbortCode != 70 {
			t.Errorf("rank 1 closed with %+v", outcome)
		}
	})
}
