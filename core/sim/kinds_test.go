package sim_test

import (
	"regexp"
	"strings"
	"testing"

	"vqtc/core"
	"vqtc/core/tensor"
)

// kinds are einsums on three ranks that each take one route in their least memory. Operands and a
// streamed output are split along their first axes, and other outputs are on a root.
var kinds = []struct {
	route, subscripts string
	extents           position
	options           core.EinsumOptions
}{
	{"passes", "ij,jk,kl->li", position{'i': 600, 'j': 2, 'k': 330, 'l': 2}, core.EinsumOptions{Path: "(0,1),(0,1)"}},
	{"ends a pass", "ij,jk,kl,li->", position{'i': 600, 'j': 2, 'k': 330, 'l': 2}, core.EinsumOptions{Path: "(0,1),(0,2),(0,1)"}},
	{"->\\w+ in slabs", "ki,k,kj->ij", position{'k': 9000, 'i': 14, 'j': 14}, core.EinsumOptions{}},
	{"operand 0 in slabs", "ki,kj->ij", position{'k': 900, 'i': 4, 'j': 3},
		core.EinsumOptions{Operands: []core.OperandOptions{{Stream: 1, MaxSlab: 70}, {}}}},
	{"panels.*operand 0 in slabs", "ki,kj->ij", position{'k': 900, 'i': 4, 'j': 3},
		core.EinsumOptions{Compensated: true, Operands: []core.OperandOptions{{Stream: 1, SinglePass: true, MaxSlab: 70}, {}}}},
	{"4 passes", "ik,kj->ij", position{'i': 60, 'k': 30, 'j': 3},
		core.EinsumOptions{StreamedOutput: true, MaxSlab: 5, Operands: []core.OperandOptions{{Stream: 1, SinglePass: true}, {}}}},
	{"rounds", "kli,klj->ij", position{'k': 4000, 'l': 2, 'i': 2, 'j': 2}, core.EinsumOptions{Order: "lk"}},
	{"rounds", "kli,kl->i", position{'k': 90, 'l': 3, 'i': 600}, core.EinsumOptions{Order: "lk"}},
}

func einsumOfKind(t *testing.T, kind int) *einsum {
	k := kinds[kind]
	e := &einsum{ranks: 3, alpha: 2, extents: k.extents, options: k.options, limits: make([]int, 3)}
	along := func(labels string, label byte) core.Placement {
		return core.Placement{Kind: tensor.SplitAxis, Splits: [2]tensor.AxisSplit{{Axis: strings.IndexByte(labels, label), Parts: e.ranks}}}
	}
	inputs, output, _ := strings.Cut(k.subscripts, "->")
	for i, labels := range strings.Split(inputs, ",") {
		layout := core.Layout{DType: tensor.Float64, Shape: e.shapeOf(labels), Placement: along(labels, labels[0])}
		e.operands = append(e.operands, operand{labels: labels, layout: layout, values: noise(uint64(i))})
	}
	e.out = operand{labels: output, values: noise(9)}
	placement := core.Placement{Kind: tensor.Root, Root: 1}
	if e.options.StreamedOutput {
		placement = along(output, output[0])
	} else {
		e.beta = 3
	}
	must(t, e.makePlan(placement))
	for rank := range e.limits {
		e.limits[rank] = e.census(-1, 0).RequiredBytes
	}
	e.sums = e.product()
	return e
}

// TestEveryTroubleOnEveryKind does not leave the rarer routes to the luck of the seeds.
func TestEveryTroubleOnEveryKind(t *testing.T) {
	for kind := range kinds {
		e := einsumOfKind(t, kind)
		if route := e.census(0, e.limits[0]).Route; !regexp.MustCompile(kinds[kind].route).MatchString(route) {
			t.Errorf("%s takes the route %q", e.subscripts(), route)
		}
		for seed := range uint64(len(troubles)) {
			s := &scenario{seed: seed, ranks: e.ranks, calls: []*call{newEinsumCall(e), newEinsumCall(e)}}
			if err := s.run(map[string]int{}); err != nil {
				t.Fatalf("%s: %v", e.subscripts(), err)
			}
		}
	}
}
