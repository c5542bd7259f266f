// The tiled product. A block goes through its tiles, and through each one's k in stages that are
// copied from the operands' own strides while earlier ones are multiplied.
#pragma once

#include "feed.cuh"

template <int Arithmetic, int Rows, int Columns, int WarpRows, int WarpColumns, int NearLevels>
class Tile {
    static constexpr int Threads = TILE_THREADS(Rows, Columns, WarpRows, WarpColumns);
    static constexpr int StageValues = TILE_STAGE_BYTES(Rows, Columns) / 8;
    static constexpr int Pitch = TILE_PITCH(Columns);
    static constexpr uint16_t Nowhere = 0xffff;
    using Sums = Fragments<WarpRows / 16, WarpColumns / 16>;

    // Both have the rows, then the columns. They describe the operands first, and last the output.
    struct Tables {
        uint64_t addresses[Rows + Columns];
        uint16_t places[Rows + Columns];
        Barrier filled[STAGES], emptied[STAGES];
    };
    static_assert(sizeof(Tables) <= TILE_TABLE_BYTES(Rows, Columns));

    // The slot of a stage, and the parity of its use.
    struct Cursor {
        uint32_t slot, parity;

        DEVICE void advance(const launch &l, bool wanted) {
            const bool wraps = (slot += wanted) == l.stages;
            slot = wraps ? 0 : slot, parity ^= wraps;
        }
    };

    const launch &l;
    Tables &tables = *reinterpret_cast<Tables *>(shared_memory());
    double *const room = reinterpret_cast<double *>(shared_memory() + TILE_TABLE_BYTES(Rows, Columns));
    const bool both_complex = l.is_complex[LEFT] && l.is_complex[RIGHT];

    Cursor filling = {0, 1}, reading = {0, 0};
    uint32_t tile[2], run;
    uint64_t batch;
    Sums sums, corrections;

  public:
    DEVICE explicit Tile(const launch &given) : l(given) {}

    DEVICE void multiply_all() {
        if (thread_index() < STAGES) {
            tables.filled[thread_index()].start(Threads);
            tables.emptied[thread_index()].start(Threads);
        }
        const uint32_t items = l.tile_rows * l.tile_columns * uint32_t(l.batch.size * l.runs);
        for (uint32_t item = block_index(); item < items; item += block_count()) {
            choose_tile(item);
            multiply();
            const bool mirrors = l.symmetric && tile[LEFT] != tile[RIGHT];
            if constexpr (Arithmetic == COMPENSATED) {
                if (l.suspends) {
                    write(corrections, l.corrections, false);
                } else {
                    Sums::over_sums([&](auto... at) {
                        sums.at(at...) = corrected(sums.at(at...), corrections.at(at...));
                    });
                }
            }
            write(sums, l.data[OUT] + run * l.run_stride, mirrors);
        }
    }

  private:
    // Tiles that run at once lie in a band, so that they share operands in the cache. A triangle
    // is folded into a rectangle.
    DEVICE void choose_tile(uint32_t item) {
        const uint32_t tiles = l.tile_rows * l.tile_columns, matrix = item / tiles;
        run = matrix / uint32_t(l.batch.size), batch = matrix % uint32_t(l.batch.size);
        item -= matrix * tiles;
        const uint32_t top = item / (l.band * l.tile_columns) * l.band;
        const uint32_t height = smaller(l.band, l.tile_rows - top);
        item -= top * l.tile_columns;
        tile[LEFT] = top + item % height, tile[RIGHT] = item / height;
        if (l.symmetric) {
            const uint32_t even = l.tile_columns > 2 * l.tile_rows, side = l.tile_columns - even;
            if (tile[RIGHT] >= tile[LEFT] + even) {
                tile[RIGHT] -= even;
            } else {
                tile[LEFT] = side - even - tile[LEFT], tile[RIGHT] = side - 1 - tile[RIGHT];
            }
        }
    }

