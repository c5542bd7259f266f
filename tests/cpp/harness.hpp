// What the test hosts share: checks, a context, and a contraction that records what happened.
#pragma once

#include <mpi.h>
#include <unistd.h>
#include <vqtc.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

inline int rank, ranks;

// Printed with a failed check, to tell the turns of a loop apart.
inline std::string circumstances;

inline void check(bool holds, const char *claim, const char *file, int line) {
    if (holds) return;
    std::fprintf(stderr, "%s:%d: rank %d of %d: failed: %s\n  in: %s\n  last error: %d, %s\n", file,
                 line, rank, ranks, claim, circumstances.c_str(), vqtc_last_error()->status,
                 vqtc_last_error()->message);
    usleep(100000);  // an abort can overtake the output
    MPI_Abort(MPI_COMM_WORLD, 1);
}

#define CHECK(...) check((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)
#define OK(call) CHECK((call) == VQTC_OK)

template <class... Numbers>
void set_circumstances(const char *format, Numbers... numbers) {
    char text[256];
    std::snprintf(text, sizeof text, format, static_cast<long>(numbers)...);
    circumstances = text;
}

inline bool contains(const char *text, const char *part) { return std::strstr(text, part); }

// MPICH's blocking calls spin, which starves the other ranks when there are more than cores.
inline void wait_politely(MPI_Request request) {
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), !done;) usleep(50);
}

inline std::string broadcast(std::string bytes, int root) {
    long size = bytes.size();
    MPI_Request request;
    MPI_Ibcast(&size, 1, MPI_LONG, root, MPI_COMM_WORLD, &request);
    wait_politely(request);
    bytes.resize(size);
    MPI_Ibcast(bytes.data(), size, MPI_BYTE, root, MPI_COMM_WORLD, &request);
    wait_politely(request);
    return bytes;
}

class Context {
public:
    explicit Context(vqtc_context_options options = {sizeof options},
                     MPI_Comm comm = MPI_COMM_WORLD) {
        OK(vqtc_context_create(MPI_Comm_c2f(comm), &options, &handle_));
    }
    Context(const Context &) = delete;
    Context &operator=(const Context &) = delete;

    ~Context() {
        if (std::uncaught_exceptions())
            OK(vqtc_context_abandon(handle_, "an exception is unwinding", nullptr));
        else
            OK(vqtc_context_close(handle_, nullptr));
    }

    operator vqtc_context *() const { return handle_; }

private:
    vqtc_context *handle_;
};

struct Host {
    std::function<void(vqtc_rows &)> provide;  // empty: a null provider
    int64_t cap = VQTC_NO_CAP;
    int64_t provider_bytes = 0;
    int64_t max_rows = 0;
    std::function<bool()> wants_to_cancel;
    vqtc_registry *registry = nullptr;
};

struct Outcome {
    vqtc_error error = {};
    vqtc_report report = {sizeof report};
    bool published = false;
    std::vector<double> values;
    std::vector<int64_t> rows_asked;
};

// Copies a result's values and destroys it.
inline std::vector<double> take_values(vqtc_result *result) {
    vqtc_matrix matrix;
    OK(vqtc_result_matrix(result, &matrix));
    const auto *first = static_cast<const double *>(matrix.data);
    const int lanes = matrix.dtype == VQTC_COMPLEX128 ? 2 : 1;
    std::vector<double> values(first, first + matrix.rows * matrix.columns * lanes);
    OK(vqtc_result_destroy(result));
    return values;
}

// Runs one contraction, and checks what must hold however it ends.
inline Outcome contract(vqtc_context *context, const vqtc_operation &operation, const Host &host) {
    struct Call {
        const Host &host;
        Outcome outcome;
    } call{host, {}};
    vqtc_provider provider = {sizeof provider, nullptr, &call, host.max_rows};
    provider.provide = [](void *user, vqtc_rows *rows) {
        auto &[host, outcome] = *static_cast<Call *>(user);
        CHECK(rows->count > 0 && (host.max_rows == 0 || rows->count <= host.max_rows));
        for (int64_t i = 0; i < rows->count; ++i) {
            const int64_t row = rows->first + i * rows->step;
            CHECK(outcome.rows_asked.empty() || outcome.rows_asked.back() < row);
            outcome.rows_asked.push_back(row);
        }
        host.provide(*rows);
    };
    if (host.wants_to_cancel)
        provider.poll = [](void *user, int32_t *cancel) {
            *cancel = static_cast<Call *>(user)->host.wants_to_cancel();
        };

    vqtc_context_info info = {sizeof info};
    OK(vqtc_context_describe(context, &info));
    vqtc_session *session;
    OK(vqtc_session_create(&operation, info.rank, host.cap, host.provider_bytes, host.registry,
                           &session));
    vqtc_result *result;
    Outcome &outcome = call.outcome;
    const vqtc_status status =
        vqtc_contract(context, session, host.provide ? &provider : nullptr, &result);
    if (status == VQTC_OK) {
        OK(vqtc_session_report(session, &outcome.report));
        CHECK(outcome.report.peak_bytes == outcome.report.census_bytes);
        CHECK(host.cap == VQTC_NO_CAP || outcome.report.census_bytes <= host.cap);
    } else {
        outcome.error = *vqtc_last_error();
        CHECK(outcome.error.status == status);
    }
    OK(vqtc_session_destroy(session));
    if (status < VQTC_ERROR_ABANDONED) {
        OK(vqtc_context_describe(context, &info));
        CHECK(info.held_bytes == 0);
    }

    outcome.published = result != nullptr;
    CHECK(outcome.published == (status == VQTC_OK && info.rank == operation.output_owner));
    if (result) outcome.values = take_values(result);
    return outcome;
}

inline int64_t required_bytes(const vqtc_operation &operation, int for_rank,
                              int64_t provider_bytes = 0) {
    int64_t bytes;
    OK(vqtc_session_required_bytes(&operation, for_rank, provider_bytes, &bytes));
    return bytes;
}

struct Test {
    const char *name;
    void (*run)();
};
#define TEST(function) \
    Test { #function, function }

inline void start_mpi() {
    int level;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
}

// Runs them all, or the one that VQTC_TEST_ONLY names.
inline int run_tests(std::initializer_list<Test> tests) {
    const char *only = std::getenv("VQTC_TEST_ONLY");
    start_mpi();
    for (const Test &test : tests) {
        if (only && std::strcmp(only, test.name) != 0) continue;
        circumstances = test.name;
        test.run();
        if (rank == 0) std::printf("ok %s\n", test.name);
    }
    MPI_Finalize();
    if (rank == 0) std::printf("all ok\n");
    return 0;
}
