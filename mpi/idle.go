package mpi

/*
#include <sched.h>
#include <time.h>

static void nap(long nanoseconds) { nanosleep(&(struct timespec){0, nanoseconds}, NULL); }
*/
import "C"

import "time"

// manners say how a rank waits: it spins, then yields its core between polls, and at last naps
// between bursts of polls. MPI moves a large message only while it is polled, hence the bursts.
type manners struct {
	yieldAfter, napAfter time.Duration
	pollsPerNap          int
}

var (
	// With a core to itself, a rank answers soonest by spinning.
	roomy = manners{yieldAfter: 20 * time.Microsecond, napAfter: 100 * time.Millisecond, pollsPerNap: 128}
	// Without, the awaited rank needs this core. Ranks that only yield to each other keep it looking
	// busy, so the system moves work there only once they nap.
	crowded = manners{napAfter: 100 * time.Microsecond, pollsPerNap: 16}
)

const (
	longestNap = time.Millisecond
	// spinTests are made in one call to C, where a message is noticed soonest.
	spinTests = 32
	// Where ranks outnumber cores, Open MPI gives the core away at each fruitless poll. A rank that
	// did that at every pause of its kernel would lose its caches as often.
	crowdedPollInterval = time.Millisecond
)

// Idle passes the time between two fruitless polls.
func (t *Transport) Idle(polls int, waited time.Duration) {
	if t.OnIdle != nil {
		t.OnIdle()
	}
	m := &roomy
	if t.Crowded {
		m, t.nextPoll = &crowded, 0
	}
	switch {
	case waited >= m.napAfter && polls%m.pollsPerNap == 0:
		C.nap(C.long(min(waited/1000, longestNap)))
	case waited > m.yieldAfter:
		C.sched_yield()
	case !t.Crowded:
		t.tries = spinTests
	}
}
