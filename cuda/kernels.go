package cuda

/*
#include "launch.h"

typedef struct {
    const char *name;
    int arithmetic, rows, columns, threads, near_levels;
    int table_bytes, stage_bytes, finished_bytes;
} tile_kernel;

#define DESCRIBE(name, arithmetic, rows, columns, warp_rows, warp_columns, blocks, near)          \
    {#name, arithmetic, rows, columns, TILE_THREADS(rows, columns, warp_rows, warp_columns), near, \
     TILE_TABLE_BYTES(rows, columns), TILE_STAGE_BYTES(rows, columns), TILE_FINISHED_BYTES(rows, columns)},

// The list ends with one that has no name.
static const tile_kernel *tile_kernel_at(int index) {
    static const tile_kernel all[] = {TILE_KERNELS(DESCRIBE) {0}};
    return &all[index];
}
*/
import "C"

import (
	"unsafe"
)

type arithmetic int

const (
	tensorCores arithmetic = C.TENSOR_CORES
	plainFMA    arithmetic = C.PLAIN_FMA
	compensated arithmetic = C.COMPENSATED
)

func (a arithmetic) String() string { return [...]string{"tensor cores", "plain FMA", "compensated"}[a] }

// entry is a kernel as this GPU runs it.
type entry struct {
	name     string
	function uintptr
	threads  int
	// sharedBytes is by the number of stages that a tile's k fills, and blocks is how many then fit
	// a multiprocessor.
	sharedBytes, blocks [C.STAGES + 1]int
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

func (d *driver) findKernels() error {
	for name, e := range map[string]*entry{"chains": &d.chains, "compensated_chains": &d.compensatedChains, "combine": &d.combine, "copy": &d.copy} {
		*e = entry{name: name, threads: C.ELEMENT_THREADS}
		d.find(e)
	}
	mostShared := d.attribute(deviceSharedBytes)
	for i := C.int(0); C.tile_kernel_at(i).name != nil; i++ {
		k := C.tile_kernel_at(i)
		t := tiling{entry{name: C.GoString(k.name), threads: int(k.threads)}, arithmetic(k.arithmetic), int(k.rows), int(k.columns), int(k.near_levels)}
		for stages := range t.sharedBytes {
			working := stages * int(k.stage_bytes)
			if stages == C.STAGES {
				working += t.nearLevels * t.bytes()
			}
			t.sharedBytes[stages] = int(k.table_bytes) + max(working, int(k.finished_bytes))
		}
		if t.sharedBytes[C.STAGES] <= mostShared {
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
	d.queue(cuFuncSetAttribute, function, functionSharedBytes, uintptr(e.sharedBytes[C.STAGES]))
	e.function = function
	for stages, bytes := range e.sharedBytes {
		var blocks int32
		d.queue(cuOccupancy, uintptr(unsafe.Pointer(&blocks)), function, uintptr(e.threads), uintptr(bytes))
		e.blocks[stages] = max(int(blocks), 1)
	}
}

// run queues a kernel. The driver copies the parameters before it returns.
func (d *driver) run(stream uintptr, e *entry, blocks, stages int, l *C.launch) {
	d.queue(cuLaunchKernel, e.function, uintptr(blocks), 1, 1, uintptr(e.threads), 1, 1, uintptr(e.sharedBytes[stages]), stream, uintptr(unsafe.Pointer(&l)), 0)
}
