package sparse

import (
	"unsafe"

	"vqtc/core/kernel"
	"vqtc/core/tensor"
)

// The dense order of k goes through the terms that lie side by side along the innermost summed label,
// once for each coordinate of the label outside it. Each such pass is a round. Runs of k may be a few
// values long, so all that does not change from round to round is worked out first.

// regular reports whether all of some terms have evenly spaced axes.
func regular(terms []factors) bool {
	for i := range terms {
		if !terms[i].regular {
			return false
		}
	}
	return true
}

// addRounds gives the patcher regular terms for some coordinates of a label or, if that is -1, once.
// The other labels that are looped over are at their current coordinates, which add up to k.
func (w *worker) addRounds(terms []factors, k, label int, rounds tensor.Span) {
	all, period, work := w.series[:0], 0, 0
	if label >= 0 {
		period = w.labels[label].weight
	}
	reach := tensor.Span{First: rounds.End, End: rounds.First}
	for i := range terms {
		if s := &w.series[len(all)]; w.findSeries(s, &terms[i], label, rounds) {
			all, s.K, s.Period, work = all[:len(all)+1], s.K+k+s.Rounds.First*period, period, work+s.Depth*s.Rounds.Len()
			reach = tensor.Span{First: min(reach.First, s.Rounds.First), End: max(reach.End, s.Rounds.End)}
		}
	}
	if w.expectUpTo(terms[len(terms)-1].number); len(all) == 0 {
		return
	}
	if s := &all[0]; len(all) == 1 && s.Depth == period && s.Next == [2]int{period * s.Operands[left].Depth, period * s.Operands[right].Depth} {
		s.Depth, reach.End = work, reach.First+1 // the rounds follow each other without a gap
	}
	// As many rounds go at once as fit between two pauses, or else one term of a round.
	depth := work / reach.Len()
	atOnce, together := Limits.PauseTerms/((w.area+termsPerElement*w.edge)*max(depth, 1)), len(all)
	if atOnce == 0 {
		atOnce, together = 1, 1
	}
	for round := reach.First; round < reach.End && !w.stopped.Load(); round += atOnce {
		rounds := tensor.Span{First: round, End: min(round+atOnce, reach.End)}
		for first := 0; first < len(all); first += together {
			w.patcher.Add(all[first:first+together], rounds)
			w.countDepth(depth * rounds.Len() * together / len(all))
		}
	}
}

// findSeries reports whether a term has any k at the current coordinates.
func (w *worker) findSeries(s *kernel.Series, f *factors, label int, rounds tensor.Span) bool {
	run := tensor.Span{End: 1}
	if w.innermost >= 0 {
		run = f.common(w.firstSide, w.innermost, tensor.Span{End: MaxElements})
	}
	if label >= 0 {
		rounds = f.common(w.firstSide, label, rounds)
		w.at[label] = rounds.First
	}
	if run.Len() <= 0 || rounds.Len() <= 0 {
		return false
	}
	s.Rounds, s.K, s.Depth = rounds, run.First, run.Len()
	s.Operands[left], s.Next = kernel.Matrix{Data: unsafe.Pointer(&one)}, [2]int{}
	for side := w.firstSide; side <= right; side++ {
		tracks, offset, stride := f.views[side].tracks, f.free[side].origin, 0
		for _, l := range w.looped[side] {
			place := w.at[l] - tracks[l].first
			if offset += place * tracks[l].stride; place < 0 || place >= tracks[l].count {
				return false
			}
		}
		if w.innermost >= 0 {
			stride = tracks[w.innermost].stride
			offset += (run.First - tracks[w.innermost].first) * stride
		}
		if s.Operands[side] = (kernel.Matrix{Data: unsafe.Add(f.views[side].data, offset), Free: f.free[side].step, Depth: stride}); label >= 0 {
			s.Next[side] = tracks[label].stride
		}
	}
	return true
}

// common narrows some coordinates of a label to those that a regular term has.
func (f *factors) common(firstSide, label int, s tensor.Span) tensor.Span {
	a, b := &f.views[firstSide].tracks[label], &f.views[right].tracks[label]
	return tensor.Span{First: max(s.First, a.first, b.first), End: min(s.End, a.first+a.count, b.first+b.count)}
}
