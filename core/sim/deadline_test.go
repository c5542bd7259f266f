package sim_test

import (
	"fmt"
	"testing"
	"time"

	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/core/sim"
)

const timeout = 10 * time.Second

func TestATimeoutNamesThePhaseAndTheLateRank(t *testing.T) {
	onEachRoute(t, func(t *testing.T, _ route, c *call) {
		for late := range emptyRank {
			for phase, stall := range map[string]func(j *job, c *call){
				"admission": func(_ *job, c *call) {
					c.prepare = func(h *host, _ *operation, _ *core.SessionOptions) error { silenceRank(late)(h); return nil }
				},
				"transfer": func(_ *job, c *call) {
					c.onRows = func(h *host, _ *core.Rows) error { silenceRank(late)(h); return nil }
				},
				// Creation and admission take three agreements.
				"completion": func(j *job, _ *call) {
					j.Hold(sim.Posting, between(late, anyRank, func(m *sim.Message) bool {
						return (isNote(vote)(m) || isNote(verdict)(m)) && m.Data[noteHeading-1] == 4
					}))
				},
			} {
				j, c := newJob(routeRanks, 1), c.again()
				// A rank whose own work is done waits in completion, so let the output's owner speak first.
				if j.setTimeout(timeout); late != 0 {
					j.setTimeout(timeout + timeout/20)
					j.hosts[0].options.Timeout = timeout
				}
				stall(j, c)
				must(t, j.runCalls(c))
				// Without rank 0 there is no verdict, so each rank words its own error.
				if late != 0 {
					failed(t, c, fault.Timeout)
				}
				for rank, e := range c.endings {
					if rank == late {
						continue
					}
					if e.err == nil || e.err.Code != fault.Timeout || e.err.Rank != late {
						t.Fatalf("rank %d late in %s: rank %d got %v", late, phase, rank, e.err)
					}
					if contains(t, e.err.Text, fmt.Sprintf("rank %d did not answer", late)); late != 0 || phase == "admission" {
						contains(t, e.err.Text, "in "+phase)
					}
					about(t, "returned", e.at, timeout)
				}
			}
		}
	})
}

func TestATimeoutListsLateRanksOnEveryLevelOfTheTree(t *testing.T) {
	const ranks = treeFanIn + 8
	j, c := newJob(ranks, 1), newCall(operation{Rows: 1, Left: 1, Right: 1, Ranks: ranks}, noise(1))
	j.setTimeout(timeout)
	must(t, j.run(func(h *host) {
		if h.id == 5 || h.id == 67 || h.id == 68 {
			h.Freeze()
		}
		h.contract(c)
	}))
	failed(t, c, fault.Timeout, "ranks 5,67-68 did not answer", "admission")
	about(t, "returned", c.endings[ranks-1].at, timeout)
	if got := fault.Ranges(j.hosts[0].outcome.Pending); got != "5,67-68" {
		t.Errorf("ranks %s are pending", got)
	}
}

func TestCreationIsBoundedToo(t *testing.T) {
	for late := range 2 {
		for _, stall := range []matcher{everything, func(m *sim.Message) bool { return m.Tag == sim.AllgatherTag }} {
			j := newJob(3, 1)
			j.setTimeout(timeout)
			j.Hold(sim.Posting, between(late, anyRank, stall))
			must(t, j.run(justClose))
			err := j.hosts[2].createErr
			if err == nil || err.Code != fault.Timeout || err.Rank != late {
				t.Fatalf("got %v", err)
			}
			contains(t, err.Text, "creation")
		}
	}
}

func TestWithoutATimeoutALateRankIsAwaitedWithOneWarning(t *testing.T) {
	j, c := newJob(routeRanks, 1), routes[0].call()
	must(t, j.run(func(h *host) {
		delayRank(2, 2*time.Hour)(h)
		h.contract(c)
	}))
	succeeded(t, c)
	must(t, j.checkClean())
	if contains(t, j.hosts[0].warned(), "in admission for rank 2"); len(j.hosts[0].warnings) != 1 || len(j.hosts[2].warnings) != 0 {
		t.Errorf("warned %q and %q", j.hosts[0].warnings, j.hosts[2].warnings)
	}
}

func TestSteadyProgressOutlastsTheTimeout(t *testing.T) {
	op := routes[0].op
	op.Ranks = 3
	j, c := newJob(op.Ranks, 1), newCall(op, noise(1))
	j.setTimeout(timeout)
	c.onRows = func(h *host, _ *core.Rows) error {
		delayRank(2, timeout*3/4)(h)
		return nil
	}
	must(t, j.runCalls(c))
	succeeded(t, c)
	about(t, "returned", c.endings[0].at, 3*timeout*3/4)
}

func TestCancellationDoesNotWaitForARankThatNeverCalls(t *testing.T) {
	j, c := newJob(routeRanks, 1), routes[0].call()
	c.poll = func(h *host) error {
		if h.id == 1 && h.Now() > timeout {
			return errHost
		}
		return nil
	}
	must(t, j.run(func(h *host) {
		silenceRank(2)(h)
		h.contract(c)
	}))
	failed(t, c, fault.Abandoned, "rank 2 did not answer", errHost.Error())
	about(t, "returned", c.endings[1].at, timeout)
}
