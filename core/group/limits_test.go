package group_test

import (
	"errors"
	"strings"
	"testing"
	"unsafe"

	"vqtc/core"
	"vqtc/core/group"
	"vqtc/core/plan"
	"vqtc/core/sim"
	"vqtc/core/tensor"
)

// sumOfRows contracts rows in which every left value is p and every right one 1, unless p is bad.
func sumOfRows(context *core.Context, op core.Operation, bad int) (*core.Result, error) {
	session, err := core.NewSession(op, core.SessionOptions{Rank: context.Info().Rank, Cap: core.NoCap})
	if err != nil {
		return nil, err
	}
	return context.Contract(session, core.Provider{MaxRows: 1, Provide: func(rows *core.Rows) error {
		if rows.First == bad {
			return errors.New("no such row")
		}
		rows.Left = tensor.View{Data: unsafe.Pointer(new(complex(float64(rows.First), 0)))}
		rows.Right = tensor.View{Data: unsafe.Pointer(new(complex(1, 0)))}
		return nil
	}})
}

func TestLongMessagesAreSplitAndDeepTreesAgree(t *testing.T) {
	group.LowerLimits(t, 200, 2)
	const ranks = 7
	for seed, op := range []core.Operation{
		{Rows: 90, Left: 40, Right: 9},
		{Rows: 30, Left: 7, Right: 9, Executor: plan.Owner, ExecutorShift: 2},
		{Rows: 3000, Left: 7, Right: 9, Summation: tensor.Pairwise, Owners: tensor.Block},
	} {
		op.Ranks, op.OutputOwner = ranks, 5
		err := sim.New(ranks, uint64(seed)).Run(func(rank *sim.Rank) {
			context, err := core.NewContext(rank, core.Options{Threads: 1})
			if err != nil {
				t.Error(err)
				return
			}
			defer context.Close()
			if _, err := sumOfRows(context, op, op.Rows-2); err == nil || !strings.Contains(err.Error(), "no such row") {
				t.Errorf("rank %d got %v", rank.Rank(), err)
			}
			result, err := sumOfRows(context, op, -1)
			if err != nil || (result != nil) != (rank.Rank() == op.OutputOwner) {
				t.Errorf("rank %d got %v and %v", rank.Rank(), result, err)
			} else if result != nil {
				defer result.Release()
				for _, got := range unsafe.Slice((*complex128)(result.Data), op.Left*op.Right) {
					if got != complex(float64(op.Rows*(op.Rows-1)/2), 0) {
						t.Errorf("%+v gives %v", op, got)
						return
					}
				}
			}
		})
		if err != nil {
			t.Error(err)
		}
	}
}
