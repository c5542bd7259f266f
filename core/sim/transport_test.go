package sim_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"vqtc/core/group"
	"vqtc/core/sim"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// await polls until no request is open, and returns the lengths that were reported, by request.
func await(r *sim.Rank) map[group.Request]int {
	lengths := map[group.Request]int{}
	for start := r.Now(); r.Open() > 0; r.Idle(1, r.Now()-start) {
		done, ok, err := r.Poll()
		if err != nil {
			break
		} else if ok {
			lengths[done.Request] = done.Bytes
		}
	}
	return lengths
}

func everything(*sim.Message) bool { return true }

// relay sends "ab", "cd" and "ef" from rank 0 to rank 1, and returns what four receives got.
func relay(t *testing.T, w *sim.World) string {
	t.Helper()
	var got []string
	must(t, w.Run(func(r *sim.Rank) {
		buffers := [][]byte{[]byte("ab"), []byte("cd"), []byte("ef"), []byte("gh")}
		for i, buffer := range buffers {
			if r.Rank() == 1 {
				must(t, r.Receive(group.Request(i), 0, 0, buffer))
			} else if i < 3 {
				must(t, r.Send(group.Request(i), 1, 0, buffer))
			}
		}
		if r.Sleep(time.Second); r.Rank() == 0 {
			await(r)
			return
		}
		for i := range buffers {
			must(t, r.Cancel(group.Request(i)))
		}
		lengths := await(r)
		for i, buffer := range buffers {
			if length := lengths[group.Request(i)]; length == group.Truncated {
				got = append(got, "long")
			} else if length != group.Withdrawn {
				got = append(got, string(buffer[:length]))
			}
		}
	}))
	return strings.Join(got, " ")
}

func TestMessagesKeepTheirOrderAndASeedReplays(t *testing.T) {
	traces := map[uint64]bool{}
	for seed := range uint64(50) {
		first, second := sim.New(2, seed), sim.New(2, seed)
		if got := relay(t, first) + "," + relay(t, second); got != "ab cd ef,ab cd ef" || first.Trace() != second.Trace() {
			t.Fatalf("seed %d: %s; traces %x and %x", seed, got, first.Trace(), second.Trace())
		}
		traces[first.Trace()] = true
	}
	if len(traces) != 50 {
		t.Errorf("only %d different traces", len(traces))
	}
}

func TestTampering(t *testing.T) {
	for want, tamper := range map[string]sim.Tamper{
		"cd ef":       sim.Once(everything, sim.Lose),
		"ab ab cd ef": sim.Once(everything, sim.Duplicate),
		"ac cd ef":    sim.Once(everything, sim.Corrupt(8)),
		"a cd ef":     sim.Once(everything, sim.Truncate(1)),
		"long cd ef":  sim.Once(everything, sim.Extend(1)),
		"xy cd ef":    sim.Once(everything, sim.Replace([]byte("xy"))),
		"cd ab ef":    sim.Overtake(everything),
	} {
		w := sim.New(2, 1)
		w.Tamper = tamper
		if got := relay(t, w); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestEachGateHoldsOnlyWhatFollowsFromIt(t *testing.T) {
	for stage, wantLate := range map[sim.Stage][2]bool{
		sim.Posting: {true, true}, sim.Delivery: {true, true},
		sim.SendCompletion: {true, false}, sim.ReceiveCompletion: {false, true},
	} {
		w, late := sim.New(2, 1), [2]bool{}
		gate := w.Hold(stage, everything)
		w.After(time.Hour, gate.Release)
		must(t, w.Run(func(r *sim.Rank) {
			if r.Rank() == 0 {
				must(t, r.SendMatched(0, 1, 0, []byte{1}))
			} else {
				must(t, r.Receive(0, 0, 0, []byte{0}))
			}
			await(r)
			late[r.Rank()] = r.Now() >= time.Hour
		}))
		if late != wantLate || gate.Held() != 1 {
			t.Errorf("%v: late %v, %d held", stage, late, gate.Held())
		}
	}
}

func TestCollectivesWaitForEveryRank(t *testing.T) {
	must(t, sim.New(3, 1).Run(func(r *sim.Rank) {
		r.Sleep(time.Duration(r.Rank()) * time.Minute)
		all := make([]byte, 3)
		must(t, r.Allgather(0, []byte{byte(7 + r.Rank())}, all))
		must(t, r.Barrier(1))
		if await(r); !slices.Equal(all, []byte{7, 8, 9}) || r.Now() < 2*time.Minute {
			t.Errorf("got %v at %v", all, r.Now())
		}
	}))
}

func TestDeadlockNamesTheWaitingRanks(t *testing.T) {
	w := sim.New(4, 1)
	w.Rank(1).AtStep(0, w.Rank(1).Freeze)
	w.Rank(3).AtStep(0, w.Rank(3).Fail)
	errs := make([]error, 4)
	err := w.Run(func(r *sim.Rank) {
		errs[r.Rank()] = r.Barrier(0)
		await(r)
	})
	if !errors.Is(err, sim.ErrDeadlock) || !strings.Contains(err.Error(), "ranks 0,2 ") {
		t.Error(err)
	}
	if !slices.Equal(errs, []error{nil, sim.ErrEnded, nil, sim.ErrInjected}) || w.Rank(1).Returned() || !w.Rank(3).Returned() {
		t.Error(errs)
	}
}

func TestBreachesOfTheContractAreReported(t *testing.T) {
	for i, c := range []struct {
		phrase string
		misuse func(r *sim.Rank, b []byte) error
	}{
		{"changed while", func(r *sim.Rank, b []byte) error { defer func() { b[9]++ }(); return r.Send(0, 0, 0, b) }},
		{"changed while", func(r *sim.Rank, b []byte) error { defer clear(b); return r.Receive(0, 0, 1, b) }},
		{"unmapped", func(r *sim.Rank, b []byte) error { return errors.Join(r.Send(0, 0, 0, b), unix.Mprotect(b, 0)) }},
		{"overlaps", func(r *sim.Rank, b []byte) error {
			return errors.Join(r.Send(0, 0, 0, b[:9]), r.Receive(1, 0, 0, b[8:]))
		}},
		{"has the name", func(r *sim.Rank, b []byte) error { return errors.Join(r.Send(0, 0, 0, b), r.Send(0, 0, 0, b)) }},
		{"before its receive", func(r *sim.Rank, b []byte) error { return r.SendMatched(0, 0, 2, b) }},
		{"out of range", func(r *sim.Rank, b []byte) error { return r.Send(0, 1, 0, b) }},
		{"not an open receive", func(r *sim.Rank, _ []byte) error { return r.Cancel(5) }},
		{"does not match", func(r *sim.Rank, b []byte) error { return r.Allgather(0, b[:1], b[1:3]) }},
		{"after a clean close", func(r *sim.Rank, b []byte) error { defer r.Closed(); return r.Receive(0, 0, 0, b) }},
		{"polls without end", func(r *sim.Rank, _ []byte) error {
			for !r.Ended() {
				_, _, _ = r.Poll()
			}
			return nil
		}},
	} {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			buffer, err := unix.Mmap(-1, 0, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
			must(t, err)
			err = sim.New(1, 1).Run(func(r *sim.Rank) {
				must(t, c.misuse(r, buffer))
				await(r)
			})
			if !errors.Is(err, sim.ErrContract) || !strings.Contains(err.Error(), c.phrase) {
				t.Errorf("got %v, want %q", err, c.phrase)
			}
			must(t, unix.Munmap(buffer))
		})
	}
}
