// Part of vqtc.hpp: an einsum that is ready to run.
#ifndef VQTC_EINSUM_HPP
#define VQTC_EINSUM_HPP

#include "call.hpp"
#include "plan.hpp"

namespace vqtc {

// A plan with its context, operands and output, from Context::prepare.
class Einsum {
public:
    // Collective. Computes out = alpha * einsum + beta * out from what the operands hold now.
    void operator()(const RunOptions &options = {}) const {
        auto run = context_->prepare([&] { return native(options); });
        detail::Call call{*context_, options.cancelled, [this](vqtc_slab &slab) {
                              if (slab.stream == 0) return (*out_.consume_)(slab);
                              (*operands_.at(static_cast<size_t>(slab.stream - 1)).provide_)(slab);
                          }};
        call.attach(run);
        run.provide = run.consume = [](void *user, vqtc_slab *slab) noexcept {
            slab->done = decltype(call)::serve(user, *slab);
        };
        context_->catcher.finish(vqtc_plan_run(context_->handle, plan_.get(), parts_.data(),
                                               &out_.local_, &run, nullptr));
    }

    // The smallest memory limit with which this rank would run it.
    int64_t required_bytes(const RunOptions &options = {}) const {
        const vqtc_run_options run = native(options);
        int64_t bytes;
        check(vqtc_plan_required_bytes(plan_.get(), context_->rank, parts_.data(), &out_.local_,
                                       &run, &bytes));
        return bytes;
    }

    const Plan &plan() const noexcept { return plan_; }

private:
    friend class Context;

    Einsum(std::shared_ptr<detail::Shared> context, const std::string &subscripts,
           std::vector<Operand> operands, const Operand &out, const EinsumOptions &options)
        : context_(std::move(context)),
          operands_(std::move(operands)),
          out_(out),
          plan_(subscripts, operands_, out, context_->ranks, options) {
        detail::require(!out.mistake_, out.mistake_);
        detail::require(out.writable_,
                        "out must be a Sink, or an Array or Tensor that is not const");
        detail::require(!out.conjugate_,
                        "out cannot be a conjugate; conjugate the operands instead");
        for (const Operand &operand : operands_) parts_.push_back(operand.local_);
    }

    static vqtc_run_options native(const RunOptions &options) {
        auto run = detail::sized<vqtc_run_options>();
        run.alpha = reinterpret_cast<const double *>(&options.alpha);
        run.beta = reinterpret_cast<const double *>(&options.beta);
        run.memory_limit = options.memory_limit.count();
        run.threads = options.threads;
        run.held_bytes = options.held_bytes;
        return run;
    }

    std::shared_ptr<detail::Shared> context_;
    std::vector<Operand> operands_;
    Operand out_;
    Plan plan_;
    std::vector<vqtc_array> parts_;
};

}  // namespace vqtc

#endif
