package plan

import (
	"slices"
	"sort"
)

// threadGain is what each further thread adds to the speed of one.
const threadGain = 0.7

// Crowded has a bit for each program that fits a rank's room, but leaves so little of it for threads
// that a leaner one is faster.
func Crowded(programs []Program, rank, threads, room int) (crowded uint64) {
	general := slices.IndexFunc(programs, func(p Program) bool { return p.Mirrored() == nil })
	if threads == 1 || max(programs[0].Bytes(rank, threads), programs[general].Bytes(rank, threads)) <= room {
		return 0
	}
	// Only a program that is sure to be eligible can stand in for another.
	var standIn float64
	for i := len(programs) - 1; i >= 0; i-- {
		p := &programs[i]
		fitting := sort.Search(threads, func(more int) bool { return p.Bytes(rank, more+1) > room })
		if fitting == 0 {
			continue
		}
		seconds := p.seconds / (1 + float64(threadGain*float64(fitting-1)))
		if standIn > 0 && standIn < seconds {
			crowded |= 1 << i
		} else if p.Mirrored() == nil {
			standIn = seconds
		}
	}
	return crowded
}
