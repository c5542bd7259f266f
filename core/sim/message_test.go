package sim_test

import (
	"slices"
	"testing"
	"time"

	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/core/sim"
	"vqtc/core/tensor"
)

// fromRankOne matches the messages of the route's stream from rank 1 to its first receiver.
func (r route) fromRankOne() matcher {
	receiver := anyRank
	return func(m *sim.Message) bool {
		if m.From == 1 && m.Tag == r.tag && receiver == anyRank {
			receiver = m.To
		}
		return m.From == 1 && m.Tag == r.tag && m.To == receiver
	}
}

// capture returns what rank 1 sends on the route's stream in the last of those calls. The ones
// before it must send nothing.
func (r route) capture(t *testing.T, calls ...*call) (sent [][]byte) {
	j, matches := newJob(routeRanks, 1), r.fromRankOne()
	j.Tamper = func(m *sim.Message) [][]byte {
		if matches(m) {
			sent = append(sent, m.Data)
		}
		return [][]byte{m.Data}
	}
	must(t, j.runCalls(calls...))
	succeeded(t, calls[len(calls)-1])
	return sent
}

// prelude is a call whose only row lies on the output's owner.
func prelude() *call {
	return newCall(operation{Rows: 1, Left: 2, Right: 3, Ranks: routeRanks}, noise(3))
}

// expectRefusal tampers with rank 1's first message of the call after a prelude, whose result must
// survive that.
func (r route) expectRefusal(t *testing.T, tamper sim.Tamper, phrases ...string) {
	t.Helper()
	var published *core.Result
	j, earlier, c := newJob(routeRanks, 1), prelude(), r.call()
	later := c.again()
	earlier.onResult = func(result *core.Result) { published = result }
	j.Tamper = sim.Once(r.fromRankOne(), tamper)
	must(t, j.runCalls(earlier, c, later))
	failed(t, c, fault.Message, phrases...)
	succeeded(t, later)
	if !slices.Equal(lanesOf(published), earlier.want) {
		t.Error("the earlier result has changed")
	}
	j.leaked -= 8 * len(earlier.want)
	published.Release()
	must(t, j.checkClean())
}

func TestADuplicateIsRefused(t *testing.T) {
	onEachRoute(t, func(t *testing.T, r route, _ *call) { r.expectRefusal(t, sim.Duplicate, "from rank 1") })
	routes[0].expectRefusal(t, sim.Duplicate, "row 4: duplicate message: its row is 1")
	routes[4].expectRefusal(t, sim.Duplicate, "duplicate message")
}

func TestALaterMessageCannotStandInForAMissingOne(t *testing.T) {
	onEachRoute(t, func(t *testing.T, r route, c *call) {
		sent, next := r.capture(t, prelude(), c), r.window()
		for len(sent[next]) != len(sent[0]) {
			next += r.window()
		}
		r.expectRefusal(t, sim.Replace(sent[next]), "missing message")
	})
}

func TestALostMessageNeverPublishes(t *testing.T) {
	onEachRoute(t, func(t *testing.T, r route, c *call) {
		j := newJob(routeRanks, 1)
		j.setTimeout(time.Second)
		last := len(r.capture(t, c.again())) - 1
		j.Tamper = sim.Once(nth(last, r.fromRankOne()), sim.Lose)
		must(t, j.runCalls(c))
		failed(t, c, fault.Timeout)
	})
}

func TestStaleEpochsAndRevisionsAreRefused(t *testing.T) {
	onEachRoute(t, func(t *testing.T, r route, _ *call) {
		for phrase, age := range map[string]func(*tensor.Identity){
			"stale epoch: its value epoch is 6, not 7":     func(id *tensor.Identity) { id.ValueEpoch-- },
			"stale epoch: its placement epoch is 1, not 2": func(id *tensor.Identity) { id.PlacementEpoch-- },
			"its operation token":                          func(id *tensor.Identity) { id.Operation.Revision++ },
		} {
			old := r.call()
			age(old.op.Identity)
			r.expectRefusal(t, sim.Replace(r.capture(t, prelude(), old)[0]), phrase)
		}
		// Other revisions at the same extents: v1 spells them out, and a bulk frame names its admission.
		for _, revise := range []func(*tensor.Descriptor){
			func(d *tensor.Descriptor) { d.Source.Revision++ },
			func(d *tensor.Descriptor) { d.Domains[0].Token.Revision, d.Domains[1].Token.Revision = 2, 2 },
		} {
			old := r.call()
			for _, d := range old.op.Identity.Descriptors() {
				revise(d)
			}
			r.expectRefusal(t, sim.Replace(r.capture(t, old)[0]), "stale")
		}
	})
}

func TestDamageIsRefused(t *testing.T) {
	onEachRoute(t, func(t *testing.T, r route, c *call) {
		size := len(r.capture(t, c)[0])
		for _, damage := range []sim.Tamper{
			sim.Corrupt(0), sim.Corrupt(8*size - 1), sim.Corrupt(8*size - 64),
			sim.Truncate(0), sim.Truncate(size - 8), sim.Extend(1), sim.Extend(1 << 20),
		} {
			r.expectRefusal(t, damage, "damaged message")
		}
	})
}
