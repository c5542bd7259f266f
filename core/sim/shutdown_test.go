package sim_test

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"vqtc/core/fault"
	"vqtc/core/sim"
)

const (
	shutdownGrace = "VQTC_SHUTDOWN_GRACE_SEC"
	finalizeGrace = "VQTC_FINALIZE_GRACE_SEC"
)

func justClose(*host) {}

func delayRank(id int, delay time.Duration) func(*host) {
	return func(h *host) {
		if h.id == id {
			h.Sleep(delay)
		}
	}
}

func silenceRank(id int) func(*host) {
	return func(h *host) {
		if h.id == id {
			h.Freeze()
		}
	}
}

// about allows for the second that a roll call takes, and for the simulator's coarse sleep.
func about(t *testing.T, what string, got, want time.Duration) {
	t.Helper()
	if got < want || got > want+want/60+1500*time.Millisecond {
		t.Errorf("%s after %v, want %v", what, got, want)
	}
}

// expectOutcome compares the abort code and the stopped, acknowledged and pending ranks.
func (h *host) expectOutcome(t *testing.T, want string) {
	t.Helper()
	o := h.outcome
	if got := fmt.Sprint(o.AbortCode, o.StopsSent, o.Acknowledged, o.Pending); got != want || o.Clean != (o.AbortCode == 0) || !h.Returned() {
		t.Errorf("rank %d closed with %+v, want %s", h.id, o, want)
	}
}

func (h *host) warned() string { return strings.Join(h.warnings, "\n") }

// A STOP and an ACK each hold a rank and a token.
func tokenIn(m *sim.Message) string { return string(m.Data[noteHeading+16 : len(m.Data)-4]) }

func tokenNote(kind byte, rank int, token string) []byte {
	note := []byte{kind}
	for _, number := range []int{3, rank, len(token)} { // creation takes rounds 1 and 2
		note = binary.BigEndian.AppendUint64(note, uint64(number))
	}
	note = append(note, token...)
	return binary.BigEndian.AppendUint32(note, crc32.Checksum(note, crc32.MakeTable(crc32.Castagnoli)))
}

var otherToken = strings.Repeat("ab", 32)

func TestAHealthyCloseTakesItsStepsInOrder(t *testing.T) {
	for seed := range uint64(40) {
		ranks := []int{2, 3, 5, 9}[seed%4]
		if seed == 0 {
			ranks = treeFanIn + 6
		}
		j, steps, tokens := newJob(ranks, seed), make([]string, ranks), map[string]int{}
		j.Hold(sim.ReceiveCompletion, func(m *sim.Message) bool {
			if name := map[byte]string{ready: "READY", ack: "ACK"}; m.Tag == noteTag && m.To == 0 && name[m.Data[0]] != "" {
				steps[m.From] += name[m.Data[0]] + " "
			}
			return false
		})
		j.count(func(m *sim.Message) bool {
			if isNote(stop)(m) {
				steps[m.To] += "STOP "
				tokens[tokenIn(m)]++
			} else if m.Tag == sim.BarrierTag {
				steps[m.From] += "barrier"
			}
			return false
		})
		must(t, j.run(delayRank(int(seed)%ranks, time.Second)))
		must(t, j.checkClean())
		if slices.ContainsFunc(steps[1:], func(s string) bool { return s != "READY STOP ACK barrier" }) {
			t.Errorf("seed %d: the steps were %q", seed, steps)
		}
		for token := range tokens {
			if !regexp.MustCompile(`^[0-9a-f]{64}$`).MatchString(token) || len(tokens) != ranks-1 {
				t.Errorf("seed %d: the tokens are %v", seed, tokens)
			}
		}
		if o := j.hosts[0].outcome; len(o.StopsSent) != ranks-1 || len(o.Acknowledged) != ranks-1 {
			t.Errorf("seed %d: %+v", seed, o)
		}
	}
}

func TestASilentRankIsNeverStoppedAndIsNamed(t *testing.T) {
	j := newJob(4, 1)
	j.env[shutdownGrace] = "7.5"
	barriers := j.count(func(m *sim.Message) bool { return m.Tag == sim.BarrierTag })
	must(t, j.run(silenceRank(2)))
	j.hosts[0].expectOutcome(t, "70 [1 3] [1 3] [2]")
	j.hosts[1].expectOutcome(t, "70 [] [1] [2]")
	contains(t, j.hosts[0].warned(), "rank 2 did not acknowledge")
	about(t, "closed", j.hosts[0].outcome.Elapsed, 7500*time.Millisecond)
	if *barriers != 0 {
		t.Error("a rank entered the barrier")
	}
}

func TestASilentCoordinatorIsNamed(t *testing.T) {
	j := newJob(3, 1)
	j.setTimeout(time.Second)
	must(t, j.run(silenceRank(0)))
	for _, h := range j.hosts[1:] {
		h.expectOutcome(t, "70 [] [] [0]")
		contains(t, h.warned(), "rank 0 did not answer")
		about(t, "closed", h.outcome.Elapsed, 120*time.Second)
	}
}

