// Package gonum lets vqtc read and write gonum's dense matrices and vectors where they lie.
package gonum

import (
	"reflect"
	"slices"
	"unsafe"

	"gonum.org/v1/gonum/mat"

	"vqtc/core"
	"vqtc/core/fault"
	"vqtc/core/tensor"
)

// Matrix is a *mat.Dense, a *mat.CDense or a *mat.VecDense, or the result of its T or H method.
type Matrix interface{ Dims() (rows, columns int) }

// View returns an array that shares a matrix's memory, and whether its values must be conjugated,
// as they must for the result of H. A vector has one axis, transposed or not.
func View(m Matrix) (array core.Array, conjugate bool, err error) {
	if value := reflect.ValueOf(m); !value.IsValid() || value.Kind() == reflect.Pointer && value.IsNil() {
		return array, false, fault.New(fault.Argument, "the matrix is nil")
	}
	switch m := m.(type) {
	case *mat.Dense:
		raw := m.RawMatrix()
		return arrayOf(raw.Data, tensor.Float64, []int{raw.Rows, raw.Cols}, raw.Stride, 1), false, nil
	case *mat.CDense:
		raw := m.RawCMatrix()
		return arrayOf(raw.Data, tensor.Complex128, []int{raw.Rows, raw.Cols}, raw.Stride, 1), false, nil
	case *mat.VecDense:
		raw := m.RawVector()
		return arrayOf(raw.Data, tensor.Float64, []int{raw.N}, raw.Inc), false, nil
	case mat.Untransposer:
		return transposed(m.Untranspose(), false)
	case mat.CUntransposer:
		return transposed(m.Untranspose(), false)
	case mat.UnConjTransposer:
		return transposed(m.UnConjTranspose(), true)
	}
	return array, false, fault.New(fault.Unsupported, "a %T is not a dense matrix or vector; copy it with mat.DenseCopyOf", m)
}

func arrayOf[T float64 | complex128](data []T, dtype tensor.DType, shape []int, strides ...int) core.Array {
	return core.Array{Data: unsafe.Pointer(unsafe.SliceData(data)), DType: dtype, Shape: shape, Strides: strides}
}

func transposed(m Matrix, conjugated bool) (core.Array, bool, error) {
	array, conjugate, err := View(m)
	slices.Reverse(array.Shape)
	slices.Reverse(array.Strides)
	return array, conjugate != conjugated, err
}

// Einsum sets out to the einsum of some operands, which it may overlap. As in gonum, an empty
// out takes the size of the result. A scalar result goes into a matrix or vector of one element.
//
// It is collective: all ranks pass equal operands, share the work, and get the whole result.
func Einsum(context *core.Context, subscripts string, out Matrix, operands ...Matrix) error {
	plan, arrays, err := planFor(subscripts, operands, context.Info().Ranks)
	var result core.Array
	if err == nil {
		result, err = output(out, plan.Output().Shape)
	}
	if err != nil {
		return context.Decline(err)
	}
	_, err = context.Run(plan, arrays, result, core.RunOptions{})
	return err
}

func planFor(subscripts string, operands []Matrix, ranks int) (plan *core.Plan, arrays []core.Array, err error) {
	options := core.EinsumOptions{Operands: make([]core.OperandOptions, len(operands))}
	arrays, layouts := make([]core.Array, len(operands)), make([]core.Layout, len(operands))
	for i, operand := range operands {
		if arrays[i], options.Operands[i].Conjugate, err = View(operand); err != nil {
			return nil, nil, fault.New(fault.From(err, fault.Argument).Code, "operand %d: %v", i, err)
		}
		layouts[i] = core.Layout{DType: arrays[i].DType, Shape: arrays[i].Shape}
	}
	plan, err = core.CachedPlan(subscripts, layouts, core.Placement{}, ranks, options)
	return plan, arrays, err
}

func output(out Matrix, shape []int) (core.Array, error) {
	array, conjugate, err := View(out)
	switch {
	case err != nil:
		return array, fault.New(fault.From(err, fault.Argument).Code, "out: %v", err)
	case conjugate:
		return array, fault.New(fault.Argument, "out cannot be a conjugate transpose; conjugate the operands instead")
	case slices.Contains(array.Shape, 0) && grow(out, shape):
		return output(out, shape)
	case len(shape) == 0 && slices.Min(array.Shape) == 1 && slices.Max(array.Shape) == 1:
		array.Shape, array.Strides = nil, nil
	}
	return array, nil
}

// grow gives an empty matrix or vector the result's size, if its type allows that.
func grow(out Matrix, shape []int) bool {
	if slices.Contains(shape, 0) { // gonum has no such matrix
		return false
	}
	size := append(slices.Clone(shape), 1, 1)
	if vector, ok := out.(*mat.VecDense); ok && len(shape) <= 1 && vector.IsEmpty() {
		vector.ReuseAsVec(size[0])
		return true
	}
	matrix, ok := out.(interface {
		IsEmpty() bool
		ReuseAs(rows, columns int)
	})
	if ok = ok && matrix.IsEmpty() && (len(shape) == 0 || len(shape) == 2); ok {
		matrix.ReuseAs(size[0], size[1])
	}
	return ok
}
