package main

import (
	. "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// isa is what differs between instruction sets.
type isa struct {
	id, name           string
	lanes, registers   int
	rows, vectors      int // of the largest pairwise tile
	compensatedVectors int
	unroll             int
	prefetches         int
	// freeMasks says that a masked load or store costs no more than a plain one.
	freeMasks bool
	// arm says that the code is for arm64.go to translate.
	arm bool
	// prefetchesRow has a kernel prefetch as many lines at each k as it reads, from one address.
	prefetchesRow bool
	// scalar says that only the first lane is used.
	scalar    bool
	maskIndex int // 1 for a function's second mask
}

var (
	avx2   = isa{id: "avx2", name: "AVX2", lanes: 4, registers: 16, rows: 6, vectors: 2, compensatedVectors: 1, unroll: 4, prefetches: 1}
	avx512 = isa{id: "avx512", name: "AVX512", lanes: 8, registers: 32, rows: 8, vectors: 3, compensatedVectors: 2, unroll: 2, prefetches: 2, freeMasks: true}
	// neon takes two registers for a vector, which gives it the tiles of AVX2.
	neon = isa{id: "neon", name: "NEON", lanes: 4, registers: 16, rows: 6, vectors: 2, compensatedVectors: 1, unroll: 2, prefetches: 1, arm: true}
	// narrow has one element to a vector. Each processor has it once.
	narrow = isa{lanes: 2, registers: 16, rows: 8, vectors: 1}
)

// args points to the function's argument struct throughout.
var args = RAX

// field addresses a field of the argument struct by its name in go_asm.h.
func field(name string) Mem { return Mem{Symbol: Symbol{Name: name}, Base: args} }

func (x isa) bytes() int { return 8 * x.lanes }

func (x isa) vector(index int) Register {
	return Vector.Lookup(Index(index), map[int]Spec{2: S128, 4: S256, 8: S512}[x.lanes])
}

// mask is the register that selects the lanes of a partial vector.
func (x isa) mask() Register {
	if x.freeMasks {
		return []Register{K1, K2}[x.maskIndex]
	}
	return x.vector(x.registers - 1 - x.maskIndex)
}

var laneMasks = func() Mem {
	table := GLOBL("laneMasks", RODATA|NOPTR)
	for lane := range 8 {
		DATA(8*lane, I64(-int64(1-lane/4)))
	}
	return table
}()

// setMask selects the first lanes of a vector, their number being in memory. It uses CX and DX.
func (x isa) setMask(lanes Mem) {
	if x.arm {
		Instruction(&ir.Instruction{Opcode: countLanes, Operands: []Op{lanes, x.mask()}})
		return
	}
	MOVQ(lanes, RCX)
	if x.freeMasks {
		MOVQ(I32(-1), RDX)
		BZHIQ(RCX, RDX, RDX)
		KMOVW(EDX, x.mask())
		return
	}
	NEGQ(RCX)
	LEAQ(laneMasks, RDX)
	VMOVDQU(Mem{Base: RDX, Index: RCX, Scale: 8, Disp: 32}, x.mask())
}

func (x isa) zero(register Register) { VXORPD(register, register, register) }

// multiplyRow adds the product of the value at an address and each of some vectors to a sum.
func (x isa) multiplyRow(left Mem, value Register, row []Register, sum func(vector int) Register) {
	if x.arm {
		VMOVSD(left, narrow.vector(int(value.(Physical).PhysicalIndex())))
	} else {
		VBROADCASTSD(left, value)
	}
	for vector, right := range row {
		if x.arm {
			Instruction(&ir.Instruction{Opcode: multiplyByLane, Operands: []Op{right, value, sum(vector)}})
		} else {
			VFMADD231PD(right, value, sum(vector))
		}
	}
}

// swapPairs exchanges the real and imaginary parts.
func (x isa) swapPairs(from, to Register) { VPERMILPD(U8(0x55&(1<<x.lanes-1)), from, to) }

// spreadPart puts the real (0) or the imaginary (1) part of each pair in both of its lanes.
func (x isa) spreadPart(part int, from, to Register) { VPERMILPD(U8(part*(1<<x.lanes-1)), from, to) }

// addIfFinite adds the lanes of a term that are finite.
func (x isa) addIfFinite(term, sum, scratch Register) {
	const ordered = 7
	VSUBPD(term, term, scratch)
	if x.freeMasks {
		VCMPPD(U8(ordered), scratch, scratch, K3)
		VADDPD(term, sum, K3, sum)
		return
	}
	VCMPPD(U8(ordered), scratch, scratch, scratch)
	VANDPD(term, scratch, scratch)
	VADDPD(scratch, sum, sum)
}

// shape is one kernel's tile. If masked, its last vector may be partly outside the data.
type shape struct {
	isa
	rows, vectors int
	masked        bool
}

func (s shape) partial(vector int) bool { return s.masked && vector == s.vectors-1 }

// load reads one vector of the row that starts at an address.
func (s shape) load(row Mem, vector int, to Register) {
	from := row.Offset(vector * s.bytes())
	switch {
	case s.scalar:
		VMOVSD(from, to)
	case !s.partial(vector):
		VMOVUPD(from, to)
	case s.freeMasks:
		VMOVUPD_Z(from, s.mask(), to)
	default:
		VMASKMOVPD(from, s.mask(), to)
	}
}

func (s shape) store(from Register, row Mem, vector int) {
	to := row.Offset(vector * s.bytes())
	switch {
	case s.scalar:
		VMOVSD(from, to)
	case !s.partial(vector):
		VMOVUPD(from, to)
	case s.freeMasks:
		VMOVUPD(from, s.mask(), to)
	default:
		VMASKMOVPD(from, s.mask(), to)
	}
}

// streamPairs writes a vector past the caches to an address that is only a multiple of 16.
func (x isa) streamPairs(from, scratch Register, to Mem) {
	VMOVNTPD(narrow.vector(number(from)), to)
	for pair, low := 1, narrow.vector(number(scratch)); pair < x.lanes/2; pair++ {
		if x.lanes == 4 {
			VEXTRACTF128(U8(pair), from, low)
		} else {
			VEXTRACTF64X2(U8(pair), from, low)
		}
		VMOVNTPD(low, to.Offset(16*pair))
	}
}

// watch turns poison into NaN if the value is not finite.
func watch(value, zero, poison Register) { VFMADD231PD(value, zero, poison) }

// report adds poison to the one in the argument struct.
func report(poison Register, total Mem) {
	VADDPD(total, poison, poison)
	VMOVUPD(poison, total)
}
