package main

import (
	"fmt"
	"log"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/ir"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// The kernels are written once, in AVX2's instructions. This file and neon.go translate them.
//
// General register n becomes Rn. Vector register n becomes V(2n) and V(2n+1), which leaves V30 and
// V31 free, since a mask is a count in a general register instead.

// Opcodes that only arm64 has.
const (
	countLanes     = "COUNTLANES"
	multiplyByLane = "FMLALANE"
)

const scratch, otherScratch = "R16", "R17"

var addressRegisters = [...]string{"R19", "R20", "R21", "R22"}

type translator struct {
	strings.Builder
	// sums has, for each address register, the base and index that it holds the sum of.
	sums   [len(addressRegisters)]Mem
	oldest int
}

// take translates a section if it is a function for arm64, and reports whether it was.
func (t *translator) take(section ir.Section) bool {
	function, ok := section.(*ir.Function)
	if !ok || !strings.Contains(function.Name, neon.name) {
		return false
	}
	fmt.Fprintf(t, "\nTEXT ·%s(SB), NOSPLIT, $0-8\n", function.Name)
	clear(t.sums[:])
	for _, node := range function.Nodes {
		switch node := node.(type) {
		case ir.Label:
			fmt.Fprintf(t, "%s:\n", node)
			clear(t.sums[:])
		case *ir.Instruction:
			if !t.general(node.Opcode, node.Operands) && !t.vector(node.Opcode, node.Operands) {
				log.Fatalf("%s has no translation for arm64", node.Opcode)
			}
			t.forgetSums(node.Outputs)
		}
	}
	return true
}

func (t *translator) emit(format string, arguments ...any) {
	fmt.Fprintf(t, "\t"+format+"\n", arguments...)
}

func number(register Op) int { return int(register.(Physical).PhysicalIndex()) }

func general(register Op) string { return fmt.Sprint("R", number(register)) }

func (t *translator) forgetSums(written []Op) {
	for _, operand := range written {
		for i, sum := range t.sums {
			if register, ok := operand.(Register); ok && register.Kind() == KindGP && sum.Base != nil &&
				(number(sum.Base) == number(register) || number(sum.Index) == number(register)) {
				t.sums[i] = Mem{}
			}
		}
	}
}

// locate gives an address as a displacement from one register.
func (t *translator) locate(operand Op) (displacement, base string) {
	at := operand.(Mem)
	if displacement = fmt.Sprint(at.Disp); at.Symbol.Name != "" {
		displacement = fmt.Sprintf("(%s%+d)", at.Symbol.Name, at.Disp)
	}
	if at.Index == nil {
		return displacement, general(at.Base)
	}
	sum := Mem{Base: at.Base, Index: at.Index, Scale: at.Scale}
	i := slices.Index(t.sums[:], sum)
	if i < 0 {
		i, t.oldest = t.oldest, (t.oldest+1)%len(t.sums)
		t.sums[i] = sum
		t.emit("ADD %s<<%d, %s, %s", general(at.Index), map[uint8]int{1: 0, 8: 3}[at.Scale], general(at.Base), addressRegisters[i])
	}
	return displacement, addressRegisters[i]
}

func (t *translator) address(operand Op) string {
	displacement, base := t.locate(operand)
	return fmt.Sprintf("%s(%s)", displacement, base)
}

// wordAddress is for accesses of eight bytes, which can add an index by themselves.
func (t *translator) wordAddress(operand Op) string {
	switch at := operand.(Mem); {
	case at.Base == FramePointer:
		return at.Asm()
	case at.Index != nil && at.Scale == 1 && at.Disp == 0 && at.Symbol.Name == "":
		return fmt.Sprintf("(%s)(%s)", general(at.Base), general(at.Index))
	}
	return t.address(operand)
}

// value is an operand as a constant or a register, which is the spare one if it had to be loaded.
func (t *translator) value(operand Op, spare string) string {
	switch operand := operand.(type) {
	case Mem:
		t.emit("MOVD %s, %s", t.wordAddress(operand), spare)
		return spare
	case Register:
		return general(operand)
	}
	return operand.Asm()
}

// update applies an instruction to a register or to memory. It sets the flags, as x86 does.
func (t *translator) update(opcode, by string, operand Op) {
	register := t.value(operand, otherScratch)
	t.emit("%s %s, %s, %[3]s", opcode, by, register)
	if IsMem(operand) {
		t.emit("MOVD %s, %s", register, t.wordAddress(operand))
	}
}

var (
	branches   = map[string]string{"JMP": "B", "JE": "BEQ", "JZ": "BEQ", "JNE": "BNE", "JNZ": "BNE", "JLT": "BLT"}
	arithmetic = map[string]string{"ADDQ": "ADDS", "SUBQ": "SUBS", "ANDQ": "ANDS", "XORQ": "EOR", "XORL": "EOR", "INCQ": "ADDS", "DECQ": "SUBS"}
)

// general translates an instruction that uses no vector, and reports whether it is one.
func (t *translator) general(opcode string, operands []Op) bool {
	switch opcode {
	case "JMP", "JE", "JZ", "JNE", "JNZ", "JLT":
		t.emit("%s %s", branches[opcode], operands[0].Asm())
	case "MOVQ", "MOVNTIQ":
		if IsMem(operands[1]) {
			t.emit("MOVD %s, %s", general(operands[0]), t.wordAddress(operands[1]))
		} else if from := t.value(operands[0], general(operands[1])); !IsMem(operands[0]) {
			t.emit("MOVD %s, %s", from, general(operands[1]))
		}
	case "ADDQ", "SUBQ", "ANDQ", "XORQ", "XORL":
		t.update(arithmetic[opcode], t.value(operands[0], scratch), operands[1])
	case "INCQ", "DECQ":
		t.update(arithmetic[opcode], "$1", operands[0])
	case "NEGQ":
		t.emit("NEG %s, %[1]s", general(operands[0]))
	case "IMUL3Q":
		t.emit("MOVD %s, %s", operands[0].Asm(), scratch)
		t.emit("MUL %s, %s, %s", scratch, general(operands[1]), general(operands[2]))
	case "LEAQ":
		displacement, base := t.locate(operands[0])
		t.emit("ADD $%s, %s, %s", displacement, base, general(operands[1]))
	case "CMPQ":
		t.emit("CMP %s, %s", t.value(operands[1], scratch), t.value(operands[0], otherScratch))
	case "CMPB":
		t.emit("MOVBU %s, %s", t.address(operands[0]), scratch)
		t.emit("CMP %s, %s", operands[1].Asm(), scratch)
	case "TESTQ":
		t.emit("TST %s, %s", t.value(operands[0], scratch), general(operands[1]))
	case "PREFETCHT0":
		t.emit("PRFM %s, PLDL1KEEP", t.address(operands[0]))
	case "PREFETCHT1":
		t.emit("PRFM %s, PLDL2KEEP", t.address(operands[0]))
	case "PCALIGN":
		t.emit("PCALIGN %s", operands[0].Asm())
	case "RET":
		t.emit("RET")
	case "VZEROUPPER":
	default:
		return false
	}
	return true
}
