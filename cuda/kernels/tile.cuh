// The tiled product. Some warps of a block feed the stages, and the others multiply them. No
// barrier stops them all, so one warp multiplies while another is at its stack or at the output.
#pragma once

#include "output.cuh"
#include "stack.cuh"

template <class Shape>
class Multiplier {
    static constexpr int RowSquares = Shape::WarpRows / 16, ColumnSquares = Shape::WarpColumns / 16;
    static constexpr int Threads = 32 * Shape::Multipliers, NearLevels = Shape::NearLevels;
    using Sums = Fragments<RowSquares, ColumnSquares>;

    const launch &l;
    Ring<Shape> ring;
    uint32_t handovers = 0;
    Sums sums, corrections;

public:
    DEVICE explicit Multiplier(const launch &given) : l(given) {}

    DEVICE void run() {
        for (uint32_t number = block_index(); number < l.items; number += block_count()) {
            start_sums(number);
            multiply(Item(l, number).stages(l));
            finish(Item(l, opaque(number)));
        }
    }

private:
    DEVICE static int first_row(int thread) {
        return thread / 32 % (Shape::Rows / Shape::WarpRows) * Shape::WarpRows;
    }
    DEVICE static int first_column(int thread) {
        return thread / 32 / (Shape::Rows / Shape::WarpRows) * Shape::WarpColumns;
    }
    DEVICE bool both_complex() const { return l.is_complex[LEFT] && l.is_complex[RIGHT]; }

    DEVICE auto lines_in(uint64_t out, const Item &item, int mirror) const {
        return Lines<RowSquares, ColumnSquares>(
            l, out + item.run * l.run_stride + locate(l, l.batch, item.matrix, OUT).offset,
            uint64_t(item.tile[LEFT]) * Shape::Rows + first_row(thread_index()),
            uint64_t(item.tile[RIGHT]) * Shape::Columns + first_column(thread_index()), mirror);
    }

    DEVICE void start_sums(uint32_t number) {
        sums.clear();
        if constexpr (Shape::Arithmetic == COMPENSATED) {
            corrections.clear();
            if (l.resumes) {
                lines_in(0, Item(l, number), 0)
                    .over_sums([&](int i, int j, int row, int column, uint64_t offset) {
                        const bool wanted = exists(offset) && (row == 0 || !both_complex());
                        load(sums.at(i, j, row, column), l.data[OUT] + offset, wanted);
                        load(corrections.at(i, j, row, column), l.corrections + offset, wanted);
                    });
            }
        }
    }

    DEVICE void multiply(int stages) {
        constexpr int LeafStages = LEAF / STAGE_DEPTH;
        const int thread = thread_index();
        const Reader<LEFT> left(l, thread, first_row(thread));
        const Reader<RIGHT> right(l, thread, first_column(thread));
        ROLLED for (int leaf = 0; stages > 0; leaf++) {
            const int rest = stages > LeafStages ? stages - LeafStages : 0;
            const auto add_leaf = [&](auto left_apart, auto right_apart) {
                ROLLED do {
                    ring.filled().wait(ring.parity);
                    add_stage<left_apart, right_apart>(left, right);
                    sync_warp();
                    ring.emptied().arrive(true);
                    ring.advance();
                }
                while (--stages > rest);
            };
            // The tensor cores' loop is written out for each way in which two lines can lie.
            const auto knowing = [&](int side, auto then) {
                const bool apart =
                    Shape::Arithmetic == TENSOR_CORES && l.order[side] == ALONG_DEPTH;
                apart ? then(Constant<true>()) : then(Constant<false>());
            };
            knowing(LEFT, [&](auto left_apart) {
                knowing(RIGHT, [&](auto right_apart) { add_leaf(left_apart, right_apart); });
            });
            if constexpr (Shape::Arithmetic != COMPENSATED) {
                finish_leaf(leaf, stages == 0);
            }
        }
    }

    template <bool LeftApart, bool RightApart>
    DEVICE void add_stage(const Reader<LEFT> &left, const Reader<RIGHT> &right) {
        const double *rows = ring.values(LEFT), *columns = ring.values(RIGHT);
        if constexpr (Shape::Arithmetic == TENSOR_CORES) {
            UNROLL for (int step = 0; step < STAGE_DEPTH / 4; step++) {
                sums.add_on_tensor_cores(
                    [&](int i) { return left.fragment<LeftApart>(rows, step, i); },
                    [&](int j) { return right.fragment<RightApart>(columns, step, j); });
            }
        } else {
            ROLLED for (int k = 0; k < STAGE_DEPTH; k++) {
                const auto down = [&](int i, int line) { return left.factors(rows, k, i, line); };
                const auto across = [&](int j, int line) {
                    return right.factors(columns, k, j, line);
                };
                if constexpr (Shape::Arithmetic == PLAIN_FMA) {
                    sums.add_fused(down, across, left.lane);
                } else if (both_complex()) {
                    sums.template add_compensated<true>(l, corrections, down, across, left.lane);
                } else {
                    sums.template add_compensated<false>(l, corrections, down, across, left.lane);
                }
            }
        }
    }

