// Contexts on the host's communicators. Needs two ranks or more. Built without -fPIC, this program
// holds its own copies of Open MPI's predefined objects.
#include <thread>

#include "hosting.hpp"

static int sends_profiled;

extern "C" int MPI_Issend(const void *data, int count, MPI_Datatype type, int peer, int tag,
                          MPI_Comm comm, MPI_Request *request) {
    ++sends_profiled;
    return PMPI_Issend(data, count, type, peer, tag, comm, request);
}

namespace {

void reduction_is_seen_by_a_profiler_but_not_by_the_host() {
    char byte;
    MPI_Request wildcard;
    MPI_Irecv(&byte, 1, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &wildcard);
    Context context;
    const Operands operands = random_operands(2000, 40, 30);
    const vqtc_operation operation = operands.operation(VQTC_PAIRWISE, VQTC_OWNERS_BLOCK);
    expect_product(context, operation, operands, operands.pointing());
    CHECK(rank == 0 || sends_profiled > 0);
    CHECK(contains(describe(context).mpi, "MPI"));

    MPI_Status status;
    int cancelled;
    MPI_Cancel(&wildcard);
    MPI_Wait(&wildcard, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
}

void sub_communicators() {
    MPI_Comm half;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
    int half_rank, half_size;
    MPI_Comm_rank(half, &half_rank);
    MPI_Comm_size(half, &half_size);
    {
        Context world, part({sizeof(vqtc_context_options)}, half);
        CHECK(describe(part).rank == half_rank && describe(part).ranks == half_size);
        for (int turn = 0; turn <= rank % 2; ++turn) expect_fixture(part);
        expect_fixture(world);
    }
    expect_fixture(cached(MPI_COMM_SELF));
    MPI_Comm_free(&half);
}

void expect_bad_communicator(int32_t comm, const char *text) {
    set_circumstances("communicator %#lx", comm);
    vqtc_context *context;
    REFUSED(vqtc_context_create(comm, nullptr, &context), VQTC_ERROR_ARGUMENT, text);
    REFUSED(vqtc_context_cached(comm, &context), VQTC_ERROR_ARGUMENT, text);
    CHECK(context == nullptr);
}

void bad_communicators() {
    expect_bad_communicator(MPI_Comm_c2f(MPI_COMM_NULL), "MPI_COMM_NULL");
    for (uint32_t garbage : {12345u, 0x7fffffffu, 0xffffffffu, 0x80000000u, 0x44000002u,
                             0x44ffffffu, 0x4c00010du, 0x84ffffffu, 0xc7ffffffu})
        expect_bad_communicator(garbage, "not known to MPI");

    MPI_Comm half, inter;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, rank, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, 1 - rank % 2, 0, &inter);
    expect_bad_communicator(MPI_Comm_c2f(inter), "intercommunicator");
    const int32_t freed = MPI_Comm_c2f(inter);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
    expect_bad_communicator(freed, "not known to MPI");
}

void error_handlers_are_as_they_were() {
    expect_fixture(Context());
    for (MPI_Comm comm : {MPI_COMM_WORLD, MPI_COMM_SELF}) {
        MPI_Errhandler handler;
        MPI_Comm_get_errhandler(comm, &handler);
        CHECK(handler == MPI_ERRORS_ARE_FATAL);
        MPI_Errhandler_free(&handler);
    }
}

void one_bad_option_fails_every_rank() {
    const uint64_t size = sizeof(vqtc_context_options);
    const vqtc_context_options bad[] = {
        {0}, {size, -1}, {size, 0, NAN}, {size, 0, -1}, {size, 0, 0, -1}};
    const int32_t world = MPI_Comm_c2f(MPI_COMM_WORLD);
    vqtc_context *context;
    for (const vqtc_context_options &options : bad) {
        set_circumstances("option %ld", &options - bad);
        REFUSED(vqtc_context_create(world, rank == 1 ? &options : nullptr, &context),
                VQTC_ERROR_ARGUMENT, "rank 1: ");
    }
    const vqtc_context_options unknown_kernel = {size, 0, 0, 0, rank == 1 ? "abacus" : nullptr};
    CHECK(vqtc_context_create(world, &unknown_kernel, &context) != VQTC_OK);
    CHECK(contains(vqtc_last_error()->message, "abacus"));
    REFUSED(vqtc_context_create(world, nullptr, rank == 1 ? nullptr : &context),
            VQTC_ERROR_ARGUMENT, "rank 1: context is NULL");
}

void bad_arguments_on_one_rank_fail_every_rank() {
    Context context;
    const vqtc_provider unsized = {};
    vqtc_result *result;
    for (int bad = 0; bad < 3; ++bad) {
        const auto is_bad = [&](int argument) { return rank == 1 && argument == bad; };
        vqtc_session *session = session_for(fixture.operation(), rank);
        REFUSED(
            vqtc_contract(context, is_bad(0) ? nullptr : session,
                          is_bad(1) ? &unsized : &fixture_provider, is_bad(2) ? nullptr : &result),
            VQTC_ERROR_ARGUMENT, "rank 1: ");
        OK(vqtc_session_destroy(session));
    }
    expect_fixture(context);
}

void other_threads_are_refused() {
    Context context;
    const int32_t world = MPI_Comm_c2f(MPI_COMM_WORLD);
    std::thread([&] {
        vqtc_context *another;
        vqtc_result *result;
        REFUSED(vqtc_context_create(world, nullptr, &another), VQTC_ERROR_STATE, "thread");
        REFUSED(vqtc_contract(context, nullptr, nullptr, &result), VQTC_ERROR_STATE, "thread");
        REFUSED(vqtc_context_close(context, nullptr), VQTC_ERROR_STATE, "thread");
        expect_fixture(another = serial());
        OK(vqtc_context_close(another, nullptr));
    }).join();
    expect_fixture(context);
}

void parent_is_freed_first_and_context_closed_twice() {
    MPI_Comm parent = duplicate(MPI_COMM_WORLD);
    vqtc_context *context = create(parent);
    MPI_Comm_free(&parent);
    expect_fixture(context);
    vqtc_shutdown outcome = {sizeof outcome};
    OK(vqtc_context_close(context, &outcome));
    CHECK(outcome.clean && outcome.pending == 0 && outcome.abort_code == 0);
    CHECK(rank != 0 || outcome.acknowledged == ranks - 1);
    REFUSED(vqtc_context_close(context, nullptr), VQTC_ERROR_STATE, "closed");
}

void cached_context_lives_with_its_communicator() {
    for (int reuse_of_the_integer = 0; reuse_of_the_integer < 2; ++reuse_of_the_integer) {
        MPI_Comm comm = duplicate(MPI_COMM_WORLD);
        vqtc_context *first = cached(comm);
        CHECK(cached(comm) == first);

        MPI_Comm copy = duplicate(comm);
        CHECK(cached(copy) != first);
        MPI_Comm_free(&copy);
        expect_fixture(first);

        OK(vqtc_context_close(first, nullptr));
        vqtc_context *second = cached(comm);
        CHECK(is_stale(first));
        expect_fixture(second);
        MPI_Comm_free(&comm);
        CHECK(is_stale(second));
    }
}

void communicator_is_freed_by_a_provider() {
    MPI_Comm comm = duplicate(MPI_COMM_WORLD);
    vqtc_context *context = cached(comm);
    vqtc_session *session = session_for(fixture.operation(), rank);
    vqtc_provider provider = {sizeof provider, nullptr, &comm};
    provider.provide = [](void *user, vqtc_rows *request) {
        if (request->first == 0) MPI_Comm_free(static_cast<MPI_Comm *>(user));
        fixture.fill(*request);
    };
    vqtc_result *result;
    OK(vqtc_contract(context, session, &provider, &result));
    if (rank == 0) CHECK(take_values(result) == fixture_transpose);
    if (rank != 0) MPI_Comm_free(&comm);
    CHECK(is_stale(context));
    OK(vqtc_session_destroy(session));
}

}  // namespace

int main() {
    vqtc_context *context;
    REFUSED(vqtc_context_create(0, nullptr, &context), VQTC_ERROR_STATE, "not initialised");
    return run_tests({
        TEST(reduction_is_seen_by_a_profiler_but_not_by_the_host),
        TEST(sub_communicators),
        TEST(bad_communicators),
        TEST(error_handlers_are_as_they_were),
        TEST(one_bad_option_fails_every_rank),
        TEST(bad_arguments_on_one_rank_fail_every_rank),
        TEST(other_threads_are_refused),
        TEST(parent_is_freed_first_and_context_closed_twice),
        TEST(cached_context_lives_with_its_communicator),
        TEST(communicator_is_freed_by_a_provider),
    });
}
