// Distributed matrices of small integers, laid out as a ScaLAPACK program would have them.
#pragma once

#include "hosting.hpp"

using Entry = std::function<Complex(int64_t row, int64_t column)>;

inline Entry entries(int seed) {
    return [seed](int64_t i, int64_t j) {
        return Complex((7 * i + 3 * j * j + seed) % 11 - 5, (i * i + 5 * j + 2 * seed) % 7 - 3);
    };
}

inline vqtc_placement on_root(int64_t root) { return {VQTC_ROOT, root}; }

inline vqtc_placement slabs(int64_t axis, const int64_t *sizes) {
    return {VQTC_SPLIT, 0, {{axis, 0, ranks, 0, 0, sizes}}};
}

// Blocks of mb x nb on a grid that is as square as it can be, starting at (rsrc, csrc).
inline vqtc_placement block_cyclic(int64_t mb, int64_t nb, int64_t rsrc, int64_t csrc) {
    const int64_t nprow = ranks < 4 ? 1 : 2, npcol = ranks / nprow;
    return {VQTC_GRID, 0, {{0, 0, nprow, mb, rsrc % nprow}, {1, 0, npcol, nb, csrc % npcol}}};
}

// The indices of one axis that this rank has, worked out apart from the library.
inline std::vector<int64_t> my_indices(const vqtc_placement &where, int64_t axis, int64_t extent) {
    const vqtc_split *split = nullptr;
    int64_t part = rank;
    if (where.kind == VQTC_SPLIT && where.split[0].axis == axis) split = &where.split[0];
    if (where.kind == VQTC_GRID) {
        split = &where.split[axis];
        part = axis == 0 ? rank / where.split[1].parts : rank % where.split[1].parts;
    }
    std::vector<int64_t> indices;
    for (int64_t i = 0, slab = 0, slab_start = 0; i < extent; ++i) {
        int64_t owner = part;
        if (split && split->block) {
            owner = (split->source + i / split->block) % split->parts;
        } else if (split) {
            while (i >= slab_start + split->sizes[slab]) slab_start += split->sizes[slab++];
            owner = slab;
        }
        if (owner == part) indices.push_back(i);
    }
    return indices;
}

// Column-major, with a leading dimension whose padding must stay as it is.
class Matrix {
public:
    Matrix(int64_t rows, int64_t columns, const vqtc_placement &where, const Entry &entry)
        : layout{VQTC_COMPLEX128, 2, {rows, columns}, where},
          rows_(my_indices(where, 0, rows)),
          columns_(my_indices(where, 1, columns)),
          shape_{int64_t(rows_.size()), int64_t(columns_.size())},
          strides_{1, shape_[0] + 3} {
        holds = where.kind == VQTC_ROOT   ? rank == where.root
                : where.kind == VQTC_GRID ? rank < where.split[0].parts * where.split[1].parts
                                          : true;
        fill(entry);
    }
    Matrix(const Matrix &) = delete;
    ~Matrix() { OK(vqtc_tensor_destroy(tensor_)); }

    void fill(const Entry &entry) {
        const std::vector<Complex> values = stored(entry);
        values_.resize(values.size());
        std::copy(values.begin(), values.end(), values_.begin());
    }

    bool equals(const Entry &entry) const { return !holds || values_ == stored(entry); }

    vqtc_array array() { return {values_.data(), VQTC_COMPLEX128, 2, shape_, strides_}; }

    vqtc_tensor *tensor(vqtc_context *context) {
        const vqtc_array local = array();
        if (!tensor_)
            OK(vqtc_tensor_create(context, holds ? &local : nullptr, &layout.placement, &tensor_));
        return tensor_;
    }

    const vqtc_layout layout;
    bool holds;

private:
    std::vector<Complex> stored(const Entry &entry) const {
        std::vector<Complex> values(strides_[1] * shape_[1], -777);
        for (int64_t j = 0; j < shape_[1]; ++j)
            for (int64_t i = 0; i < shape_[0]; ++i)
                values[i + j * strides_[1]] = entry(rows_[i], columns_[j]);
        return values;
    }

    const std::vector<int64_t> rows_, columns_;
    const int64_t shape_[2], strides_[2];
    std::vector<Complex> values_;
    vqtc_tensor *tensor_ = nullptr;
};

inline Entry product(const Entry &left, const Entry &right, int64_t inner) {
    return [=](int64_t i, int64_t j) {
        Complex sum;
        for (int64_t k = 0; k < inner; ++k) sum += left(i, k) * right(k, j);
        return sum;
    };
}
