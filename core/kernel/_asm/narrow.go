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
// that have rows. It transposes squares of them, so that each chain has a lane. A tile has one or two
// squares' worth of rows.
func (s shape) turnedDots(parts int, kind narrowKind) {
	wide, skipped, row, at, later := avx512, RDI, RBP, RCX, RSI
	tables, bases, aheads := []Register{R8, R9}, []Register{R10, right}, []Register{R11, R12}
	side, elements, factor := wide.lanes/parts, s.rows/parts, wide.vector(27)
	// A chain is in the first of a pair and, with the right operand's imaginary parts, in the second.
	var chains [][]Register
	for first := 0; first < elements; first += side {
		next := 28 + 2*len(chains)
		chains = append(chains, []Register{wide.vector(next), wide.vector(next + 1)}[:2-btoi(s.scalar)])
		for _, chain := range chains[len(chains)-1] {
			wide.zero(chain)
		}
	}
	MOVQ(field("tile_depth"), skipped)
	NEGQ(skipped)
	MOVQ(skipped, k)
	ANDQ(I8(-side), k)
	SUBQ(k, skipped)
	IMUL3Q(U8(parts), skipped, RCX)
	MOVQ(I32(-1), RDX)
	SHLXQ(RCX, RDX, RDX)
	KMOVW(EDX, K1) // the first square may start before the rows do
	for of, name := range []string{"left", "right"} {
		MOVQ(field("tile_"+name+"Rows"), tables[of])
		MOVQ(field("tile_"+name), bases[of])
		MOVQ(field("tile_items+items_ahead").Offset(8*of), aheads[of])
	}

	// square reads some rows of one operand, of which only the last value is sure to have its offset.
	// It leaves them turned in the first registers of the two sets.
	square := func(of, first, into int) []Register {
		MOVQ(field([]string{"tile_leftDepth", "tile_rightDepth"}[of]).Idx(k, 8).Offset(8*(leaf+side-1)), at)
		ADDQ(bases[of], at)
		LEAQ(indexed(at, aheads[of]), later)
		var sets [2][]Register
		for i := range side {
			sets[0], sets[1] = append(sets[0], wide.vector(into+i)), append(sets[1], wide.vector(16+i))
		}
		rows, spare := sets[2-parts], sets[parts-1] // real squares take an odd number of passes
		for i := range side {
			if first+i >= elements {
				wide.zero(rows[i])
				continue
			}
			MOVQ(Mem{Base: tables[of], Disp: 8 * (first + i) * []int{parts, 1}[of]}, row)
			VMOVUPD_Z(indexed(at, row).Offset(8*parts-wide.bytes()), K1, rows[i])
			PREFETCHT0(indexed(later, row))
		}
		return wide.turn(parts, rows, spare)
	}
	Label("loop")
	var lefts [][]Register
	for i := range chains {
		lefts = append(lefts, square(0, i*side, 8*i))
	}
	rights := lefts
	if kind == ownRight {
		rights = [][]Register{square(1, 0, 8)}
	}
	TESTQ(skipped, skipped)
	JNZ(LabelRef("skip"))
	for i := range side {
		Label(fmt.Sprint("step", i))
		if kind == sharedRight {
			MOVQ(field("tile_rightDepth").Idx(k, 8).Offset(8*(leaf+i)), at)
		}
		for part := range chains[0] {
			if kind == sharedRight {
				VBROADCASTSD(indexed(right, at).Offset(8*part), factor)
			}
			for square, chain := range chains {
				by := factor
				if kind != sharedRight && s.scalar {
					by = rights[square][i]
				} else if kind != sharedRight {
					wide.spreadPart(part, rights[square][i], factor)
				}
				VFMADD231PD(by, lefts[square][i], chain[part])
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

	for part := range chains[0] {
		spill := field("tile_spill").Offset(2 * part * wide.bytes())
		for square, chain := range chains {
			VMOVUPD(chain[part], spill.Offset(square*wide.bytes()))
		}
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