    // Finds an element of the tile's rows or columns, by the index of either.
    DEVICE Place place_of(int side, int element, int by) const {
        const uint64_t first = uint64_t(side == LEFT ? tile[LEFT] : tile[RIGHT]) * elements(side);
        return locate(l, by == LEFT ? l.rows : l.columns, first + element);
    }

    DEVICE int elements(int side) const { return (side == LEFT ? Rows : Columns) >> l.is_complex[side]; }

    // A row past the edge reads the operand's first, and its sums are dropped.
    DEVICE void find_operands() {
        const Place matrix = locate(l, l.batch, batch);
        for (int entry = thread_index(); entry < Rows + Columns; entry += Threads) {
            const int side = entry >= Rows, line = entry - side * Rows, parts = l.is_complex[side];
            const Place place = place_of(side, line >> parts, side);
            const int64_t offset = side == LEFT ? matrix.offset[LEFT] + place.offset[LEFT] * place.exists
                                                : matrix.offset[RIGHT] + place.offset[RIGHT] * place.exists;
            tables.addresses[entry] = l.data[side] + offset + 8 * (line & parts);
        }
    }

    DEVICE static int warp_row(int thread) { return thread / 32 % (Rows / WarpRows) * WarpRows; }
    DEVICE static int warp_column(int thread) { return thread / 32 / (Rows / WarpRows) * WarpColumns; }

    template <int First, int End> DEVICE void add_terms(int thread) {
        const double *stage = room + reading.slot * StageValues;
        const Lines<Rows> left = {stage + warp_row(thread), thread % 32};
        const Lines<Columns> right = {stage + STAGE_DEPTH * Rows + warp_column(thread), thread % 32};
        if constexpr (Arithmetic == TENSOR_CORES) {
#if MMA_K == 8
            UNROLL for (int k = First; k < End; k += 8) sums.add_on_tensor_cores8(left, right, k);
#else
            UNROLL for (int k = First; k < End; k += 4) sums.add_on_tensor_cores(left, right, k);
#endif
        } else if constexpr (Arithmetic == PLAIN_FMA) {
            ROLLED for (int k = First; k < End; k++) sums.add_fused(left, right, k);
        } else if (both_complex) {
            ROLLED for (int k = First; k < End; k++) sums.template add_compensated<true>(l, corrections, left, right, k);
        } else {
            ROLLED for (int k = First; k < End; k++) sums.template add_compensated<false>(l, corrections, left, right, k);
        }
    }

    // No barrier stops the whole block, so one warp multiplies while another is at its stack.
    DEVICE void multiply() {
        find_operands();
        start_sums();
        sync_block();
        constexpr int LeafStages = NO_FOLD ? 1 << 30 : LEAF / STAGE_DEPTH;
        const int thread = thread_index();
        const int stages = (smaller(l.run, l.depth - run * l.run) + STAGE_DEPTH - 1) / STAGE_DEPTH;
        const int last_leaf = (stages - 1) / LeafStages * LeafStages;
        Feed<LEFT, Rows, Threads> left(l, thread);
        Feed<RIGHT, Columns, Threads> right(l, thread);
        const auto prepare = [&](int stage, bool seeks) {
            if (stage < stages) {
                if (seeks || l.seeks || uint32_t(stage - last_leaf) < 2) {
                    left.seek(run * l.run + uint64_t(stage) * STAGE_DEPTH);
                    right.seek(run * l.run + uint64_t(stage) * STAGE_DEPTH);
                }
#if MBARRIER
                tables.emptied[filling.slot].wait(filling.parity);
#endif
            }
        };
        const auto fill = [&](bool wanted) {
            double *lines = room + filling.slot * StageValues;
            left.copy(lines, tables.addresses, wanted);
            right.copy(lines + STAGE_DEPTH * Rows, tables.addresses + Rows, wanted);
        };
        const auto announce = [&](bool wanted) {
#if MBARRIER
            tables.filled[filling.slot].arrive_after_copies(wanted);
#else
            commit_copies();
#endif
            filling.advance(l, wanted);
        };

        ROLLED for (int stage = 0; stage < STAGES - 1; stage++) {
            prepare(stage, stage == 0);
            fill(stage < stages);
            announce(stage < stages);
        }
        ROLLED for (int stage = 0; stage < stages;) {
            const int leaf = stage / LeafStages, end = stages - stage > LeafStages ? stage + LeafStages : stages;
            ROLLED do {
#if MBARRIER
                tables.filled[reading.slot].wait(reading.parity);
                add_terms<0, FILL_AT>(thread);
                prepare(stage + STAGES - 1, false);
#else
                prepare(stage + STAGES - 1, false);
                await_copies<STAGES - 2>();
                sync_block();
                add_terms<0, FILL_AT>(thread);
#endif
                fill(stage + STAGES - 1 < stages);
                add_terms<FILL_AT, STAGE_DEPTH>(thread);
#if MBARRIER
                tables.emptied[reading.slot].arrive();
#endif
                reading.advance(l, true);
                announce(stage + STAGES - 1 < stages);
            } while (++stage < end);
            if constexpr (Arithmetic != COMPENSATED) {
                finish_leaf(leaf, stage == stages);
            }
        }
    }

