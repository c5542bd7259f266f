// One thread's copies of an operand into the stages: one k, of every so many rows.
#pragma once

#include "fragments.cuh"

template <int Side, int Extent, int Threads> class Feed {
    static constexpr int Lanes = Threads / STAGE_DEPTH;

    const launch &l;
    int own_k, own_row;
    // Of the k that is copied next: its offset, and its fastest digit.
    int64_t offset;
    uint32_t digit;
    bool reads;

  public:
    // Neighbouring threads copy what is contiguous.
    DEVICE Feed(const launch &given, int thread) : l(given) {
        if (!l.along_depth[Side]) {
            own_k = thread / Lanes, own_row = thread % Lanes << l.wide[Side];
        } else if (l.wide[Side]) {
            own_k = thread % 16, own_row = thread / 16 * 2;
        } else {
            own_k = thread / 2 % 16, own_row = thread / 32 * 2 + thread % 2;
        }
    }

    // Goes to the stage that starts at a k. A last leaf that is not a whole number of stages gets
    // zeros in front, where they leave a chain at +0; behind, they would undo a -0.
    DEVICE void seek(uint64_t first) {
        const uint64_t last_leaf = (l.depth - 1) / LEAF * LEAF;
        const int zeros = first >= last_leaf ? -l.depth % STAGE_DEPTH : 0;
        reads = first != last_leaf || own_k >= zeros;
        const uint64_t k = first + (reads ? own_k - zeros : 0);
        const launch_digit &fastest = l.digits[l.depths[Side].first];
        offset = depth_offset(l, Side, k);
        digit = k + l.origin[Side] - quotient(k + l.origin[Side], fastest) * fastest.extent;
    }

    // The addresses of the rows are in a table. Unless the launch seeks, this goes on to the next stage.
    DEVICE void copy(double *lines, const uint64_t *addresses, bool wanted) {
        const int to = own_k * Extent + (own_row ^ swizzle(own_k));
        uint64_t from[Extent / Lanes];
        UNROLL for (int i = 0; i < Extent / Lanes; i++) from[i] = addresses[own_row + i * Lanes] + offset;
        UNROLL for (int i = 0; i < Extent / Lanes; i++) {
            double *place = lines + (to ^ i * Lanes % 16) + i * Lanes / 16 * 16;
            if (i % 2 == 0) {
                copy_async<16>(place, from[i], wanted && l.wide[Side], reads);
            }
            copy_async<8>(place, from[i], wanted && !l.wide[Side], reads);
        }
        const launch_step &step = l.steps[Side];
        const bool carries = (digit += step.digit) >= step.extent;
        digit -= carries ? step.extent : 0;
        offset += carries ? step.carrying_offset : step.offset;
    }
};
