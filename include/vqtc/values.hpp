// Part of vqtc.hpp: sizes, shapes and placements.
#ifndef VQTC_VALUES_HPP
#define VQTC_VALUES_HPP

#include <algorithm>
#include <complex>
#include <initializer_list>
#include <type_traits>
#include <vector>

#include "errors.hpp"

namespace vqtc {

// A number of bytes, or a size such as "2GiB". Text is read by the call that gets it, so that a
// mistake on one rank fails on all.
class Bytes {
public:
    template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
    Bytes(Number count) : count_(static_cast<int64_t>(count)) {}
    Bytes(std::string text) : text_(std::make_shared<std::string>(std::move(text))) {}
    Bytes(const char *text) : text_(text ? std::make_shared<std::string>(text) : nullptr) {}

    int64_t count() const {
        int64_t count = count_;
        if (text_) check(vqtc_parse_bytes(text_->c_str(), &count));
        return count;
    }

private:
    int64_t count_ = 0;
    std::shared_ptr<const std::string> text_;
};

// A shape, strides or sizes, from integers of any mix of types.
class Indices : public std::vector<int64_t> {
    struct Index {
        template <class Integer, class = std::enable_if_t<std::is_integral_v<Integer>>>
        Index(Integer given) : value(static_cast<int64_t>(given)) {}
        int64_t value;
    };

public:
    Indices() = default;
    Indices(std::initializer_list<Index> list) {
        for (const Index &index : list) push_back(index.value);
    }
    template <class Integer, class = std::enable_if_t<std::is_integral_v<Integer>>>
    Indices(const std::vector<Integer> &list) : vector(list.begin(), list.end()) {}
    static Indices from(const int64_t *first, int64_t count) {
        return std::vector<int64_t>(first, first + count);
    }
};

template <class Element>
constexpr int64_t dtype_of() {
    using Plain = std::remove_const_t<Element>;
    static_assert(std::is_same_v<Plain, double> || std::is_same_v<Plain, std::complex<double>>,
                  "vqtc computes with double and std::complex<double>");
    return std::is_same_v<Plain, double> ? VQTC_FLOAT64 : VQTC_COMPLEX128;
}

// Where the parts of a tensor lie. By default, all of it is on every rank.
class Placement {
public:
    // These three refine a split.
    Placement parts(int64_t count) const {
        Placement refined = *this;
        refined.native_.split[0].parts = count;
        return refined;
    }
    Placement blocks(int64_t size, int64_t source = 0) const {
        Placement refined = *this;
        refined.native_.split[0].block = size;
        refined.native_.split[0].source = source;
        return refined;
    }
    Placement sizes(Indices slabs) const {
        Placement refined = parts(static_cast<int64_t>(slabs.size()));
        refined.sizes_[0] = std::make_shared<Indices>(std::move(slabs));
        refined.native_.split[0].sizes = refined.sizes_[0]->data();
        return refined;
    }

    const vqtc_placement &get() const noexcept { return native_; }

private:
    friend Placement root(int rank);
    template <class Axis>
    friend Placement split(Axis axis);
    friend Placement grid(const Placement &first, const Placement &second);

    vqtc_placement native_{};
    std::shared_ptr<const Indices> sizes_[2];
};

inline Placement root(int rank) {
    Placement placement;
    placement.native_.kind = VQTC_ROOT;
    placement.native_.root = rank;
    return placement;
}

// Slabs of an axis, in rank order. A Sink or a Plan's output may name the axis by its subscript.
template <class Axis>
Placement split(Axis axis) {
    static_assert(std::is_integral_v<Axis>,
                  "name an axis by its number, or by a label such as 'P'");
    Placement placement;
    placement.native_.kind = VQTC_SPLIT;
    vqtc_split &side = placement.native_.split[0];
    (std::is_same_v<Axis, char> ? side.label : side.axis) = static_cast<int64_t>(axis);
    return placement;
}

// Two splits on a row-major process grid.
inline Placement grid(const Placement &first, const Placement &second) {
    Placement placement = first;
    placement.native_.kind = VQTC_GRID;
    placement.native_.split[1] = second.native_.split[0];
    placement.sizes_[1] = second.sizes_[0];
    return placement;
}

}  // namespace vqtc

#endif
