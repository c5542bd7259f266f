// Part of vqtc.hpp: the way into a collective call, and from its callbacks back to lambdas.
#ifndef VQTC_CALL_HPP
#define VQTC_CALL_HPP

#include <functional>

#include "errors.hpp"

namespace vqtc::detail {

// What a Context shares with the calls that were prepared on it.
struct Shared {
    vqtc_context *handle = nullptr;
    int rank = 0, ranks = 0;
    Catcher catcher;
    std::function<void(const vqtc_progress &)> progress;

    // Runs the local steps before a collective call. If they throw, the call fails on every rank.
    template <class Steps>
    auto prepare(Steps &&steps) -> decltype(steps()) {
        try {
            return steps();
        } catch (const Error &error) {
            vqtc_contract_decline(handle, &error.get());
            raise_last_error();
        } catch (...) {
            const vqtc_error why = current_error();
            vqtc_contract_decline(handle, &why);
            raise_last_error(std::current_exception());
        }
    }
};

// The `user` of one call's callbacks.
template <class Handler>
struct Call {
    Shared &context;
    const std::function<bool()> &cancelled;
    Handler handler;

    template <class Options>
    void attach(Options &options) {
        options.user = this;
        if (!cancelled && !context.progress) return;
        // An exception from either of those stops the call.
        options.poll = [](void *user, int32_t *cancel) noexcept {
            Call &call = *static_cast<Call *>(user);
            call.context.catcher.run([&] { *cancel = call.cancelled && call.cancelled(); });
            if (call.context.catcher.caught()) *cancel = 1;
        };
    }

    // Says whether the handler dealt with the request.
    template <class Request>
    static bool serve(void *user, Request &request) noexcept {
        Call &call = *static_cast<Call *>(user);
        return call.context.catcher.run([&] { call.handler(request); }, request.message);
    }
};

template <class Handler>
Call(Shared &, const std::function<bool()> &, Handler) -> Call<Handler>;

}  // namespace vqtc::detail

#endif
