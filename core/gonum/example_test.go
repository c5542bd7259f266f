package gonum_test

import (
	"errors"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"vqtc/core"
	"vqtc/core/gonum"
)

func ExampleEinsum() {
	context, err := core.NewContext(nil, core.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer context.Close()

	a := mat.NewDense(3, 2, []float64{1, 2, 3, 4, 5, 6})
	var gram mat.Dense
	if err := gonum.Einsum(context, "ki,kj->ij", &gram, a, a); err != nil {
		fmt.Println(err)
	}
	fmt.Println(mat.Formatted(&gram))
	// Output:
	// ⎡35  44⎤
	// ⎣44  56⎦
}

// A plan takes any arrays of its layouts, and runs with alpha and beta.
func ExampleView() {
	context, err := core.NewContext(nil, core.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer context.Close()

	total := mat.NewVecDense(2, []float64{100, 200})
	in, _, inErr := gonum.View(mat.NewDense(2, 3, []float64{1, 2, 3, 4, 5, 6}))
	out, _, outErr := gonum.View(total)
	layouts := []core.Layout{{DType: in.DType, Shape: in.Shape}}
	plan, planErr := core.NewPlan("ij->i", layouts, core.Placement{}, 1, core.EinsumOptions{})
	_, runErr := context.Run(plan, []core.Array{in}, out, core.RunOptions{Beta: new(1 + 0i)})
	fmt.Println(total.RawVector().Data, errors.Join(inErr, outErr, planErr, runErr))
	// Output: [106 215] <nil>
}
