package record

import "time"

// progressInterval is the time between reports of an operation that is under way.
const progressInterval = 100 * time.Millisecond

// Progress says how far a rank has come with its own part of an operation.
type Progress struct {
	Operation string
	// Done and Total are in flops. Total may grow from one step to the next.
	Done, Total float64
	Elapsed     time.Duration
	// Ended marks the last report, which comes when all ranks have finished or failed.
	Ended, Failed bool
}

type progress struct {
	// OnProgress, if not nil, is called about every 100 ms during an operation, and at its end.
	OnProgress     func(Progress)
	reportDue      time.Duration
	done, expected float64
}

// Expect gives this rank's flops in all of an operation's steps, so that its progress never goes back.
func (r *Recorder) Expect(flops float64) { r.expected = max(r.expected, r.Flops+flops) }

// Step starts a part of the operation in which this rank has that many flops to do.
func (r *Recorder) Step(flops float64) { r.done, r.Flops = r.Flops, r.Flops+flops }

// Advance counts flops of the current step as done. An estimate is enough.
func (r *Recorder) Advance(flops float64) {
	if r != nil {
		r.done = min(r.done+flops, r.Flops)
	}
}

func (r *Recorder) report(ended bool) {
	if r.OnProgress == nil {
		return
	}
	p := Progress{
		Operation: r.Operation, Done: r.done, Total: max(r.Flops, r.expected),
		Elapsed: r.since - r.began, Ended: ended, Failed: r.Failures > 0,
	}
	if ended && !p.Failed {
		p.Done = p.Total
	}
	r.OnProgress(p)
}
