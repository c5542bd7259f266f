package record

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
)

// total is the calls of one operation on some ranks.
type total struct {
	Name string
	Figures
	// longest, calls and failures are the most on any one rank.
	longest         time.Duration
	calls, failures int
	load            Load
}

// totals are by name.
type totals map[string]*total

// mostNames is how many operations a rank tells apart. The ranks make the same calls, so this also
// bounds the summary.
const mostNames = 256

func (t totals) of(name string) *total {
	if t[name] == nil {
		t[name] = &total{Name: name}
	}
	return t[name]
}

// addRank takes in one rank's total.
func (t *total) addRank(rank int, own *Figures) {
	t.add(own)
	t.longest, t.calls, t.failures = max(t.longest, own.Elapsed()), max(t.calls, own.Calls), max(t.failures, own.Failures)
	t.load.Add(&Load{Ranks: 1, Busiest: rank, Busy: own.Busy(), MostBusy: own.Busy()})
}

// table has a line for each operation, the longest first.
func (t totals) table(title string) []string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	line := func(cells ...string) { _, _ = fmt.Fprintln(columns, strings.Join(cells, "\t")) }
	line("calls", "failed", "seconds", "provider", "packing", "arithmetic", "waiting", "other", "GFLOP/s", "sent", "census", "peak", "imbalance", "  operation")
	for _, row := range slices.SortedFunc(maps.Values(t), func(a, b *total) int {
		return cmp.Or(cmp.Compare(b.longest, a.longest), strings.Compare(a.Name, b.Name))
	}) {
		share := func(phase Phase) string {
			return fmt.Sprintf("%.0f%%", 100*float64(row.Time[phase])/float64(max(row.Elapsed(), 1)))
		}
		line(strconv.Itoa(row.calls), strconv.Itoa(row.failures), fmt.Sprintf("%.6f", row.longest.Seconds()),
			share(Provider), share(Packing), share(Arithmetic), share(Waiting), share(Other),
			fmt.Sprintf("%.1f", row.Flops/float64(max(row.longest, 1))),
			size(row.SentBytes), size(row.CensusBytes), size(row.PeakBytes),
			fmt.Sprintf("%.2f (rank %d)", row.load.Imbalance(), row.load.Busiest), "  "+plain(row.Name))
	}
	_ = columns.Flush() // a Builder takes everything
	return strings.Split(title+"\n"+strings.TrimSuffix(text.String(), "\n"), "\n")
}

func size(bytes int) string { return humanize.IBytes(uint64(bytes)) }

// plain keeps a user's text from starting a line or a cell, or steering a terminal.
func plain(text string) string {
	if quoted := strconv.Quote(text); quoted[1:len(quoted)-1] != text {
		return quoted
	}
	return text
}