    DEVICE void finish_leaf(uint32_t leaf, bool last) {
        if (both_complex()) {
            sums.pair_chains(l);
        }
        Pair *near = Stack<Shape>::near() + thread_index();
        const auto far = [&](int level) {
            return Stack<Shape>::far(l, level) + 16 * thread_index();
        };
        const auto add = [&](auto fetch) {
            sums.over_pairs(!both_complex(), [&](int number, double &a, double &b) {
                const Pair earlier = fetch(number * Threads);
                a += earlier.x, b += earlier.y;
            });
        };
        const auto keep = [&](auto put) {
            sums.over_pairs(!both_complex(), [&](int number, double a, double b) {
                put(number * Threads, Pair{a, b});
            });
        };

        if (leaf & NearLevels) {
            add([&](int at) { return near[at]; });
        } else if (NearLevels && leaf > 0) {
            Stack<Shape>::handover().emptied().wait(handovers++ % 2);
        }
        // Until the last leaf, the further levels are the stackers' if there are any.
        uint32_t levels = NearLevels && !last ? 0 : levels_to_add(leaf, last) & ~NearLevels;
        ROLLED for (; levels; levels &= levels - 1) {
            add([level = far(lowest_bit(levels))](int at) {
                Pair earlier;
                load_once(earlier, level + 16 * at);
                return earlier;
            });
        }
        if (last) {
            return;
        }
        if constexpr (NearLevels) {
            keep([&](int at, Pair pair) { near[at] = pair; });
            sync_warp();
            Stack<Shape>::handover().filled().arrive(leaf % 2 && thread_index() % 32 == 0);
        } else {
            keep([level = far(level_to_keep(leaf))](int at, Pair pair) {
                store(level + 16 * at, pair);
            });
        }
        sums.clear();
    }

    DEVICE void finish(const Item &item) {
        if constexpr (Shape::Arithmetic == COMPENSATED) {
            if (l.suspends) {
                store_plain<1, false>(corrections, lines_in(l.corrections, item, 0),
                                      !both_complex());
            } else {
                Sums::over_sums([&](auto... at) {
                    sums.at(at...) = corrected(sums.at(at...), corrections.at(at...));
                });
            }
        }
        ROLLED for (int mirror = 0; mirror <= (l.symmetric && item.tile[LEFT] != item.tile[RIGHT]);
                    mirror++) {
            enter(l, sums, lines_in(l.data[OUT], item, mirror), mirror);
        }
    }
};

template <class Shape>
DEVICE void multiply_tiles(const launch &l) {
    constexpr int Feeders = Shape::LeftFeeders + Shape::RightFeeders, Stacks = Shape::NearLevels;
    static_assert(16 * (Shape::Stages + Stacks) <= BARRIER_BYTES);
    if (const Ring<Shape> ring = {thread_index()}; ring.slot < Shape::Stages) {
        ring.filled().start(32 * Feeders);
        ring.emptied().start(32 * Shape::Multipliers);
    } else if (ring.slot == Stack<Shape>::handover().slot) {
        ring.filled().start(Shape::Multipliers);
        ring.emptied().start(STACKERS);
    }
    sync_block();
    // The largest tiles' sums need more registers than an even share.
    constexpr bool Uneven = Stacks || Shape::WarpRows * Shape::WarpColumns > 1024;
    const int warp = from_lane(thread_index() / 32, 0) - Shape::Multipliers;
    if (warp < 0) {
        take_registers<Uneven *(Stacks ? 200 : 224)>();
        Multiplier<Shape>(l).run();
        return;
    }
    give_up_registers<Uneven * 56>();
    if (warp < Shape::LeftFeeders) {
        feed<Shape, LEFT>(l, warp);
    } else if (warp < Feeders) {
        feed<Shape, RIGHT>(l, warp - Shape::LeftFeeders);
    } else if constexpr (Stacks) {
        stack_up<Shape>(l, thread_index() - 32 * (Shape::Multipliers + Feeders));
    }
}
