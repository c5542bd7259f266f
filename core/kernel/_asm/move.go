package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// rowsAhead is how many rows before their use packing asks for them.
const rowsAhead = 4

// copyStrips reads each source row from start to end and deals it out among the strips.
func copyStrips(s shape) {
	table, rowsLeft, stripsLeft, row, from, to, later := R8, R9, R10, R11, RSI, RDI, RDX
	s.setMask(field("strips_lanes"))
	MOVQ(field("strips_depthOffsets"), table)
	MOVQ(field("strips_depth"), rowsLeft)
	MOVQ(field("strips_to"), row)
	Label("rows")
	MOVQ(field("strips_from"), from)
	MOVQ(Mem{Base: table, Disp: 8 * rowsAhead}, later)
	ADDQ(Mem{Base: table}, from)
	SUBQ(Mem{Base: table}, later)
	MOVQ(row, to)
	MOVQ(field("strips_count"), stripsLeft)
	Label("strips")
	for vector := range s.vectors {
		if vector*s.bytes()%64 == 0 {
			PREFETCHT0(Mem{Base: from, Index: later, Scale: 1, Disp: vector * s.bytes()})
		}
		s.load(Mem{Base: from}, vector, s.vector(vector))
		VMOVUPD(s.vector(vector), Mem{Base: to, Disp: vector * s.bytes()})
	}
	ADDQ(field("strips_fromStep"), from)
	ADDQ(field("strips_toStep"), to)
	DECQ(stripsLeft)
	JNZ(LabelRef("strips"))
	ADDQ(U8(8), table)
	ADDQ(field("strips_pitch"), row)
	DECQ(rowsLeft)
	JNZ(LabelRef("rows"))
}

// add adds one run of values into another.
func add(x isa) {
	into, from, left := RDI, RSI, RBX
	sum, term, zero, poison := x.vector(0), x.vector(1), x.vector(2), x.vector(3)
	step := func(s shape) {
		s.load(Mem{Base: into}, 0, sum)
		s.load(Mem{Base: from}, 0, term)
		VADDPD(term, sum, sum)
		s.store(sum, Mem{Base: into}, 0)
		VMULPD(sum, zero, term)
		VORPD(term, poison, poison)
	}
	x.setMask(field("addition_lanes"))
	MOVQ(field("addition_into"), into)
	MOVQ(field("addition_from"), from)
	MOVQ(field("addition_vectors"), left)
	x.zero(zero)
	x.zero(poison)
	Label("loop")
	DECQ(left)
	JZ(LabelRef("last"))
	step(shape{x, 1, 1, false})
	ADDQ(U8(x.bytes()), into)
	ADDQ(U8(x.bytes()), from)
	JMP(LabelRef("loop"))
	Label("last")
	step(shape{x, 1, 1, true})
	report(poison, field("addition_poison"))
}
