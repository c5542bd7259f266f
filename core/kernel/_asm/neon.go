package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// armPrelude has the instructions that Go's assembler lacks, and the moves of part of a vector.
const armPrelude = `
#include "textflag.h"
#include "go_asm.h"

// These take the numbers of vector registers, in Go's order, and work on two float64 lanes.
#define VFADD2(m, n, d) WORD $(0x4E60D400 | (m)<<16 | (n)<<5 | (d))
#define VFSUB2(m, n, d) WORD $(0x4EE0D400 | (m)<<16 | (n)<<5 | (d))
#define VFMUL2(m, n, d) WORD $(0x6E60DC00 | (m)<<16 | (n)<<5 | (d))
#define VFCMEQ2(m, n, d) WORD $(0x4E60E400 | (m)<<16 | (n)<<5 | (d))
#define VFMLALANE0(m, n, d) WORD $(0x4FC01000 | (m)<<16 | (n)<<5 | (d))

// These move lanes 0 to last of a pair of registers. Loading clears the others.
#define LOADPART(offset, base, last, low, high) \
	FMOVD ZR, high; FMOVD offset(base), low; CBZ last, 6(PC); \
	FMOVQ offset(base), low; TBZ $1, last, 4(PC); \
	FMOVD (offset+16)(base), high; TBZ $0, last, 2(PC); \
	FMOVQ (offset+16)(base), high
#define STOREPART(offset, base, last, low, high) \
	FMOVD low, offset(base); CBZ last, 6(PC); \
	FMOVQ low, offset(base); TBZ $1, last, 4(PC); \
	FMOVD high, (offset+16)(base); TBZ $0, last, 2(PC); \
	FMOVQ high, (offset+16)(base)
`

const spareVector = 30

// lastLane is the general register that stands for a mask.
func lastLane(mask Op) string { return fmt.Sprint("R", 24-(neon.registers-1-number(mask))) }

// halves counts the NEON registers of the vector among some operands.
func halves(operands []Op) int {
	if last := operands[len(operands)-1]; IsMem(last) {
		return int(operands[0].(Register).Size() / 16)
	}
	return int(operands[len(operands)-1].(Register).Size() / 16)
}

// first is the first NEON register of an operand, which is loaded if it is in memory.
func (t *translator) first(operand Op, count int) int {
	if IsMem(operand) {
		t.load(operand, spareVector, count)
		return spareVector
	}
	return 2 * number(operand)
}

func (t *translator) load(from Op, to, count int) {
	if count == 1 {
		t.emit("FMOVQ %s, F%d", t.address(from), to)
	} else {
		t.emit("FLDPQ %s, (F%d, F%d)", t.address(from), to, to+1)
	}
}

// move translates an instruction that loads, stores or copies a vector, and reports whether it is one.
func (t *translator) move(opcode string, operands []Op) bool {
	from, to := operands[0], operands[len(operands)-1]
	switch count := halves(operands); opcode {
	case "VMOVUPD", "VMOVNTPD": // these processors find for themselves which stores to stream
		switch {
		case IsMem(from):
			t.load(from, 2*number(to), count)
		case count == 1:
			t.emit("FMOVQ F%d, %s", 2*number(from), t.address(to))
		default:
			t.emit("FSTPQ (F%d, F%d), %s", 2*number(from), 2*number(from)+1, t.address(to))
		}
	case "VMOVSD":
		if IsMem(from) {
			t.emit("FMOVD %s, F%d", t.wordAddress(from), 2*number(to))
		} else {
			t.emit("FMOVD F%d, %s", 2*number(from), t.wordAddress(to))
		}
	case "VBROADCASTSD", "VMOVDDUP":
		t.emit("FMOVD %s, F%d", t.wordAddress(from), spareVector)
		for half := range count {
			t.emit("VDUP V%d.D[0], V%d.D2", spareVector, 2*number(to)+half)
		}
	case "VMASKMOVPD":
		macro, at, vector := "LOADPART", from, to
		if IsMem(to) {
			macro, at, vector = "STOREPART", to, from
		}
		displacement, base := t.locate(at)
		t.emit("%s(%s, %s, %s, F%d, F%d)", macro, displacement, base, lastLane(operands[1]), 2*number(vector), 2*number(vector)+1)
	case countLanes:
		t.emit("SUB $1, %s, %s", t.value(from, scratch), lastLane(to))
	default:
		return false
	}
	return true
}

