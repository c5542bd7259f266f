package sim_test

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"runtime/debug"
	"slices"
	"testing"

	"vqtc/core/fault"
	"vqtc/core/sim"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of TestSeeds")
	seedCount = flag.Uint64("seeds", usualSeeds, "how many seeds TestSeeds runs")
	logEvents = flag.Bool("events", false, "print every event of each seed's troubled run")
)

// usualSeeds are enough to reach every route and trouble.
const usualSeeds = 1200

// After a fatal error vqtc leaks buffers on purpose, so a long run is split among processes.
const seedsPerProcess = 5000

// TestSeeds runs each seed's scenario once in peace and once with a trouble.
func TestSeeds(t *testing.T) {
	count := *seedCount
	if testing.Short() {
		count = min(count, 100)
	}
	if count > seedsPerProcess {
		runInBatches(t, *firstSeed, count)
		return
	}
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // the live heap is tiny, so collections would be constant
	seen := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		if err := newScenario(seed).run(seen); err != nil {
			t.Fatalf("seed %d: %vreplay: go test ./core/sim -run TestSeeds -seed %d -seeds 1 -events", seed, err, seed)
		}
	}
	for _, what := range slices.Sorted(maps.Keys(seen)) {
		t.Logf("%6d %s", seen[what], what)
	}
	if count >= usualSeeds {
		checkReach(t, seen)
	}
}

func runInBatches(t *testing.T, first, count uint64) {
	for done := uint64(0); done < count; done += seedsPerProcess {
		t.Run(fmt.Sprint("from ", first+done), func(t *testing.T) {
			t.Parallel()
			batch := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestSeeds$",
				fmt.Sprint("-seed=", first+done), fmt.Sprint("-seeds=", min(seedsPerProcess, count-done)))
			batch.Env = append(os.Environ(), "GOMAXPROCS=1")
			if output, err := batch.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, output)
			}
		})
	}
}

// checkReach keeps the scenarios from drifting away from what they are meant to exercise.
func checkReach(t *testing.T, seen map[string]int) {
	wanted := []string{
		"route: one wire v# packet per row", "route: rows to the output's owner", "route: rows to the owners of # output blocks (a/# x b/#)",
		"route: partials up the tree from # ranks", "route: partials up the tree from # groups of # output blocks (a/#)",
		"a deep agreement tree", "einsum: one triangle", "einsum: in stages", "einsum: on a grid", "einsum: overlapping",
		"einsum: partials up the tree", "einsum: a chain", "einsum: a stream", "einsum: a single pass", "einsum: a streamed output",
		"einsum: an intermediate in slabs", "einsum: relayed leaves", "einsum: relayed in rounds",
	}
	for _, trouble := range troubles {
		wanted = append(wanted, "struck: "+trouble.name)
	}
	for _, what := range wanted {
		if seen[what] == 0 {
			t.Errorf("no seed reached %q", what)
		}
	}
}

var routeDetails = regexp.MustCompile(`\d+(?:;.*)?|;.*`)

func (s *scenario) run(seen map[string]int) error {
	seed, calm := s.seed, s.newTrial(nil)
	if err := calm.runAndJudge(); err != nil {
		return fmt.Errorf("without trouble: %w\n%v", err, calm)
	}
	for _, c := range calm.calls {
		if c.einsum == nil {
			seen["route: "+routeShape(c.endings[0].report.Route)]++
		} else {
			c.einsum.tally(seen, c.endings[0].report.Route)
		}
	}
	if s.ranks > treeFanIn+1 {
		seen["a deep agreement tree"]++
	}

	trouble, troubled := troubles[seed%uint64(len(troubles))], s.newTrial(calm)
	if *logEvents {
		troubled.Log = os.Stdout
	}
	trouble.apply(troubled)
	if err := troubled.runAndJudge(); err != nil {
		return fmt.Errorf("with %s: %w\n%v", trouble.name, err, troubled)
	}
	if troubled.struck {
		seen["struck: "+trouble.name]++
	}

	if seed%7 == 0 {
		replay := s.newTrial(calm)
		trouble.apply(replay)
		if err := replay.runAndJudge(); err != nil || replay.Trace() != troubled.Trace() {
			return errors.Join(fmt.Errorf("with %s, the replay differs\n%v", trouble.name, replay), err)
		}
	}
	return nil
}

func routeShape(route string) string {
	return routeDetails.ReplaceAllStringFunc(route, func(detail string) string {
		if detail[0] == ';' {
			return ""
		}
		return "#"
	})
}

func (s *scenario) newTrial(calm *trial) *trial {
	t := &trial{job: newJob(s.ranks, s.seed), dice: newDice(s.seed, 2), calm: calm}
	for _, c := range s.calls {
		t.calls = append(t.calls, c.again())
	}
	t.Hold(sim.Delivery, func(m *sim.Message) bool {
		t.sent = append(t.sent, m)
		return false
	})
	return t
}

func (t *trial) runAndJudge() error {
	if err := t.runCalls(t.calls...); err != nil {
		return err
	}
	for i, c := range t.calls {
		failure, err := c.agreed(t.cutOff)
		if err == nil {
			err = t.judge(failure, c.einsum != nil && c.einsum.commits())
		}
		if err != nil {
			return fmt.Errorf("call %d: %w", i, err)
		}
	}
	return t.verdict()
}

// judge holds a call's failure, if it has one, to those that the trouble allows.
func (t *trial) judge(failure *fault.Error, commits bool) error {
	switch {
	case failure == nil, failure.Code.Fatal() && t.mayBreak:
		return nil
	case failure.Code == fault.Transport && slices.Contains(t.mayFail, fault.Message) && commits:
		t.mayBreak = true // past the commit point
	case !slices.Contains(t.mayFail, failure.Code) || t.hasFailed:
		return fmt.Errorf("it failed with code %d: %w", failure.Code, failure)
	}
	t.hasFailed = true
	return nil
}

func (t *trial) verdict() error {
	if t.mustFail && !t.hasFailed {
		return errors.New("no call failed")
	}
	if !t.mayBreak || !t.struck {
		return t.checkClean()
	}
	return t.checkBroken()
}

// checkBroken requires that a rank which has met a fatal error never succeeds again, that its close
// is either clean or asks for an abort, and that clean closes leave nothing behind.
func (t *trial) checkBroken() error {
	if !slices.ContainsFunc(t.hosts, func(h *host) bool { return !h.outcome.Clean }) {
		if err := t.checkClean(); err != nil {
			return err
		}
	}
	for _, h := range t.hosts {
		var broken *fault.Error
		for i, c := range t.calls {
			e := &c.endings[h.id]
			if broken != nil && e.returned && !e.fatal() {
				return fmt.Errorf("rank %d: call %d ended with %q after: %w", h.id, i, fmt.Sprint(e.err), broken)
			}
			if e.fatal() {
				broken = cmp.Or(broken, e.err)
			}
		}
		if o := h.outcome; h.Returned() && h.createErr == nil && o.Clean == (o.AbortCode != 0) {
			return fmt.Errorf("rank %d closed with %+v", h.id, o)
		}
	}
	return nil
}

func (t *trial) String() (text string) {
	for i, c := range t.calls {
		if c.einsum != nil {
			text += fmt.Sprintf("call %d: %v\n    %s\n", i, c.einsum, c.einsum.census(0, c.einsum.limits[0]).Route)
			continue
		}
		op := c.op
		op.Identity = nil
		text += fmt.Sprintf("call %d: %+v, max_rows %d: %s\n", i, op, c.maxRows, c.endings[op.OutputOwner].report.Route)
	}
	return text
}
