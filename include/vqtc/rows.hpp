// Part of vqtc.hpp: row contractions, out[a,b] = sum over p of L[p,a] * R[p,b].
#ifndef VQTC_ROWS_HPP
#define VQTC_ROWS_HPP

#include <functional>

#include "values.hpp"

namespace vqtc {

// L is rows x left, and R is rows x right. Context::contract fills in ranks and dtype.
struct Operation : vqtc_operation {
    Operation(int64_t row_count, int64_t left_columns, int64_t right_columns)
        : vqtc_operation(detail::sized<vqtc_operation>()) {
        rows = row_count;
        left = left_columns;
        right = right_columns;
    }
};

// What may differ between ranks.
struct ContractOptions {
    Bytes cap = VQTC_NO_CAP;     // default: the context's memory limit
    int64_t provider_bytes = 0;  // what the provider keeps alive
    int64_t max_rows = 0;        // in one request; default: the plan's choice
    vqtc_registry *registry = nullptr;
    std::function<bool()> cancelled{};  // asked about every 20 ms
};

// A request for `count` rows. Fill left(i) and right(i), or lend memory of your own.
template <class Element>
class Rows {
public:
    explicit Rows(vqtc_rows &native) : count(native.count), native_(native) {}

    const int64_t count;

    // The index p of the i-th row.
    int64_t index(int64_t i) const noexcept { return native_.first + i * native_.step; }
    Element *left(int64_t i) const noexcept {
        return static_cast<Element *>(native_.left) + i * native_.left_row_stride;
    }
    Element *right(int64_t i) const noexcept {
        return static_cast<Element *>(native_.right) + i * native_.right_row_stride;
    }

    // The i-th row starts at first[i * row_stride], and must stay unchanged until the next request.
    void borrow_left(const Element *first, int64_t row_stride, int64_t stride = 1) noexcept {
        native_.left = const_cast<Element *>(first);
        native_.left_row_stride = row_stride;
        native_.left_stride = stride;
    }
    void borrow_right(const Element *first, int64_t row_stride, int64_t stride = 1) noexcept {
        native_.right = const_cast<Element *>(first);
        native_.right_row_stride = row_stride;
        native_.right_stride = stride;
    }
    void right_is_left() noexcept {
        borrow_right(left(0), native_.left_row_stride, native_.left_stride);
    }

private:
    vqtc_rows &native_;
};

// An immutable row-major matrix that outlives its context. It is empty off the output's owner.
template <class Element>
class Result {
public:
    explicit operator bool() const noexcept { return bool(handle_); }
    int64_t rows() const noexcept { return matrix_.rows; }
    int64_t columns() const noexcept { return matrix_.columns; }
    const Element *data() const noexcept { return static_cast<const Element *>(matrix_.data); }
    const Element &operator()(int64_t a, int64_t b) const noexcept {
        return data()[a * columns() + b];
    }
    vqtc_result *get() const noexcept { return handle_.get(); }

private:
    friend class Context;

    explicit Result(vqtc_result *handle) {
        if (!handle) return;
        handle_.reset(handle, vqtc_result_destroy);
        check(vqtc_result_matrix(handle, &matrix_));
    }

    std::shared_ptr<vqtc_result> handle_;
    vqtc_matrix matrix_{};
};

}  // namespace vqtc

#endif
