/* What the host tells a kernel, and the list of kernels. Go, CUDA and the emulator all read this. */
#ifndef VQTC_LAUNCH_H
#define VQTC_LAUNCH_H

#include <stdint.h>

enum { LEFT, RIGHT, OUT };
enum {
    LEAF = 256,
    STAGE_DEPTH = 16, /* values of k that a tile loads at a time */
    STAGES = 3,
    RADIX = 16, /* partial sums that one pass of `combine` adds */
    ELEMENT_THREADS = 256,
    MAX_DIGITS = 75 /* a kernel's parameters must stay within 4 KiB */
};

/* One digit of an index. magic and shift divide by its extent. */
typedef struct {
    uint64_t extent, magic;
    int64_t stride[3]; /* in bytes, by tensor */
    int32_t shift;
    int32_t weight; /* in the coordinate of a loop that is split in two digits; else 0 */
} launch_digit;

/* Several loops as one number, the fastest digit first. Splitting a loop pads it: indices at which
 * its coordinate reaches the limit stand for no element. */
typedef struct {
    uint64_t size, limit;
    int32_t first, count;
    int32_t low_bits; /* of the first digit, if the output is contiguous along the second */
    int32_t unused;
} launch_index;

/* What a stage adds to a k of at most two digits: to the faster one, and to the offset. */
typedef struct {
    uint32_t digit, extent;
    int64_t offset, carrying_offset;
} launch_step;

typedef struct {
    uint64_t data[3], corrections, stack;
    /* Sums of `run` values of k each go to their own output, run_stride bytes after the last. */
    uint64_t depth, origin[2], run, runs;
    int64_t run_stride;
    /* A kernel that has no tiles has all loops in the batch. */
    launch_index batch, rows, columns, depths[2];
    launch_step steps[2];
    double alpha[2], beta[2];
    double signs[3]; /* of im*im, re*im and im*re */
    /* The tiles of one matrix, which are visited in bands of rows. */
    uint32_t tile_rows, tile_columns, band;
    uint32_t stages; /* that shared memory has room for: all, or all of a short k */
    uint8_t is_complex[3];
    uint8_t wide[3]; /* 16 aligned bytes can be moved at a time */
    uint8_t along_depth[2], out_along_rows;
    uint8_t seeks; /* the steps do not serve */
    uint8_t scales, conjugate, symmetric, hermitian, resumes, suspends;
    launch_digit digits[MAX_DIGITS];
} launch;

enum { TENSOR_CORES, PLAIN_FMA, COMPENSATED };

/* Name, arithmetic, tile, each warp's share, the blocks for which a multiprocessor's registers must
 * suffice, and whether the lowest level of the stack is in shared memory. Sizes count doubles. */
#define TILE_KERNELS(X)                                  \
    X(mma_128x128, TENSOR_CORES, 128, 128, 64, 32, 1, 1) \
    X(mma_128x64, TENSOR_CORES, 128, 64, 64, 32, 2, 0)   \
    X(mma_64x64, TENSOR_CORES, 64, 64, 32, 32, 3, 0)     \
    X(mma_128x32, TENSOR_CORES, 128, 32, 32, 32, 3, 0)   \
    X(mma_64x32, TENSOR_CORES, 64, 32, 16, 32, 5, 0)     \
    X(mma_32x32, TENSOR_CORES, 32, 32, 16, 16, 6, 0)     \
    X(fma_64x64, PLAIN_FMA, 64, 64, 32, 32, 2, 0)        \
    X(compensated_64x64, COMPENSATED, 64, 64, 32, 16, 1, 0)

#define TILE_THREADS(rows, columns, warp_rows, warp_columns) \
    (32 * ((rows) / (warp_rows)) * ((columns) / (warp_columns)))

/* Shared memory has the tables, the stages, and any level of the stack. A finished tile takes the
 * place of the last two, with a pitch that spreads its rows and its columns over the banks. */
#define TILE_TABLE_BYTES(rows, columns) ((10 * ((rows) + (columns)) + 64 + 127) / 128 * 128)
#define TILE_STAGE_BYTES(rows, columns) (8 * STAGE_DEPTH * ((rows) + (columns)))
#define TILE_PITCH(columns) ((columns) + (columns) / 16 + 1)
#define TILE_FINISHED_BYTES(rows, columns) (8 * ((rows) * TILE_PITCH(columns) + (rows) / 16))

#endif
