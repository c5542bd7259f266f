/* What the host tells a kernel, and the list of kernels. Go, CUDA and the emulator all read this.
 */
#ifndef VQTC_LAUNCH_H
#define VQTC_LAUNCH_H

#include <stdint.h>

enum { LEFT, RIGHT, OUT };
/* Along what an operand is contiguous: its rows or columns, k, or k with the parts of complex
 * numbers. */
enum { ALONG_LINES, ALONG_DEPTH, ALONG_PAIRS };
enum {
    LEAF = 256,
    STAGE_DEPTH = 16, /* values of k that a tile loads at a time */
    RADIX = 16,       /* partial sums that one pass of `combine` adds */
    COPIES = 4,       /* elements that a thread of `copy` moves at a time */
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
} launch_index;

/* A number below 2^31 over the extent is (high(number * magic) + number) >> shift. */
typedef struct {
    uint32_t extent, magic, shift;
} launch_divisor;

typedef struct {
    uint64_t data[3], corrections, stack;
    /* Sums of `run` values of k each go to their own output, run_stride bytes after the last. */
    uint64_t depth, origin[2], run, runs;
    int64_t run_stride;
    /* A kernel that has no tiles has all loops in the batch. */
    launch_index batch, sides[2], depths[2];
    double alpha[2], beta[2];
    double signs[3]; /* of im*im, re*im and im*re */
    /* Each run has all matrices, and each matrix its tiles, in bands of rows of which the last may
     * be lower. A symmetric one has `side` tiles a side. */
    uint32_t items, last_band, side;
    launch_divisor matrices, tiles, band_tiles, band_rows[2];
    uint8_t is_complex[3];
    uint8_t wide[3]; /* 16 aligned bytes can be moved at a time */
    uint8_t order[2], out_along_rows;
    uint8_t scales; /* the sums do not enter the output as they are */
    uint8_t reads_out, conjugate, symmetric, hermitian, resumes, suspends;
    launch_digit digits[MAX_DIGITS];
} launch;

enum { TENSOR_CORES, PLAIN_FMA, COMPENSATED };

/* Name, arithmetic, tile and each warp's share in doubles, warps that feed each side, stages,
 * levels of the stack in shared memory, and the blocks that a multiprocessor is to have room for.
 */
#define TILE_KERNELS(X)                                         \
    X(mma_128x32, TENSOR_CORES, 128, 32, 32, 32, 1, 1, 4, 0, 2) \
    X(mma_64x64, TENSOR_CORES, 64, 64, 32, 32, 1, 1, 4, 0, 2)   \
    X(mma_32x32, TENSOR_CORES, 32, 32, 16, 16, 1, 1, 8, 0, 2)   \
    X(fma_64x64, PLAIN_FMA, 64, 64, 32, 32, 1, 1, 3, 0, 2)      \
    X(compensated_64x64, COMPENSATED, 64, 64, 32, 16, 1, 1, 3, 0, 1)

/* These need Hopper's shared memory, and its way to move registers between warps. */
#define HOPPER_TILE_KERNELS(X)                                     \
    X(deep_128x128, TENSOR_CORES, 128, 128, 64, 32, 2, 2, 5, 0, 1) \
    X(mma_128x128, TENSOR_CORES, 128, 128, 64, 32, 2, 2, 3, 1, 1)  \
    X(mma_128x80, TENSOR_CORES, 128, 80, 16, 80, 2, 2, 4, 1, 1)    \
    X(mma_128x64, TENSOR_CORES, 128, 64, 32, 32, 2, 2, 4, 1, 1)

/* Shared memory has the barriers, the stages, and any levels of the stack. */
enum { BARRIER_BYTES = 128 };
/* The further warps of a kernel that has such a level. */
enum { STACKERS = 4 };

#endif
