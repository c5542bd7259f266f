package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// narrowKind says where the rows of a narrow tile find their right elements.
type narrowKind int

const (
	sharedRight narrowKind = iota
	ownRight
	sameRight // each is the left element again
)

// dots runs the chains of a tile that is one element wide, whose rows come in groups of that many
// parts. The steps take turns to prefetch the rows.
func (s shape) dots(parts int, kind narrowKind) {
	elements, value, element := s.rows/parts, s.spare(0), s.spare(1)
	lefts, rights := leftRows[:elements], []Register{right}
	locateRows("left", lefts, parts)
	switch kind {
	case sharedRight:
		MOVQ(field("tile_right"), right)
	case ownRight:
		rights = leftRows[4:][:elements]
		locateRows("right", rights, 1)
	case sameRight:
		rights = nil
	}
	unroll, rightOffset := s.isa.rows/parts, RBP
	overSteps(unroll, func(i int) {
		MOVQ(field("tile_leftDepth").Idx(k, 8).Offset(8*i), offset)
		MOVQ(field("tile_rightDepth").Idx(k, 8).Offset(8*i), rightOffset)
		for side, rows := range [][]Register{lefts, rights} {
			if i%unroll < len(rows) {
				MOVQ(field("tile_items+items_ahead").Offset(8*side), RSI)
				ADDQ(rows[i%unroll], RSI)
				PREFETCHT0(indexed(RSI, []Register{offset, rightOffset}[side]))
			}
		}
		for row, base := range lefts {
			if row < len(rights) {
				s.load(indexed(rights[row], rightOffset), 0, element)
			} else if kind == sameRight {
				s.load(indexed(base, offset), 0, element)
			}
			for part := range parts {
				left, sum := Op(indexed(base, offset).Offset(8*part)), s.sum(row*parts+part, 0)
				if s.scalar && kind == sameRight {
					left = element
				}
				switch {
				case s.scalar:
					VFMADD231SD(left, element, sum)
					continue
				case kind == sameRight:
					s.spreadPart(part, element, value)
				default:
					VMOVDDUP(left, value)
				}
				VFMADD231PD(element, value, sum)
			}
		}
	})
}

// turnedDots does what dots does, with AVX-512 and from zero, where k is contiguous in the operands
// that have rows. It transposes squares of them, so that each chain has a lane.
func (s shape) turnedDots(parts int, kind narrowKind) {
	wide, skipped, rightOffset := avx512, RDI, RBP
	side, lefts := wide.lanes/parts, leftRows[:s.rows/parts]
	// A chain is in the first of these and, with the right operand's imaginary parts, in the second.
	chains, factor := []Register{wide.vector(30), wide.vector(31)}[:2-btoi(s.scalar)], wide.vector(29)
	for _, chain := range chains {
		wide.zero(chain)
	}
	locateRows("left", lefts, parts)
	MOVQ(field("tile_depth"), skipped)
	NEGQ(skipped)
	MOVQ(skipped, k)
	ANDQ(I8(-side), k)
	SUBQ(k, skipped)
	IMUL3Q(U8(parts), skipped, RCX)
	MOVQ(I32(-1), RDX)
	SHLXQ(RCX, RDX, RDX)
	KMOVW(EDX, K1) // the first square may start before the rows do
	MOVQ(field("tile_right"), right)

	// square reads one operand's rows, of which only the last value is sure to have its offset.
	square := func(of int, firstRegister int, row func(i int) Register) []Register {
		MOVQ(field([]string{"tile_leftDepth", "tile_rightDepth"}[of]).Idx(k, 8).Offset(8*(leaf+side-1)), offset)
		MOVQ(field("tile_items+items_ahead").Offset(8*of), RSI)
		ADDQ(offset, RSI)
		var rows, spare []Register
		for i := range side {
			rows, spare = append(rows, wide.vector(firstRegister+i)), append(spare, wide.vector(16+i))
			if i >= len(lefts) {
				wide.zero(rows[i])
				continue
			}
			base := row(i)
			VMOVUPD_Z(indexed(base, offset).Offset(8*parts-wide.bytes()), K1, rows[i])
			PREFETCHT0(indexed(base, RSI))
		}
		return wide.turn(parts, rows, spare)
	}
	Label("loop")
	left := square(0, 0, func(i int) Register { return lefts[i] })
	rights := left
	if kind == ownRight {
		if left[0] != wide.vector(0) { // out of the way of the second square
			for i := range left {
				VMOVAPD(left[i], wide.vector(i))
				left[i] = wide.vector(i)
			}
		}
		rights = square(1, 8, func(i int) Register {
			MOVQ(field("tile_rightRows"), rightOffset)
			MOVQ(Mem{Base: rightOffset, Disp: 8 * i}, rightOffset)
			ADDQ(right, rightOffset)
			return rightOffset
		})
	}
	TESTQ(skipped, skipped)
	JNZ(LabelRef("skip"))
	for i := range side {
		Label(fmt.Sprint("step", i))
		if kind == sharedRight {
			MOVQ(field("tile_rightDepth").Idx(k, 8).Offset(8*(leaf+i)), rightOffset)
		}
		for part, chain := range chains {
			switch {
			case kind == sharedRight:
				VFMADD231PD_BCST(indexed(right, rightOffset).Offset(8*part), left[i], chain)
			case s.scalar:
				VFMADD231PD(rights[i], left[i], chain)
			default:
				wide.spreadPart(part, rights[i], factor)
				VFMADD231PD(factor, left[i], chain)
			}
		}
	}
	ADDQ(U8(side), k)
	JNZ(LabelRef("loop"))
	JMP(LabelRef("summed"))
	Label("skip")
	KXNORW(K1, K1, K1)
	for i := 1; i < side; i++ {
		DECQ(skipped)
		JZ(LabelRef(fmt.Sprint("step", i)))
	}
	Label("summed")

	for part, chain := range chains {
		spill := field("tile_spill").Offset(part * wide.bytes())
		VMOVUPD(chain, spill)
		for row := range s.rows {
			if sum := s.sum(row, 0); part == 0 {
				VMOVSD(spill.Offset(8*row), sum)
			} else {
				VMOVHPD(spill.Offset(8*row), sum, sum)
			}
		}
	}
}

func btoi(condition bool) int { return map[bool]int{true: 1}[condition] }
