package main

import (
	"fmt"
	"slices"

	. "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// Registers of the loop over k.
var (
	leftRows = []Register{R8, R9, R10, R11, R12, R13, R14, R15}
	k        = RBX
	offset   = RCX
	right    = RDX
	// The table of what to prefetch, and the addresses that it is counted from.
	aheadDepth = RBP
	ahead      = []Register{RSI, RDI}
)

// locateRows points registers at every so many rows of one operand.
func locateRows(side string, rows []Register, every int) {
	MOVQ(field("tile_"+side+"Rows"), RCX)
	MOVQ(field("tile_"+side), RDX)
	for row, base := range rows {
		MOVQ(Mem{Base: RCX, Disp: 8 * row * every}, base)
		ADDQ(RDX, base)
	}
}

// overDepth runs the body for each k, with one row of the right operand in registers. The body
// gets the address of each left value.
func (s shape) overDepth(unroll int, rightRow []Register, body func(left func(row int) Mem)) {
	locateRows("left", leftRows[:s.rows], 1)
	MOVQ(field("tile_right"), right)
	MOVQ(field("tile_items+items_aheadDepth"), aheadDepth)
	for i, pointer := range ahead[:s.prefetches] {
		MOVQ(field("tile_items+items_ahead").Offset(8*i), pointer)
	}
	step := func(i int) {
		MOVQ(Mem{Base: aheadDepth, Index: k, Scale: 8, Disp: 8 * (i - leaf)}, offset)
		for line := 0; s.prefetchesRow && line < s.vectors*s.bytes(); line += 64 {
			PREFETCHT1(Mem{Base: ahead[0], Index: offset, Scale: 1, Disp: line})
		}
		for i := 0; !s.prefetchesRow && i < s.prefetches; i++ {
			PREFETCHT1(Mem{Base: ahead[i], Index: offset, Scale: 1})
		}
		MOVQ(field("tile_rightDepth").Idx(k, 8).Offset(8*i), offset)
		for vector, register := range rightRow {
			s.load(Mem{Base: right, Index: offset, Scale: 1}, vector, register)
		}
		MOVQ(field("tile_leftDepth").Idx(k, 8).Offset(8*i), offset)
		body(func(row int) Mem { return Mem{Base: leftRows[row], Index: offset, Scale: 1} })
	}

	overSteps(unroll, step)
}

// overSteps repeats a step for each k. Step i finds its offsets at that index past k.
func overSteps(unroll int, step func(i int)) {
	// k counts up to zero: the depth tables end, rather than start, at a fixed place.
	MOVQ(field("tile_depth"), k)
	NEGQ(k)
	if unroll > 1 { // the first round may be short
		MOVQ(k, offset)
		ANDQ(I8(-unroll), k)
		SUBQ(k, offset)
		JZ(LabelRef("loop"))
		for i := 1; i < unroll; i++ {
			DECQ(offset)
			JZ(LabelRef(fmt.Sprint("step", i)))
		}
	}
	Instruction(&ir.Instruction{Opcode: "PCALIGN", Operands: []Op{U8(32)}})
	Label("loop")
	for i := range unroll {
		Label(fmt.Sprint("step", i))
		step(leaf + i)
	}
	ADDQ(U8(unroll), k)
	JNZ(LabelRef("loop"))
}

const leaf, itemWords = 256, 4

// overSumRows visits the tile's rows in the partial sum whose address is in memory.
func overSumRows(sum Mem, rows int, visit func(row int, at Mem)) {
	MOVQ(sum, RDX)
	ADDQ(field("tile_sumOffset"), RDX)
	overRows(field("tile_sumRows"), rows, visit)
}

// overRows visits rows whose offsets from DX are in a table.
func overRows(table Mem, rows int, visit func(row int, at Mem)) {
	MOVQ(table, RCX)
	for row := range rows {
		MOVQ(Mem{Base: RCX, Disp: 8 * row}, RSI)
		visit(row, Mem{Base: RDX, Index: RSI, Scale: 1})
	}
}

// overTerms visits each partial sum that the tile is to be added to.
func overTerms(label string, visit func(sum Mem)) {
	MOVQ(field("tile_terms"), RBX)
	TESTQ(RBX, RBX)
	JZ(LabelRef(label + "Done"))
	Label(label)
	visit(field("tile_sums").Idx(RBX, 8).Offset(-8))
	DECQ(RBX)
	JNZ(LabelRef(label))
	Label(label + "Done")
}

// overOutRows visits the rows to which the tile is written.
func overOutRows(rows int, visit func(row int, at Mem)) {
	MOVQ(field("tile_out"), RDX)
	overRows(field("tile_outRows"), rows, visit)
}

// eitherHeight runs the code for real rows or, where the tile is paired, for half as many.
func (s shape) eitherHeight(label string, emit func(label string, rowStep int)) {
	if s.rows%2 == 0 {
		CMPB(field("tile_paired"), U8(0))
		JE(LabelRef(label + "Real"))
		emit(label+"Pairs", 2)
		JMP(LabelRef(label + "End"))
		Label(label + "Real")
	}
	emit(label+"Rows", 1)
	Label(label + "End")
}

func (s shape) prefetchRow(_ int, at Mem) {
	for line := 0; line < s.vectors*s.bytes(); line += 64 {
		PREFETCHT0(at.Offset(line))
	}
	if !s.scalar {
		PREFETCHT0(at.Offset(s.vectors*s.bytes() - 8))
	}
}

func (s shape) sum(row, vector int) Register { return s.vector(row*s.vectors + vector) }

func (s shape) spare(i int) Register { return s.vector(s.isa.rows*s.isa.vectors + i) }

// outer multiplies each left value by the whole row of right values.
func outer(s shape) {
	s.overRightRows(func(left func(int) Mem, rightRow []Register) {
		value := s.spare(s.isa.vectors)
		for row := range s.rows {
			s.multiplyRow(left(row), value, rightRow, func(vector int) Register { return s.sum(row, vector) })
		}
	})
}

// lanewise multiplies a row of left values by the row of right values, lane by lane. With two rows,
// the first takes the real part of each left pair and the second its imaginary part.
func lanewise(s shape) {
	s.overRightRows(func(left func(int) Mem, rightRow []Register) {
		values, part := s.spare(s.isa.vectors), s.vector(2*s.isa.vectors)
		for vector := range s.vectors {
			s.load(left(0), vector, values)
			if s.rows == 1 {
				VFMADD231PD(rightRow[vector], values, s.sum(0, vector))
				continue
			}
			for row := range 2 {
				s.spreadPart(row, values, part)
				VFMADD231PD(rightRow[vector], part, s.sum(row, vector))
			}
		}
	})
}

// overTiles emits the code of one tile, which ends at the label "next", and repeats it.
func (s shape) overTiles(emit func()) {
	if s.masked {
		s.setMask(field("tile_lanes"))
	}
	Label("tile")
	emit()
	Label("next")
	CMPQ(field("tile_again"), U8(0))
	JE(LabelRef("done"))
	DECQ(field("tile_again"))
	names := []string{"left", "right", "out", "seed", "sumOffset", "leftRows", "outRows", "sumRows", "seedRows"}
	if s.lanes == narrow.lanes {
		names = append(names, "rightRows")
	}
	for _, name := range names {
		MOVQ(field("tile_stride+stride_"+name), RCX)
		ADDQ(RCX, field("tile_"+name))
	}
	MOVQ(field("tile_stride+stride_ahead"), RCX)
	for i := range s.prefetches {
		ADDQ(RCX, field("tile_items+items_ahead").Offset(8*i))
	}
	if s.prefetches > 0 {
		MOVQ(field("tile_queue"), RDX)
		TESTQ(RDX, RDX)
		JZ(LabelRef("tile"))
		for word := range itemWords {
			MOVQ(Mem{Base: RDX, Disp: 8 * word}, RCX)
			MOVQ(RCX, field("tile_items").Offset(8*word))
		}
		ADDQ(U8(8*itemWords), field("tile_queue"))
	}
	JMP(LabelRef("tile"))
	Label("done")
}

// overRightRows makes a pairwise kernel from what it does with one row of the right operand.
func (s shape) overRightRows(multiply func(left func(int) Mem, rightRow []Register)) {
	var rightRow []Register
	for vector := range s.vectors {
		rightRow = append(rightRow, s.spare(vector))
	}
	pairwise(s, func() { s.overDepth(s.unroll, rightRow, func(left func(int) Mem) { multiply(left, rightRow) }) })
}

// pairwise surrounds the loop over k with the start and the end of the chains.
func pairwise(s shape, loop func()) {
	sum, spare := s.sum, s.spare
	s.eitherHeight("fetch", func(label string, rowStep int) {
		CMPB(field("tile_fetches"), U8(0))
		JE(LabelRef(label + "Out"))
		MOVQ(field("tile_out"), RDX)
		ADDQ(field("tile_items+items_outAhead"), RDX)
		overRows(field("tile_outRows"), s.rows/rowStep, s.prefetchRow)
		Label(label + "Out")
		overTerms(label, func(term Mem) { overSumRows(term, s.rows/rowStep, s.prefetchRow) })
	})
	for vector := range s.vectors {
		for row := range s.rows {
			s.zero(sum(row, vector))
		}
	}
	MOVQ(field("tile_seed"), RDX)
	TESTQ(RDX, RDX)
	JZ(LabelRef("seeded"))
	overRows(field("tile_seedRows"), s.rows, func(row int, at Mem) {
		for vector := range s.vectors {
			s.load(at, vector, sum(row, vector))
		}
	})
	Label("seeded")
	loop()

	s.eitherHeight("finish", func(label string, rowStep int) {
		scratch, zero, poison := spare(0), spare(1), spare(2)
		for row := 0; rowStep == 2 && row < s.rows; row += 2 {
			for vector := range s.vectors {
				own := sum(row, vector)
				VMULPD(field("tile_ownSigns"), own, own)
				s.swapPairs(sum(row+1, vector), scratch)
				VFMADD231PD(field("tile_crossSigns"), scratch, own)
			}
		}
		overTerms(label, func(term Mem) {
			overSumRows(term, s.rows/rowStep, func(row int, at Mem) {
				for vector := range s.vectors {
					s.load(at, vector, scratch)
					VADDPD(scratch, sum(row*rowStep, vector), sum(row*rowStep, vector))
				}
			})
		})
		CMPB(field("tile_streams"), U8(0))
		JE(LabelRef(label + "Cached"))
		stream := func(store func(from Register, to Mem)) {
			overOutRows(s.rows/rowStep, func(row int, at Mem) {
				for vector := range s.vectors {
					store(sum(row*rowStep, vector), at.Offset(vector*s.bytes()))
				}
			})
			JMP(LabelRef("next"))
		}
		if s.lanes > narrow.lanes && !s.arm {
			CMPB(field("tile_straddles"), U8(0))
			JE(LabelRef(label + "Aligned"))
			stream(func(from Register, to Mem) { s.streamPairs(from, scratch, to) })
			Label(label + "Aligned")
		}
		stream(func(from Register, to Mem) { VMOVNTPD(from, to) })
		Label(label + "Cached")
		overOutRows(s.rows/rowStep, func(row int, at Mem) {
			for vector := range s.vectors {
				s.store(sum(row*rowStep, vector), at, vector)
			}
		})
		var sums []Register
		for row := 0; row < s.rows; row += rowStep {
			for vector := range s.vectors {
				sums = append(sums, sum(row, vector))
			}
		}
		s.watchAll(sums, zero, poison)
	})
}

// watchAll reports the sums that are not finite, if the tile asks for that.
func (s shape) watchAll(sums []Register, zero, poison Register) {
	CMPB(field("tile_watches"), U8(0))
	JE(LabelRef("next"))
	s.zero(zero)
	s.zero(poison)
	for _, sum := range sums {
		watch(sum, zero, poison)
	}
	report(poison, field("tile_poison"))
}

// compensated takes parts values of the left operand, 1 or 2, for each row of the output.
func compensated(s shape, parts int, lanewise bool) {
	rows, next := s.rows/parts, 0
	take := func(count int) (taken []Register) {
		for ; len(taken) < count; next++ {
			taken = append(taken, s.vector(next))
		}
		return taken
	}
	state := [2][]Register{take(rows * s.vectors), take(rows * s.vectors)}
	rightRow, swapped, values, temps := take(s.vectors), take(s.vectors), take(2), take(3)
	product, total := values[0], values[1] // free to overwrite where each is used once
	if s.vectors > 1 {
		product, total = take(1)[0], take(1)[0]
	}
	virtual, rest, one := temps[0], temps[1], temps[2]
	overState := func(visit func(at Mem, vector int, register Register)) {
		for i, registers := range state {
			overSumRows(field("tile_sums").Offset(8*i), rows, func(row int, at Mem) {
				for vector := range s.vectors {
					visit(at, vector, registers[row*s.vectors+vector])
				}
			})
		}
	}

	for _, register := range slices.Concat(state[:]...) {
		s.zero(register)
	}
	CMPQ(field("tile_terms"), U8(0))
	JE(LabelRef("started"))
	overState(s.load)
	Label("started")
	VBROADCASTSD(field("tile_one"), one)
	s.overDepth(1, rightRow, func(left func(int) Mem) {
		for vector := 0; parts == 2 && vector < s.vectors; vector++ {
			s.swapPairs(rightRow[vector], swapped[vector])
			VMULPD(field("tile_crossSigns"), swapped[vector], swapped[vector])
			VMULPD(field("tile_ownSigns"), rightRow[vector], rightRow[vector])
		}
		for row := range rows {
			for part := 0; !lanewise && part < parts; part++ {
				VBROADCASTSD(left(row*parts+part), values[part])
			}
			for vector := range s.vectors {
				if lanewise {
					s.load(left(0), vector, values[0])
				}
				if lanewise && parts == 2 {
					s.spreadPart(1, values[0], values[1])
					s.spreadPart(0, values[0], values[0])
				}
				sum, correction := state[0][row*s.vectors+vector], state[1][row*s.vectors+vector]
				VMULPD(rightRow[vector], values[0], product)
				if parts == 2 {
					VMULPD(swapped[vector], values[1], total)
					VADDPD(total, product, product)
				}
				// TwoSum. Some of its additions are multiply-adds by one, which round alike and
				// keep the multipliers busy on processors that have separate adders.
				VADDPD(product, sum, total)
				VSUBPD(sum, total, virtual)
				VSUBPD(virtual, total, rest)
				VFNMADD231PD(one, virtual, product)
				if parts == 1 {
					VFNMADD213PD(sum, one, rest)
				} else {
					VSUBPD(rest, sum, rest)
				}
				VMOVAPD(total, sum)
				VADDPD(product, rest, rest)
				VFMADD231PD(one, rest, correction)
			}
		}
	})
	CMPB(field("tile_finishes"), U8(0))
	JE(LabelRef("unfinished"))
	overOutRows(rows, func(row int, at Mem) {
		for vector := range s.vectors {
			sum := state[0][row*s.vectors+vector]
			s.addIfFinite(state[1][row*s.vectors+vector], sum, rest)
			s.store(sum, at, vector)
		}
	})
	JMP(LabelRef("next"))
	Label("unfinished")
	overState(func(at Mem, vector int, register Register) { s.store(register, at, vector) })
	s.watchAll(state[0], virtual, rest)
}
