// Part of vqtc.hpp: plans for dense tensors, and einsums that are ready to run.
#ifndef VQTC_EINSUM_HPP
#define VQTC_EINSUM_HPP

#include "arguments.hpp"
#include "call.hpp"

namespace vqtc {

// An einsum on given layouts. It needs no context, data or MPI, and threads may share it.
class Plan {
public:
    Plan(const std::string &subscripts, std::vector<Operand> operands, const Placement &output,
         int ranks, const EinsumOptions &options = {})
        : Plan(subscripts, {std::move(operands), Layout(VQTC_FLOAT64, {}, output), options},
               ranks) {}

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
        vqtc_census census = detail::native(question);
        check(vqtc_plan_census(get(), &census));
        return census;
    }

    int64_t fewest_ranks(const Question &question) const {
        const vqtc_census census = detail::native(question);
        int64_t ranks;
        check(vqtc_plan_fewest_ranks(get(), &census, &ranks));
        return ranks;
    }

    vqtc_plan *get() const noexcept { return handle_.get(); }

private:
    friend class Einsum;

    Plan(const std::string &subscripts, const detail::Arguments &given, int ranks) {
        detail::require(!given.has_blocks,
                        "a plan with Blocks is collective: use Context::prepare_blocks");
        vqtc_plan *handle;
        check(vqtc_plan_create(subscripts.c_str(), given.layouts.data(), given.count(),
                               given.out.placement, ranks, &given.options, &handle));
        handle_.reset(handle, vqtc_plan_destroy);
    }

    std::shared_ptr<vqtc_plan> handle_;
};

// A plan with its context, operands and output, from Context::prepare.
class Einsum {
public:
    // Collective. Computes out = alpha * einsum + beta * out from what the operands hold now.
    void operator()(const RunOptions &options = {}) const {
        auto run = context_->prepare([&] { return detail::native(options); });
        const auto serve = [this](vqtc_slab &slab) { arguments_->serve(slab); };
        detail::Call call{*context_, options.cancelled, serve};
        call.attach(run);
        run.provide = run.consume = [](void *user, vqtc_slab *slab) noexcept {
            slab->done = decltype(call)::serve(user, *slab);
        };
        context_->catcher.finish(vqtc_plan_run(context_->handle, plan_.get(),
                                               arguments_->parts.data(), arguments_->out.local,
                                               &run, nullptr));
    }

    // The smallest memory limit with which this rank would run it.
    int64_t required_bytes(const RunOptions &options = {}) const {
        const vqtc_run_options run = detail::native(options);
        int64_t bytes;
        check(vqtc_plan_required_bytes(plan_.get(), context_->rank, arguments_->parts.data(),
                                       arguments_->out.local, &run, &bytes));
        return bytes;
    }

    const Plan &plan() const noexcept { return plan_; }

private:
    friend class Context;

    Einsum(std::shared_ptr<detail::Shared> context, const std::string &subscripts,
           std::shared_ptr<const detail::Arguments> arguments)
        : context_(std::move(context)),
          arguments_(std::move(arguments)),
          plan_(subscripts, *arguments_, context_->ranks) {}

    std::shared_ptr<detail::Shared> context_;
    std::shared_ptr<const detail::Arguments> arguments_;
    Plan plan_;
};

}  // namespace vqtc

#endif
