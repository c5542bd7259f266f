// A block's stack of subtrees. Each level has a tile of pairs, of which every multiplying thread
// has its own. The lowest may be in shared memory: then warps of their own take each finished pair
// of leaves from there to the levels in the device's memory, while the next leaf is multiplied.
#pragma once

#include "feed.cuh"

template <class Shape>
struct Stack {
    static constexpr int Pairs = Shape::Rows * Shape::Columns / 2;

    // `filled` says that the lowest level has a pair of leaves, and `emptied` that they are in
    // their place.
    DEVICE static Ring<Shape> handover() { return {BARRIER_BYTES / 16 - 1}; }

    DEVICE static Pair *near() {
        return reinterpret_cast<Pair *>(Ring<Shape>{Shape::Stages}.values(LEFT));
    }

    DEVICE static uint64_t far(const launch &l, int level) {
        return l.stack +
               uint64_t((level - Shape::NearLevels) * block_count() + block_index()) * 16 * Pairs;
    }
};

template <class Shape>
DEVICE void stack_up(const launch &l, int thread) {
    using Own = Stack<Shape>;
    constexpr int Threads = 32 * STACKERS, Batch = 4;
    static_assert(Own::Pairs / 2 % (Batch * Threads) == 0);
    // Complex sums of complex operands take the first half.
    const int pairs = Own::Pairs >> (l.is_complex[LEFT] & l.is_complex[RIGHT]);
    int parity = 0;
    for (uint32_t number = block_index(); number < l.items; number += block_count()) {
        const int last_leaf = (Item(l, number).stages(l) - 1) / (LEAF / STAGE_DEPTH);
        for (int leaf = 1; leaf < last_leaf; leaf += 2, parity ^= 1) {
            Own::handover().filled().rest(parity);
            ROLLED for (int at = thread; at < pairs; at += Batch * Threads) {
                Pair sums[Batch], earlier[Batch];
                UNROLL for (int i = 0; i < Batch; i++) sums[i] = Own::near()[at + i * Threads];
                uint64_t level = Own::far(l, 1) + 16 * at;
                ROLLED for (int above = leaf / 2; above % 2;
                            above /= 2, level += uint64_t(block_count()) * 16 * Own::Pairs) {
                    UNROLL for (int i = 0; i < Batch; i++)
                        load_once(earlier[i], level + 16 * i * Threads);
                    UNROLL for (int i = 0; i < Batch; i++)
                        sums[i] = {earlier[i].x + sums[i].x, earlier[i].y + sums[i].y};
                }
                UNROLL for (int i = 0; i < Batch; i++) store(level + 16 * i * Threads, sums[i]);
            }
            sync_warp();
            Own::handover().emptied().arrive(thread % 32 == 0);
        }
    }
}
