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
	if s.masked {
		s.setMask(field("strips_lanes"))
	}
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
		s.store(s.vector(vector), Mem{Base: to}, vector)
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

// turnStrip transposes a list of squares into one vector of a strip.
func turnStrip(loads shape, parts int) {
	square, left, at, side, stores := RSI, RBX, RDI, loads.lanes/parts, loads
	stores.maskIndex = 1
	stores.setMask(field("turning_lanes"))
	for i, row := range leftRows[:side] {
		MOVQ(field("turning_rows").Offset(8*i), row)
		ADDQ(field("turning_from"), row)
	}
	MOVQ(field("turning_squares"), square)
	MOVQ(field("turning_count"), left)
	Label("square")
	loads.setMask(Mem{Base: square, Disp: 16})
	MOVQ(Mem{Base: square}, at)
	MOVQ(field("turning_ahead"), RDX)
	ADDQ(at, RDX)
	var rows, spare []Register
	for i, row := range leftRows[:side] {
		rows, spare = append(rows, loads.vector(i)), append(spare, loads.vector(side+i))
		loads.load(indexed(row, at), 0, rows[i])
		PREFETCHT0(indexed(row, RDX))
	}
	MOVQ(Mem{Base: square, Disp: 8}, at)
	ADDQ(field("turning_to"), at)
	for _, row := range loads.turn(parts, rows, spare) {
		stores.store(row, Mem{Base: at}, 0)
		ADDQ(field("turning_pitch"), at)
	}
	ADDQ(U8(24), square)
	DECQ(left)
	JNZ(LabelRef("square"))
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

// overRuns goes through the rows of the argument, with the addresses of each in SI and DI.
func overRuns(copyRow func(from, to, offset Register)) {
	from, to, row, offset, fromRows, toRows := RSI, RDI, R8, RBX, R13, R14
	MOVQ(field("runs_fromRows"), fromRows)
	MOVQ(field("runs_toRows"), toRows)
	XORQ(row, row)
	Label("row")
	MOVQ(field("runs_from"), from)
	MOVQ(field("runs_to"), to)
	ADDQ(Mem{Base: fromRows, Index: row, Scale: 8}, from)
	ADDQ(Mem{Base: toRows, Index: row, Scale: 8}, to)
	XORL(EBX, EBX)
	copyRow(from, to, offset)
	INCQ(row)
	CMPQ(row, field("runs_rows"))
	JNE(LabelRef("row"))
}

// upTo repeats the body, advancing the offset by a step, while that is below the end.
func upTo(label string, offset, end Register, step int, body func()) {
	JMP(LabelRef(label + "Test"))
	Label(label)
	body()
	ADDQ(U8(step), offset)
	Label(label + "Test")
	CMPQ(offset, end)
	JLT(LabelRef(label))
}

func indexed(base, offset Register) Mem { return Mem{Base: base, Index: offset, Scale: 1} }

// copyRuns copies rows of contiguous values.
func copyRuns(x isa) {
	value, edge, last := x.vector(0), shape{x, 1, 1, true}, R9
	x.findLastVector(last)
	overRuns(func(from, to, offset Register) {
		upTo("vector", offset, last, x.bytes(), func() {
			VMOVUPD(indexed(from, offset), value)
			VMOVUPD(value, indexed(to, offset))
		})
		edge.load(indexed(from, offset), 0, value)
		edge.store(value, indexed(to, offset), 0)
	})
}

// scaleRuns enters rows of contiguous values as alpha*value + beta*old.
func scaleRuns(x isa) {
	value, old, alpha, beta, last, later := x.vector(0), x.vector(1), x.vector(2), x.vector(3), R9, R12
	VBROADCASTSD(field("runs_alpha"), alpha)
	VBROADCASTSD(field("runs_beta"), beta)
	MOVQ(field("runs_toAhead"), later)
	x.findLastVector(last)
	overRuns(func(from, to, offset Register) {
		step := func(label string, s shape) {
			LEAQ(indexed(to, offset), RCX)
			PREFETCHT0(indexed(RCX, later))
			s.load(indexed(from, offset), 0, value)
			VMULPD(alpha, value, value)
			CMPB(field("runs_reads"), U8(0))
			JE(LabelRef(label))
			s.load(indexed(to, offset), 0, old)
			VMULPD(beta, old, old)
			VADDPD(old, value, value)
			Label(label)
			s.store(value, indexed(to, offset), 0)
		}
		upTo("vector", offset, last, x.bytes(), func() { step("whole", shape{x, 1, 1, false}) })
		step("edge", shape{x, 1, 1, true})
	})
}

// findLastVector sets the mask for the last vector of a run, and a register to its offset.
func (x isa) findLastVector(last Register) {
	x.setMask(field("runs_lanes"))
	MOVQ(field("runs_vectors"), last)
	DECQ(last)
	IMUL3Q(U8(x.bytes()), last, last)
}

// streamRuns copies rows of at least a line past the caches. So it does the lines at their ends that
// they fill only in part, since fetching those would hold up all the stores behind them.
func streamRuns(x isa) {
	value, bytes, end, word := x.vector(0), R9, R10, R11
	MOVQ(field("runs_bytes"), bytes)
	overRuns(func(from, to, offset Register) {
		words := func(label string, end Register) {
			upTo(label, offset, end, 8, func() {
				MOVQ(indexed(from, offset), word)
				MOVNTIQ(word, indexed(to, offset))
			})
		}
		MOVQ(to, end)
		NEGQ(end)
		ANDQ(U8(63), end)
		words("head", end)
		LEAQ(Mem{Base: bytes, Disp: -63}, end)
		upTo("line", offset, end, 64, func() {
			for part := 0; part < 64; part += x.bytes() {
				VMOVUPD(indexed(from, offset).Offset(part), value)
				VMOVNTPD(value, indexed(to, offset).Offset(part))
			}
		})
		words("tail", bytes)
	})
}

// transpose turns squares of as many elements a side as a vector holds.
func transpose(loads shape, parts int) {
	from, to, coming, later, left, side := RSI, RDI, R8, RDX, RBX, loads.lanes/parts
	fromRows, toRows, stores := R9, R10, loads
	stores.maskIndex = 1
	if loads.masked {
		loads.setMask(field("squares_fromLanes"))
		stores.setMask(field("squares_toLanes"))
	}
	MOVQ(field("squares_from"), from)
	MOVQ(field("squares_to"), to)
	MOVQ(field("squares_count"), left)
	MOVQ(field("squares_fromRows"), fromRows)
	MOVQ(field("squares_toRows"), toRows)
	loop := func(label string, store func(Register, Mem)) {
		var rows, turned []Register
		Label(label)
		MOVQ(field("squares_fromAhead"), coming)
		ADDQ(from, coming)
		MOVQ(field("squares_toAhead"), later)
		ADDQ(to, later)
		for i := range side {
			rows, turned = append(rows, loads.vector(i)), append(turned, loads.vector(side+i))
			MOVQ(Mem{Base: fromRows, Disp: 8 * i}, RCX)
			loads.load(Mem{Base: from, Index: RCX, Scale: 1}, 0, rows[i])
			PREFETCHT0(Mem{Base: coming, Index: RCX, Scale: 1})
		}
		rows = loads.turn(parts, rows, turned)
		// Backwards, so that rows past the edge can be sent to the first, which then overwrites them.
		for i := side - 1; i >= 0; i-- {
			MOVQ(Mem{Base: toRows, Disp: 8 * i}, RCX)
			store(rows[i], Mem{Base: to, Index: RCX, Scale: 1})
		}
		ADDQ(field("squares_toStep"), to)
		ADDQ(field("squares_fromStep"), from)
		ADDQ(field("squares_fromRowsStep"), fromRows)
		DECQ(left)
		JNZ(LabelRef(label))
	}
	CMPB(field("squares_streams"), U8(0))
	JE(LabelRef("cached"))
	loop("streamed", func(row Register, at Mem) { VMOVNTPD(row, at) })
	finish()
	loop("cached", func(row Register, at Mem) {
		stores.store(row, at, 0)
		PREFETCHT0(Mem{Base: later, Index: at.Index, Scale: 1})
	})
}

// turn transposes a square of elements, and returns whichever of the two sets of registers has it.
func (x isa) turn(parts int, rows, spare []Register) []Register {
	// Each pass takes the even units of two rows into one row and the odd ones into another.
	for distance := 1; distance < len(rows); distance *= 2 {
		for i := range rows {
			if i&distance == 0 {
				x.unzip(distance*parts, rows[i], rows[i+distance], spare[i], spare[i+distance])
			}
		}
		rows, spare = spare, rows
	}
	return rows
}

// unzip separates single values within each pair, or else pairs within the vector.
func (x isa) unzip(distance int, a, b, even, odd Register) {
	switch {
	case distance == 1:
		VUNPCKLPD(b, a, even)
		VUNPCKHPD(b, a, odd)
	case x.lanes == 4:
		VPERM2F128(U8(0x20), b, a, even)
		VPERM2F128(U8(0x31), b, a, odd)
	default:
		VSHUFF64X2(U8(0x88), b, a, even)
		VSHUFF64X2(U8(0xDD), b, a, odd)
	}
}
