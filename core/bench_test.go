package core_test

import (
	"testing"

	"vqtc/core"
	"vqtc/core/tensor"
)

func serial(tb testing.TB) *core.Context {
	context, err := core.NewContext(nil, core.Options{Threads: 1})
	if err != nil {
		tb.Fatal(err)
	}
	return context
}

func BenchmarkSmallContract(b *testing.B) {
	context, op := serial(b), core.Operation{Rows: 3, Left: 2, Right: 3, Ranks: 1}
	rows := tensor.ViewOf(make([]complex128, 9), 3)
	provider := core.Provider{Provide: func(r *core.Rows) error { r.Left, r.Right = rows, rows; return nil }}
	b.ReportAllocs()
	for b.Loop() {
		session, _ := core.NewSession(op, core.SessionOptions{Cap: core.NoCap})
		result, err := context.Contract(session, provider)
		if err != nil {
			b.Fatal(err)
		}
		result.Release()
	}
}

func BenchmarkSmallEinsum(b *testing.B) {
	context, layout := serial(b), core.Layout{DType: tensor.Float64, Shape: []int{8, 8, 8}}
	plan, _ := core.NewPlan("abc,bcd->ad", []core.Layout{layout, layout}, core.Placement{}, 1, core.EinsumOptions{})
	operands := []core.Array{tensor.ArrayOf(make([]float64, 512), 8, 8, 8), tensor.ArrayOf(make([]float64, 512), 8, 8, 8)}
	out := tensor.ArrayOf(make([]float64, 64), 8, 8)
	b.ReportAllocs()
	for b.Loop() {
		if _, err := context.Run(plan, operands, out, core.RunOptions{}); err != nil {
			b.Fatal(err)
		}
	}
}
