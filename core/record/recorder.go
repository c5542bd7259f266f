package record

import "time"

// Recorder times the operations of one context. Only the calling thread uses it. A nil Recorder
// records nothing, so other threads may hold that instead.
type Recorder struct {
	// Record is that of the current operation, or else of the latest.
	Record
	now   func() time.Duration
	depth int // an operation may be made of others, which count as one with it
	phase Phase
	brief bool
	// began is when the operation did, and since is when time was last charged.
	began, since time.Duration

	// journal is nil unless records are kept.
	journal *Journal
	sample
	progress
}

var processStart = time.Now()

// Clock is the monotonic time of this process.
func Clock() time.Duration { return time.Since(processStart) }

// New returns a recorder that reads a monotonic clock.
func New(now func() time.Duration) *Recorder { return &Recorder{now: now} }

// Begin starts the record of an operation. End must follow.
func (r *Recorder) Begin(operation string) {
	if r.depth++; r.depth > 1 {
		return
	}
	r.Record, r.phase, r.brief, r.sample = Record{Operation: operation, Figures: Figures{Calls: 1}}, Other, false, sample{}
	r.began = r.now()
	r.since, r.reportDue, r.done, r.expected = r.began, r.began+progressInterval, 0, 0
}

// End completes the record.
func (r *Recorder) End() {
	if r.depth > 1 {
		r.depth--
		return
	}
	r.lap(r.phase)
	r.depth = 0
	r.settleSamples()
	r.report(true)
	if r.Failures > 0 {
		r.Flops = r.done
	}
	if r.journal != nil {
		r.journal.addOperation(&r.Record, r.began, r.since)
	}
}

// Enter charges the time from now on to a phase. It returns the phase to go back to, as in
//
//	defer r.Enter(r.Enter(record.Provider))
func (r *Recorder) Enter(phase Phase) (was Phase) {
	if r == nil {
		return phase
	} else if r.phase == phase || r.brief && phase == Packing {
		return r.phase
	}
	was = r.phase
	r.lap(was)
	r.phase = phase
	return was
}

// Latest is when time was last charged, which entering another phase does.
func (r *Recorder) Latest() time.Duration { return r.since }

// Brief says whether the current step takes only microseconds. Its packing is then not told apart,
// which would take as long as doing it.
func (r *Recorder) Brief(brief bool) { r.brief = brief }

// Turn ends a turn of a polling loop, and returns the time. A fruitless one counts as waiting.
func (r *Recorder) Turn(progressed bool) (now time.Duration) {
	if !progressed {
		return r.lap(Waiting)
	} else if r.brief {
		return r.since
	}
	return r.lap(r.phase)
}

// lap charges the time since the last charge to a phase, without entering it, and returns the time.
func (r *Recorder) lap(phase Phase) (now time.Duration) {
	if now = r.now(); r.depth == 0 {
		r.since = now
		return now
	}
	r.charge(phase, now)
	if r.OnProgress != nil && now >= r.reportDue {
		r.report(false)
		now = r.now()
		r.charge(Provider, now)
		r.reportDue = now + progressInterval
	}
	return now
}

func (r *Recorder) charge(phase Phase, now time.Duration) {
	if r.Time[phase] += now - r.since; r.journal != nil {
		r.journal.addPhase(phase, r.since, now)
	}
	r.since = now
}

// Moved counts payload bytes that went to and came from other ranks.
func (r *Recorder) Moved(sent, received int) {
	r.SentBytes, r.ReceivedBytes = r.SentBytes+sent, r.ReceivedBytes+received
}

// Held notes what a step's census predicted and what the ledger held for it.
func (r *Recorder) Held(census, peak int) {
	r.CensusBytes, r.PeakBytes = max(r.CensusBytes, census), max(r.PeakBytes, peak)
}

// Weigh sets a load to a rank's own work so far, to go with its vote.
func (r *Recorder) Weigh(l *Load, rank int) {
	busy := r.since - r.began - r.Time[Waiting]
	l.Ranks, l.Busiest, l.Flops, l.Busy, l.MostBusy = 1, rank, r.Flops, busy, busy
}

// Agreed notes the outcome of an agreement among the ranks.
func (r *Recorder) Agreed(all *Load, failed bool) {
	if r.depth == 0 {
		return
	}
	if r.All = *all; failed {
		r.Failures = 1
	}
}
