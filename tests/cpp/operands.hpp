// Whole operands, held by every rank, and scalar references written from docs/arithmetic.md.
#pragma once

#include <cmath>
#include <complex>
#include <random>

#include "harness.hpp"

struct Operands {
    int64_t rows, left, right, dtype;
    std::vector<double> left_values, right_values;  // row-major

    int lanes() const { return dtype == VQTC_COMPLEX128 ? 2 : 1; }
    const double *left_row(int64_t p) const { return left_values.data() + p * left * lanes(); }
    const double *right_row(int64_t p) const { return right_values.data() + p * right * lanes(); }

    vqtc_operation operation(int64_t summation = VQTC_COMPENSATED,
                             int64_t owners = VQTC_OWNERS_CYCLIC) const {
        vqtc_operation operation = {sizeof operation, rows, left, right, ranks};
        operation.dtype = dtype;
        operation.summation = summation;
        operation.owners = owners;
        return operation;
    }

    // A provider that copies into vqtc's buffers.
    void fill(vqtc_rows &request) const {
        for (int64_t i = 0; i < request.count; ++i) {
            const int64_t p = request.first + i * request.step;
            std::copy_n(
                left_row(p), left * lanes(),
                static_cast<double *>(request.left) + i * request.left_row_stride * lanes());
            std::copy_n(
                right_row(p), right * lanes(),
                static_cast<double *>(request.right) + i * request.right_row_stride * lanes());
        }
        request.provided = request.count;
    }

    // A provider that points to the rows where they lie.
    void point(vqtc_rows &request) const {
        request.left = const_cast<double *>(left_row(request.first));
        request.right = const_cast<double *>(right_row(request.first));
        request.left_row_stride = request.step * left;
        request.right_row_stride = request.step * right;
        request.provided = request.count;
    }

    Host filling() const {
        return {[this](vqtc_rows &request) { fill(request); }};
    }
    Host pointing() const {
        return {[this](vqtc_rows &request) { point(request); }};
    }
};

// Values spread over 2^-40 to 2^40, so that any other order of additions changes the bits.
inline Operands random_operands(int64_t rows, int64_t left, int64_t right,
                                int64_t dtype = VQTC_COMPLEX128) {
    Operands operands{rows, left, right, dtype, {}, {}};
    std::mt19937_64 generator(rows + left + right);
    operands.left_values.resize(rows * left * operands.lanes());
    operands.right_values.resize(rows * right * operands.lanes());
    for (auto *values : {&operands.left_values, &operands.right_values})
        for (double &value : *values) {
            const double fraction = static_cast<int64_t>(generator()) * 0x1p-63;
            value = std::ldexp(fraction, static_cast<int>(generator() % 81) - 40);
        }
    return operands;
}

// The three-row fixture. Its products are small integers, so every summation is exact.
inline const Operands fixture = {
    3,
    2,
    3,
    VQTC_COMPLEX128,
    {1, 2, 3, -1, -2, 1, 4, 3, 2, -3, -1, 2},
    {2, -1, -3, 2, 1, 4, 1, 3, 2, -2, -4, 1, 3, 2, -1, -4, 2, 1},
};
inline const std::vector<double> fixture_transpose = {11, -7, -23, -3, 7,   -4,
                                                      -7, 14, 16,  9,  -16, 6};
inline const std::vector<double> fixture_adjoint = {1, 1, 5, -1, 19, 12, 21, 0, -16, -5, -14, 24};

using Complex = std::complex<double>;

// The factors of one output element, by row.
struct Terms {
    const Operands &operands;
    int64_t a, b;
    bool adjoint;

    Complex at(const double *row, int64_t i) const {
        return operands.lanes() == 2 ? Complex(row[2 * i], row[2 * i + 1]) : row[i];
    }
    Complex left(int64_t p) const { return at(operands.left_row(p), a); }
    Complex right(int64_t p) const { return at(operands.right_row(p), b); }
};

inline Complex pairwise_sum(const Terms &terms) {
    const int64_t leaf = 256, rows = terms.operands.rows;
    std::vector<Complex> level;
    for (int64_t first = 0; first < rows; first += leaf) {
        double rr = 0, ii = 0, ri = 0, ir = 0;
        for (int64_t p = first; p < std::min(first + leaf, rows); ++p) {
            const Complex l = terms.left(p), r = terms.right(p);
            rr = std::fma(l.real(), r.real(), rr);
            ii = std::fma(l.imag(), r.imag(), ii);
            ri = std::fma(l.real(), r.imag(), ri);
            ir = std::fma(l.imag(), r.real(), ir);
        }
        level.push_back(terms.adjoint ? Complex(rr + ii, ri - ir) : Complex(rr - ii, ri + ir));
    }
    while (level.size() > 1) {
        std::vector<Complex> above;
        for (size_t j = 0; j < level.size(); j += 2)
            above.push_back(j + 1 < level.size() ? level[j] + level[j + 1] : level[j]);
        level = above;
    }
    return level.empty() ? 0 : level[0];
}

inline Complex compensated_sum(const Terms &terms) {
    Complex sum, correction;
    for (int64_t p = 0; p < terms.operands.rows; ++p) {
        const Complex l = terms.adjoint ? std::conj(terms.left(p)) : terms.left(p),
                      r = terms.right(p);
        const Complex term(l.real() * r.real() - l.imag() * r.imag(),
                           l.real() * r.imag() + l.imag() * r.real());
        const Complex next = sum + term, taken = next - sum;
        correction += (sum - (next - taken)) + (term - taken);
        sum = next;
    }
    return sum + correction;
}

inline std::vector<double> reference(const Operands &operands, const vqtc_operation &operation) {
    std::vector<double> values;
    for (int64_t a = 0; a < operands.left; ++a)
        for (int64_t b = 0; b < operands.right; ++b) {
            const Terms terms{operands, a, b, operation.adjoint != 0};
            const Complex sum =
                operation.summation == VQTC_PAIRWISE ? pairwise_sum(terms) : compensated_sum(terms);
            values.push_back(sum.real());
            if (operands.lanes() == 2) values.push_back(sum.imag());
        }
    return values;
}

inline bool same_bits(const std::vector<double> &a, const std::vector<double> &b) {
    return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size() * sizeof(double)) == 0;
}

inline std::vector<int64_t> owned_rows(const vqtc_operation &operation) {
    const int64_t active = operation.active ? operation.active : operation.ranks;
    std::vector<int64_t> rows;
    if (operation.owners == VQTC_OWNERS_CYCLIC) {
        for (int64_t p = rank; p < operation.rows && rank < active; p += active) rows.push_back(p);
        return rows;
    }
    for (int64_t owner = 0, p = 0; owner < active; ++owner) {
        const int64_t count = operation.owners == VQTC_OWNERS_COUNTS
                                  ? operation.row_counts[owner]
                                  : operation.rows / active + (owner < operation.rows % active);
        for (const int64_t end = p + count; p < end; ++p)
            if (owner == rank) rows.push_back(p);
    }
    return rows;
}

// Contracts, and checks that each owned row was asked for once and that the bits are right.
inline Outcome expect_product(vqtc_context *context, const vqtc_operation &operation,
                              const Operands &operands, const Host &host) {
    const Outcome outcome = contract(context, operation, host);
    OK(outcome.error.status);
    CHECK(outcome.rows_asked == owned_rows(operation));
    if (outcome.published) CHECK(same_bits(outcome.values, reference(operands, operation)));
    return outcome;
}

inline constexpr int64_t summations[] = {VQTC_COMPENSATED, VQTC_PAIRWISE};
