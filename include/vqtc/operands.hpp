// Part of vqtc.hpp: what an einsum reads and writes. These are views, and cheap to copy.
#ifndef VQTC_OPERANDS_HPP
#define VQTC_OPERANDS_HPP

#include <functional>
#include <iterator>

#include "values.hpp"

namespace vqtc {

namespace detail {
class Arguments;
}

// An Array, Tensor, Layout, Stream, Sink or Blocks. A mistake in making one is reported by the call
// that gets it, so that it fails on all ranks.
class Operand {
public:
    Indices shape() const { return Indices::from(layout_.shape, layout_.axes); }  // of the whole
    Indices local_shape() const { return Indices::from(local_.shape, local_.axes); }
    const vqtc_layout &layout() const noexcept { return layout_; }
    bool writable() const noexcept { return writable_; }

protected:
    Operand() = default;

    void check_made() const { detail::require(!mistake_, mistake_); }

    void describe(int64_t dtype, const Indices &shape) {
        layout_.dtype = dtype;
        layout_.axes = static_cast<int64_t>(std::min<size_t>(shape.size(), VQTC_MAX_AXES));
        std::copy_n(shape.begin(), layout_.axes, layout_.shape);
        if (shape.size() > VQTC_MAX_AXES) mistake_ = "a shape has more than VQTC_MAX_AXES axes";
    }

    void place(const Placement &placement) {
        auto kept = std::make_shared<const Placement>(placement);
        layout_.placement = kept->get();
        owner_ = kept;
    }

    using SlabHandler = std::function<void(vqtc_slab &)>;

    vqtc_layout layout_{};
    vqtc_array local_{};
    vqtc_blocks *blocks_ = nullptr;
    std::shared_ptr<const void> owner_;  // of what those three point to, but for the elements
    std::shared_ptr<SlabHandler> provide_, consume_;
    bool writable_ = false, conjugate_ = false, single_pass_ = false, masked_ = false;
    int64_t max_slab_ = 0;
    const char *mistake_ = nullptr;

    friend class detail::Arguments;
    friend Operand conj(Operand operand);
};

// The same operand, to be read as its complex conjugate.
inline Operand conj(Operand operand) {
    operand.conjugate_ = !operand.conjugate_;
    return operand;
}

// Your memory: a tensor that is the same on every rank, or one rank's part for Context::tensor.
class Array : public Operand {
public:
    // Strides count elements. Without them, the array is row-major.
    template <class Element>
    Array(Element *data, Indices shape, Indices strides = {}) {
        local_.data = const_cast<std::remove_const_t<Element> *>(data);
        local_.dtype = dtype_of<Element>();
        arrange(std::move(shape), std::move(strides));
        writable_ = !std::is_const_v<Element>;
    }

    // All of a std::vector or the like, in row-major order.
    template <class Container, class = std::enable_if_t<std::is_class_v<Container>>>
    Array(Container &elements, const Indices &shape) : Array(std::data(elements), shape) {
        double count = 1;
        for (int64_t extent : shape) count *= static_cast<double>(extent);
        if (count != static_cast<double>(std::size(elements)))
            mistake_ = "a container's size is not the product of the shape given for it";
    }

    template <class Element>
    Element *data() const {
        detail::require(dtype_of<Element>() == local_.dtype,
                        "the array's elements are of the other type");
        return static_cast<Element *>(local_.data);
    }

    Indices strides() const {
        if (local_.strides) return Indices::from(local_.strides, local_.axes);
        Indices steps = local_shape();
        uint64_t step = 1;  // vqtc refuses a shape for which this wraps
        for (auto axis = steps.rbegin(); axis != steps.rend(); ++axis)
            step *= static_cast<uint64_t>(std::exchange(*axis, static_cast<int64_t>(step)));
        return steps;
    }

    // The same memory, with the axes in reverse order.
    Array transposed() const {
        Indices extents = local_shape(), steps = strides();
        std::reverse(extents.begin(), extents.end());
        std::reverse(steps.begin(), steps.end());
        Array array = *this;
        array.arrange(std::move(extents), std::move(steps));
        return array;
    }

    const vqtc_array &get() const {
        check_made();
        return local_;
    }

private:
    void arrange(Indices shape, Indices strides) {
        describe(local_.dtype, shape);
        if (!strides.empty() && strides.size() != shape.size()) {
            mistake_ = "an array needs as many strides as it has axes, or none";
            strides.clear();
        }
        auto kept =
            std::make_shared<std::pair<Indices, Indices>>(std::move(shape), std::move(strides));
        local_.axes = layout_.axes;
        local_.shape = kept->first.data();
        local_.strides = kept->second.empty() ? nullptr : kept->second.data();
        owner_ = kept;
    }
};

// A tensor whose layout the ranks have agreed on, from Context::tensor.
class Tensor : public Operand {
public:
    vqtc_tensor *get() const noexcept {
        return static_cast<vqtc_tensor *>(const_cast<void *>(owner_.get()));
    }

private:
    friend class Context;
    Tensor(vqtc_tensor *handle, bool writable) {
        owner_ = std::shared_ptr<vqtc_tensor>(handle, vqtc_tensor_destroy);
        writable_ = writable;
        check(vqtc_tensor_describe(handle, &layout_, &local_));
    }
};

// A tensor without its data, for asking a Plan what it would need.
struct Layout : Operand {
    Layout(int64_t dtype, const Indices &shape, const Placement &placement = {}) {
        describe(dtype, shape);
        place(placement);
        writable_ = true;
    }
};

}  // namespace vqtc

#endif
