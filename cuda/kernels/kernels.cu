// All kernels. `make ptx` compiles this file, and the emulator includes it.
#ifndef MBARRIER
#define MBARRIER 1
#endif
#ifndef MMA_K
#define MMA_K 4
#endif
#ifndef FILL_AT
#define FILL_AT 8
#endif
#ifndef NO_FOLD
#define NO_FOLD 0
#endif
#ifndef PREFETCH
#define PREFETCH ""
#endif
#ifdef __CUDACC__
#include "hardware.cuh"
#endif

#include "elements.cuh"
#include "tile.cuh"

#define DEFINE(name, arithmetic, rows, columns, warp_rows, warp_columns, blocks, near)    \
    KERNEL(name, TILE_THREADS(rows, columns, warp_rows, warp_columns), blocks) {          \
        Tile<arithmetic, rows, columns, warp_rows, warp_columns, near>(l).multiply_all(); \
    }
TILE_KERNELS(DEFINE)
