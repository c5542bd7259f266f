// What the hosting tests add to the shared harness.
#pragma once

#include "../cpp/operands.hpp"

#define REFUSED(call, status, text) \
    CHECK((call) == (status) && contains(vqtc_last_error()->message, text))

inline vqtc_context_info describe(vqtc_context *context) {
    vqtc_context_info info = {sizeof info};
    OK(vqtc_context_describe(context, &info));
    return info;
}

inline bool is_stale(vqtc_context *context) {
    vqtc_context_info info = {sizeof info};
    return vqtc_context_describe(context, &info) == VQTC_ERROR_STATE;
}

inline vqtc_context *create(MPI_Comm comm) {
    vqtc_context *context;
    OK(vqtc_context_create(MPI_Comm_c2f(comm), nullptr, &context));
    return context;
}

inline vqtc_context *cached(MPI_Comm comm) {
    vqtc_context *context;
    OK(vqtc_context_cached(MPI_Comm_c2f(comm), &context));
    return context;
}

inline vqtc_context *serial() {
    vqtc_context *context;
    OK(vqtc_context_create_serial(nullptr, &context));
    return context;
}

inline MPI_Comm duplicate(MPI_Comm comm) {
    MPI_Comm copy;
    MPI_Request request;
    MPI_Comm_idup(comm, &copy, &request);
    wait_politely(request);
    return copy;
}

inline vqtc_operation fixture_on(vqtc_context *context) {
    vqtc_operation operation = fixture.operation();
    operation.ranks = describe(context).ranks;
    return operation;
}

// Works on a context of any size.
inline void expect_fixture(vqtc_context *context, const Host &host = fixture.filling()) {
    const Outcome outcome = contract(context, fixture_on(context), host);
    OK(outcome.error.status);
    CHECK(!outcome.published || outcome.values == fixture_transpose);
}

// The fixture's provider, which does something else first.
inline Host providing_after(std::function<void()> action) {
    return {[action](vqtc_rows &request) {
        action();
        fixture.fill(request);
    }};
}

inline vqtc_session *session_for(const vqtc_operation &operation, int64_t for_rank = 0) {
    vqtc_session *session;
    OK(vqtc_session_create(&operation, for_rank, VQTC_NO_CAP, 0, nullptr, &session));
    return session;
}

inline const vqtc_provider fixture_provider = {
    sizeof fixture_provider, [](void *, vqtc_rows *request) { fixture.fill(*request); }};
