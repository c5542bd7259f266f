package gonum_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/cblas128"
	"gonum.org/v1/gonum/mat"

	"vqtc/core"
	"vqtc/core/gonum"
	"vqtc/core/sim"
)

// Small integers make every order of summation exact, so gonum's own products must match.
func integers(rows, columns int) *mat.Dense {
	random, m := rand.New(rand.NewPCG(uint64(rows), uint64(columns))), mat.NewDense(rows, columns, nil)
	m.Apply(func(int, int, float64) float64 { return float64(random.IntN(19) - 9) }, m)
	return m
}

func serial(t *testing.T) *core.Context {
	context, err := core.NewContext(nil, core.Options{})
	must(t, err)
	t.Cleanup(func() { context.Close() })
	return context
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectEqual(t *testing.T, got, want mat.Matrix) {
	t.Helper()
	if !mat.Equal(got, want) {
		t.Errorf("got\n%v\nwant\n%v", mat.Formatted(got), mat.Formatted(want))
	}
}

func TestSlicesAndTransposesAreUsedInPlace(t *testing.T) {
	a, b := integers(300, 9).Slice(1, 291, 2, 7), integers(6, 290)
	got, want := integers(8, 8), integers(8, 8)
	must(t, gonum.Einsum(serial(t), "ik,kj->ij", got.Slice(1, 7, 2, 7).T(), a.T(), b.T()))
	want.Slice(1, 7, 2, 7).(*mat.Dense).Mul(b, a)
	expectEqual(t, got, want)
}

func TestOutMayBeAnOperand(t *testing.T) {
	a := integers(20, 20)
	var want mat.Dense
	want.Mul(a, a)
	must(t, gonum.Einsum(serial(t), "ik,kj->ij", a, a, a))
	expectEqual(t, a, &want)
}

func TestVectorsAndScalars(t *testing.T) {
	context, a := serial(t), integers(5, 5)
	column := a.ColView(2).(*mat.VecDense)
	var got, want, dot mat.VecDense
	want.MulVec(a, column)
	must(t, gonum.Einsum(context, "ij,j->i", &got, a, column.TVec()))
	expectEqual(t, &got, &want)

	var trace mat.Dense
	must(t, gonum.Einsum(context, "i,i->", &dot, column.T(), column))
	must(t, gonum.Einsum(context, "ii->", &trace, a))
	if dot.AtVec(0) != mat.Dot(column, column) || trace.At(0, 0) != mat.Trace(a) {
		t.Errorf("got %v and %v", dot.AtVec(0), trace.At(0, 0))
	}
}

func TestHConjugatesAndTDoesNot(t *testing.T) {
	a := mat.NewCDense(3, 2, []complex128{1 + 2i, 3 - 1i, -2 + 1i, 4 + 3i, 2 - 3i, -1 + 2i})
	for transpose, view := range map[blas.Transpose]gonum.Matrix{blas.Trans: a.T(), blas.ConjTrans: a.H()} {
		var got mat.CDense
		want := mat.NewCDense(2, 2, nil)
		cblas128.Gemm(transpose, blas.NoTrans, 1, a.RawCMatrix(), a.RawCMatrix(), 0, want.RawCMatrix())
		if must(t, gonum.Einsum(serial(t), "ik,kj->ij", &got, view, a)); !mat.CEqual(&got, want) {
			t.Errorf("%c: got %v, want %v", transpose, got, want)
		}
	}
}

func TestMistakesAreErrors(t *testing.T) {
	a, c := integers(2, 3), mat.NewCDense(3, 2, nil)
	for phrase, arguments := range map[string][]gonum.Matrix{
		"out: the matrix is nil":       {nil, a},
		"operand 0: the matrix is nil": {a, (*mat.Dense)(nil)},
		"*mat.SymDense is not":         {a, mat.NewSymDense(2, nil)},
		"there are 3":                  {a, a, a, a},
		"conjugate transpose":          {c.H(), a},
		"shape":                        {integers(3, 3), a},
		"out":                          {new(mat.VecDense), a},
	} {
		err := gonum.Einsum(serial(t), "ij->ij", arguments[0], arguments[1:]...)
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want %q", err, phrase)
		}
	}
}

func TestEveryRankGetsTheResultOrTheError(t *testing.T) {
	a := integers(600, 7)
	var want mat.Dense
	want.Mul(a.T(), a)
	must(t, sim.New(3, 1).Run(func(r *sim.Rank) {
		context, err := core.NewContext(r, core.Options{Machine: new(sim.Machine)})
		must(t, err)
		defer context.Close()
		var got mat.Dense
		right := []gonum.Matrix{a, nil, a}[r.Rank()]
		if err := gonum.Einsum(context, "ki,kj->ij", &got, a, right); err == nil || !strings.HasPrefix(err.Error(), "rank 1: operand 1") {
			t.Errorf("rank %d got %v", r.Rank(), err)
		}
		must(t, gonum.Einsum(context, "ki,kj->ij", &got, a, a))
		expectEqual(t, &got, &want)
	}))
}
