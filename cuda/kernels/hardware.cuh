// All that the kernels ask of the GPU. tests/gpu/emulator has the same functions for the CPU.
#pragma once

#include <stdint.h>

#define DEVICE __device__ __forceinline__
#define KERNEL(name, threads, blocks)                             \
    extern "C" __global__ void __launch_bounds__(threads, blocks) \
        name(const __grid_constant__ launch l)
#define UNROLL _Pragma("unroll")
#define ROLLED _Pragma("unroll 1")

using Pair = double2;

// Volatile, or the compiler would work out all that follows from it beforehand, and run out of
// registers.
DEVICE int thread_index() {
    uint32_t index;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(index));
    __builtin_assume(index < 1024);
    return index;
}

DEVICE uint32_t block_index() { return blockIdx.x; }
DEVICE uint32_t block_count() { return gridDim.x; }
DEVICE void sync_block() { __syncthreads(); }
DEVICE void sync_warp() { __syncwarp(); }
template <class T>
DEVICE T from_lane(T value, int lane) {
    return __shfl_sync(~0u, value, lane);
}
DEVICE uint32_t high_product(uint32_t a, uint32_t b) { return __umulhi(a, b); }
DEVICE uint64_t high_product(uint64_t a, uint64_t b) { return __umul64hi(a, b); }
DEVICE int lowest_bit(uint64_t bits) { return __ffsll(bits) - 1; }

// Hides where a value came from, so that what follows from it is worked out anew and not kept.
DEVICE uint32_t opaque(uint32_t value) {
    asm volatile("" : "+r"(value));
    return value;
}

// Four warps at a time change their number of registers. Zero changes nothing.
template <int Count>
DEVICE void take_registers() {
    if constexpr (Count > 0) {
        asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
    }
}

template <int Count>
DEVICE void give_up_registers() {
    if constexpr (Count > 0) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
    }
}

DEVICE char *shared_memory() {
    extern __shared__ __align__(128) char memory[];
    return memory;
}

DEVICE uint32_t in_shared(const void *pointer) { return __cvta_generic_to_shared(pointer); }

// A branch around each access would keep the next one from starting.
#define IF_WANTED(operand) "{ .reg .pred wanted; setp.ne.b32 wanted, %" #operand ", 0; @wanted "

DEVICE void load(double &value, uint64_t from, bool wanted = true) {
    asm volatile(IF_WANTED(2) "ld.global.f64 %0, [%1]; }"
                 : "+d"(value)
                 : "l"(from), "r"(int(wanted)));
}

DEVICE void load(Pair &value, uint64_t from) {
    asm volatile("ld.global.v2.f64 {%0,%1}, [%2];" : "=d"(value.x), "=d"(value.y) : "l"(from));
}

// This passes by the first-level cache, which the operands' copies need.
DEVICE void load_once(Pair &value, uint64_t from) {
    asm volatile("ld.global.cg.v2.f64 {%0,%1}, [%2];" : "=d"(value.x), "=d"(value.y) : "l"(from));
}

DEVICE void store(uint64_t to, double value, bool wanted = true) {
    asm volatile(IF_WANTED(2) "st.global.f64 [%0], %1; }" ::"l"(to), "d"(value), "r"(int(wanted)));
}

DEVICE void store(uint64_t to, Pair value, bool wanted = true) {
    asm volatile(IF_WANTED(3) "st.global.v2.f64 [%0], {%1,%2}; }" ::"l"(to), "d"(value.x),
                 "d"(value.y), "r"(int(wanted)));
}

// If it is wanted, starts a copy to shared memory that either reads or fills in zeros.
#define COPY_ASYNC(cache, bytes)                                                           \
    asm volatile(                                                                          \
        "{ .reg .pred wanted, zeros; setp.ne.b32 wanted, %2, 0; setp.eq.b32 zeros, %3, 0;" \
        "@wanted cp.async." cache ".shared.global.L2::128B [%0], [%1], " bytes             \
        ", zeros; }" ::"r"(to),                                                            \
        "l"(from), "r"(int(wanted)), "r"(int(reads)))

template <int Bytes>
DEVICE void copy_async(uint32_t to, uint64_t from, bool wanted, bool reads) {
    if constexpr (Bytes == 16) {
        COPY_ASYNC("cg", "16");
    } else {
        COPY_ASYNC("ca", "8");
    }
}

DEVICE void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// A barrier that threads arrive at and wait for apart. Its phases alternate in parity.
struct Barrier {
    uint64_t state;

    DEVICE void start(int arrivals) {
        asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(in_shared(this)), "r"(arrivals)
                     : "memory");
    }

    DEVICE void arrive(bool wanted) {
        asm volatile(IF_WANTED(1) "mbarrier.arrive.shared.b64 _, [%0]; }" ::"r"(in_shared(this)),
                     "r"(int(wanted))
                     : "memory");
    }

    // Arrives once all copies that this thread has started are complete.
    DEVICE void arrive_after_copies() {
        asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(in_shared(this))
                     : "memory");
    }

    DEVICE bool is_past(uint32_t parity) {
#if __CUDA_ARCH__ >= 900
#define POLL "try_wait"
#else
#define POLL "test_wait"
#endif
        uint32_t past;
        asm volatile("{ .reg .pred past; mbarrier." POLL
                     ".parity.shared.b64 past, [%1], %2; selp.u32 %0, 1, 0, past; }"
                     : "=r"(past)
                     : "r"(in_shared(this)), "r"(parity)
                     : "memory");
        return past;
    }

    DEVICE void wait(uint32_t parity) {
        while (!is_past(parity)) {
        }
    }

    // For a long wait, which should leave the others the scheduler.
    DEVICE void rest(uint32_t parity) {
        while (!is_past(parity)) {
            __nanosleep(400);
        }
    }
};

// The warp adds a 16 x 4 matrix times a 4 x 8 one. Lane 4g + t has rows g and g + 8 of the left one
// at k = t, column g of the right one at k = t, and those rows of the sums at columns 2t and 2t
// + 1.
DEVICE void multiply_fragments(double (&sums)[4], Pair left, double right) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0,%1,%2,%3}, {%4,%5}, {%6}, "
        "{%0,%1,%2,%3};"
        : "+d"(sums[0]), "+d"(sums[1]), "+d"(sums[2]), "+d"(sums[3])
        : "d"(left.x), "d"(left.y), "d"(right));
#else
    UNROLL for (int half = 0; half < 2; half++) {
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%3}, {%0,%1};"
            : "+d"(sums[2 * half]), "+d"(sums[2 * half + 1])
            : "d"(half ? left.y : left.x), "d"(right));
    }
#endif
}
