// Kernels in which a thread has one element of the output: for products too thin to fill a tile,
// for adding partial sums, and for copies.
#pragma once

#include "common.cuh"

using Offsets = uint64_t[3];

DEVICE bool find_element(const launch &l, uint64_t number, Offsets &offsets) {
    return over_digits(l, l.batch, number, [&](const launch_digit &digit, uint64_t own) {
        UNROLL for (int of = 0; of < 3; of++) offsets[of] += own * digit.stride[of];
    });
}

DEVICE void enter_element(const launch &l, uint64_t out, Pair value) {
    if (l.scales || l.conjugate) {
        value =
            entered(l, value, l.reads_out ? load_element(l, OUT, out) : Pair{0, 0}, l.conjugate);
    }
    store_element(l, out, value);
}

// Calls sum(offsets, first k, end k) for each element and run, and enters what it gives.
template <class Sum>
DEVICE void over_elements(const launch &l, Sum sum) {
    const uint64_t threads = uint64_t(block_count()) * ELEMENT_THREADS;
    for (uint64_t item = uint64_t(block_index()) * ELEMENT_THREADS + thread_index();
         item < l.batch.size * l.runs; item += threads) {
        const uint64_t run = l.runs > 1 ? item / l.batch.size : 0;
        if (Offsets offsets = {}; find_element(l, item - run * l.batch.size, offsets)) {
            const Pair value = sum(offsets, run * l.run, smaller((run + 1) * l.run, l.depth));
            enter_element(l, l.data[OUT] + offsets[OUT] + run * l.run_stride, value);
        }
    }
}

// Calls term(left, right) for each k in turn, having loaded several ahead.
template <class Term>
DEVICE void over_terms(const launch &l, const Offsets &offsets, uint64_t first, uint64_t end,
                       Term term) {
    constexpr int Ahead = 4;
    ROLLED for (uint64_t k = first; k < end; k += Ahead) {
        Pair factors[Ahead][2];
        UNROLL for (int i = 0; i < Ahead; i++) {
            UNROLL for (int side = 0; side < 2; side++) {
                const uint64_t row = l.data[side] + offsets[side];
                factors[i][side] = k + i < end
                                       ? load_element(l, side, row + depth_offset(l, side, k + i))
                                       : Pair{0, 0};
            }
        }
        UNROLL for (int i = 0; i < Ahead; i++) {
            if (k + i < end) {
                term(factors[i][LEFT], factors[i][RIGHT]);
            }
        }
    }
}

// With one real operand, the imaginary part is a single product or chain.
DEVICE Pair parts_of(const launch &l, double re_re, double im_im, double re_im, double im_re) {
    if (l.is_complex[LEFT] && l.is_complex[RIGHT]) {
        return paired(l, re_re, im_im, re_im, im_re);
    }
    return {re_re, l.is_complex[LEFT] ? im_re : l.is_complex[RIGHT] ? re_im : 0.0};
}

DEVICE Pair seed(const launch &l, uint64_t from, const Offsets &offsets) {
    return l.resumes ? load_element(l, OUT, from + offsets[OUT]) : Pair{0, 0};
}

KERNEL(chains, ELEMENT_THREADS, 2) {
    const auto stack = [&](uint64_t level) {
        return l.stack +
               16 * ((level * block_count() + block_index()) * ELEMENT_THREADS + thread_index());
    };
    over_elements(l, [&](const Offsets &offsets, uint64_t first, uint64_t end) {
        const uint64_t leaves = (end - first + LEAF - 1) / LEAF;
        Pair start = seed(l, l.data[OUT], offsets), sum = start;
        ROLLED for (uint64_t leaf = 0; leaf < leaves; leaf++) {
            const uint64_t k = first + leaf * LEAF;
            double re_re = start.x, im_im = 0, re_im = start.y, im_re = start.y;
            over_terms(l, offsets, k, smaller(k + LEAF, end), [&](Pair left, Pair right) {
                re_re = fma(left.x, right.x, re_re);
                im_im = fma(left.y, right.y, im_im);
                re_im = fma(left.x, right.y, re_im);
                im_re = fma(left.y, right.x, im_re);
            });
            sum = parts_of(l, re_re, im_im, re_im, im_re);
            const bool last = leaf + 1 == leaves;
            ROLLED for (uint64_t levels = levels_to_add(leaf, last); levels; levels &= levels - 1) {
                Pair earlier;
                load_once(earlier, stack(lowest_bit(levels)));
                sum = {earlier.x + sum.x, earlier.y + sum.y};
            }
            if (!last) {
                store(stack(level_to_keep(leaf)), sum);
            }
        }
        return sum;
    });
}

KERNEL(compensated_chains, ELEMENT_THREADS, 3) {
    over_elements(l, [&](const Offsets &offsets, uint64_t first, uint64_t end) {
        Pair sum = seed(l, l.data[OUT], offsets), correction = seed(l, l.corrections, offsets);
        over_terms(l, offsets, first, end, [&](Pair left, Pair right) {
            const Pair term =
                parts_of(l, left.x * right.x, left.y * right.y, left.x * right.y, left.y * right.x);
            two_sum(sum.x, correction.x, term.x);
            two_sum(sum.y, correction.y, term.y);
        });
        if (l.suspends) {
            store_element(l, l.corrections + offsets[OUT], correction);
            return sum;
        }
        return Pair{corrected(sum.x, correction.x), corrected(sum.y, correction.y)};
    });
}

// The tree over those of Count partial sums that exist.
template <int Count>
DEVICE Pair subtree(const launch &l, uint64_t first, int64_t step, int existing) {
    if constexpr (Count == 1) {
        return existing > 0 ? load_element(l, LEFT, first) : Pair{0, 0};
    } else {
        constexpr int Half = Count / 2;
        const Pair early = subtree<Half>(l, first, step, existing);
        const Pair late = subtree<Half>(l, first + Half * step, step, existing - Half);
        return existing > Half ? Pair{early.x + late.x, early.y + late.y} : early;
    }
}

// The left operand's k counts partial sums.
KERNEL(combine, ELEMENT_THREADS, 2) {
    const int64_t step = l.digits[l.depths[LEFT].first].stride[LEFT];
    over_elements(l, [&](const Offsets &offsets, uint64_t first, uint64_t end) {
        return subtree<RADIX>(l, l.data[LEFT] + offsets[LEFT] + first * step, step, end - first);
    });
}

// A thread moves several elements at a time, so that enough of them are on their way.
KERNEL(copy, ELEMENT_THREADS, 4) {
    for (uint64_t first = uint64_t(block_index()) * COPIES * ELEMENT_THREADS + thread_index();
         first < l.batch.size; first += uint64_t(block_count()) * COPIES * ELEMENT_THREADS) {
        Offsets offsets[COPIES] = {};
        bool exists[COPIES];
        Pair values[COPIES];
        UNROLL for (int i = 0; i < COPIES; i++) exists[i] =
            find_element(l, first + i * ELEMENT_THREADS, offsets[i]);
        UNROLL for (int i = 0; i < COPIES; i++) values[i] =
            load_element(l, LEFT, l.data[LEFT] + (exists[i] ? offsets[i][LEFT] : 0));
        UNROLL for (int i = 0; i < COPIES; i++) {
            if (exists[i]) {
                enter_element(l, l.data[OUT] + offsets[i][OUT], values[i]);
            }
        }
    }
}
