package record

import (
	"slices"
	"time"
)

// span is a stretch of a rank's time and what went into it.
type span struct {
	name       string // empty on the track of phases
	start, end time.Duration
	Figures
}

// phase is the one that took most of the span.
func (s *span) phase() Phase { return Phase(slices.Index(s.Time[:], slices.Max(s.Time[:]))) }

// track is a sequence of spans in bounded memory. When it fills, short neighbours are joined, so a
// long run loses detail evenly and keeps its totals.
type track struct {
	spans []span
	limit int
	// grain is the length up to which neighbours are joined.
	grain time.Duration
}

const (
	// A rank has its share of a context's spans on each track, within these bounds.
	spansOfAllRanks, mostSpans, fewestSpans = 1 << 17, 1 << 13, 1 << 5
	// A phase that lasts under a quarter of phaseGrain, as the kernel's pauses do, joins the next.
	phaseGrain = 20 * time.Microsecond
)

func newTrack(ranks int, grain time.Duration) *track {
	return &track{limit: max(min(spansOfAllRanks/ranks, mostSpans), fewestSpans), grain: grain}
}

func (t *track) add(s span) {
	if t.append(s); len(t.spans) < t.limit {
		return
	}
	for t.compact(); len(t.spans) > t.limit/2; t.compact() {
		t.grain = max(2*t.grain, time.Microsecond)
	}
}

func (t *track) append(s span) {
	if len(t.spans) > 0 {
		last := &t.spans[len(t.spans)-1]
		continues := s.name == "" && s.start == last.end && (s.phase() == last.phase() || last.end-last.start < phaseGrain/4)
		if continues || s.end-last.start < t.grain {
			last.end = s.end
			if last.add(&s.Figures); last.name != s.name {
				last.name = "several operations"
			}
			return
		}
	}
	t.spans = append(t.spans, s)
}

func (t *track) compact() {
	spans := t.spans
	t.spans = spans[:0]
	for _, s := range spans {
		t.append(s)
	}
}
