package record

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// fixture is a recorder on a clock that only the test moves.
type fixture struct {
	*Recorder
	*Journal
	time  time.Duration
	lines []string
}

func newFixture(t *testing.T, env map[string]string) *fixture {
	f := &fixture{}
	f.Recorder = New(func() time.Duration { return f.time })
	var err error
	if f.Journal, err = NewJournal(func(name string) string { return env[name] }, func(lines string) { f.lines = append(f.lines, strings.Split(lines, "\n")...) }); err != nil {
		t.Fatal(err)
	}
	f.Follow(f.Recorder, Seat{Ranks: 1}, f.Own)
	return f
}

func (f *fixture) spend(phase Phase, d time.Duration) {
	defer f.Enter(f.Enter(phase))
	f.time += d
}

func (f *fixture) operation(name string, provider, arithmetic time.Duration) {
	f.Begin(name)
	f.Step(1000)
	f.spend(Provider, provider)
	f.spend(Arithmetic, arithmetic)
	f.End()
}

func readTrace(t *testing.T, path string) (byCategory map[string][]event) {
	text, err := os.ReadFile(path)
	var trace struct{ TraceEvents []event }
	if err == nil {
		err = json.Unmarshal(text, &trace)
	}
	if err != nil {
		t.Fatal(err)
	}
	byCategory = map[string][]event{}
	for _, e := range trace.TraceEvents {
		byCategory[e.Category] = append(byCategory[e.Category], e)
	}
	return byCategory
}

func TestNestedOperationsMakeOneRecord(t *testing.T) {
	f := newFixture(t, nil)
	f.Begin("chain")
	f.time += 1
	f.operation("first", 2, 3)
	f.operation("second", 20, 30)
	f.End()
	f.spend(Waiting, 1000) // between operations
	if want := [Phases]time.Duration{Other: 1, Provider: 22, Arithmetic: 33}; f.Operation != "chain" || f.Time != want || f.Flops != 2000 {
		t.Errorf("the record is %+v", f.Record)
	}
}

func TestSamplesFindThePackingWithinArithmetic(t *testing.T) {
	f := newFixture(t, nil)
	f.Begin("product")
	f.Enter(Arithmetic)
	for i := range 10000 {
		bytes := 1000 << (i % 7)
		f.StartPacking(bytes)
		f.time += time.Duration(bytes / 10)
		f.StopPacking()
		f.time += time.Duration(3 * bytes / 10)
	}
	f.End()
	if share := float64(f.Time[Packing]) / float64(f.Elapsed()); math.Abs(share-0.25) > 0.001 || f.Elapsed() != f.time {
		t.Errorf("packing has a share of %v, in %v of %v", share, f.Elapsed(), f.time)
	}
}

func TestProgressNeverGoesBack(t *testing.T) {
	f := newFixture(t, nil)
	var reports []Progress
	f.OnProgress = func(p Progress) { reports = append(reports, p) }
	f.Begin("chain")
	f.Expect(300)
	for range 3 {
		f.Step(100)
		for range 4 {
			f.Advance(30) // more than there is
			f.spend(Arithmetic, 50*time.Millisecond)
		}
	}
	f.End()
	want := []float64{60, 100, 160, 200, 260, 300, 300}
	if len(reports) != len(want) {
		t.Fatalf("the reports are %+v", reports)
	}
	for i, p := range reports {
		if p.Done != want[i] || p.Total != 300 || p.Ended != (i == len(want)-1) {
			t.Errorf("report %d is %+v", i, p)
		}
	}
}

func TestALongRunStaysBoundedAndKeepsItsTotals(t *testing.T) {
	const calls = 100000
	path := filepath.Join(t.TempDir(), "trace.json")
	f := newFixture(t, map[string]string{"VQTC_TRACE": path, "VQTC_LOG": " Summary"})
	for i := range calls {
		f.operation(fmt.Sprint(i%1000), 30*time.Microsecond, 70*time.Microsecond)
		f.time += time.Microsecond
	}
	f.operation("long", 0, time.Minute)
	if most := max(cap(f.operations.spans), cap(f.phases.spans)); most > 2*mostSpans {
		t.Errorf("a track has room for %d spans", most)
	}
	f.Close()
	if len(f.lines) != 2+mostNames+1 || !strings.HasSuffix(f.lines[2], "(others)") {
		t.Errorf("the summary has %d lines: %q", len(f.lines), f.lines[:3])
	}
	trace := readTrace(t, path)
	for _, category := range []string{"operations", "phases"} {
		end, provider := 0.0, 0.0
		for _, e := range trace[category] {
			if e.Start < end-1e-6 {
				t.Fatalf("%+v starts before %v", e, end)
			}
			spent, _ := e.Args["provider_us"].(float64)
			end, provider = e.Start+e.Duration, provider+spent
		}
		if count := len(trace[category]); provider != 30*calls || count < mostSpans/8 || count > mostSpans {
			t.Errorf("%d %s have %v us in the provider", count, category, provider)
		}
	}
	if last := trace["operations"][len(trace["operations"])-1]; last.Name != "long" || last.Duration != 60e6 {
		t.Errorf("the last operation is %+v", last)
	}
}

func TestUsersTextStaysText(t *testing.T) {
	const name = "\"}]},\n\t\\\x1b[2J%s é"
	path := filepath.Join(t.TempDir(), "trace.json")
	f := newFixture(t, map[string]string{"VQTC_TRACE": path, "VQTC_LOG": "summary"})
	f.operation(name, 1, 1)
	f.operation(strings.Repeat("\x00é", 5000), 1, 1)
	for page := range f.Pages {
		if len(page) > 7<<10 {
			t.Errorf("a page has %d bytes", len(page))
		}
	}
	f.Close()
	if got := readTrace(t, path)["operations"]; len(got) != 2 || got[0].Name != name {
		t.Errorf("the timeline has %+v", got)
	}
	if table := strings.Join(f.lines, ""); len(f.lines) != 4 || strings.ContainsAny(table, "\x1b\x00\t") {
		t.Errorf("the summary is %q", f.lines)
	}
}

func TestARunReplacesTheFileAndItsContextsShareIt(t *testing.T) {
	env := map[string]string{"VQTC_TRACE": filepath.Join(t.TempDir(), "trace.json")}
	if err := os.WriteFile(env["VQTC_TRACE"], []byte(strings.Repeat("an earlier run", 1000)), 0o600); err != nil {
		t.Fatal(err)
	}
	first, second := newFixture(t, env), newFixture(t, env)
	for i, f := range []*fixture{first, second, nil} {
		if f == nil {
			f = newFixture(t, env)
		}
		f.operation("any", 1, 1)
		if f.Close(); len(readTrace(t, env["VQTC_TRACE"])["operations"]) != i+1 {
			t.Fatalf("context %d did not add its operation", i)
		}
	}
	if got := readTrace(t, env["VQTC_TRACE"])["operations"]; got[0].Thread == got[1].Thread || got[0].Thread != got[2].Thread {
		t.Errorf("only contexts that are open together need two tracks: %+v", got)
	}
}
