package engine

import (
	"testing"
	"unsafe"

	"vqtc/core/budget"
	"vqtc/core/group"
	"vqtc/core/kernel"
	"vqtc/core/plan"
	"vqtc/core/tensor"
)

func TestRecordsFitWhatTheCensusAllows(t *testing.T) {
	for name, size := range map[string][2]uintptr{
		"run and team": {unsafe.Sizeof(Run{}) + unsafe.Sizeof(kernel.Team{}), plan.RunBytes / 2},
		"thread":       {kernel.ThreadBytes, plan.ThreadBytes},
		"ticket":       {unsafe.Sizeof(group.Ticket{}), plan.RecordBytes},
		"fragment":     {unsafe.Sizeof(fragment{}), 2 * plan.RecordBytes},
		"baton":        {unsafe.Sizeof(baton{}), 3 * plan.RecordBytes},
		"move":         {unsafe.Sizeof(plan.Move{}), plan.RecordBytes},
	} {
		if size[0] > size[1] {
			t.Errorf("a %s takes %d bytes, but %d are counted", name, size[0], size[1])
		}
	}
}

func TestExecutingAllocatesNothing(t *testing.T) {
	for _, op := range []plan.Operation{
		{Rows: 1 << 20, Left: 3, Right: 5, Ranks: 1, Summation: tensor.Pairwise},
		{Rows: 1 << 20, Left: 3, Right: 5, Ranks: 1, Executor: plan.Owner},
	} {
		rows, _ := plan.NewRows(op)
		candidates, link := rows.Problem.Candidates(), group.New(nil, group.Settings{})
		part := candidates[len(candidates)-1].Part(0)
		zeros := tensor.View{Data: unsafe.Pointer(new(complex128))}
		setup := Setup{Part: part, Sizes: part.Sizes(), Threads: 1, Codec: part.Codec(1), Link: link, Kernels: kernel.Sets[0]}
		setup.Provider = Provider{MaxRows: 100, Provide: func(r *Rows) error { r.Left, r.Right = zeros, zeros; return nil }}
		setup.Census = part.Census(&setup.Sizes, 1, 0)
		setup.Memory, _ = new(budget.Ledger).Reserve(setup.Census)
		run := New(setup)
		allocations := testing.AllocsPerRun(5, func() {
			for range 100 {
				if progressed, err := run.Advance(); !progressed || err != nil {
					t.Fatalf("progressed %v, error %v", progressed, err)
				}
			}
		})
		if setup.Memory.Release(); allocations != 0 {
			t.Errorf("%+v: %v allocations in 100 steps", op, allocations)
		}
	}
}
