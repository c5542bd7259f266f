// The two ceilings of the floor. Built with -march=native, for the widest vectors of this CPU.
#include <cstdint>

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

// Returns the flops done. Twelve chains hide the latency and fit in sixteen registers.
double multiply_add(int64_t rounds) {
    constexpr int chains = 12;
    const Vector factor = Vector{} + opaque, addend = Vector{} + opaque;
    Vector chain[chains], sum{};
    for (Vector &v : chain) v = Vector{} + opaque;
    for (int64_t round = 0; round < rounds; ++round) {
#pragma GCC unroll 12
        for (Vector &v : chain) v = v * factor + addend;
    }
    for (const Vector &v : chain) sum += v;
    opaque = total(sum) / (chains * lanes) / 2;
    return 2.0 * rounds * chains * lanes;
}

// Reads count values, as that many equal streams side by side.
double read_through(const double *values, int64_t count, int streams) {
    const auto *vectors = reinterpret_cast<const Vector *>(values);
    const int64_t length = count / lanes / streams;
    Vector sum{};
    for (int64_t i = 0; i + 4 <= length; i += 4) {
        for (int stream = 0; stream < streams; ++stream) {
            const Vector *v = vectors + stream * length + i;
            sum += (v[0] + v[1]) + (v[2] + v[3]);
        }
    }
    return total(sum);
}

}  // extern "C"
