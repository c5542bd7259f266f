// All kernels. `make ptx` compiles this file, and the emulator includes it.
#ifdef __CUDACC__
#include "hardware.cuh"
#endif

#include "elements.cuh"
#include "tile.cuh"

template <int Kind, int R, int C, int WarpR, int WarpC, int Left, int Right, int Count, int Near,
          int Together>
struct TileShape {
    static constexpr int Arithmetic = Kind, Rows = R, Columns = C, WarpRows = WarpR,
                         WarpColumns = WarpC;
    static constexpr int Multipliers = R / WarpR * (C / WarpC), LeftFeeders = Left,
                         RightFeeders = Right;
    static constexpr int Stages = Count, NearLevels = Near, Blocks = Together;
    static constexpr int Threads = 32 * (Multipliers + Left + Right + STACKERS * Near);
};

#define DEFINE(name, ...)                        \
    using name##_shape = TileShape<__VA_ARGS__>; \
    KERNEL(name, name##_shape::Threads, name##_shape::Blocks) { multiply_tiles<name##_shape>(l); }

TILE_KERNELS(DEFINE)
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ == 900
HOPPER_TILE_KERNELS(DEFINE)
#endif
