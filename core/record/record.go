// Package record measures where a rank's time goes: a record of each operation and, on request,
// progress reports, a summary and a timeline.
package record

import "time"

// Phase is what the calling thread is doing.
type Phase int

// The phases.
const (
	Other      Phase = iota // checks, planning and admission
	Provider                // in the host's callbacks
	Packing                 // copying operands, results and messages
	Arithmetic              // multiplying
	Waiting                 // for other ranks
	Phases
)

func (p Phase) String() string {
	return [...]string{"other", "provider", "packing", "arithmetic", "waiting"}[p]
}

// Figures measure one rank's part in an operation, or in several.
type Figures struct {
	// Time is the calling thread's, by phase.
	Time                     [Phases]time.Duration
	Flops                    float64
	SentBytes, ReceivedBytes int
	// CensusBytes is what admission predicted, and PeakBytes the most that the ledger held.
	CensusBytes, PeakBytes int
	Calls, Failures        int
}

// Elapsed is the time in all phases.
func (f *Figures) Elapsed() (total time.Duration) {
	for _, spent := range f.Time {
		total += spent
	}
	return total
}

// Busy is the time not spent waiting.
func (f *Figures) Busy() time.Duration { return f.Elapsed() - f.Time[Waiting] }

func (f *Figures) add(more *Figures) {
	for phase, spent := range more.Time {
		f.Time[phase] += spent
	}
	f.Flops += more.Flops
	f.SentBytes, f.ReceivedBytes = f.SentBytes+more.SentBytes, f.ReceivedBytes+more.ReceivedBytes
	f.CensusBytes, f.PeakBytes = max(f.CensusBytes, more.CensusBytes), max(f.PeakBytes, more.PeakBytes)
	f.Calls, f.Failures = f.Calls+more.Calls, f.Failures+more.Failures
}

// Load is the work of some ranks in one operation. It travels with their votes.
type Load struct {
	Ranks, Busiest int
	Flops          float64
	// Busy is summed over the ranks, and MostBusy is the busiest one's.
	Busy, MostBusy time.Duration
}

// Add takes in the load of other ranks.
func (l *Load) Add(other *Load) {
	if other.MostBusy > l.MostBusy {
		l.MostBusy, l.Busiest = other.MostBusy, other.Busiest
	}
	l.Ranks, l.Flops, l.Busy = l.Ranks+other.Ranks, l.Flops+other.Flops, l.Busy+other.Busy
}

// Imbalance is the busiest rank's busy time over the mean: 1 if all are equally busy.
func (l *Load) Imbalance() float64 {
	if l.Busy <= 0 {
		return 1
	}
	return float64(l.MostBusy) * float64(l.Ranks) / float64(l.Busy)
}

// Record is one rank's account of an operation.
type Record struct {
	Operation string
	Figures
	// All is the load of all ranks, and the same on each.
	All Load
}
