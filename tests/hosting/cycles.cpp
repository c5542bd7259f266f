// Many create, run and close cycles must leave nothing behind. Needs two ranks or more.
#include <fstream>

#include "hosting.hpp"

static int communicators;

extern "C" int MPI_Comm_idup(MPI_Comm comm, MPI_Comm *copy, MPI_Request *request) {
    ++communicators;
    return PMPI_Comm_idup(comm, copy, request);
}

extern "C" int MPI_Comm_free(MPI_Comm *comm) {
    --communicators;
    return PMPI_Comm_free(comm);
}

namespace {

long resident_bytes() {
    long mapped_pages, resident_pages;
    std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
    return resident_pages * sysconf(_SC_PAGESIZE);
}

void cycle(int number) {
    static const Operands operands = random_operands(8, 24, 24);
    const vqtc_operation operation = operands.operation(summations[number / 10 % 2]);
    const int culprit = number / 10 % ranks;
    Host host = operands.filling();
    if (number % 10 == 0 && rank == culprit) host.cap = required_bytes(operation, rank) - 1;
    if (number % 10 == 5) {
        const vqtc_context_options options = {sizeof options, rank == culprit ? -1 : 0};
        vqtc_context *refused;
        CHECK(vqtc_context_create(MPI_Comm_c2f(MPI_COMM_WORLD), &options, &refused) ==
              VQTC_ERROR_ARGUMENT);
    }
    Context context;
    const vqtc_status status = contract(context, operation, host).error.status;
    CHECK(status == (number % 10 == 0 ? VQTC_ERROR_ADMISSION : VQTC_OK));
    CHECK(communicators == 1);
}

void nothing_accumulates() {
    // Go's heap grows until its first collections, so those come before the baseline.
    const int warm_up = 400, measured = 2000;
    for (int number = 0; number < warm_up; ++number) cycle(number);
    const long baseline = resident_bytes();
    for (int number = 0; number < measured; ++number) cycle(number);
    const long growth = resident_bytes() - baseline;
    std::printf("rank %d: resident memory grew by %ld bytes\n", rank, growth);
    CHECK(growth < measured * sysconf(_SC_PAGESIZE) / 2);  // leaking a page a cycle must show
    CHECK(communicators == 0);
}

}  // namespace

int main() { return run_tests({TEST(nothing_accumulates)}); }
