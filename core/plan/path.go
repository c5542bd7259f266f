package plan

import (
	"math"
	"math/bits"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"vqtc/core/fault"
)

// maxPathBytes is far above what the most operands need.
const maxPathBytes = 4096

var (
	pathForm = regexp.MustCompile(`^\[?(\(\d+(,\d+)*,?\),?)*\]?$`)
	pathStep = regexp.MustCompile(`\([^)]*\)`)
	digits   = regexp.MustCompile(`\d+`)
)

// parsePath reads opt_einsum's form. Each step takes some places out of a list, which starts as the
// operands, and puts its result at the end. No text stands for one step that takes them all.
func parsePath(text string, operands int) (steps [][]int, err error) {
	if len(text) > maxPathBytes {
		return nil, fault.New(fault.Limit, "the path is longer than the limit of %d bytes", maxPathBytes)
	}
	bare := strings.Join(strings.Fields(text), "")
	if bare == "" {
		all := make([]int, operands)
		for place := range all {
			all[place] = place
		}
		return [][]int{all}, nil
	}
	if !pathForm.MatchString(bare) {
		return nil, fault.New(fault.Argument, `the path %.100q must list the steps as in "[(1, 2), (0, 1)]"; leave it out for vqtc to choose`, text)
	}
	left := operands
	for _, written := range pathStep.FindAllString(bare, -1) {
		var step []int
		for _, number := range digits.FindAllString(written, -1) {
			place, err := strconv.Atoi(number)
			if err != nil || place >= left || slices.Contains(step, place) {
				return nil, fault.New(fault.Argument, "step %d of the path is %.100s, but must name different places from 0 to %d: "+
					"each step removes its operands from the list and appends its result", len(steps), written, left-1)
			}
			step = append(step, place)
		}
		steps, left = append(steps, step), left-len(step)+1
	}
	if left > 1 {
		return nil, fault.New(fault.Argument, "the path %.100q ends with %d arrays yet to be contracted", text, left)
	}
	return steps, nil
}

// set has a bit for each of some operands, and stands for their contraction.
type set = uint64

// edge is a label as the search for a path sees it.
type edge struct {
	extent float64
	// named are the operands with the label, and spans those of them along which it does not broadcast.
	named, spans set
	output       bool
}

// network prices contractions by their shapes alone. Nothing is fused, so every processor agrees.
type network []edge

func (e *edge) outlasts(s set) bool { return e.spans&s != 0 && (e.output || e.named&^s != 0) }

// volume is the product of the extents that either contraction keeps.
func (n network) volume(a, b set) float64 {
	volume := 1.0
	for i := range n {
		if n[i].outlasts(a) || n[i].outlasts(b) {
			volume *= n[i].extent
		}
	}
	return volume
}

// termsPerElement is what writing an element of a result and reading it again costs, in multiply-adds.
const termsPerElement = 32

func (n network) cost(a, b set) float64 {
	return n.volume(a, b) + float64(termsPerElement*n.volume(a|b, 0))
}

// mostSearched is the most arrays of which every order is tried.
const mostSearched = 10

// contract calls join for each pair of the cheapest order in which to contract some arrays.
func (n network) contract(arrays []set, join func(a, b set)) {
	for len(arrays) > mostSearched {
		a, b := n.mostShrinking(arrays)
		join(a, b)
		arrays = append(slices.DeleteFunc(arrays, func(s set) bool { return s == a || s == b }), a|b)
	}
	// Each choice of the arrays has its cheapest division in two.
	type choice struct {
		set
		cost float64
		half int
	}
	choices := make([]choice, 1<<len(arrays))
	for chosen := 1; chosen < len(choices); chosen++ {
		c, others := &choices[chosen], chosen&(chosen-1)
		if c.set = choices[others].set | arrays[bits.TrailingZeros(uint(chosen))]; others != 0 {
			c.cost = math.Inf(1)
		}
		// On a tie the earlier arrays join last, so that "pqrs,pi,qj,rk,sl" starts at the innermost axis.
		for half := chosen & -chosen; half < chosen^half; half = (half - chosen) & chosen {
			a, b := &choices[half], &choices[chosen^half]
			if before := a.cost + b.cost; before < c.cost || c.half == 0 {
				if cost := before + n.cost(a.set, b.set); cost < c.cost || c.half == 0 {
					c.cost, c.half = cost, half
				}
			}
		}
	}
	var visit func(chosen int)
	visit = func(chosen int) {
		if half := choices[chosen].half; half != 0 {
			visit(half)
			visit(chosen ^ half)
			join(choices[half].set, choices[chosen^half].set)
		}
	}
	visit(len(choices) - 1)
}

// mostShrinking is the pair whose contraction frees the most, of those that share a label if any do.
func (n network) mostShrinking(arrays []set) (first, second set) {
	var least []float64
	for i, a := range arrays {
		for _, b := range arrays[i+1:] {
			merit := []float64{1, n.volume(a|b, 0) - n.volume(a, 0) - n.volume(b, 0), n.cost(a, b)}
			if slices.ContainsFunc(n, func(e edge) bool { return e.spans&a != 0 && e.spans&b != 0 }) {
				merit[0] = 0
			}
			if least == nil || slices.Compare(merit, least) < 0 {
				first, second, least = a, b, merit
			}
		}
	}
	return first, second
}
