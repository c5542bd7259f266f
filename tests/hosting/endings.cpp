// Ways for a job to end. Each takes a launch of its own: `endings SCENARIO`, on two ranks or more.
#include <map>

#include "hosting.hpp"

namespace {

void live_contexts() {
    vqtc_context *used = create(MPI_COMM_WORLD), *on_world = cached(MPI_COMM_WORLD);
    vqtc_context *without_mpi = serial();
    cached(MPI_COMM_SELF);
    create(MPI_COMM_WORLD);
    const int32_t world = MPI_Comm_c2f(MPI_COMM_WORLD);
    vqtc_result *kept, *none;
    OK(vqtc_contract(used, session_for(fixture.operation(), rank), &fixture_provider, &kept));
    MPI_Finalize();

    vqtc_session *session = session_for(fixture.operation(), rank);
    REFUSED(vqtc_contract(used, session, &fixture_provider, &none), VQTC_ERROR_STATE, "finalised");
    CHECK(is_stale(on_world));
    REFUSED(vqtc_context_cached(world, &on_world), VQTC_ERROR_STATE, "finalised");
    REFUSED(vqtc_context_create(world, nullptr, &on_world), VQTC_ERROR_STATE, "finalised");
    vqtc_shutdown outcome = {sizeof outcome};
    OK(vqtc_context_close(used, &outcome));
    CHECK(outcome.clean);
    CHECK(rank != 0 || take_values(kept) == fixture_transpose);
    expect_fixture(without_mpi);
}

void first_use_after_finalize() {
    const int32_t world = MPI_Comm_c2f(MPI_COMM_WORLD);
    MPI_Finalize();
    vqtc_context *context;
    REFUSED(vqtc_context_create(world, nullptr, &context), VQTC_ERROR_STATE, "finalised");
}

// The others close the middle context first, which neither order of closing one by one would meet.
void early_exit(int leaver) {
    vqtc_context *contexts[] = {create(MPI_COMM_WORLD), cached(MPI_COMM_WORLD),
                                create(MPI_COMM_WORLD)};
    if (rank != leaver) {
        for (vqtc_context *context : contexts) {
            const vqtc_error error =
                contract(context, fixture.operation(), fixture.filling()).error;
            CHECK(error.status == VQTC_ERROR_ABANDONED && error.rank == leaver);
        }
        OK(vqtc_context_close(contexts[1], nullptr));
    }
    MPI_Finalize();
}

void finalize_in_a_provider() {
    contract(create(MPI_COMM_WORLD), fixture.operation(), providing_after([] {
                 if (rank == 1) MPI_Finalize();
             }));
}

// The job can only be aborted afterwards, since a duplication cannot be withdrawn.
void creation_times_out() {
    if (rank != 0) pause();
    const vqtc_context_options options = {sizeof options, 0, 0.1};
    vqtc_context *context;
    REFUSED(vqtc_context_create(MPI_Comm_c2f(MPI_COMM_WORLD), &options, &context),
            VQTC_ERROR_TIMEOUT, "creating the context");
    MPI_Abort(MPI_COMM_WORLD, 42);
}

void unanswered_close() {
    vqtc_context *reported = create(MPI_COMM_WORLD), *aborting = create(duplicate(MPI_COMM_WORLD));
    if (rank != 0) pause();
    setenv("VQTC_SHUTDOWN_GRACE_SEC", "0.1", 1);
    vqtc_shutdown outcome = {sizeof outcome};
    REFUSED(vqtc_context_close(reported, &outcome), VQTC_ERROR_TIMEOUT, "rank 1");
    CHECK(!outcome.clean && outcome.abort_code == 70 && outcome.pending == ranks - 1);
    vqtc_context_close(aborting, nullptr);
}

}  // namespace

int main(int, char **arguments) {
    const std::map<std::string, void (*)()> scenarios = {
        {"live_contexts", live_contexts},
        {"first_use_after_finalize", first_use_after_finalize},
        {"first_rank_exits_early", [] { early_exit(0); }},
        {"last_rank_exits_early", [] { early_exit(ranks - 1); }},
        {"finalize_in_a_provider", finalize_in_a_provider},
        {"creation_times_out", creation_times_out},
        {"unanswered_close", unanswered_close},
    };
    start_mpi();
    scenarios.at(arguments[1])();
    std::printf("ended\n");
}
