// All kernels. `make ptx` compiles this file, and the emulator includes it.
#ifdef __CUDACC__
#include "hardware.cuh"
#endif

#include "elements.cuh"
#include "tile.cuh"

#define DEFINE(name, arithmetic, rows, columns, warp_rows, warp_columns, left, right, stages, near, blocks) \
    struct name##_shape {                                                                               \
        static constexpr int Arithmetic = arithmetic, Rows = rows, Columns = columns;                   \
        static constexpr int WarpRows = warp_rows, WarpColumns = warp_columns;                          \
        static constexpr int Multipliers = rows / warp_rows * (columns / warp_columns);                 \
        static constexpr int LeftFeeders = left, RightFeeders = right, Stages = stages, NearLevels = near;                     \
    };                                                                                                  \
    KERNEL(name, 32 * (name##_shape::Multipliers + left + right + STACKERS * near), blocks) {                                  \
        multiply_tiles<name##_shape>(l);                                                                \
    }
TILE_KERNELS(DEFINE)
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ == 900
HOPPER_TILE_KERNELS(DEFINE)
#endif
