// Which tile a block works on, and where its lines are. A line is a row or a column of doubles.
#pragma once

#include "common.cuh"

// No address is odd, so this marks a line past the edge. It survives adding an offset.
constexpr uint64_t Missing = 1;

// One tile of one matrix, over one run of k.
struct Item {
    uint32_t tile[2], matrix, run;

    // Tiles that run at once lie in a band, so that they share operands in the cache. A triangle
    // is folded into a rectangle.
    DEVICE Item(const launch &l, uint32_t number) {
        const uint32_t whole = divided(number, l.tiles);
        run = divided(whole, l.matrices), matrix = whole - run * l.matrices.extent;
        number -= whole * l.tiles.extent;
        const uint32_t band = divided(number, l.band_tiles);
        const launch_divisor &height = l.band_rows[band == l.last_band];
        number -= band * l.band_tiles.extent;
        tile[RIGHT] = divided(number, height);
        tile[LEFT] = band * l.band_rows[0].extent + number - tile[RIGHT] * height.extent;
        if (l.symmetric) {
            const uint32_t even = 1 - l.side % 2;
            if (tile[RIGHT] >= tile[LEFT] + even) {
                tile[RIGHT] -= even;
            } else {
                tile[LEFT] = l.side - even - tile[LEFT], tile[RIGHT] = l.side - 1 - tile[RIGHT];
            }
        }
    }

    DEVICE int stages(const launch &l) const {
        return (smaller(l.run, l.depth - run * l.run) + STAGE_DEPTH - 1) / STAGE_DEPTH;
    }
};

// A line's offset in one tensor, by the index of the rows or of the columns. Of the lines from
// `first` on, each lane finds its own.
DEVICE uint64_t find_line(const launch &l, int side, int of, uint64_t first) {
    const uint64_t line = first + thread_index() % 32;
    const int parts = l.is_complex[side];
    const Place place = locate(l, l.sides[side], line >> parts, of);
    return place.offset + 8 * (line & parts) + (place.exists ? 0 : Missing);
}
