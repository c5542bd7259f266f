package record

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"vqtc/core/fault"
)

// Wish is what a rank's environment asks to have written when its context closes.
type Wish struct {
	Summary bool
	// Origin is time zero of the timeline, in Unix nanoseconds, or 0 if none is wanted.
	Origin int64
}

// Seat places a rank in its context and on a node.
type Seat struct {
	Rank, Ranks int
	Node        uint64
}

// Journal keeps a rank's records until its context closes. What rank 0 asks for, it writes for all
// ranks. What only another rank asks for, that one writes of itself.
type Journal struct {
	Seat
	// Own is this rank's wish, and first is rank 0's.
	Own, first Wish
	warn       func(lines string)

	mine               totals
	operations, phases *track
	lane               int
	clockOffset        time.Duration // from the recorder's clock to the timeline's

	// all has the totals of the ranks in heard.
	all   totals
	heard map[int]bool
	file  *traceFile
}

// NewJournal reads VQTC_LOG and VQTC_TRACE. It opens the file now, so that a bad name does not cost
// a run its timeline.
func NewJournal(getenv func(string) string, warn func(lines string)) (*Journal, error) {
	j := &Journal{warn: warn}
	switch text := getenv("VQTC_LOG"); strings.ToLower(strings.TrimSpace(text)) {
	case "summary":
		j.Own.Summary, j.all, j.heard = true, totals{}, map[int]bool{}
	case "", "0", "off", "none":
	default:
		return nil, fault.New(fault.Argument, "VQTC_LOG is %q; set it to summary, or unset it", text)
	}
	if path := getenv("VQTC_TRACE"); path != "" {
		var err error
		if j.file, err = openTrace(path); err != nil {
			return nil, fault.New(fault.Argument, "cannot write the timeline to %q: %s; set VQTC_TRACE to a writable file, or unset it", path, plain(err.Error()))
		}
		j.Own.Origin = j.file.origin.UnixNano()
	}
	return j, nil
}

// Follow starts to keep a recorder's records, if this rank or rank 0 wants them.
func (j *Journal) Follow(r *Recorder, seat Seat, first Wish) {
	j.Seat, j.first = seat, first
	if j.Own.Summary || first.Summary {
		j.mine, r.journal = totals{}, j
	}
	origin := first.Origin
	if origin == 0 {
		origin = j.Own.Origin
	}
	if origin != 0 {
		j.operations, j.phases, j.lane = newTrack(seat.Ranks, 0), newTrack(seat.Ranks, phaseGrain), takeLane()
		j.clockOffset, r.journal = time.Since(time.Unix(0, origin))-r.now(), j
	}
}

func (j *Journal) addPhase(phase Phase, start, end time.Duration) {
	if j.phases != nil && end > start {
		s := span{start: start, end: end}
		s.Time[phase] = end - start
		j.phases.add(s)
	}
}

func (j *Journal) addOperation(r *Record, start, end time.Duration) {
	const longestName = 255
	name := r.Operation
	if len(name) > longestName {
		name = strings.ToValidUTF8(name[:longestName], "")
	}
	if j.operations != nil {
		j.operations.add(span{name, start, end, r.Figures})
	}
	if j.mine != nil {
		if j.mine[name] == nil && len(j.mine) >= mostNames {
			name = "(others)"
		}
		j.mine.of(name).add(&r.Figures)
	}
}

// A page starts with one of these bytes.
const (
	pageOfTotal  = 's'
	pageOfEvents = 't'
)

// pageBytes leaves room within one control message for the event that passes it.
const pageBytes = 5 << 10

// pages gives what a wish calls for, in pieces that each make sense alone.
func (j *Journal) pages(summary, timeline bool, yield func([]byte) bool) {
	if summary {
		for _, own := range j.mine {
			text, _ := json.Marshal(own) // all its numbers are finite
			if !yield(append([]byte{pageOfTotal}, text...)) {
				return
			}
		}
	}
	if !timeline || len(j.operations.spans) == 0 {
		return
	}
	page := []byte{pageOfEvents}
	for event := range j.events {
		if len(page) >= pageBytes {
			if !yield(page) {
				return
			}
			page = page[:1]
		}
		page = append(append(page, ",\n"...), event...)
	}
	yield(page)
}

// Pages gives what rank 0 wants of this rank.
func (j *Journal) Pages(yield func([]byte) bool) {
	j.pages(j.first.Summary, j.first.Origin != 0, yield)
}

// Read takes in one of a rank's pages.
func (j *Journal) Read(rank int, page []byte) {
	var theirs total
	switch {
	case len(page) == 0:
	case page[0] == pageOfTotal && j.all != nil && json.Unmarshal(page[1:], &theirs) == nil:
		j.all.of(theirs.Name).addRank(rank, &theirs.Figures)
		j.heard[rank] = true
	case page[0] == pageOfEvents && j.file != nil:
		if err := j.file.append(page[1:]); err != nil {
			j.file = nil
			j.warn("the timeline is incomplete: " + plain(err.Error()))
		}
	}
}

// Close writes what is left to this rank, once the others' pages have been read.
func (j *Journal) Close() {
	root := j.Rank == 0
	j.pages(j.Own.Summary && (root || !j.first.Summary), j.Own.Origin != 0 && (root || j.first.Origin == 0), func(page []byte) bool {
		j.Read(j.Rank, page)
		return true
	})
	if len(j.all) > 0 {
		// As one text, so that the tables of processes that close together do not mix.
		j.warn(strings.Join(j.all.table(j.title()), "\n"))
	}
	if j.operations != nil {
		freeLane(j.lane)
	}
	*j = Journal{}
}

func (j *Journal) title() string {
	if j.Ranks == 1 {
		return "summary of one rank"
	} else if len(j.heard) == j.Ranks {
		return fmt.Sprintf("summary of %d ranks", j.Ranks)
	}
	return fmt.Sprintf("summary of %d ranks, from these alone: %s", j.Ranks, fault.Ranges(slices.Sorted(maps.Keys(j.heard))))
}