    // Where a thread's first sum lies in the tile.
    DEVICE static int first_row(int thread) { return warp_row(thread) + thread % 32 / 4 * 2; }
    DEVICE static int first_column(int thread) { return warp_column(thread) + thread % 4 * 4; }

    DEVICE void start_sums() {
        sums.clear();
        if constexpr (Arithmetic == COMPENSATED) {
            corrections.clear();
            if (!l.resumes) {
                return;
            }
            const int64_t matrix = locate(l, l.batch, batch).offset[OUT];
            const int top = first_row(thread_index()), edge = first_column(thread_index());
            Sums::over_sums([&](int i, int j, int row, int column) {
                const Place down = place_of(LEFT, (top + 16 * i + row) >> l.is_complex[LEFT], LEFT);
                const Place across = place_of(RIGHT, (edge + 16 * j + column) >> l.is_complex[RIGHT], RIGHT);
                const int part = l.is_complex[RIGHT] ? column % 2 : row & l.is_complex[LEFT];
                const int64_t offset = matrix + down.offset[OUT] + across.offset[OUT] + 8 * part;
                if (down.exists && across.exists) {
                    load(sums.at(i, j, row, column), l.data[OUT] + offset);
                    load(corrections.at(i, j, row, column), l.corrections + offset);
                }
            });
        }
    }

    // Each thread has its own entries in each level of the block's stack.
    DEVICE void finish_leaf(uint64_t leaf, bool last) {
        constexpr int LevelPairs = Sums::Pairs * Threads;
        if (both_complex) {
            sums.pair_chains(l);
        }
        Pair *near = reinterpret_cast<Pair *>(room + STAGES * StageValues) + thread_index();
        const auto far = [&](int level) {
            return l.stack + 16 * (((level - NearLevels) * block_count() + block_index()) * uint64_t(LevelPairs) + thread_index());
        };
        const auto add = [&](auto fetch) {
            sums.over_pairs(!both_complex, [&](int number, double &a, double &b) {
                const Pair earlier = fetch(number * Threads);
                a += earlier.x, b += earlier.y;
            });
        };
        uint64_t levels = levels_to_add(leaf, last);
        if (levels & NearLevels) {
            add([&](int at) { return near[at]; });
        }
        ROLLED for (levels &= ~uint64_t(NearLevels); levels; levels &= levels - 1) {
            const uint64_t level = far(lowest_bit(levels));
            add([&](int at) {
                Pair earlier;
                load_once(earlier, level + 16 * at);
                return earlier;
            });
        }
        if (last) {
            return;
        }
        if (level_to_keep(leaf) < NearLevels) {
            sums.over_pairs(!both_complex, [&](int number, double a, double b) { near[number * Threads] = {a, b}; });
        } else {
            const uint64_t level = far(level_to_keep(leaf));
            sums.over_pairs(!both_complex, [&](int number, double a, double b) { store(level + 16 * number * Threads, Pair{a, b}); });
        }
        sums.clear();
    }

