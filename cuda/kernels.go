package cuda

/*
#include "launch.h"

typedef struct {
    const char *name;
    int arithmetic, rows, columns, warp_rows, warp_columns, left, right, stages, near_levels, blocks;
} tile_kernel;

#define DESCRIBE(name, ...) {#name, __VA_ARGS__},

// The list ends with one that has no name.
static const tile_kernel *tile_kernel_at(int index, int hopper) {
    static const tile_kernel all[] = {TILE_KERNELS(DESCRIBE) HOPPER_TILE_KERNELS(DESCRIBE) {0}};
    static const tile_kernel portable[] = {TILE_KERNELS(DESCRIBE) {0}};
    return hopper ? &all[index] : &portable[index];
}
*/
import "C"

import (
	"unsafe"

	"vqtc/core/ints"
)

type arithmetic int

const (
	tensorCores arithmetic = C.TENSOR_CORES
	plainFMA    arithmetic = C.PLAIN_FMA
	compensated arithmetic = C.COMPENSATED
)

func (a arithmetic) String() string {
	return [...]string{"tensor cores", "plain FMA", "compensated"}[a]
}

// entry is a kernel as this GPU runs it.
type entry struct {
	name        string
	function    uintptr
	threads     int
	sharedBytes int
	// blocks is how many run at once on the whole GPU.
	blocks int
}

// tiling is a kernel that multiplies tiles. Its sizes count float64 values.
type tiling struct {
	entry
	arithmetic    arithmetic
	rows, columns int
	nearLevels    int
}

// kernels are those that a GPU has room for.
type kernels struct {
	// arithmetic is that of the tilings that do pairwise sums.
	arithmetic                               arithmetic
	tilings                                  []tiling
	chains, compensatedChains, combine, copy entry
}

func (d *driver) findKernels(hopper bool) error {
	for name, e := range map[string]*entry{"chains": &d.chains, "compensated_chains": &d.compensatedChains, "combine": &d.combine, "copy": &d.copy} {
		*e = entry{name: name, threads: C.ELEMENT_THREADS}
		d.find(e)
	}
	mostShared := d.attribute(deviceSharedBytes)
	for i := C.int(0); C.tile_kernel_at(i, C.int(ints.Bit(hopper))).name != nil; i++ {
		k := C.tile_kernel_at(i, 1)
		t := tiling{entry{name: C.GoString(k.name)}, arithmetic(k.arithmetic), int(k.rows), int(k.columns), int(k.near_levels)}
		t.threads = int(32 * (k.rows/k.warp_rows*(k.columns/k.warp_columns) + k.left + k.right + C.STACKERS*k.near_levels))
		t.sharedBytes = C.BARRIER_BYTES + int(8*C.STAGE_DEPTH*k.stages*(k.rows+k.columns)) + t.nearLevels*t.bytes()
		if t.sharedBytes <= mostShared {
			d.find(&t.entry)
			d.tilings = append(d.tilings, t)
		}
	}
	return d.failure
}

func (t *tiling) bytes() int { return 8 * t.rows * t.columns }

func (d *driver) find(e *entry) {
	var function uintptr
	d.queue(cuModuleGetFunction, uintptr(unsafe.Pointer(&function)), d.module, uintptr(unsafe.Pointer(&append([]byte(e.name), 0)[0])))
	d.queue(cuFuncSetAttribute, function, functionSharedBytes, uintptr(e.sharedBytes))
	var blocks int32
	d.queue(cuOccupancy, uintptr(unsafe.Pointer(&blocks)), function, uintptr(e.threads), uintptr(e.sharedBytes))
	e.function, e.blocks = function, int(blocks)*d.multiprocessors
}

// run queues a kernel. The driver copies the parameters before it returns.
func (d *driver) run(stream uintptr, e *entry, blocks int, l *C.launch) {
	d.queue(cuLaunchKernel, e.function, uintptr(blocks), 1, 1, uintptr(e.threads), 1, 1, uintptr(e.sharedBytes), stream, uintptr(unsafe.Pointer(&l)), 0)
}
