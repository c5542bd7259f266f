package sim_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/core/record"
	"vqtc/core/tensor"
)

func TestRecordsFindTheSlowRank(t *testing.T) {
	const ranks, slow, rows, left, right = 4, 2, 4096, 3, 5
	c := newCall(operation{Rows: rows, Left: left, Right: right, Ranks: ranks, Summation: tensor.Pairwise, Owners: tensor.Block}, noise(1))
	c.maxRows = 256
	c.onRows = func(h *host, _ *core.Rows) error {
		if h.id == slow {
			h.Sleep(time.Second)
		}
		return nil
	}
	var records [ranks]core.Record
	var reports [ranks][]core.Progress
	must(t, newJob(ranks, 1).run(func(h *host) {
		h.context.OnProgress(func(p core.Progress) { reports[h.id] = append(reports[h.id], p) })
		h.contract(c)
		records[h.id] = h.context.Record()
	}))
	succeeded(t, c)
	for rank, r := range records {
		spent, report := r.Time[record.Waiting], c.endings[rank].report
		if rank == slow {
			spent = r.Time[record.Provider]
		}
		if spent < 3900*time.Millisecond || r.Elapsed() > 4200*time.Millisecond || r.Flops != 8*rows*left*right/ranks ||
			r.SentBytes != report.SentBytes || r.ReceivedBytes != report.ReceivedBytes || r.PeakBytes != report.PeakBytes {
			t.Errorf("rank %d has the record %+v", rank, r)
		}
		if r.All != records[0].All || r.All.Busiest != slow || r.All.Imbalance() < 3.8 || r.All.Flops != 8*rows*left*right {
			t.Errorf("rank %d has the load %+v", rank, r.All)
		}
		ends := slices.IndexFunc(reports[rank], func(p core.Progress) bool { return p.Ended })
		if ends < 4 || ends != len(reports[rank])-1 || reports[rank][ends].Done != r.Flops {
			t.Errorf("rank %d had the reports %+v", rank, reports[rank])
		}
	}
}

// tracedRanks lists the ranks that have an operation in a timeline.
func tracedRanks(t *testing.T, path string) []int {
	text, err := os.ReadFile(path)
	must(t, err)
	var trace struct {
		TraceEvents []struct {
			Cat  string
			Args struct{ Rank int }
		}
	}
	must(t, json.Unmarshal(text, &trace))
	ranks := map[int]bool{}
	for _, e := range trace.TraceEvents {
		if e.Cat == "operations" {
			ranks[e.Args.Rank] = true
		}
	}
	return slices.Sorted(maps.Keys(ranks))
}

// recordingOn sets both variables on some ranks.
func recordingOn(t *testing.T, j *job, ranks ...int) (path string) {
	env := map[string]string{"VQTC_LOG": "summary", "VQTC_TRACE": filepath.Join(t.TempDir(), "trace.json")}
	for _, rank := range ranks {
		j.hosts[rank].options.Getenv = func(name string) string { return env[name] }
	}
	return env["VQTC_TRACE"]
}

func TestRanksWhoseEnvironmentsDiffer(t *testing.T) {
	all := []int{0, 1, 2, 3}
	for seed, want := range []struct {
		asking, traced []int
		writer         int
		title          string
	}{
		{all, all, 0, "summary of 4 ranks"},
		{[]int{0}, all, 0, "summary of 4 ranks"},
		{[]int{0, 3}, all, 0, "summary of 4 ranks"},
		{[]int{2}, []int{2}, 2, "summary of 4 ranks, from these alone: 2"},
	} {
		j := newJob(4, uint64(seed))
		path, calls := recordingOn(t, j, want.asking...), make([]*call, 40) // several pages a rank
		for i := range calls {
			calls[i] = newCall(operation{Rows: 8, Left: 2, Right: 2, Ranks: 4}, noise(1))
		}
		must(t, j.runCalls(calls...))
		must(t, j.checkClean())
		if got := tracedRanks(t, path); !slices.Equal(got, want.traced) {
			t.Errorf("with the variables on %v, the timeline has %v", want.asking, got)
		}
		for _, h := range j.hosts {
			if h.id != want.writer && h.warnings != nil ||
				h.id == want.writer && (len(h.warnings) != 3 || h.warnings[0] != want.title || strings.Fields(h.warnings[2])[0] != "40") {
				t.Errorf("with the variables on %v, rank %d wrote %q", want.asking, h.id, h.warnings)
			}
		}
	}
}

func TestTheTimelineOutlivesAStoppedRank(t *testing.T) {
	j, c := newJob(3, 1), newCall(operation{Rows: 8, Left: 2, Right: 2, Ranks: 3}, noise(1))
	j.setTimeout(time.Second)
	path := recordingOn(t, j, 0, 1, 2)
	c.onRows = func(h *host, _ *core.Rows) error {
		if h.id == 1 {
			h.Freeze()
		}
		return nil
	}
	must(t, j.runCalls(c))
	failed(t, c, fault.Timeout)
	if got := tracedRanks(t, path); !slices.Contains(got, 0) || !slices.Contains(got, 2) {
		t.Errorf("the timeline has ranks %v", got)
	}
	lines := j.hosts[0].warnings
	if contains(t, strings.Join(lines, "\n"), "from these alone: 0,2"); strings.Fields(lines[len(lines)-1])[1] != "1" {
		t.Errorf("no call counts as failed in %q", lines)
	}
}

func TestABadVariableOnOneRankFailsCreationOnAll(t *testing.T) {
	for name, value := range map[string]string{"VQTC_LOG": "verbose", "VQTC_TRACE": filepath.Join(t.TempDir(), "absent", "trace.json")} {
		j := newJob(3, 1)
		j.hosts[1].options.Getenv = func(asked string) string { return map[string]string{name: value}[asked] }
		must(t, j.runCalls())
		for _, h := range j.hosts {
			contains(t, h.createErr.Error(), "rank 1: ", name, value, "unset it")
		}
	}
}