    DEVICE static int finished_at(int side, int line) { return (side == LEFT ? line * Pitch : line) + line / 16; }

    // The tile passes through shared memory, so that it can be written in the output's own order.
    DEVICE void write(Sums &finished, uint64_t out, bool mirrors) {
        sync_block();
        double *own = room + finished_at(LEFT, first_row(thread_index())) + finished_at(RIGHT, first_column(thread_index()));
        Sums::over_sums([&](int i, int j, int row, int column) {
            own[finished_at(LEFT, 16 * i + row) + finished_at(RIGHT, 16 * j + column)] = finished.at(i, j, row, column);
        });
        ROLLED for (int mirror = 0; mirror <= mirrors; mirror++) {
            find_output(out, mirror);
            sync_block();
            write_output(mirror);
            sync_block();
        }
    }

    // Lists the rows and the columns so that neighbours in the tables are neighbours in the output.
    DEVICE void find_output(uint64_t out, int mirror) {
        out += locate(l, l.batch, batch).offset[OUT];
        for (int entry = thread_index(); entry < Rows + Columns; entry += Threads) {
            const int side = entry >= Rows, position = entry - side * Rows, by = side ^ mirror;
            if (position < elements(side)) {
                const int low_bits = by == LEFT ? l.rows.low_bits : l.columns.low_bits;
                const int turned = position << low_bits;
                const int element = (turned & (elements(side) - 1)) | turned >> lowest_bit(elements(side));
                const Place place = place_of(side, element, by);
                tables.addresses[entry] = place.offset[OUT] + (side == LEFT ? out : 0);
                tables.places[entry] = place.exists ? finished_at(side, element << l.is_complex[side]) : Nowhere;
            }
        }
    }

    DEVICE void write_output(int mirror) {
        constexpr int Group = 4;
        const int fast = l.out_along_rows != mirror ? LEFT : RIGHT, slow = 1 - fast;
        const int fast_bits = lowest_bit(elements(fast)), step = Threads >> fast_bits;
        const int own = fast * Rows + (thread_index() & (elements(fast) - 1));
        if (tables.places[own] == Nowhere) {
            return;
        }
        const uint64_t out = tables.addresses[own];
        const double *line = room + tables.places[own];
        const int imaginary = l.is_complex[RIGHT] ? 1 : l.is_complex[LEFT] ? Pitch : 0;
        const bool conjugate = l.conjugate != (mirror && l.hermitian);
        const int end = slow * Rows + elements(slow);
        int entry = slow * Rows + (thread_index() >> fast_bits);
        if (!l.scales && !l.is_complex[OUT]) {
            UNROLL_SOME for (; entry < end; entry += step) {
                if (const int place = tables.places[entry]; place != Nowhere) {
                    store(out + tables.addresses[entry], line[place]);
                }
            }
        }
        // Old values are loaded a group at a time, since each store must wait for its own.
        ROLLED for (; entry < end; entry += Group * step) {
            Pair old[Group] = {};
            const auto over_group = [&](auto visit) {
                UNROLL for (int i = 0; i < Group; i++) {
                    if (const int at = entry + i * step; at < end && tables.places[at] != Nowhere) {
                        visit(old[i], out + tables.addresses[at], line + tables.places[at]);
                    }
                }
            };
            if (reads_out(l)) {
                over_group([&](Pair &value, uint64_t address, const double *) { value = load_element(l, OUT, address); });
            }
            over_group([&](Pair value, uint64_t address, const double *sum) {
                store_element(l, address, entered(l, {sum[0], imaginary ? sum[imaginary] : 0.0}, value, conjugate));
            });
        }
    }
};
