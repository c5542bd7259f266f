package caller

/*
#include <stdlib.h>
#include "vqtc.h"
*/
import "C"

import (
	"math"
	"unsafe"
)

// script turns bytes into arguments. Once they run out, every argument is a sensible one.
type script struct {
	bytes     []byte
	allocated []unsafe.Pointer
}

func (s *script) choose(options int) int {
	if len(s.bytes) == 0 {
		return 0
	}
	choice := int(s.bytes[0]) % options
	s.bytes = s.bytes[1:]
	return choice
}

// rarely keeps most calls valid, so that later ones have something to work on.
func (s *script) rarely() bool { return s.choose(256) >= 250 }

var extremes = []int64{
	0, 1, 2, 3, 7, 9, 17, 255, 257, 4097, 1 << 16, 1 << 20, 1<<31 - 1, 1 << 31, 1 << 32, 1 << 40, 1 << 59, 1 << 62,
	math.MaxInt64, math.MinInt64, -1, -2, -(1 << 32),
}

// number is usually the given one.
func (s *script) number(usual int) C.int64_t {
	if !s.rarely() {
		return C.int64_t(usual)
	}
	if choice := s.choose(len(extremes) + 4); choice < len(extremes) {
		return C.int64_t(extremes[choice])
	}
	var value C.int64_t
	for range 8 {
		value = value<<8 | C.int64_t(s.choose(256))
	}
	return value
}

func (s *script) unsigned(usual int) C.uint64_t { return C.uint64_t(s.number(usual)) }

// zeroed returns C memory that lasts until free.
func zeroed[T any](s *script, count int) []T {
	var element T
	memory := C.calloc(C.size_t(count+1), C.size_t(unsafe.Sizeof(element)))
	s.allocated = append(s.allocated, memory)
	return unsafe.Slice((*T)(memory), count)
}

func (s *script) free() {
	for _, memory := range s.allocated {
		C.free(memory)
	}
}

func orNull[T any](s *script, pointer *T) *T {
	if s.rarely() {
		return nil
	}
	return pointer
}

func out[T any](s *script) *T { return orNull(s, &zeroed[T](s, 1)[0]) }

// sized returns a growable struct, with real memory behind any struct_size that vqtc accepts.
func sized[T any](s *script, value T) *T {
	words := zeroed[C.uint64_t](s, 1024)
	pointer := (*T)(unsafe.Pointer(&words[0]))
	*pointer = value
	words[0] = C.uint64_t(unsafe.Sizeof(value))
	if s.rarely() {
		words[words[0]/8] = s.unsigned(s.choose(2))
		words[0] = s.unsigned(8 * s.choose(int(words[0]/8)+3))
	}
	return orNull(s, pointer)
}

func (s *script) text(usual string) *C.char {
	text := zeroed[byte](s, len(usual)+8)
	copy(text, usual)
	for i := 0; i < len(text) && s.rarely(); i++ {
		text[s.choose(len(text))] = byte(s.choose(256))
	}
	return orNull(s, (*C.char)(unsafe.Pointer(&text[0])))
}

func (s *script) token(serial int) C.vqtc_token {
	token := C.vqtc_token{namespace_high: 1, namespace_low: 1, serial: C.uint64_t(serial), revision: 1}
	if s.rarely() {
		*[]*C.uint64_t{&token.namespace_high, &token.serial, &token.revision}[s.choose(3)] = s.unsigned(s.choose(5))
	}
	return token
}

type axis struct {
	serial int
	extent C.int64_t
}

func (s *script) domain(a axis) C.vqtc_domain {
	domain := C.vqtc_domain{token: s.token(a.serial), extent: C.uint64_t(a.extent), step: 1}
	switch s.choose(32) {
	case 29:
		domain.extent, domain.begin, domain.step = s.unsigned(int(a.extent)), s.unsigned(s.choose(3)), s.unsigned(2)
	case 30:
		domain.parent, domain.parent_coordinate = s.token(1+s.choose(4)), s.unsigned(s.choose(3))
	case 31:
		selected := zeroed[C.uint64_t](s, 16)
		for i := range selected {
			selected[i] = s.unsigned(16 - i)
		}
		domain.selected = &selected[0]
	}
	return domain
}

func (s *script) descriptor(serial int, dtype C.int64_t, rows, columns axis) C.vqtc_descriptor {
	domains := zeroed[C.vqtc_domain](s, 8)
	domains[0], domains[1] = s.domain(rows), s.domain(columns)
	return C.vqtc_descriptor{
		tensor: s.token(serial), source: s.token(1), metric: s.token(1), frame: s.token(1),
		dtype: dtype, axes: s.number(2), domains: orNull(s, &domains[0]),
	}
}

// The usual operation.
const usualRows, usualLeft, usualRight = 2, 2, 3

func (s *script) leftDescriptor() *C.vqtc_descriptor {
	descriptor := out[C.vqtc_descriptor](s)
	if descriptor != nil {
		*descriptor = s.descriptor(1, s.number(0), axis{1, usualRows}, axis{2, usualLeft})
	}
	return descriptor
}

// operation is for one rank, or for wire v1 on one or two.
func (s *script) operation() C.vqtc_operation {
	op := C.vqtc_operation{rows: usualRows, left: usualLeft, right: usualRight, ranks: 1, executor: C.VQTC_EXECUTOR_OWNER}
	switch s.choose(4) {
	case 2:
		op.ranks, op.executor_shift, op.output_owner = 2, C.int64_t(s.choose(2)), C.int64_t(s.choose(2))
	case 3:
		op.executor = C.VQTC_EXECUTOR_AUTO
		op.rows, op.left, op.right = C.int64_t(5*s.choose(256)), C.int64_t(s.choose(40)), C.int64_t(s.choose(40))
		op.dtype, op.summation, op.owners = C.int64_t(s.choose(2)), C.int64_t(s.choose(2)), C.int64_t(s.choose(3))
	}
	for _, field := range []*C.int64_t{
		&op.rows, &op.left, &op.right, &op.ranks, &op.adjoint, &op.dtype, &op.summation, &op.owners, &op.active,
		&op.output_owner, &op.executor, &op.executor_shift,
	} {
		*field = s.number(int(*field))
	}
	op.work_limit = s.unsigned(0)
	if counts := zeroed[C.int64_t](s, 32); (op.owners == C.VQTC_OWNERS_COUNTS) != s.rarely() && op.ranks <= 32 {
		counts[0], counts[1], counts[2] = s.number(int(op.rows)), s.number(0), s.number(0)
		op.row_counts = &counts[0]
	}
	if s.choose(3) == 2 {
		p, a, b := axis{1, op.rows}, axis{2, op.left}, axis{3, op.right}
		op.identity = &zeroed[C.vqtc_identity](s, 1)[0]
		*op.identity = C.vqtc_identity{
			operation: s.token(1), value_epoch: s.unsigned(1), placement_epoch: s.unsigned(1),
			left: s.descriptor(1, op.dtype, p, a), right: s.descriptor(2, op.dtype, p, b), output: s.descriptor(3, op.dtype, a, b),
		}
	}
	return op
}
