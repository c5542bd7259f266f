// A warp's sums, between its registers and the output's own strides.
#pragma once

#include "fragments.cuh"

// Where a warp's lines are in the output. Each lane has found some, and lends them to the others.
template <int RowSquares, int ColumnSquares>
struct Lines {
    uint64_t rows[(RowSquares + 1) / 2], columns[(ColumnSquares + 1) / 2];

    // In a mirror image, the rows are numbered as columns and the columns as rows.
    DEVICE Lines(const launch &l, uint64_t out, uint64_t first_row, uint64_t first_column,
                 int mirror) {
        UNROLL for (int i = 0; i < (RowSquares + 1) / 2; i++) {
            rows[i] = out + find_line(l, LEFT ^ mirror, OUT, first_row + 32 * i);
        }
        UNROLL for (int j = 0; j < (ColumnSquares + 1) / 2; j++) {
            // Another bit than a row's, so that their sum shows either.
            const uint64_t offset = find_line(l, RIGHT ^ mirror, OUT, first_column + 32 * j);
            columns[j] = offset + (offset & Missing);
        }
    }

    // Registers cannot be indexed, so this looks at each.
    template <int Count>
    DEVICE static uint64_t borrow(const uint64_t (&found)[Count], int square, int line) {
        uint64_t own = 0;
        UNROLL for (int i = 0; i < Count; i++) own |= found[i] & -uint64_t(square / 2 == i);
        return from_lane(own, square % 2 * 16 + line);
    }

    DEVICE uint64_t down(int lane, int i, int row) const {
        return borrow(rows, i, row_in_square(lane, row));
    }
    DEVICE uint64_t across(int lane, int j, int column) const {
        return borrow(columns, j, column_in_square(lane, column));
    }

    // Visits (i, j, row, column, address) for each of the thread's sums.
    template <class Visit>
    DEVICE void over_sums(Visit visit) const {
        const int lane = thread_index() % 32;
        UNROLL for (int j = 0; j < ColumnSquares; j++) {
            uint64_t offsets[4];
            UNROLL for (int column = 0; column < 4; column++) offsets[column] =
                across(lane, j, column);
            UNROLL for (int line = 0; line < 2 * RowSquares; line++) {
                const uint64_t start = down(lane, line / 2, line % 2);
                UNROLL for (int column = 0; column < 4; column++)
                    visit(line / 2, j, line % 2, column, start + offsets[column]);
            }
        }
    }
};

DEVICE bool exists(uint64_t address) { return address % 4 == 0; }

// Stores the sums as they are, two at a time along the rows or the columns if Width is 2.
template <int Width, bool DownRows, class Sums, class Where>
DEVICE void store_plain(Sums &sums, const Where &lines, bool odd_rows) {
    lines.over_sums([&](int i, int j, int row, int column, uint64_t at) {
        const bool wanted = exists(at) && (row == 0 || odd_rows);
        if constexpr (Width == 1) {
            store(at, sums.at(i, j, row, column), wanted);
        } else if ((DownRows ? row : column % 2) == 0) {
            store(
                at,
                Pair{sums.at(i, j, row, column), sums.at(i, j, row + DownRows, column + !DownRows)},
                wanted);
        }
    });
}

// Applies the factors, a square at a time to keep the code short. It takes the sums in pairs, each
// of which is one complex sum or two real ones. Real sums for a complex output take two turns.
template <class Sums, class Where>
DEVICE void store_scaled(const launch &l, Sums &sums, const Where &lines, bool odd_rows,
                         bool conjugate) {
    const int widens = l.is_complex[OUT] && !l.is_complex[LEFT] && !l.is_complex[RIGHT],
              lane = thread_index() % 32;
    const bool down_rows = l.is_complex[LEFT] && !l.is_complex[RIGHT];
    ROLLED for (int step = 0; step < Sums::Pairs / 4 << widens; step++) {
        const int square = step >> widens, turn = step & widens;
        double own[2][4] = {};
        Sums::over_sums([&](int i, int j, int row, int column) {
            own[row][column] =
                Sums::number(i, j) == square ? sums.at(i, j, row, column) : own[row][column];
        });
        Pair old[4] = {};
        uint64_t places[4][2];
        UNROLL for (int n = 0; n < 4; n++) {
            UNROLL for (int part = 0; part < 2; part++) {
                const int within = widens ? turn : part, row = down_rows ? within : n / 2;
                const int column = n % 2 * 2 + (down_rows ? n / 2 : within);
                places[n][part] = lines.down(lane, square / Sums::Across, row) +
                                  lines.across(lane, square % Sums::Across, column);
                places[n][part] = (places[n][part] + 8 * (part & widens)) | (n >= 2 && !odd_rows);
                load(part ? old[n].y : old[n].x, places[n][part],
                     l.reads_out && exists(places[n][part]));
            }
        }
        UNROLL for (int n = 0; n < 4; n++) {
            const int pair = n % 2 * 2;
            const Pair both = down_rows ? Pair{own[0][pair + n / 2], own[1][pair + n / 2]}
                                        : Pair{own[n / 2][pair], own[n / 2][pair + 1]};
            const Pair value =
                entered(l, {turn ? both.y : both.x, widens ? 0 : both.y}, old[n], conjugate);
            store(places[n][0], value.x, exists(places[n][0]));
            store(places[n][1], value.y, exists(places[n][1]));
        }
    }
}

// The sums of two complex operands are in the even rows.
template <class Sums, class Where>
DEVICE void enter(const launch &l, Sums &sums, const Where &lines, int mirror) {
    const bool odd_rows = !(l.is_complex[LEFT] && l.is_complex[RIGHT]),
               conjugate = l.is_complex[OUT] && l.conjugate != (mirror && l.hermitian);
    const bool down_rows = l.is_complex[OUT] ? !l.is_complex[RIGHT] : l.out_along_rows != mirror;
    if (l.scales || conjugate) {
        store_scaled(l, sums, lines, odd_rows, conjugate);
    } else if (!l.wide[OUT]) {
        store_plain<1, false>(sums, lines, odd_rows);
    } else if (down_rows) {
        store_plain<2, true>(sums, lines, odd_rows);
    } else {
        store_plain<2, false>(sums, lines, odd_rows);
    }
}
