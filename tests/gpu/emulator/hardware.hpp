// cuda/kernels/hardware.cuh for the CPU, after the PTX manual.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "memory.hpp"
#include "threads.hpp"

#define DEVICE inline
#define KERNEL(name, threads, blocks) void kernel_##name(const launch &l)
#define UNROLL
#define ROLLED

struct Pair {
    double x, y;
};

// A copy lands only once a thread has waited for it. Until then its place holds poison.
struct Copy {
    void *to;
    const void *from;
    size_t bytes;
};

struct Warp {
    // By the parity of the meeting, since a lane may be one ahead of the others.
    Pair left[2][32];
    double right[2][32];
    uint64_t lent[2][32];
    long arrivals;
};

struct Block {
    uint32_t index, count;
    int threads;
    std::vector<char> shared;
    long synced;
    Warp warps[MaxThreads / 32];
    long meetings[MaxThreads];
    std::vector<Copy> started[MaxThreads];
    std::map<const void *, std::vector<Copy>> landing;
};

inline Block block;
// The first thing that a kernel did wrong.
inline std::string kernel_fault;
// Planted faults: tensor cores that add in another order, and a wrong fused multiply-add.
inline bool tensor_cores_differ, fma_differs;

inline void require(bool condition, const char *otherwise) {
    if (!condition && kernel_fault.empty()) {
        kernel_fault = otherwise;
    }
}

inline double planted_fma(double a, double b, double c) {
    return fma_differs ? a * b + c : std::fma(a, b, c);
}
#define fma planted_fma

inline int thread_index() { return threads.current; }
inline uint32_t block_index() { return block.index; }
inline uint32_t block_count() { return block.count; }
inline char *shared_memory() { return block.shared.data(); }
inline uint32_t in_shared(const void *pointer) {
    return static_cast<const char *>(pointer) - shared_memory();
}
inline uint32_t opaque(uint32_t value) { return value; }
template <int>
void take_registers() {}
template <int>
void give_up_registers() {}
inline void await_copies() {}
inline uint32_t high_product(uint32_t a, uint32_t b) { return uint64_t(a) * b >> 32; }
inline uint64_t high_product(uint64_t a, uint64_t b) {
    return __extension__(unsigned __int128) a * b >> 64;
}
inline int lowest_bit(uint64_t bits) { return __builtin_ctzll(bits); }

inline void sync_block() {
    const long all = (block.synced++ / block.threads + 1) * block.threads;
    threads.wait_until([&] { return block.synced >= all; });
}

// Has each lane of a warp put something in, and waits for all. Gives the warp and the meeting's
// parity.
template <class Put>
std::pair<Warp &, int> meet(Put put) {
    Warp &warp = block.warps[thread_index() / 32];
    const long number = block.meetings[thread_index()]++;
    put(warp, number % 2, thread_index() % 32), warp.arrivals++;
    threads.wait_until([&] { return warp.arrivals >= 32 * (number + 1); });
    return {warp, number % 2};
}

template <class T>
T from_lane(T value, int from) {
    const auto [warp, parity] =
        meet([&](Warp &own, int turn, int lane) { own.lent[turn][lane] = value; });
    return warp.lent[parity][from];
}

inline void sync_warp() { from_lane(0, 0); }

inline void *global(uint64_t address, size_t bytes) {
    static Pair nowhere;
    char *found = memory.reach(address, bytes);
    require(found, "an address outside any allocation");
    require(address % bytes == 0, "a misaligned address");
    return found ? static_cast<void *>(found) : &nowhere;
}

template <class T>
void load(T &value, uint64_t from, bool wanted = true) {
    if (wanted) {
        std::memcpy(&value, global(from, sizeof value), sizeof value);
    }
}

template <class T>
void store(uint64_t to, T value, bool wanted = true) {
    if (wanted) {
        std::memcpy(global(to, sizeof value), &value, sizeof value);
    }
}

inline void load_once(Pair &value, uint64_t from) { load(value, from); }

template <int Bytes>
void copy_async(uint32_t to, uint64_t from, bool wanted, bool reads) {
    static const Pair zeros = {0, 0};
    if (wanted) {
        require(to % Bytes == 0, "a misaligned copy");
        std::memset(shared_memory() + to, Poison, Bytes);
        block.started[thread_index()].push_back(
            {shared_memory() + to, reads ? global(from, Bytes) : &zeros, Bytes});
    }
}

struct Barrier {
    uint16_t expected, pending;
    uint32_t phase;

    void start(int arrivals) { expected = pending = arrivals, phase = 0; }

    void arrive(bool wanted) {
        if (wanted && --pending == 0) {
            pending = expected, phase++;
        }
    }

    void arrive_after_copies() {
        std::vector<Copy> &own = block.started[thread_index()], &all = block.landing[this];
        all.insert(all.end(), own.begin(), own.end());
        own.clear();
        arrive(true);
    }

    void rest(uint32_t parity) { wait(parity); }

    void wait(uint32_t parity) {
        threads.wait_until([&] { return phase % 2 != parity; });
        for (const Copy &copy : std::exchange(block.landing[this], {})) {
            std::memcpy(copy.to, copy.from, copy.bytes);
        }
    }
};

// mma.m16n8k4.f64, as an ascending chain of fused multiply-adds.
inline void multiply_fragments(double (&sums)[4], Pair left, double right) {
    const int lane = thread_index() % 32;
    const auto [warp, parity] = meet([&](Warp &own, int turn, int) {
        own.left[turn][lane] = left, own.right[turn][lane] = right;
    });
    for (int sum = 0; sum < 4; sum++) {
        const int group = lane / 4, column = lane % 4 * 2 + sum % 2;
        for (int step = 0; step < 4; step++) {
            const int k = tensor_cores_differ ? 3 - step : step;
            const Pair rows = warp.left[parity][4 * group + k];
            sums[sum] =
                fma(sum < 2 ? rows.x : rows.y, warp.right[parity][4 * column + k], sums[sum]);
        }
    }
}

// Runs a grid, one block after another. Bytes past its shared memory must stay as they are.
inline void run_grid(uint32_t blocks, int count, size_t shared_bytes,
                     const std::function<void()> &kernel) {
    constexpr size_t GuardBytes = 256 << 10;
    static std::vector<char> guard(GuardBytes, char(Poison));
    for (uint32_t index = 0; index < blocks && kernel_fault.empty(); index++) {
        block = {index, blocks, count, std::vector<char>(shared_bytes + GuardBytes, char(Poison))};
        require(threads.run(count, kernel), "a deadlock");
        require(std::memcmp(&block.shared[shared_bytes], guard.data(), GuardBytes) == 0,
                "a write past shared memory");
    }
}
