package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// writeChains writes the kernels that take the chains of one sum through a run of k.
func writeChains(suffix string) {
	fmt.Fprintln(&tables, "\nvar chainsAssembly = chainKernels{")
	for dtypes, name := range []string{"Real", "Mixed", "Complex"} {
		x := narrow
		x.scalar = name == "Real"
		function("chain"+name+suffix, "chainRun")
		shape{isa: x, rows: 1 + dtypes/2, vectors: 1}.chain()
		finish()
		fmt.Fprintf(&tables, "chain%s%s,\n", name, suffix)
	}
	fmt.Fprintln(&tables, "}")
}

func (s shape) chain() {
	const unroll = 4
	at, aheads, depth := []Register{RSI, RDI}, []Register{RBX, RDX}, RCX
	// Each operand's step, times 1, 2 and 3.
	steps := [][]Register{{R8, R9, R10}, {R11, R12, R13}}
	for side, times := range steps {
		MOVQ(field("chainRun_data").Offset(8*side), at[side])
		MOVQ(field("chainRun_ahead").Offset(8*side), aheads[side])
		MOVQ(field("chainRun_steps").Offset(8*side), times[0])
		LEAQ(indexed(times[0], times[0]), times[1])
		LEAQ(indexed(times[0], times[1]), times[2])
	}
	for part := range s.rows {
		s.load(field("chainRun_sums").Offset(16*part), 0, s.sum(part, 0))
	}
	take := func(count int) {
		for side := range at {
			PREFETCHT0(indexed(at[side], aheads[side]))
		}
		for i := range count {
			left, right := Mem{Base: at[0]}, Mem{Base: at[1]}
			if i > 0 {
				left, right = indexed(at[0], steps[0][i-1]), indexed(at[1], steps[1][i-1])
			}
			s.load(right, 0, s.spare(1))
			for part := range s.rows {
				if s.scalar {
					VFMADD231SD(left, s.spare(1), s.sum(part, 0))
					continue
				}
				VMOVDDUP(left.Offset(8*part), s.spare(0))
				VFMADD231PD(s.spare(1), s.spare(0), s.sum(part, 0))
			}
		}
		for side := range at {
			if ADDQ(steps[side][0], at[side]); count > 1 {
				ADDQ(steps[side][count-2], at[side])
			}
		}
	}
	MOVQ(field("chainRun_depth"), depth)
	for _, count := range []int{unroll, 1} {
		label := fmt.Sprint("take", count)
		Label(label)
		CMPQ(depth, U8(count))
		JLT(LabelRef(label + "Done"))
		take(count)
		SUBQ(U8(count), depth)
		JMP(LabelRef(label))
		Label(label + "Done")
	}
	for part := range s.rows {
		s.store(s.sum(part, 0), field("chainRun_sums").Offset(16*part), 0)
	}
}
