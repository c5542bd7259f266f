// The two ceilings of the floor. Built with -march=native, for the widest vectors of this CPU.
#include <cstdint>
#include <cstring>
#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace {

#if defined(__AVX512F__)
constexpr int vector_bytes = 64;
#elif defined(__AVX__)
constexpr int vector_bytes = 32;
#else
constexpr int vector_bytes = 16;
#endif
constexpr int lanes = vector_bytes / sizeof(double);
typedef double Vector __attribute__((vector_size(vector_bytes), aligned(sizeof(double))));

// Twelve chains hide the latency of a multiply-add, and fit in sixteen registers.
constexpr int chains = 12;

// Keeps the compiler from dropping or folding the work.
volatile double opaque = 0.5;

double total(Vector v) {
    double sum = 0;
    for (int lane = 0; lane < lanes; ++lane) sum += v[lane];
    return sum;
}

}  // namespace

extern "C" {

int vector_bits() { return 8 * vector_bytes; }

int flops_per_round() { return 2 * chains * lanes; }

void multiply_add(int64_t rounds) {
    const Vector factor = Vector{} + opaque, addend = Vector{} + opaque;
    Vector chain[chains], sum{};
    for (Vector &v : chain) v = Vector{} + opaque;
    for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
        for (Vector &v : chain) v = v * factor + addend;
    }
    for (const Vector &v : chain) sum += v;
    opaque = total(sum) / (chains * lanes) / 2;
}

// Reads count values, as that many equal streams side by side.
void read_through(const double *values, int64_t count, int streams) {
    const auto *vectors = reinterpret_cast<const Vector *>(values);
    const int64_t length = count / lanes / streams;
    Vector sum{};
    for (int64_t i = 0; i + 4 <= length; i += 4) {
        for (int stream = 0; stream < streams; ++stream) {
            const Vector *v = vectors + stream * length + i;
            sum += (v[0] + v[1]) + (v[2] + v[3]);
        }
    }
    if (total(sum) < 0) opaque = 0.5;
}

void copy_half(double *values, int64_t count) {
    std::memcpy(values + count / 2, values, count / 2 * sizeof(double));
}

// Writes past the cache, where the instruction set can.
void stream_out(double *values, int64_t count) {
    const Vector ones = Vector{} + 1;
    const int64_t first_aligned =
        -reinterpret_cast<uintptr_t>(values) % vector_bytes / sizeof(double);
    for (int64_t i = first_aligned; i + lanes <= count; i += lanes) {
#if defined(__AVX512F__)
        _mm512_stream_pd(values + i, ones);
#elif defined(__AVX__)
        _mm256_stream_pd(values + i, ones);
#elif defined(__SSE2__)
        _mm_stream_pd(values + i, ones);
#else
        *reinterpret_cast<Vector *>(values + i) = ones;
#endif
    }
}

}  // extern "C"
