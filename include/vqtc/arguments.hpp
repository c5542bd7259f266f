// Part of vqtc.hpp: an einsum's options, and its arguments in the form that vqtc.h takes.
#ifndef VQTC_ARGUMENTS_HPP
#define VQTC_ARGUMENTS_HPP

#include <optional>

#include "operands.hpp"

namespace vqtc {

// What is computed. It must be the same on every rank.
struct EinsumOptions {
    bool compensated = false;
    std::string order{};  // the summed labels, outermost first
    std::string path{};   // as in "[(1, 2), (0, 1)]"
};

// What may change from one run to the next. alpha and beta must be the same on every rank.
struct RunOptions {
    std::complex<double> alpha = 1, beta = 0;
    Bytes memory_limit = 0;  // default: the context's
    int threads = 0;         // default: the context's
    int64_t held_bytes = 0, device_held_bytes = 0;
    std::function<bool()> cancelled{};  // asked about every 20 ms
};

// What to ask a plan.
struct Question {
    int rank = -1;           // -1: the rank that needs most
    Bytes memory_limit = 0;  // default: none
    int threads = 1;
    int64_t held_bytes = 0;
    bool new_output = false, same_array = false;
};

namespace detail {

inline vqtc_run_options native(const RunOptions &options) {
    auto run = sized<vqtc_run_options>();
    run.alpha = reinterpret_cast<const double *>(&options.alpha);
    run.beta = reinterpret_cast<const double *>(&options.beta);
    run.memory_limit = options.memory_limit.count();
    run.threads = options.threads;
    run.held_bytes = options.held_bytes;
    run.device_held_bytes = options.device_held_bytes;
    return run;
}

inline vqtc_census native(const Question &question) {
    auto census = sized<vqtc_census>();
    census.rank = question.rank;
    census.memory_limit = question.memory_limit.count();
    census.threads = question.threads;
    census.held_bytes = question.held_bytes;
    census.new_output = question.new_output;
    census.same_array = question.same_array;
    return census;
}

// Its public members point into its private ones, so it never moves.
class Arguments {
public:
    // Without an output, the result is new blocks.
    Arguments(std::vector<Operand> inputs, std::optional<Operand> output, EinsumOptions choices)
        : inputs_(std::move(inputs)), out_(std::move(output)), choices_(std::move(choices)) {
        for (const Operand &input : inputs_) add(input);
        if (out_) set_output(*out_);
        options.compensated = choices_.compensated;
        options.order = choices_.order.c_str();
        options.path = choices_.path.c_str();
        options.operands = marks_.data();
    }
    Arguments(const Arguments &) = delete;
    Arguments &operator=(const Arguments &) = delete;

    int64_t count() const noexcept { return static_cast<int64_t>(inputs_.size()); }

    // Passes a slab to its Stream or Sink.
    void serve(vqtc_slab &slab) const {
        if (slab.stream == 0) return (*out_->consume_)(slab);
        (*inputs_.at(static_cast<size_t>(slab.stream - 1)).provide_)(slab);
    }

    std::vector<vqtc_layout> layouts;
    std::vector<vqtc_array> parts;
    std::vector<vqtc_blocks_operand> operands;
    vqtc_blocks_output out = sized<vqtc_blocks_output>();
    vqtc_einsum_options options = sized<vqtc_einsum_options>();
    bool has_blocks = false;

private:
    void add(const Operand &input) {
        input.check_made();
        require(!input.consume_, "a Sink can only be the output");
        // A stream's number is the place of its first use, counted from 1.
        const auto same_stream = [&](const Operand &other) {
            return other.provide_ == input.provide_;
        };
        const auto first_use = std::find_if(inputs_.begin(), inputs_.end(), same_stream);
        const int64_t stream = input.provide_ ? first_use - inputs_.begin() + 1 : 0;
        marks_.push_back({input.conjugate_, stream, input.single_pass_, input.max_slab_});
        layouts.push_back(input.layout_);
        parts.push_back(input.local_);
        operands.push_back({input.blocks_, &input.local_, &input.layout_});
        has_blocks = has_blocks || input.blocks_;
    }

    void set_output(const Operand &output) {
        output.check_made();
        require(output.writable_, "out must be a Sink, or memory that is not const");
        require(!output.conjugate_, "out cannot be a conjugate; conjugate the operands instead");
        options.streamed_output = bool(output.consume_);
        options.max_slab = output.max_slab_;
        out.blocks = output.blocks_;
        out.masked = output.masked_;
        has_blocks = has_blocks || output.blocks_;
        if (output.blocks_) return;
        out.placement = &output.layout_.placement;
        out.local = &output.local_;
    }

    std::vector<Operand> inputs_;
    std::optional<Operand> out_;
    EinsumOptions choices_;
    std::vector<vqtc_operand_options> marks_;
};

}  // namespace detail
}  // namespace vqtc

#endif
