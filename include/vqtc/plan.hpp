// Part of vqtc.hpp: options, and plans that need no data.
#ifndef VQTC_PLAN_HPP
#define VQTC_PLAN_HPP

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
    int64_t held_bytes = 0;
    std::function<bool()> cancelled{};  // asked about every 20 ms
};

// What to ask a Plan.
struct Question {
    int rank = -1;           // -1: the rank that needs most
    Bytes memory_limit = 0;  // default: none
    int threads = 1;
    int64_t held_bytes = 0;
    bool new_output = false, same_array = false;
};

// An einsum on given layouts. It needs no context, data or MPI, and threads may share it.
class Plan {
public:
    Plan(const std::string &subscripts, const std::vector<Operand> &operands,
         const Placement &output, int ranks, const EinsumOptions &options = {})
        : Plan(subscripts, operands, Layout(VQTC_FLOAT64, {}, output), ranks, options) {}

    // Only the placement of out counts, and whether it is a Sink.
    Plan(const std::string &subscripts, const std::vector<Operand> &operands, const Operand &out,
         int ranks, const EinsumOptions &options = {}) {
        std::vector<vqtc_layout> layouts;
        std::vector<vqtc_operand_options> details;
        for (const Operand &operand : operands) {
            detail::require(!operand.mistake_, operand.mistake_);
            detail::require(!operand.consume_, "a Sink can only be the output");
            // A stream's number is the place of its first use, counted from 1.
            const auto first = std::find_if(
                operands.begin(), operands.end(),
                [&](const Operand &other) { return other.provide_ == operand.provide_; });
            layouts.push_back(operand.layout_);
            details.push_back({operand.conjugate_,
                               operand.provide_ ? first - operands.begin() + 1 : 0,
                               operand.single_pass_, operand.max_slab_});
        }
        auto native = detail::sized<vqtc_einsum_options>();
        native.compensated = options.compensated;
        native.order = options.order.c_str();
        native.path = options.path.c_str();
        native.operands = details.data();
        native.streamed_output = bool(out.consume_);
        native.max_slab = out.max_slab_;
        vqtc_plan *handle;
        check(vqtc_plan_create(subscripts.c_str(), layouts.data(),
                               static_cast<int64_t>(layouts.size()), &out.layout_.placement, ranks,
                               &native, &handle));
        handle_.reset(handle, vqtc_plan_destroy);
    }

    Indices shape() const {
        vqtc_layout output;
        check(vqtc_plan_output(get(), &output));
        return Indices::from(output.shape, output.axes);
    }

    std::string path() const {
        char text[VQTC_TEXT_BYTES];
        check(vqtc_plan_path(get(), text));
        return text;
    }

    vqtc_census census(const Question &question = {}) const {
        vqtc_census census = asking(question);
        check(vqtc_plan_census(get(), &census));
        return census;
    }

    int64_t fewest_ranks(const Question &question) const {
        const vqtc_census census = asking(question);
        int64_t ranks;
        check(vqtc_plan_fewest_ranks(get(), &census, &ranks));
        return ranks;
    }

    vqtc_plan *get() const noexcept { return handle_.get(); }

private:
    static vqtc_census asking(const Question &question) {
        auto census = detail::sized<vqtc_census>();
        census.rank = question.rank;
        census.memory_limit = question.memory_limit.count();
        census.threads = question.threads;
        census.held_bytes = question.held_bytes;
        census.new_output = question.new_output;
        census.same_array = question.same_array;
        return census;
    }

    std::shared_ptr<vqtc_plan> handle_;
};

}  // namespace vqtc

#endif
