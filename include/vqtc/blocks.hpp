// Part of vqtc.hpp: block-sparse and ragged tensors.
#ifndef VQTC_BLOCKS_HPP
#define VQTC_BLOCKS_HPP

#include "arguments.hpp"
#include "call.hpp"

namespace vqtc {

// How one axis is divided. It must be the same on every rank. An extent of 0 is the least that
// holds all coordinates.
class Axis {
public:
    // Consecutive tiles of these sizes.
    static Axis tiled(Indices sizes) { return {VQTC_AXIS_TILED, 0, 0, std::move(sizes), {}}; }

    // One list of coordinates, which every block has.
    static Axis selected(Indices coordinates, int64_t extent = 0) {
        return {VQTC_AXIS_SELECTED, 0, extent, Indices{coordinates.size()}, coordinates};
    }

    // For each tile of the parent axis, the first so many coordinates.
    static Axis ragged(int parent, Indices lengths) {
        return {VQTC_AXIS_DEPENDENT, parent, 0, std::move(lengths), {}};
    }

    // For each tile of the parent axis, a list of coordinates.
    static Axis dependent(int parent, const std::vector<Indices> &lists, int64_t extent = 0) {
        Axis axis{VQTC_AXIS_DEPENDENT, parent, extent, {}, {}};
        for (const Indices &list : lists) {
            axis.sizes_.push_back(static_cast<int64_t>(list.size()));
            axis.coordinates_.insert(axis.coordinates_.end(), list.begin(), list.end());
        }
        return axis;
    }

    vqtc_axis get() const noexcept {
        return {kind_,         static_cast<int64_t>(sizes_.size()),
                sizes_.data(), coordinates_.empty() ? nullptr : coordinates_.data(),
                parent_,       extent_};
    }

private:
    Axis(int64_t kind, int64_t parent, int64_t extent, Indices sizes, Indices coordinates)
        : kind_(kind),
          parent_(parent),
          extent_(extent),
          sizes_(std::move(sizes)),
          coordinates_(std::move(coordinates)) {}

    int64_t kind_, parent_, extent_;
    Indices sizes_, coordinates_;
};

// The key is the block's tile along each tiled axis, and 0 along any other. Null data declares the
// block unavailable: an einsum that needs it fails.
struct Block {
    Indices key;
    Array values;
};

// A tensor that is zero outside the ranks' blocks, from Context::blocks or an einsum. A result's
// values last as long as any copy of it does.
class Blocks : public Operand {
public:
    explicit Blocks(vqtc_blocks *handle, bool writable = true) {
        owner_ = std::shared_ptr<vqtc_blocks>(blocks_ = handle, vqtc_blocks_destroy);
        writable_ = writable;
        check(vqtc_blocks_describe(handle, &list_));
        Indices extents;
        for (int64_t axis = 0; axis < list_.axes; ++axis)
            extents.push_back(list_.axis[axis].extent);
        describe(list_.dtype, extents);
    }

    // This rank's blocks.
    std::vector<Block> local() const {
        std::vector<Block> blocks;
        for (int64_t i = 0; i < list_.count; ++i) {
            const auto row = [&](const int64_t *table) {
                return table ? Indices::from(table + i * list_.axes, list_.axes) : Indices{};
            };
            const auto array = [&](auto *data) {
                return Array(data, row(list_.shapes), row(list_.strides));
            };
            blocks.push_back(
                {row(list_.keys), list_.dtype == VQTC_FLOAT64
                                      ? array(static_cast<double *>(list_.data[i]))
                                      : array(static_cast<std::complex<double> *>(list_.data[i]))});
        }
        return blocks;
    }

    // As an output: only the elements that these blocks have are computed.
    Blocks masked() const {
        Blocks mask = *this;
        mask.masked_ = true;
        return mask;
    }