// byHalves has the instructions that apply to each half alone, given the registers of their operands.
var byHalves = map[string]string{
	"VMOVAPD":      "VMOV V%d.B16, V%d.B16",
	"VADDPD":       "VFADD2(%d, %d, %d)",
	"VSUBPD":       "VFSUB2(%d, %d, %d)",
	"VMULPD":       "VFMUL2(%d, %d, %d)",
	"VFMADD231PD":  "VFMLA V%d.D2, V%d.D2, V%d.D2",
	"VFNMADD231PD": "VFMLS V%d.D2, V%d.D2, V%d.D2",
	"VFNMADD213PD": "VMOV V%[1]d.B16, V30.B16\n\tVFMLS V%[2]d.D2, V%[3]d.D2, V30.D2\n\tVMOV V30.B16, V%[3]d.B16",
	"VXORPD":       "VEOR V%d.B16, V%d.B16, V%d.B16",
	"VORPD":        "VORR V%d.B16, V%d.B16, V%d.B16",
	"VANDPD":       "VAND V%d.B16, V%d.B16, V%d.B16",
	"VUNPCKLPD":    "VZIP1 V%d.D2, V%d.D2, V%d.D2",
	"VUNPCKHPD":    "VZIP2 V%d.D2, V%d.D2, V%d.D2",
	// The kernels compare only a vector with itself, to find its NaNs.
	"VCMPPD": "VFCMEQ2(%d, %d, %d)",
}

// permutations go by the two low bits of VPERMILPD's constant, which the kernels repeat in each half.
var permutations = map[U8]string{0: "VDUP V%d.D[0], V%d.D2", 3: "VDUP V%d.D[1], V%d.D2", 1: "VEXT $8, V%d.B16, V%[1]d.B16, V%d.B16"}

// vector translates an instruction on vectors, and reports whether it is a known one.
func (t *translator) vector(opcode string, operands []Op) bool {
	constant, hasConstant := operands[0].(U8)
	if hasConstant {
		operands = operands[1:]
	}
	format, count := byHalves[opcode], halves(operands)
	switch opcode {
	case "VPERMILPD":
		format = permutations[constant&3]
	case "VPERM2F128": // takes the same half of both sources
		for half := range count {
			t.emit(byHalves["VMOVAPD"], 2*number(operands[1-half])+int(constant&1), 2*number(operands[2])+half)
		}
		return true
	case "VFMADD231SD":
		factor := spareVector
		if IsMem(operands[0]) {
			t.emit("FMOVD %s, F%d", t.wordAddress(operands[0]), factor)
		} else {
			factor = 2 * number(operands[0])
		}
		t.emit("FMADDD F%d, F%d, F%d, F%[2]d", factor, 2*number(operands[2]), 2*number(operands[1]))
		return true
	case multiplyByLane:
		for half := range count {
			t.emit("VFMLALANE0(%d, %d, %d)", 2*number(operands[1]), 2*number(operands[0])+half, 2*number(operands[2])+half)
		}
		return true
	}
	if format == "" {
		return t.move(opcode, operands)
	}
	var firsts []int
	for _, operand := range operands {
		firsts = append(firsts, t.first(operand, count))
	}
	for half := range count {
		var registers []any
		for _, first := range firsts {
			registers = append(registers, first+half)
		}
		t.emit(format, registers...)
	}
	return true
}
