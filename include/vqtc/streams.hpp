// Part of vqtc.hpp: operands and outputs that are never whole in memory.
#ifndef VQTC_STREAMS_HPP
#define VQTC_STREAMS_HPP

#include "operands.hpp"

namespace vqtc {

// The indices first, first + 1, ... along the split axis, with all of the other axes.
template <class Element>
class Slab {
public:
    const int64_t first, count;

    Indices shape() const { return Indices::from(native_.shape, native_.axes); }
    int64_t size() const noexcept {
        int64_t elements = 1;
        for (int64_t axis = 0; axis < native_.axes; ++axis) elements *= native_.shape[axis];
        return elements;
    }

    // One element. Each index counts from 0 within the slab.
    template <class... Integers>
    Element &operator()(Integers... index) const noexcept {
        int64_t offset = 0;
        const int64_t *stride = native_.strides;
        ((offset += static_cast<int64_t>(index) * *stride++), ...);
        return static_cast<Element *>(native_.data)[offset];
    }

    vqtc_slab &get() const noexcept { return native_; }

protected:
    explicit Slab(vqtc_slab &native) : first(native.first), count(native.count), native_(native) {}

    vqtc_slab &native_;
};

// A slab for a Stream to make.
template <class Element>
struct Request : Slab<Element> {
    explicit Request(vqtc_slab &native) : Slab<Element>(native) {}

    // A row-major buffer to fill.
    Element *data() const noexcept { return static_cast<Element *>(this->native_.data); }

    // Instead, lends your own memory until the stream's next request. It is row-major by default.
    void borrow(const Element *elements, const Indices &strides = {}) {
        detail::require(
            strides.empty() || strides.size() == static_cast<size_t>(this->native_.axes),
            "a slab needs as many strides as it has axes, or none");
        this->native_.data = const_cast<Element *>(elements);
        std::copy(strides.begin(), strides.end(), this->native_.strides);
    }
};

// A slab that a Sink may read until it returns. It has strides of vqtc's choice.
template <class Element>
struct Finished : Slab<const Element> {
    explicit Finished(vqtc_slab &native) : Slab<const Element>(native) {}

    // Writes size() elements in row-major order.
    void copy_to(Element *target) const noexcept {
        copy(static_cast<const Element *>(this->native_.data), 0, target);
    }

private:
    void copy(const Element *from, int64_t axis, Element *&target) const noexcept {
        const int64_t extent = this->native_.shape[axis], stride = this->native_.strides[axis];
        if (axis + 1 < this->native_.axes)
            for (int64_t i = 0; i < extent; ++i) copy(from + i * stride, axis + 1, target);
        else
            for (int64_t i = 0; i < extent; ++i) *target++ = from[i * stride];
    }
};

// An operand that is made when it is needed. Copies of one Stream are one stream.
template <class Element>
struct Stream : Operand {
    // max_slab bounds the count of a request; by default the plan chooses.
    Stream(const Indices &shape, const Placement &slabs,
           std::function<void(Request<Element> &)> provide, int64_t max_slab = 0) {
        describe(dtype_of<Element>(), shape);
        place(slabs);
        max_slab_ = max_slab;
        provide_ = std::make_shared<SlabHandler>([provide = std::move(provide)](vqtc_slab &native) {
            Request<Element> request(native);
            provide(request);
        });
    }

    // The same stream, if it can give each index only once, in ascending order.
    Stream single_pass() const {
        Stream once = *this;
        once.single_pass_ = true;
        return once;
    }
};

// An output that is handed over as it is finished. A slab is final even if the call fails later.
template <class Element>
struct Sink : Operand {
    Sink(const Placement &slabs, std::function<void(const Finished<Element> &)> consume,
         int64_t max_slab = 0) {
        describe(dtype_of<Element>(), {});
        place(slabs);
        max_slab_ = max_slab;
        writable_ = true;
        consume_ = std::make_shared<SlabHandler>([consume = std::move(consume)](vqtc_slab &native) {
            detail::require(
                native.dtype == dtype_of<Element>(),
                "the Sink's type is not the result's, which is complex if any factor is");
            consume(Finished<Element>(native));
        });
    }
};

}  // namespace vqtc

#endif