func TestUnderDefaultsALateRankIsWarnedAboutButNeverAborted(t *testing.T) {
	for late := range 3 {
		j := newJob(3, 1)
		must(t, j.run(delayRank(late, 2*time.Hour)))
		must(t, j.checkClean())
		watcher := j.hosts[0]
		if late == 0 {
			watcher = j.hosts[1]
		}
		if contains(t, watcher.warned(), fmt.Sprintf("in close for rank %d", late)); len(watcher.warnings) != 1 {
			t.Errorf("warned %q", watcher.warnings)
		}
	}
}

func TestUnderDefaultsTheGraceRunsFromTheStop(t *testing.T) {
	j := newJob(3, 1)
	j.Hold(sim.Posting, between(2, 0, isNote(ack)))
	must(t, j.run(delayRank(2, 10*time.Minute)))
	j.hosts[0].expectOutcome(t, "70 [1 2] [1] [2]")
	if got := j.hosts[0].closedAt; got < 12*time.Minute || got > 12*time.Minute+20*time.Second {
		t.Errorf("gave up at %v", got)
	}
}

func TestAnUnfinishedStopHoldsUpNoOtherRank(t *testing.T) {
	j := newJob(4, 1)
	j.Hold(sim.Delivery, between(0, 1, isNote(stop)))
	j.Hold(sim.SendCompletion, between(0, 1, isNote(stop)))
	j.env[shutdownGrace] = "2"
	must(t, j.run(justClose))
	j.hosts[0].expectOutcome(t, "70 [1 2 3] [2 3] [1]")
}

func TestARepeatedReadyGetsOneStop(t *testing.T) {
	j := newJob(2, 1)
	stops := j.count(isNote(stop))
	j.Tamper = sim.Once(between(1, 0, isNote(ready)), sim.Duplicate)
	must(t, j.run(justClose))
	if must(t, j.checkClean()); *stops != 1 {
		t.Errorf("%d STOPs", *stops)
	}
}

// forgeries gives, for a true STOP or ACK of rank 1, each false one and the count that it goes to.
func forgeries(kind byte) map[string]sim.Tamper {
	forge := func(rank int, change func(token string) string) sim.Tamper {
		return func(m *sim.Message) [][]byte { return [][]byte{tokenNote(kind, rank, change(tokenIn(m)))} }
	}
	return map[string]sim.Tamper{
		"malformed: damaged":    sim.Corrupt(300),
		"malformed: cut":        sim.Truncate(5),
		"malformed: upper case": forge(1, func(token string) string { return "A" + token[1:] }),
		"malformed: inner":      forge(1, func(token string) string { return token[:30] + "g" + token[31:] }),
		"malformed: short":      forge(1, func(token string) string { return token[1:] }),
		"malformed: no token":   forge(1, func(string) string { return "" }),
		"misdirected":           forge(2, func(token string) string { return token }),
		"stale":                 forge(1, func(string) string { return otherToken }),
	}
}

func (h *host) expectRefusedAcks(t *testing.T, reason string) {
	t.Helper()
	o := h.outcome
	for name, count := range map[string]int{
		"malformed": o.MalformedAcks, "stale": o.StaleAcks, "misdirected": o.MisdirectedAcks, "unsolicited": o.UnsolicitedAcks,
	} {
		if (count == 1) != strings.HasPrefix(reason, name) || count > 1 {
			t.Errorf("%s: counted %d %s ACKs", reason, count, name)
		}
	}
}

// runForged closes three ranks with a forgery in place of one note, or just before it.
func runForged(t *testing.T, target matcher, forgery sim.Tamper, thenTheTrueOne bool) *job {
	j := newJob(3, 1)
	j.env[shutdownGrace] = "5"
	j.Tamper = sim.Once(target, func(m *sim.Message) [][]byte {
		if thenTheTrueOne {
			return append(forgery(m), m.Data)
		}
		return forgery(m)
	})
	must(t, j.run(justClose))
	return j
}

func TestOnlyTheExactAckCompletesARank(t *testing.T) {
	for reason, forgery := range forgeries(ack) {
		for mended, want := range map[bool]string{false: "70 [1 2] [2] [1]", true: "0 [1 2] [1 2] []"} {
			coordinator := runForged(t, between(1, 0, isNote(ack)), forgery, mended).hosts[0]
			coordinator.expectOutcome(t, want)
			coordinator.expectRefusedAcks(t, reason)
		}
	}
}

func TestAnAckBeforeItsStopIsUnsolicited(t *testing.T) {
	for mended, want := range map[bool]string{false: "70 [2] [2] [1]", true: "0 [1 2] [1 2] []"} {
		coordinator := runForged(t, between(1, 0, isNote(ready)), sim.Replace(tokenNote(ack, 1, otherToken)), mended).hosts[0]
		coordinator.expectOutcome(t, want)
		coordinator.expectRefusedAcks(t, "unsolicited")
	}
}

