package sim_test

import (
	"testing"

	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/core/sim"
)

func (c *call) requiredBy(t *testing.T, ranks ...int) (total int) {
	for _, rank := range ranks {
		bytes, err := core.RequiredBytes(c.op, rank, 0)
		must(t, err)
		total += bytes
	}
	return total
}

// Ranks 0, 2 and 3 share a node, and ranks 2 and 3 a cgroup on it. Rank 1's cgroup has the same
// ID, but lies on another node.
func newCrowdedJob(limit func(*sim.Machine)) *job {
	j := newJob(routeRanks, 1)
	for rank, machine := range []sim.Machine{{Node: 5}, {Node: 6, Cgroup: 9}, {Node: 5, Cgroup: 9}, {Node: 5, Cgroup: 9}} {
		if j.hosts[rank].machine = machine; machine.Node == 5 {
			limit(&j.hosts[rank].machine)
		}
	}
	return j
}

func TestRanksThatShareMemoryAreAdmittedTogether(t *testing.T) {
	onEachRoute(t, func(t *testing.T, _ route, c *call) {
		c.prepare = nil
		for scope, ranks := range map[string][]int{"node": {0, 2, 3}, "cgroup": {2, 3}} {
			required := c.requiredBy(t, ranks...)
			runWith := func(available int) *call {
				j, c := newCrowdedJob(func(m *sim.Machine) {
					if scope == "node" {
						m.NodeBytes = available
					} else if m.Cgroup == 9 {
						m.CgroupBytes = available
					}
				}), c.again()
				must(t, j.runCalls(c))
				must(t, j.checkClean())
				return c
			}
			for _, available := range []int{required, 2 * required, 5 * required} {
				admitted, used := runWith(available), 0
				succeeded(t, admitted)
				for _, rank := range ranks {
					used += admitted.endings[rank].report.PeakBytes
				}
				if used > available {
					t.Errorf("the %s has %d bytes, but its ranks took %d", scope, available, used)
				}
			}
			refused := runWith(required - 1)
			failure := failureOf(t, refused, fault.Admission, "its "+scope, "("+fault.Ranges(ranks)+")")
			if failure.RequiredBytes != required || failure.Cap != required-1 || refused.rowsRead() != 0 {
				t.Errorf("%#v after %d rows", failure, refused.rowsRead())
			}
		}
	})
}

func TestMemoryThatIsFreedLaterIsSeen(t *testing.T) {
	refused := routes[0].call()
	j, admitted := newCrowdedJob(func(m *sim.Machine) { m.NodeBytes = 1000 }), refused.again()
	must(t, j.run(func(h *host) {
		h.contract(refused)
		h.machine.NodeBytes = 1 << 30
		h.contract(admitted)
	}))
	failed(t, refused, fault.Admission)
	succeeded(t, admitted)
}

func TestAnUnreadableNodeFailsEveryRank(t *testing.T) {
	j, c := newJob(routeRanks, 1), routes[0].call()
	j.hosts[2].machine.Failure = errHost
	must(t, j.runCalls(c))
	failed(t, c, fault.Unsupported, "rank 2", errHost.Error())
	must(t, j.checkClean())
}

func TestRanksShareTheCPUsThatTheyHaveInCommon(t *testing.T) {
	j, eight := newJob(4, 1), []int{0, 1, 2, 3, 4, 5, 6, 7}
	for rank, machine := range []sim.Machine{{CPUs: eight}, {CPUs: eight}, {CPUs: []int{8, 9, 10}}, {Node: 1, CPUs: eight}} {
		j.hosts[rank].machine = machine
	}
	var threads [4]int
	must(t, j.run(func(h *host) { threads[h.id] = h.context.Info().Threads }))
	if threads != [4]int{4, 4, 3, 8} {
		t.Errorf("got %v", threads)
	}
}

func TestABadOptionOnOneRankFailsCreationOnAll(t *testing.T) {
	j := newJob(3, 1)
	j.hosts[2].options.Threads = -1
	must(t, j.run(justClose))
	for _, h := range j.hosts {
		if err := h.createErr; err == nil || err.Code != fault.Argument || err.Rank != 2 {
			t.Errorf("rank %d got %v", h.id, err)
		}
	}
}
