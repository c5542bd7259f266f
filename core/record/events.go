package record

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"
)

// event is one entry of the Trace Event Format, which Perfetto reads. Times are in microseconds.
type event struct {
	Name     string         `json:"name"`
	Kind     string         `json:"ph"`
	Category string         `json:"cat,omitempty"`
	Process  int            `json:"pid"`
	Thread   int            `json:"tid"`
	Start    float64        `json:"ts"`
	Duration float64        `json:"dur"`
	Args     map[string]any `json:"args"`
}

// lanes numbers the process's traced contexts, so that those open together get tracks of their own.
var lanes struct {
	sync.Mutex
	taken []bool
}

func takeLane() int {
	lanes.Lock()
	defer lanes.Unlock()
	lane := slices.Index(lanes.taken, false)
	if lane < 0 {
		lane, lanes.taken = len(lanes.taken), append(lanes.taken, true)
	}
	lanes.taken[lane] = true
	return lane
}

func freeLane(lane int) {
	lanes.Lock()
	defer lanes.Unlock()
	lanes.taken[lane] = false
}

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// events gives this rank's timeline, each event as JSON.
func (j *Journal) events(yield func([]byte) bool) {
	// Process IDs take 22 bits, and the rest tells the nodes apart.
	process := os.Getpid() | int(j.Node%511)<<22
	emit := func(e event) bool {
		e.Process = process
		text, _ := json.Marshal(e) // all its numbers are finite
		return yield(text)
	}
	// A serial context must not rename the process of a rank.
	if j.Ranks > 1 && (!emit(event{Name: "process_name", Kind: "M", Args: map[string]any{"name": fmt.Sprintf("rank %d", j.Rank)}}) ||
		!emit(event{Name: "process_sort_index", Kind: "M", Args: map[string]any{"sort_index": j.Rank}})) {
		return
	}
	for i, t := range [...]*track{j.operations, j.phases} {
		category, thread := [...]string{"operations", "phases"}[i], 2*j.lane+i+1
		if !emit(event{Name: "thread_name", Kind: "M", Thread: thread, Args: map[string]any{"name": category}}) {
			return
		}
		t.compact()
		for _, s := range t.spans {
			e := event{
				Name: s.name, Kind: "X", Category: category, Thread: thread, Args: s.args(j.Rank),
				Start: microseconds(max(s.start+j.clockOffset, 0)), Duration: microseconds(s.end - s.start),
			}
			if t == j.phases {
				e.Name = s.phase().String()
			}
			if !emit(e) {
				return
			}
		}
	}
}

func (s *span) args(rank int) map[string]any {
	args := map[string]any{"rank": rank}
	for phase, spent := range s.Time {
		if spent > 0 {
			args[Phase(phase).String()+"_us"] = microseconds(spent)
		}
	}
	if s.Calls > 0 {
		args["calls"], args["failures"], args["flops"] = s.Calls, s.Failures, s.Flops
		args["sent_bytes"], args["received_bytes"] = s.SentBytes, s.ReceivedBytes
		args["census_bytes"], args["peak_bytes"] = s.CensusBytes, s.PeakBytes
	}
	return args
}