func TestAnotherRanksTokenCompletesNeither(t *testing.T) {
	j := newJob(3, 1)
	j.env[shutdownGrace] = "5"
	j.Tamper = sim.Once(between(2, 0, isNote(ack)), func(m *sim.Message) [][]byte {
		j.Inject(sim.Message{From: 1, To: 0, Tag: noteTag, Data: m.Data})
		return nil
	})
	j.Hold(sim.Posting, between(1, 0, isNote(ack)))
	must(t, j.run(delayRank(2, time.Second)))
	j.hosts[0].expectOutcome(t, "70 [1 2] [] [1 2]")
	j.hosts[0].expectRefusedAcks(t, "misdirected")
}

func TestOnlyAWellFormedStopForThisRankIsObeyed(t *testing.T) {
	for reason, forgery := range forgeries(stop) {
		j := runForged(t, between(0, 1, isNote(stop)), forgery, false)
		j.hosts[0].expectOutcome(t, "70 [1 2] [2] [1]")
		if reason == "stale" { // which only the coordinator can tell
			j.hosts[0].expectRefusedAcks(t, reason)
			continue
		}
		j.hosts[1].expectOutcome(t, "70 [] [] [1]")
		must(t, runForged(t, between(0, 1, isNote(stop)), forgery, true).checkClean())
	}
}

func TestAStopBeforeReadyIsIgnored(t *testing.T) {
	j, c := newJob(routeRanks, 1), routes[0].call()
	j.Tamper = sim.Once(between(0, 1, isNote(credit)), func(m *sim.Message) [][]byte {
		return [][]byte{tokenNote(stop, 1, otherToken), m.Data}
	})
	j.runAndRecover(t, c)
	succeeded(t, c)
}

func TestTheFinalBarrierHasItsOwnDeadline(t *testing.T) {
	for setting, want := range map[string]time.Duration{"": 30 * time.Second, "nan": 30 * time.Second, "4": 4 * time.Second, "1e6": time.Hour} {
		j := newJob(3, 1)
		j.env[finalizeGrace] = setting
		j.Hold(sim.Posting, func(m *sim.Message) bool { return m.Tag == sim.BarrierTag && m.From == 2 })
		must(t, j.run(justClose))
		j.hosts[0].expectOutcome(t, "71 [1 2] [1 2] []")
		j.hosts[1].expectOutcome(t, "71 [] [1] []")
		contains(t, j.hosts[0].warned(), "final barrier")
		about(t, setting, j.hosts[0].outcome.Elapsed, want)
	}
}

func TestTheShutdownGraceIsParsed(t *testing.T) {
	const byDefault = 120 * time.Second
	for _, c := range []struct {
		setting       string
		timeout, want time.Duration
	}{
		{"", time.Second, byDefault}, {"", time.Minute, 4 * time.Minute}, {"3", time.Minute, 3 * time.Second},
		{" 2.5 ", 0, 2500 * time.Millisecond}, {"0", 0, 0}, {"-4", 0, 0}, {"3601", 0, time.Hour}, {"1e300", 0, time.Hour},
		{"soon", time.Second, byDefault}, {"NaN", time.Second, byDefault}, {"inf", time.Second, byDefault},
		{"-Infinity", time.Second, byDefault},
	} {
		j := newJob(2, 1)
		j.env[shutdownGrace] = c.setting
		j.setTimeout(c.timeout)
		must(t, j.run(silenceRank(1)))
		j.hosts[0].expectOutcome(t, "70 [] [] [1]")
		about(t, c.setting, j.hosts[0].outcome.Elapsed, c.want)
	}
}

func TestLeavingFailsThePeersCallInsteadOfBlockingIt(t *testing.T) {
	for _, ranks := range []int{routeRanks, treeFanIn + 6} {
		for _, leaver := range []int{0, 1, ranks - 1} {
			for reason, phrase := range map[string]string{"out of coffee": "out of coffee", "": "closed the context"} {
				j, c := newJob(ranks, 1), newCall(operation{Rows: 9, Left: 2, Right: 3, Ranks: ranks}, noise(1))
				next := c.again()
				must(t, j.run(func(h *host) {
					if h.id == leaver {
						h.Sleep(time.Second)
						h.context.Leave(reason)
						return
					}
					h.contract(c)
					h.contract(next)
				}))
				failed(t, c, fault.Abandoned, fmt.Sprintf("rank %d: ", leaver), phrase)
				failed(t, next, fault.Abandoned, phrase)
				must(t, j.checkClean())
				about(t, "closed", j.hosts[0].closedAt, time.Second)
			}
		}
	}
}

func TestAnAbnormalCloseIsBoundedUnderDefaults(t *testing.T) {
	for leaver, want := range map[int]string{0: "70 [1] [1] [2]", 1: "70 [] [1] [2]"} {
		j := newJob(3, 1)
		must(t, j.run(func(h *host) {
			if h.id == leaver {
				h.context.Leave("out of coffee")
			}
			silenceRank(2)(h)
		}))
		j.hosts[leaver].expectOutcome(t, want)
		about(t, "closed", j.hosts[leaver].closedAt, 120*time.Second)
	}
}
