// Package cuda is a device.Driver on NVIDIA's driver, which it loads at run time. Its kernels are
// embedded as PTX, so building needs no toolkit.
package cuda

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

// Every parameter of the driver's functions is an integer or a pointer, so one type serves them all.
typedef uintptr_t word;
typedef int (*function)(word, word, word, word, word, word, word, word, word, word, word);

static int call(void *f, const word *a) {
    return ((function)f)(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]);
}

// The context is current only for the call: the thread may be the host's, or any of Go's.
static int call_within(void *push, void *pop, word context, void *f, const word *a) {
    int status = ((int (*)(word))push)(context);
    if (status == 0) {
        status = call(f, a);
        ((int (*)(word *))pop)(&context);
    }
    return status;
}

// The loader's message belongs to the thread.
static void *open_library(const char *name, const char **failure) {
    void *library = dlopen(name, RTLD_NOW);
    *failure = library ? NULL : dlerror();
    return library;
}
*/
import "C"

import (
	"runtime"
	"sync"
	"unsafe"

	"vqtc/core/fault"
)

type function int

const (
	cuInit function = iota
	cuGetErrorString
	cuDeviceGetCount
	cuDeviceGet
	cuDeviceGetName
	cuDeviceGetAttribute
	cuDevicePrimaryCtxRetain
	cuDevicePrimaryCtxRelease
	cuCtxPushCurrent
	cuCtxPopCurrent
	cuModuleLoadData
	cuModuleUnload
	cuModuleGetFunction
	cuFuncSetAttribute
	cuOccupancy
	cuLaunchKernel
	cuMemGetInfo
	cuMemAlloc
	cuMemFree
	cuMemHostAlloc
	cuMemFreeHost
	cuMemcpyAsync
	cuPointerGetAttributes
	cuStreamCreate
	cuStreamDestroy
	cuStreamWaitEvent
	cuStreamSynchronize
	cuEventCreate
	cuEventDestroy
	cuEventRecord
	cuEventQuery
)

var symbols = [...]string{
	cuInit: "cuInit", cuGetErrorString: "cuGetErrorString",
	cuDeviceGetCount: "cuDeviceGetCount", cuDeviceGet: "cuDeviceGet", cuDeviceGetName: "cuDeviceGetName", cuDeviceGetAttribute: "cuDeviceGetAttribute",
	cuDevicePrimaryCtxRetain: "cuDevicePrimaryCtxRetain", cuDevicePrimaryCtxRelease: "cuDevicePrimaryCtxRelease_v2",
	cuCtxPushCurrent: "cuCtxPushCurrent_v2", cuCtxPopCurrent: "cuCtxPopCurrent_v2",
	cuModuleLoadData: "cuModuleLoadData", cuModuleUnload: "cuModuleUnload", cuModuleGetFunction: "cuModuleGetFunction",
	cuFuncSetAttribute: "cuFuncSetAttribute", cuOccupancy: "cuOccupancyMaxActiveBlocksPerMultiprocessor", cuLaunchKernel: "cuLaunchKernel",
	cuMemGetInfo: "cuMemGetInfo_v2", cuMemAlloc: "cuMemAlloc_v2", cuMemFree: "cuMemFree_v2",
	cuMemHostAlloc: "cuMemHostAlloc", cuMemFreeHost: "cuMemFreeHost", cuMemcpyAsync: "cuMemcpyAsync", cuPointerGetAttributes: "cuPointerGetAttributes",
	cuStreamCreate: "cuStreamCreate", cuStreamDestroy: "cuStreamDestroy_v2", cuStreamWaitEvent: "cuStreamWaitEvent", cuStreamSynchronize: "cuStreamSynchronize",
	cuEventCreate: "cuEventCreate", cuEventDestroy: "cuEventDestroy_v2", cuEventRecord: "cuEventRecord", cuEventQuery: "cuEventQuery",
}

// The driver's constants, by their values in cuda.h.
const (
	errorOutOfMemory = 2
	errorPTXVersion  = 222
	errorNotReady    = 600

	deviceMultiprocessors = 16
	deviceMajor           = 75
	deviceMinor           = 76
	deviceSharedBytes     = 97
	functionSharedBytes   = 8
	pointerMemoryType     = 2
	pointerIsManaged      = 8
	pointerOrdinal        = 9
	memoryTypeDevice      = 2
	streamNonBlocking     = 1
	eventWithoutTiming    = 2
)

const useCPU = `or use device "cpu"`

type library [len(symbols)]unsafe.Pointer

var loadLibrary = sync.OnceValues(func() (*library, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	name := C.CString("libcuda.so.1")
	defer C.free(unsafe.Pointer(name))
	var failure *C.char
	loaded := C.open_library(name, &failure)
	if loaded == nil {
		return nil, fault.New(fault.Unsupported, `device "cuda" needs the NVIDIA driver, which did not load (%s); install it, `+useCPU, C.GoString(failure))
	}
	l := new(library)
	for f, symbol := range symbols {
		name := C.CString(symbol)
		l[f] = C.dlsym(loaded, name)
		if C.free(unsafe.Pointer(name)); l[f] == nil {
			return nil, fault.New(fault.Unsupported, "the NVIDIA driver has no %s; update it to version 530 or later, "+useCPU, symbol)
		}
	}
	return l, nil
})

// caller calls the driver, within a context once it has one.
type caller struct {
	*library
	context uintptr
}

// status gives the driver's own code. Pointers among the arguments stay put for the call.
//
//go:uintptrescapes
func (c *caller) status(f function, arguments ...uintptr) int {
	var words [11]C.word
	for i, argument := range arguments {
		words[i] = C.word(argument)
	}
	if c.context == 0 {
		return int(C.call(c.library[f], &words[0]))
	}
	return int(C.call_within(c.library[cuCtxPushCurrent], c.library[cuCtxPopCurrent], C.word(c.context), c.library[f], &words[0]))
}

//go:uintptrescapes
func (c *caller) call(f function, arguments ...uintptr) error {
	return c.explain(f, c.status(f, arguments...))
}

func (c *caller) explain(f function, status int) error {
	switch status {
	case 0:
		return nil
	case errorOutOfMemory:
		return fault.New(fault.Admission, "the GPU has too little memory (%s); free some, lower device_memory_limit, or put fewer ranks on it", symbols[f])
	case errorPTXVersion:
		return fault.New(fault.Unsupported, "the NVIDIA driver is too old for vqtc's kernels; update it to version 530 or later, "+useCPU)
	}
	return fault.New(fault.Device, "the GPU failed in %s: %s; check nvidia-smi and the pointers that were passed", symbols[f], c.describe(status))
}

func (c *caller) describe(status int) string {
	var text *C.char
	outside := caller{library: c.library}
	if outside.status(cuGetErrorString, uintptr(status), uintptr(unsafe.Pointer(&text))) != 0 {
		return "unknown error"
	}
	return C.GoString(text)
}