    const vqtc_block_list &list() const noexcept { return list_; }
    vqtc_blocks *get() const noexcept { return blocks_; }

private:
    vqtc_block_list list_ = detail::sized<vqtc_block_list>();
};

namespace detail {

// The tables of a vqtc_block_list.
struct BlockTables {
    BlockTables(const std::vector<Axis> &given_axes, const std::vector<Block> &blocks) {
        for (const Axis &axis : given_axes) axes.push_back(axis.get());
        for (const auto &[key, values] : blocks) {
            const vqtc_array &array = values.get();
            require(key.size() == axes.size() && values.shape().size() == axes.size(),
                    "a block's key and shape must each have one entry for each axis");
            require(dtype == VQTC_ANY_DTYPE || dtype == array.dtype,
                    "the blocks of a tensor must be all real or all complex");
            dtype = array.dtype;
            writable = writable && values.writable();
            const Indices steps = values.strides();
            data.push_back(array.data);
            keys.insert(keys.end(), key.begin(), key.end());
            shapes.insert(shapes.end(), array.shape, array.shape + array.axes);
            strides.insert(strides.end(), steps.begin(), steps.end());
        }
    }

    vqtc_block_list list() const noexcept {
        auto list = sized<vqtc_block_list>();
        list.dtype = dtype;
        list.axes = static_cast<int64_t>(axes.size());
        list.axis = axes.data();
        list.count = static_cast<int64_t>(data.size());
        list.keys = keys.data();
        list.data = data.data();
        list.strides = strides.data();
        list.shapes = shapes.data();
        return list;
    }

    int64_t dtype = VQTC_ANY_DTYPE;
    bool writable = true;
    std::vector<vqtc_axis> axes;
    std::vector<void *> data;
    Indices keys, shapes, strides;
};

// Makes one of the C calls that may give new blocks: native_call(run options, result).
template <class NativeCall>
std::optional<Blocks> run_on_blocks(Shared &context, const RunOptions &options,
                                    NativeCall native_call) {
    auto run = context.prepare([&] { return native(options); });
    Call call{context, options.cancelled, nullptr};
    call.attach(run);
    vqtc_blocks *handle = nullptr;
    const vqtc_status status = native_call(&run, &handle);
    const auto result = handle ? std::optional(Blocks(handle)) : std::nullopt;
    context.catcher.finish(status);
    return result;
}

}  // namespace detail

// A plan on blocks with its context, operands and output, from Context::prepare_blocks.
class BlocksEinsum {
public:
    // Collective. Gives the result if it is new blocks.
    std::optional<Blocks> operator()(const RunOptions &options = {}) const {
        return detail::run_on_blocks(*context_, options, [&](auto run, auto result) {
            return vqtc_blocks_plan_run(context_->handle, get(), arguments_->operands.data(),
                                        arguments_->count(), &arguments_->out, run, nullptr,
                                        result);
        });
    }

    // Speaks for this rank only.
    vqtc_census census(Question question = {}) const {
        if (question.rank < 0) question.rank = context_->rank;
        vqtc_census census = detail::native(question);
        check(vqtc_blocks_plan_census(get(), &census));
        return census;
    }

    std::string path() const {
        char text[VQTC_TEXT_BYTES];
        check(vqtc_blocks_plan_path(get(), text));
        return text;
    }

    vqtc_blocks_plan *get() const noexcept { return plan_.get(); }

private:
    friend class Context;

    BlocksEinsum(std::shared_ptr<detail::Shared> context, const std::string &subscripts,
                 std::shared_ptr<const detail::Arguments> arguments)
        : context_(std::move(context)), arguments_(std::move(arguments)) {
        vqtc_blocks_plan *handle = nullptr;
        const vqtc_status status = vqtc_blocks_plan_create(
            context_->handle, subscripts.c_str(), arguments_->operands.data(), arguments_->count(),
            &arguments_->out, &arguments_->options, nullptr, &handle);
        plan_.reset(handle, vqtc_blocks_plan_destroy);
        context_->catcher.finish(status);
    }

    std::shared_ptr<detail::Shared> context_;
    std::shared_ptr<const detail::Arguments> arguments_;
    std::shared_ptr<vqtc_blocks_plan> plan_;
};

}  // namespace vqtc

#endif
