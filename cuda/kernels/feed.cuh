// The warps that copy the operands into the stages, from their own strides. Each has some strips of
// 32 lines, and runs ahead of the arithmetic as far as there are stages, into the next tiles too.
#pragma once

#include "items.cuh"

// A stage has a square of 16 lines by 16 values of k after another. Within one, what is contiguous
// in the operand stays so, but for a permutation that spreads the fragments' reads over the banks.
// The place is linear in the bits of the line and of k, so parts of it can be joined by XOR.
constexpr int SquareValues = 16 * STAGE_DEPTH;

DEVICE int place_in_square(int order, int side, int line, int k) {
    // The bits that tell apart the lines which a quarter and a half of a warp read at once.
    const int quarter = line >> (side == LEFT ? 1 : 3) & 1,
              half = line >> (side == LEFT ? 2 : 1) & 1;
    const int along_lines = 16 * k + (line ^ k % 4 << (side == LEFT ? 2 : 1));
    const int along_depth = 16 * line + (k ^ quarter << 2 ^ half << 3);
    const int along_pairs = line / 2 * 32 + 2 * (k ^ quarter << 2) + line % 2;
    return order == ALONG_LINES ? along_lines : order == ALONG_DEPTH ? along_depth : along_pairs;
}

// The stages are a ring. Each has a barrier for its being filled, and one for its being read.
template <class Shape>
struct Ring {
    int slot = 0, parity = 0;

    DEVICE Barrier &filled() const {
        return reinterpret_cast<Barrier *>(shared_memory())[2 * slot];
    }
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
template <int Width, int Order>
DEVICE void copy_strip(uint32_t strip, int side, uint64_t line_address, uint64_t depth, int zeros) {
    constexpr bool AlongLines = Order == ALONG_LINES;
    // Where the lane's first value is among the 32 * Width that one copy of the warp's moves.
    const int value = thread_index() % 32 * Width;
    const int own_line = AlongLines             ? value % 32
                         : Order == ALONG_DEPTH ? value / 16
                                                : value / 32 * 2 + value % 2;
    const int own_k = AlongLines ? value / 32 : Order == ALONG_DEPTH ? value % 16 : value / 2 % 16;
    const uint64_t fixed = AlongLines ? from_lane(line_address, own_line) : from_lane(depth, own_k);
    const uint32_t own =
        8 * (own_line / 16 * SquareValues + place_in_square(Order, side, own_line % 16, own_k));
    UNROLL for (int i = 0; i < STAGE_DEPTH / Width; i++) {
        const int line = AlongLines ? 0 : 2 * Width * i, k = AlongLines ? Width * i : 0;
        const uint64_t varying =
            AlongLines ? from_lane(depth, own_k + k) : from_lane(line_address, own_line + line);
        // Only the bits within 128 bytes can meet the lane's own.
        const int step =
            8 * (line / 16 * SquareValues + place_in_square(Order, side, line % 16, k));
        copy_async<8 * Width>(((strip + own) ^ step % 128) + step / 128 * 128, fixed + varying,
                              !((AlongLines ? fixed : varying) & Missing), own_k + k >= zeros);
    }
}

// One of the warps that feed a side.
template <class Shape, int Side>
DEVICE void feed(const launch &l, int warp) {
    constexpr int Lines = Side == LEFT ? Shape::Rows : Shape::Columns,
                  Step = 32 * (Side == LEFT ? Shape::LeftFeeders : Shape::RightFeeders);
    constexpr int Strips = (Lines + Step - 1) / Step;
    Ring<Shape> ring;
    for (uint32_t number = block_index(); number < l.items; number += block_count()) {
        const Item item(l, number);
        const uint64_t matrix = l.data[Side] + locate(l, l.batch, item.matrix, Side).offset;
        uint64_t addresses[Strips];
        UNROLL for (int strip = 0; strip < Strips; strip++) {
            const int first = 32 * warp + strip * Step;
            addresses[strip] =
                matrix + find_line(l, Side, Side, uint64_t(item.tile[Side]) * Lines + first);
            addresses[strip] |=
                Lines % Step == 0 || first + thread_index() % 32 < Lines ? 0 : Missing;
        }

        // A last leaf that is not a whole number of stages gets zeros in front, where they leave a
        // chain at +0; behind, they would undo a -0.
        const int stages = item.stages(l);
        const int padded = item.run + 1 == l.runs
                               ? (stages - 1) / (LEAF / STAGE_DEPTH) * (LEAF / STAGE_DEPTH)
                               : -1;
        uint64_t k = item.run * l.run + thread_index() % 16;
        ROLLED for (int stage = 0; stage < stages; stage++, k += STAGE_DEPTH) {
            const int zeros = stage == padded ? -l.depth % STAGE_DEPTH : 0;
            const uint64_t depth = depth_offset(l, Side, k - smaller(zeros, thread_index() % 16));
            k -= zeros;
            ring.emptied().wait(ring.parity ^ 1);
            const auto copy = [&](auto width, auto order) {
                UNROLL for (int strip = 0; strip < Strips; strip++) {
                    const uint32_t to =
                        in_shared(ring.values(Side) + (32 * warp + strip * Step) * STAGE_DEPTH);
                    copy_strip<width, order>(to, Side, addresses[strip], depth, zeros);
                }
            };
            const auto copy_in = [&](auto order) {
                l.wide[Side] ? copy(Constant<2>(), order) : copy(Constant<1>(), order);
            };
            if (l.order[Side] == ALONG_LINES) {
                copy_in(Constant<ALONG_LINES>());
            } else if (l.order[Side] == ALONG_DEPTH) {
                copy_in(Constant<ALONG_DEPTH>());
            } else {
                copy_in(Constant<ALONG_PAIRS>());
            }
            ring.filled().arrive_after_copies();
            ring.advance();
        }
    }
    await_copies();
}
