package plan_test

import (
	"fmt"
	"testing"

	"vqtc/core/plan"
	"vqtc/core/tensor"
)

// BenchmarkPrograms times the planning of chains whose first operand is split along its first axis.
func BenchmarkPrograms(b *testing.B) {
	cube, square := []int{60, 60, 60, 60}, []int{60, 60}
	for _, c := range []struct {
		subscripts string
		shapes     [][]int
		streams    bool
	}{
		{"ki,k,kj,k->ij", [][]int{{10000, 100}, {10000}, {10000, 100}, {10000}}, false},
		{"pqrs,pi,qj,rk,sl->ijkl", [][]int{cube, square, square, square, square}, false},
		{"pqrs,pi,qj,rk,sl->ijkl", [][]int{cube, square, square, square, square}, true},
	} {
		slabs := tensor.Placement{Kind: tensor.SplitAxis}
		options := plan.Options{StreamedOutput: c.streams, Operands: make([]plan.OperandOptions, len(c.shapes))}
		var layouts []tensor.Layout
		for _, shape := range c.shapes {
			layouts = append(layouts, tensor.Layout{DType: tensor.Float64, Shape: shape})
		}
		if layouts[0].Placement = slabs; c.streams {
			options.Operands[0].Stream = 1
		}
		for _, ranks := range []int{1, 2, 64} {
			b.Run(fmt.Sprint(c.subscripts, " streams ", c.streams, " ranks ", ranks), func(b *testing.B) {
				for b.Loop() {
					einsum, err := plan.NewEinsum(c.subscripts, layouts, slabs, ranks, options)
					if err != nil {
						b.Fatal(err)
					}
					einsum.Programs()
				}
			})
		}
	}
}
