// Addressing, and the arithmetic around the sum. Nothing is fused unless it says fma.
#pragma once

#include "../launch.h"

template <int Value>
struct Constant {
    DEVICE constexpr operator int() const { return Value; }
};

DEVICE uint64_t quotient(uint64_t value, const launch_digit &by) {
    return (high_product(value, by.magic) + value) >> by.shift;
}

DEVICE uint32_t divided(uint32_t value, const launch_divisor &by) {
    return (high_product(value, by.magic) + value) >> by.shift;
}

// Visits (digit, its value), and reports whether the number stands for an element.
template <class Visit>
DEVICE bool over_digits(const launch &l, const launch_index &index, uint64_t value, Visit visit) {
    const bool within = value < index.size;
    uint64_t coordinate = 0;
    ROLLED for (int i = index.first; i < index.first + index.count; i++) {
        const launch_digit &digit = l.digits[i];
        const uint64_t rest = quotient(value, digit), own = value - rest * digit.extent;
        visit(digit, own);
        coordinate += own * uint32_t(digit.weight), value = rest;
    }
    return within && coordinate < index.limit;
}

struct Place {
    uint64_t offset;
    bool exists;
};

DEVICE Place locate(const launch &l, const launch_index &index, uint64_t value, int of) {
    uint64_t offset = 0;
    const bool exists = over_digits(l, index, value, [&](const launch_digit &digit, uint64_t own) {
        offset += own * digit.stride[of];
    });
    return {offset, exists};
}

// Every index of k has at least one digit.
DEVICE int64_t depth_offset(const launch &l, int side, uint64_t k) {
    const launch_digit *digit = &l.digits[l.depths[side].first];
    int64_t offset = 0;
    k += l.origin[side];
    ROLLED for (int inner = l.depths[side].count - 1; inner > 0; inner--, digit++) {
        const uint64_t rest = quotient(k, *digit);
        offset += (k - rest * digit->extent) * digit->stride[LEFT];
        k = rest;
    }
    return offset + k * digit->stride[LEFT];
}

DEVICE uint64_t smaller(uint64_t a, uint64_t b) { return a < b ? a : b; }

DEVICE Pair load_element(const launch &l, int of, uint64_t address) {
    Pair value = {0, 0};
    if (l.is_complex[of] && l.wide[of]) {
        load(value, address);
    } else if (load(value.x, address); l.is_complex[of]) {
        load(value.y, address + 8);
    }
    return value;
}

DEVICE void store_element(const launch &l, uint64_t address, Pair value) {
    if (l.is_complex[OUT] && l.wide[OUT]) {
        store(address, value);
    } else if (store(address, value.x); l.is_complex[OUT]) {
        store(address + 8, value.y);
    }
}

// A real factor multiplies each part alone.
DEVICE Pair times(const double (&factor)[2], Pair value) {
    const Pair own = {factor[0] * value.x, factor[0] * value.y};
    const Pair whole = {own.x - factor[1] * value.y, own.y + factor[1] * value.x};
    return factor[1] == 0 ? own : whole;
}

// alpha * sum + beta * old. old is not looked at unless reads_out.
DEVICE Pair entered(const launch &l, Pair sum, Pair old, bool conjugate) {
    sum = times(l.alpha, {sum.x, conjugate ? 0 - sum.y : sum.y});
    old = times(l.beta, old);
    return l.reads_out ? Pair{sum.x + old.x, sum.y + old.y} : sum;
}

// The real and imaginary parts from the four products or chains re*re, im*im, re*im and im*re.
DEVICE Pair paired(const launch &l, double re_re, double im_im, double re_im, double im_re) {
    return {fma(im_im, l.signs[0], re_re), fma(im_re, l.signs[2], re_im * l.signs[1])};
}

DEVICE void two_sum(double &sum, double &correction, double term) {
    const double total = sum + term, shadow = total - sum;
    correction += (sum - (total - shadow)) + (term - shadow);
    sum = total;
}

DEVICE double corrected(double sum, double correction) {
    return correction * 0 == 0 ? sum + correction : sum;
}

// Level n of a stack has a subtree of 2^n leaves. These are the levels that a leaf is added to, the
// lowest first; unless it is the last, their sum then goes to the level above them.
DEVICE uint64_t levels_to_add(uint64_t leaf, bool last) { return last ? leaf : leaf & ~(leaf + 1); }
DEVICE int level_to_keep(uint64_t leaf) { return lowest_bit(~leaf); }
