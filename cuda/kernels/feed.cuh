// The warps that copy the operands into the stages, from their own strides. Each has some strips of
// 32 lines, and runs ahead of the arithmetic as far as there are stages, into the next tiles too.
#pragma once

#include "items.cuh"

// A stage has the lines' values one k after another. This permutes their pairs, so that neither the
// copies into it nor the reads from it meet in a bank.
DEVICE int swizzle(int side, int k) { return side == LEFT ? k % 4 << 2 | k / 4 % 2 << 1 : k % 8 << 1; }

// The stages are a ring. Each has a barrier for its being filled, and one for its being read.
template <class Shape> struct Ring {
    int slot = 0, parity = 0;

    DEVICE Barrier &filled() const { return reinterpret_cast<Barrier *>(shared_memory())[2 * slot]; }
    DEVICE Barrier &emptied() const { return (&filled())[1]; }

    DEVICE double *values(int side) const {
        return reinterpret_cast<double *>(shared_memory() + BARRIER_BYTES) +
               STAGE_DEPTH * (slot * (Shape::Rows + Shape::Columns) + side * Shape::Rows);
    }

    DEVICE void advance() {
        if (++slot == Shape::Stages) {
            slot = 0, parity ^= 1;
        }
    }
};

// Lane i has line i's address, and the offset of k = i % 16. Neighbouring lanes copy what is
// contiguous. The first `zeros` values of k are filled with zeros instead.
template <int Width, bool AlongDepth>
DEVICE void copy_strip(uint32_t strip, int side, int pitch, uint64_t line_address, uint64_t depth, int zeros) {
    const int lane = thread_index() % 32;
    const int own_line = AlongDepth ? (Width == 2 ? lane / 16 * 2 : lane % 2) : lane * Width % 32;
    const int own_k = AlongDepth ? (Width == 2 ? lane % 16 : lane / 2) : lane * Width / 32;
    const uint64_t fixed = AlongDepth ? from_lane(depth, own_k) : from_lane(line_address, own_line);
    const uint32_t own = strip + 8 * (own_k * pitch + (own_line ^ swizzle(side, own_k)));
    UNROLL for (int i = 0; i < STAGE_DEPTH / Width; i++) {
        const int line = AlongDepth ? 2 * Width * i : 0, k = AlongDepth ? 0 : Width * i;
        const uint64_t varying = AlongDepth ? from_lane(line_address, own_line + line) : from_lane(depth, own_k + k);
        const uint32_t to = (own ^ 8 * (line % 16 ^ swizzle(side, k))) + 8 * (line / 16 * 16 + k * pitch);
        copy_async<8 * Width>(to, fixed + varying, !((AlongDepth ? varying : fixed) & Missing), own_k + k >= zeros);
    }
}

// One of the warps that feed a side.
template <class Shape, int Side> DEVICE void feed(const launch &l, int warp) {
    constexpr int Lines = Side == LEFT ? Shape::Rows : Shape::Columns, Step = 32 * (Side == LEFT ? Shape::LeftFeeders : Shape::RightFeeders);
    constexpr int Strips = (Lines + Step - 1) / Step;
    Ring<Shape> ring;
    for (uint32_t number = block_index(); number < l.items; number += block_count()) {
        const Item item(l, number);
        const uint64_t matrix = l.data[Side] + locate(l, l.batch, item.matrix, Side).offset;
        uint64_t addresses[Strips];
        UNROLL for (int strip = 0; strip < Strips; strip++) {
            const int first = 32 * warp + strip * Step;
            addresses[strip] = matrix + find_line(l, Side, Side, uint64_t(item.tile[Side]) * Lines + first);
            addresses[strip] |= Lines % Step == 0 || first + thread_index() % 32 < Lines ? 0 : Missing;
        }

        // A last leaf that is not a whole number of stages gets zeros in front, where they leave a
        // chain at +0; behind, they would undo a -0.
        const int stages = item.stages(l);
        const int padded = item.run + 1 == l.runs ? (stages - 1) / (LEAF / STAGE_DEPTH) * (LEAF / STAGE_DEPTH) : -1;
        uint64_t k = item.run * l.run + thread_index() % 16;
        ROLLED for (int stage = 0; stage < stages; stage++, k += STAGE_DEPTH) {
            const int zeros = stage == padded ? -l.depth % STAGE_DEPTH : 0;
            const uint64_t depth = depth_offset(l, Side, k - smaller(zeros, thread_index() % 16));
            k -= zeros;
            ring.emptied().wait(ring.parity ^ 1);
            const auto copy = [&](auto width, auto along_depth) {
                UNROLL for (int strip = 0; strip < Strips; strip++) {
                    const uint32_t to = in_shared(ring.values(Side) + 32 * warp + strip * Step);
                    copy_strip<width, along_depth>(to, Side, Lines, addresses[strip], depth, zeros);
                }
            };
            if (l.along_depth[Side]) {
                l.wide[Side] ? copy(Constant<2>(), Constant<true>()) : copy(Constant<1>(), Constant<true>());
            } else {
                l.wide[Side] ? copy(Constant<2>(), Constant<false>()) : copy(Constant<1>(), Constant<false>());
            }
            ring.filled().arrive_after_copies();
            ring.advance();
        }
    }
    await_copies();
}
