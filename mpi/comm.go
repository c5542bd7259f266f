package mpi

/*
#include "host.h"

static host_handle from_integer(int32_t comm) {
	return host.comm_from_integer ? host.comm_from_integer(comm) : (uint32_t)comm;
}

static int test_inter(host_handle comm, int *inter) {
	host_handle handler = host_suspend_handler();
	int code = host.Comm_test_inter(comm, inter);
	host_resume_handler(handler);
	return code;
}

static int never_copy(host_handle comm, int keyval, void *state, void *value, void *copy, int *copied) {
	*copied = 0;
	return 0;
}

static int create_keyval(void *on_delete, int *keyval) {
	return host.Comm_create_keyval(never_copy, on_delete, keyval, NULL);
}

static int set_attribute(host_handle comm, int keyval, uintptr_t value) {
	return host.Comm_set_attr(comm, keyval, (void *)value);
}
*/
import "C"

import (
	"strings"
	"unsafe"

	"vqtc/core/fault"
)

// Comm is one of the host's intracommunicators.
type Comm struct {
	library *Library
	handle  C.host_handle
}

// Self is MPI_COMM_SELF.
func (l *Library) Self() Comm { return Comm{l, C.host.self} }

// Comm checks the integer that MPI_Comm_c2f or MPI_Comm_toint gave.
func (l *Library) Comm(integer int32) (Comm, error) {
	refuse := func(what string) (Comm, error) {
		return Comm{}, fault.New(fault.Argument, "communicator %d is %s; pass MPI_Comm_c2f of a live "+
			"intracommunicator (MPI_Comm_toint under the standard ABI, py2f() in mpi4py)", integer, what)
	}
	const unknown = "not known to MPI"
	if !l.safeToLookUp(uint32(integer)) {
		return refuse(unknown)
	}
	handle := C.from_integer(C.int32_t(integer))
	switch handle {
	case 0:
		return refuse(unknown)
	case C.host.null:
		return refuse("MPI_COMM_NULL")
	case C.host.world, C.host.self:
		return Comm{l, handle}, nil
	}
	var inter C.int
	if C.test_inter(handle, &inter) != 0 {
		return refuse(unknown)
	}
	if inter != 0 {
		return refuse("an intercommunicator")
	}
	return Comm{l, handle}, nil
}

// safeToLookUp screens out integers that MPICH would use as an array index without checking.
// Its handles hold a storage class in bits 30-31, an object type in bits 26-29, and an index.
func (l *Library) safeToLookUp(integer uint32) bool {
	const (
		direct, indirect = 0x84000000, 0xc4000000
		indexMask        = 1<<26 - 1
		directComms      = 8
	)
	plainMPICH := strings.HasPrefix(l.Version, "MPICH")
	if C.host.abi != C.HOST_MPICH && !plainMPICH {
		return true
	}
	switch C.host_handle(integer) {
	case C.host.null, C.host.world, C.host.self:
		return true
	}
	class, index := integer&^indexMask, integer&indexMask
	return class == indirect || class == direct && (index < directComms || !plainMPICH)
}

// Keyval names an attribute that is not copied when its communicator is duplicated.
type Keyval int

// NewKeyval takes a C function of type MPI_Comm_delete_attr_function. MPI calls it when a value is
// replaced, when its communicator is freed, and for MPI_COMM_SELF at the start of MPI_Finalize.
func (l *Library) NewKeyval(onDelete unsafe.Pointer) (Keyval, error) {
	var keyval C.int
	err := failure(C.create_keyval(onDelete, &keyval), "creating an attribute key")
	return Keyval(keyval), err
}

// SetAttribute attaches a value to the communicator.
func (c Comm) SetAttribute(key Keyval, value uintptr) error {
	return failure(C.set_attribute(c.handle, C.int(key), C.uintptr_t(value)), "setting an attribute")
}
