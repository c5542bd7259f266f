// Records and the progress callback through the C interface.
#include <cfenv>

#include "hosting.hpp"

namespace {

vqtc_record record_of(vqtc_context *context) {
    vqtc_record record = {sizeof record};
    OK(vqtc_context_record(context, &record));
    return record;
}

void a_record_accounts_for_the_call() {
    Context context;
    vqtc_record record = {sizeof record};
    REFUSED(vqtc_context_record(context, &record), VQTC_ERROR_STATE, "run an operation");
    const Operands operands = random_operands(256 * ranks, 7, 5);
    const Outcome outcome = contract(context, operands.operation(VQTC_PAIRWISE, VQTC_OWNERS_BLOCK),
                                     {[&](vqtc_rows &rows) {
                                         usleep(rank == 1 ? 200000 : 0);
                                         operands.point(rows);
                                     }});
    record = record_of(context);
    CHECK(std::string(record.operation) == "contract" && !record.failed);
    CHECK(record.flops == 8 * 256 * 7 * 5 && record.total_flops == ranks * record.flops);
    CHECK(record.sent_bytes == outcome.report.sent_bytes);
    CHECK(record.received_bytes == outcome.report.received_bytes);
    CHECK(record.census_bytes == outcome.report.census_bytes);
    CHECK(record.peak_bytes == record.census_bytes);
    CHECK(std::abs(record.provider_seconds + record.packing_seconds + record.arithmetic_seconds +
                   record.waiting_seconds + record.other_seconds - record.seconds) < 1e-9);
    CHECK(record.arithmetic_seconds > 0 && record.seconds > 0.15 && record.imbalance > 1);
    CHECK(rank != 1 || record.provider_seconds > 0.15);

    REFUSED(vqtc_context_record(context, nullptr), VQTC_ERROR_ARGUMENT, "record is NULL");
    contract(context, operands.operation(), {[](vqtc_rows &) {}});
    CHECK(record_of(context).failed);
}

void progress_comes_to_the_ranks_that_ask() {
    struct Seen {
        vqtc_context *context;
        std::vector<vqtc_progress> reports;
    };
    Context context;
    Seen seen = {context};
    const auto note = [](void *user, const vqtc_progress *progress) {
        Seen &seen = *static_cast<Seen *>(user);
        CHECK(std::string(progress->operation) == "contract" && std::fegetround() == FE_UPWARD);
        REFUSED(vqtc_context_set_progress(seen.context, nullptr, nullptr), VQTC_ERROR_STATE,
                "in use");
        seen.reports.push_back(*progress);
    };
    if (rank == 1) OK(vqtc_context_set_progress(context, note, &seen));
    const Operands operands = random_operands(1024 * ranks, 128, 128);
    Host host = {[&](vqtc_rows &rows) {
        usleep(70000);
        operands.point(rows);
    }};
    host.max_rows = 256;
    std::fesetround(FE_UPWARD);
    OK(contract(context, operands.operation(VQTC_PAIRWISE, VQTC_OWNERS_BLOCK), host).error.status);
    std::fesetround(FE_TONEAREST);
    const double flops = record_of(context).flops;

    OK(vqtc_context_set_progress(context, nullptr, nullptr));
    expect_fixture(context);
    if (rank != 1) return CHECK(seen.reports.empty());
    double done = 0;
    bool midway = false;
    for (const vqtc_progress &report : seen.reports) {
        CHECK(report.done_flops >= done && report.ended == (&report == &seen.reports.back()));
        done = report.done_flops;
        midway = midway || (done > 0 && done < flops);
    }
    CHECK(midway && done == flops && seen.reports.back().total_flops == flops);
}

}  // namespace

int main() {
    return run_tests(
        {TEST(a_record_accounts_for_the_call), TEST(progress_comes_to_the_ranks_that_ask)});
}
