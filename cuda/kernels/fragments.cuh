// One thread's sums in a tile, and the arithmetic on them.
//
// A complex operand is read as a real one of twice the width. In each square of 16 x 16 sums, a
// lane has two neighbouring rows and two pairs of columns, so it has all four chains of a complex
// sum.
#pragma once

#include "feed.cuh"

DEVICE int row_in_square(int lane, int row) { return lane / 4 * 2 + row; }
DEVICE int column_in_square(int lane, int column) {
    return column / 2 * 8 + lane % 4 * 2 + column % 2;
}

// How a lane reads one operand's stages.
template <int Side>
struct Reader {
    int order, lane;
    // Of the two lines that the tensor cores take from this lane, in bytes, for each four values of
    // k.
    int places[STAGE_DEPTH / 4];

    DEVICE Reader(const launch &l, int thread, int first_line)
        : order(l.order[Side]), lane(thread % 32) {
        const int line = Side == LEFT ? row_in_square(lane, 0) : lane / 4 % 2 * 8 + lane / 8 * 2;
        UNROLL for (int step = 0; step < STAGE_DEPTH / 4; step++) {
            places[step] = opaque(8 * (first_line * STAGE_DEPTH +
                                       place_in_square(order, Side, line, 4 * step + lane % 4)));
        }
    }

    template <bool Apart>
    DEVICE Pair fragment(const double *stage, int step, int square) const {
        const double *at =
            reinterpret_cast<const double *>(reinterpret_cast<const char *>(stage) + places[step]) +
            square * SquareValues;
        return Apart ? Pair{at[0], at[16]} : *reinterpret_cast<const Pair *>(at);
    }

    // Any even line and the next.
    DEVICE Pair factors(const double *stage, int k, int square, int line) const {
        const double *at = stage + places[0] / (8 * SquareValues) * SquareValues +
                           square * SquareValues + place_in_square(order, Side, line, k);
        return {at[0], at[order == ALONG_DEPTH ? 16 : 1]};
    }
};

template <int RowSquares, int ColumnSquares>
struct Fragments {
    static constexpr int Pairs = 4 * RowSquares * ColumnSquares, Across = ColumnSquares;
    // By square and by the column's parity, as the tensor cores have them.
    double values[RowSquares][ColumnSquares][2][4];

    DEVICE static int number(int i, int j) { return i * Across + j; }

    DEVICE double &at(int i, int j, int row, int column) {
        return values[i][j][column % 2][2 * row + column / 2];
    }

    template <class Visit>
    DEVICE static void over_squares(Visit visit) {
        UNROLL for (int i = 0; i < RowSquares; i++) {
            UNROLL for (int j = 0; j < ColumnSquares; j++) visit(i, j);
        }
    }

    // Visits (i, j, row, column).
    template <class Visit>
    DEVICE static void over_sums(Visit visit) {
        over_squares([&](int i, int j) {
            UNROLL for (int sum = 0; sum < 8; sum++) visit(i, j, sum / 4, sum % 4);
        });
    }

    // Visits (number, first, second) for the sums in even rows, and if asked for those in odd ones.
    template <class Visit>
    DEVICE void over_pairs(bool odd_too, Visit visit) {
        UNROLL for (int row = 0; row < 2; row++) {
            if (row == 0 || odd_too) {
                over_squares([&](int i, int j) {
                    UNROLL for (int parity = 0; parity < 2; parity++) {
                        visit(row * Pairs / 2 + 2 * number(i, j) + parity,
                              values[i][j][parity][2 * row], values[i][j][parity][2 * row + 1]);
                    }
                });
            }
        }
    }

    DEVICE void clear() {
        over_sums([&](int i, int j, int row, int column) { at(i, j, row, column) = 0; });
    }

    // Leaves complex sums in the even rows.
    DEVICE void pair_chains(const launch &l) {
        over_squares([&](int i, int j) {
            UNROLL for (int re = 0; re < 4; re += 2) {
                const Pair sum = paired(l, at(i, j, 0, re), at(i, j, 1, re + 1),
                                        at(i, j, 0, re + 1), at(i, j, 1, re));
                at(i, j, 0, re) = sum.x, at(i, j, 0, re + 1) = sum.y;
            }
        });
    }

    // left and right give the fragments of four values of k, by square.
    template <class Left, class Right>
    DEVICE void add_on_tensor_cores(Left left, Right right) {
        Pair rows[RowSquares], columns[ColumnSquares];
        UNROLL for (int i = 0; i < RowSquares; i++) rows[i] = left(i);
        UNROLL for (int j = 0; j < ColumnSquares; j++) columns[j] = right(j);
        over_squares([&](int i, int j) {
            multiply_fragments(values[i][j][0], rows[i], columns[j].x);
            multiply_fragments(values[i][j][1], rows[i], columns[j].y);
        });
    }

    // Visits (i, j, first column, two rows' factors, two columns' factors) for one k. left and
    // right give the factors by square and line.
    template <class Left, class Right, class Visit>
    DEVICE static void over_factors(Left left, Right right, int lane, Visit visit) {
        over_squares([&](int i, int j) {
            UNROLL for (int column = 0; column < 4; column += 2) {
                visit(i, j, column, left(i, row_in_square(lane, 0)),
                      right(j, column_in_square(lane, column)));
            }
        });
    }

    template <class Left, class Right>
    DEVICE void add_fused(Left left, Right right, int lane) {
        over_factors(left, right, lane, [&](int i, int j, int column, Pair a, Pair b) {
            UNROLL for (int n = 0; n < 4; n++) {
                double &sum = at(i, j, n / 2, column + n % 2);
                sum = fma(n / 2 ? a.y : a.x, n % 2 ? b.y : b.x, sum);
            }
        });
    }

    template <bool Paired, class Left, class Right>
    DEVICE void add_compensated(const launch &l, Fragments &corrections, Left left, Right right,
                                int lane) {
        over_factors(left, right, lane, [&](int i, int j, int column, Pair a, Pair b) {
            const auto add = [&](int row, Pair terms) {
                two_sum(at(i, j, row, column), corrections.at(i, j, row, column), terms.x);
                two_sum(at(i, j, row, column + 1), corrections.at(i, j, row, column + 1), terms.y);
            };
            if constexpr (Paired) {
                add(0, paired(l, a.x * b.x, a.y * b.y, a.x * b.y, a.y * b.x));
            } else {
                add(0, {a.x * b.x, a.x * b.y});
                add(1, {a.y * b.x, a.y * b.y});
            }
        });
    }
};
