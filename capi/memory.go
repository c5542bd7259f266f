package main

// #include "../include/vqtc.h"
import "C"

import (
	"math/bits"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	"vqtc/core/fault"
)

const (
	// No process has memory outside this range of addresses.
	lowestAddress, addressLimit = 1 << 12, 1 << 57
	// maxStructBytes tells a later version's struct_size from an uninitialised one.
	maxStructBytes = 1 << 13
	wordBytes      = 8
)

// checkAddress takes an alignment that is a power of two.
func checkAddress(name string, address, alignment uintptr) error {
	if address >= lowestAddress && address&(alignment-1) == 0 {
		return nil
	}
	return badAddress(name, address, alignment)
}

func badAddress(name string, address, alignment uintptr) error {
	if address == 0 {
		return fault.New(fault.Argument, "%s is NULL", name)
	}
	return fault.New(fault.Argument, "%s is %#x, which is not a pointer aligned to %d bytes", name, address, alignment)
}

func checkPointer[T any](name string, pointer *T) error {
	return checkAddress(name, uintptr(unsafe.Pointer(pointer)), unsafe.Alignof(*pointer))
}

// array views the caller's array, which may be NULL if it is empty.
func array[T any](name string, first *T, count int) ([]T, error) {
	if count < 0 || count > addressLimit/int(unsafe.Sizeof(*first)) {
		return nil, fault.New(fault.Argument, "%s cannot have a length of %d", name, count)
	}
	if count == 0 {
		return []T{}, nil
	}
	if err := checkPointer(name, first); err != nil {
		return nil, err
	}
	return unsafe.Slice(first, count), nil
}

// integers copies an array of int64_t.
func integers(name string, first *C.int64_t, count int) ([]int, error) {
	given, err := array(name, (*int)(unsafe.Pointer(first)), count)
	return slices.Clone(given), err
}

// span is the half-open range of addresses that positive extents reach with these strides. It
// saturates outside the address space.
func span(address, elementBytes int, extents, strides []int) (low, high int) {
	low = min(address, addressLimit)
	high = low + elementBytes
	for axis, stride := range strides {
		overflow, elements := bits.Mul64(uint64(extents[axis]-1), uint64(max(stride, -stride)))
		if overflow != 0 || elements > addressLimit {
			elements = addressLimit
		}
		if reach := int(elements) * elementBytes; stride < 0 {
			low = max(low-reach, -1)
		} else {
			high = min(high+reach, addressLimit+1)
		}
	}
	return low, high
}

func flag(set bool) C.int64_t {
	if set {
		return 1
	}
	return 0
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}

// store writes to C memory as bytes. An assignment would show the collector the old contents of
// any pointer field, which may be garbage.
func store[T any](to *T, value T) { copy(bytesOf(to), bytesOf(&value)) }

// answer checks an output pointer, then stores what compute returns, unless it fails.
func answer[T any](name string, out *T, compute func() (T, error)) error {
	if err := checkPointer(name, out); err != nil {
		return err
	}
	value, err := compute()
	if err == nil {
		store(out, value)
	}
	return err
}

// sizedBytes views a struct that starts with struct_size, at the size that the caller declares.
func sizedBytes[T any](name string, pointer *T) ([]byte, error) {
	if err := checkPointer(name, pointer); err != nil {
		return nil, err
	}
	size := *(*uint64)(unsafe.Pointer(pointer))
	if size == 0 || size > maxStructBytes || size%wordBytes != 0 {
		return nil, fault.New(fault.Argument, "%s.struct_size is %d; zero the struct and set it to its sizeof (%d)",
			name, size, unsafe.Sizeof(*pointer))
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(pointer)), size), nil
}

// readSized copies a growable struct. Fields that an older caller lacks become zero.
func readSized[T any](name string, from, to *T) error {
	given, err := sizedBytes(name, from)
	if err != nil {
		return err
	}
	known := copy(bytesOf(to), given)
	clear(bytesOf(to)[known:])
	if slices.ContainsFunc(given[known:], func(b byte) bool { return b != 0 }) {
		return fault.New(fault.Unsupported, "%s sets a field past its first %d bytes, which vqtc %s does not know",
			name, known, C.VQTC_VERSION)
	}
	return nil
}

// answerSized is answer for a growable struct: it writes only the fields that both sides know.
func answerSized[T any](name string, out *T, compute func() (T, error)) error {
	room, err := sizedBytes(name, out)
	if err != nil {
		return err
	}
	value, err := compute()
	if err == nil {
		copy(room[wordBytes:], bytesOf(&value)[wordBytes:])
	}
	return err
}

// putText fills a C array, cutting between characters and leaving the final NUL.
func putText(to []C.char, text string) {
	clear(to)
	length := min(len(text), len(to)-1)
	for length < len(text) && length > 0 && !utf8.RuneStart(text[length]) {
		length--
	}
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&to[0])), len(to)), text[:length])
}

// textAt reads a C string as valid UTF-8, stopping short of VQTC_TEXT_BYTES. NULL is empty.
func textAt(start *C.char) string {
	length := 0
	for start != nil && length < C.VQTC_TEXT_BYTES-1 && *(*byte)(unsafe.Add(unsafe.Pointer(start), length)) != 0 {
		length++
	}
	return strings.ToValidUTF8(C.GoStringN(start, C.int(length)), "?")
}
