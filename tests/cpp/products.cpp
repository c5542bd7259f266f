// Contractions that succeed, on any number of ranks.
#include "operands.hpp"

namespace {

// The specification's layouts are these on one to four ranks, and with two of three active.
void fixture_on_every_layout() {
    Context context;
    for (int64_t active : {ranks, std::max(ranks - 1, 1)})
        for (int64_t output_owner : {0, ranks - 1})
            for (int64_t adjoint : {0, 1}) {
                vqtc_operation pairwise = fixture.operation(VQTC_PAIRWISE);
                vqtc_operation compensated = fixture.operation();
                vqtc_operation wire = compensated;
                wire.executor = VQTC_EXECUTOR_OWNER;
                vqtc_operation shifted = wire;
                shifted.executor_shift = 1 % ranks;
                for (vqtc_operation operation : {pairwise, compensated, wire, shifted}) {
                    set_circumstances(
                        "active %ld, owner %ld, adjoint %ld, summation %ld, executor %ld+%ld",
                        active, output_owner, adjoint, operation.summation, operation.executor,
                        operation.executor_shift);
                    operation.active = active;
                    operation.output_owner = output_owner;
                    operation.adjoint = adjoint;
                    const Outcome outcome =
                        expect_product(context, operation, fixture, fixture.filling());
                    if (outcome.published)
                        CHECK(outcome.values == (adjoint ? fixture_adjoint : fixture_transpose));
                }
            }
}

// Runs of different lengths that end inside leaves, with rank 1 empty.
std::vector<int64_t> uneven_counts(int64_t rows) {
    std::vector<int64_t> counts(ranks);
    for (int owner = ranks - 1; owner > 1; --owner) rows -= counts[owner] = rows / (owner + 1) + 1;
    counts[0] = rows;
    return counts;
}

std::vector<const char *> kernels_of_this_cpu() {
    std::vector<const char *> kernels = {"portable"};
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) kernels.push_back("avx2");
    if (__builtin_cpu_supports("avx512f")) kernels.push_back("avx512");
#endif
    return kernels;
}

void same_bits_at_every_cap(vqtc_context *context, const vqtc_operation &operation,
                            const Operands &operands) {
    const int64_t least = required_bytes(operation, rank);
    int64_t preferred;
    OK(vqtc_session_preferred_bytes(&operation, rank, 0, 1, &preferred));
    CHECK(preferred >= least);
    const int64_t mixed = rank % 2 ? VQTC_NO_CAP : (least + preferred) / 2;
    for (int64_t cap : {least, mixed, int64_t{VQTC_NO_CAP}}) {
        Host host = operation.adjoint ? operands.pointing() : operands.filling();
        host.cap = cap;
        expect_product(context, operation, operands, host);
    }
}

// Kernels and thread counts differ between ranks too.
void same_bits_as_the_scalar_reference() {
    const std::vector<const char *> kernels = kernels_of_this_cpu();
    const Operands complex = random_operands(1400, 13, 19),
                   real = random_operands(2100, 27, 10, VQTC_FLOAT64);
    for (int turn = 0; turn < 3; ++turn) {
        vqtc_context_options options = {sizeof options};
        options.kernel = kernels[(turn + rank) % kernels.size()];
        options.threads = 1 + (turn + rank / 2) % 3;
        Context context(options);
        for (const Operands *operands : {&complex, &real})
            for (int64_t summation : summations)
                for (int64_t owners : {VQTC_OWNERS_CYCLIC, VQTC_OWNERS_BLOCK, VQTC_OWNERS_COUNTS}) {
                    set_circumstances("turn %ld, dtype %ld, summation %ld, owners %ld", turn,
                                      operands->dtype, summation, owners);
                    const std::vector<int64_t> counts = uneven_counts(operands->rows);
                    vqtc_operation operation = operands->operation(summation, owners);
                    if (owners == VQTC_OWNERS_COUNTS) operation.row_counts = counts.data();
                    operation.adjoint = (turn + owners) % 2;
                    operation.output_owner = (turn + summation) % ranks;
                    same_bits_at_every_cap(context, operation, *operands);
                }
    }
}

void scatter(const double *row, int64_t columns, int lanes, double *origin, int64_t stride) {
    for (int64_t j = 0; j < columns; ++j)
        std::copy_n(row + j * lanes, lanes, origin + j * stride * lanes);
}

// The left rows lie backwards and the right ones by columns, with NaN in the gaps.
void odd_strides() {
    Context context;
    for (int64_t dtype : {VQTC_COMPLEX128, VQTC_FLOAT64})
        for (int64_t summation : summations) {
            set_circumstances("dtype %ld, summation %ld", dtype, summation);
            const Operands operands = random_operands(900, 11, 7, dtype);
            const int lanes = operands.lanes();
            std::vector<double> backwards, by_columns;
            Host host;
            host.max_rows = 37;
            host.provide = [&](vqtc_rows &request) {
                backwards.assign(request.count * 41 * lanes, NAN);
                by_columns.assign((request.count + 2) * operands.right * lanes, NAN);
                double *left = &backwards.back() + 1 - lanes, *right = by_columns.data();
                request = {
                    request.first,     request.count, request.step,   left, right, -41, -3, 1,
                    request.count + 2, request.count, request.message};
                for (int64_t i = 0; i < request.count; ++i) {
                    const int64_t p = request.first + i * request.step;
                    scatter(operands.left_row(p), operands.left, lanes, left - i * 41 * lanes, -3);
                    scatter(operands.right_row(p), operands.right, lanes, right + i * lanes,
                            request.right_stride);
                }
            };
            for (int64_t owners : {VQTC_OWNERS_CYCLIC, VQTC_OWNERS_BLOCK})
                expect_product(context, operands.operation(summation, owners), operands, host);
        }
}

void zero_strides() {
    Context context;
    Operands operands = random_operands(600, 5, 4, VQTC_FLOAT64);
    operands.left_values.assign(operands.left_values.size(), 0.1);
    const Host host = {[&](vqtc_rows &request) {
        operands.point(request);
        request.left_row_stride = request.left_stride = 0;
    }};
    for (int64_t summation : summations)
        expect_product(context, operands.operation(summation), operands, host);
}

// On three ranks the counts are 5, 0, 3.
void null_provider_on_empty_ranks() {
    Context context;
    std::vector<int64_t> counts(ranks);
    counts.front() += 5;
    counts.back() += 3;
    const Operands operands = random_operands(8, 3, 2);
    for (int64_t summation : summations)
        for (int64_t output_owner : {0, ranks / 2}) {
            vqtc_operation operation = operands.operation(summation, VQTC_OWNERS_COUNTS);
            operation.row_counts = counts.data();
            operation.output_owner = output_owner;
            expect_product(context, operation, operands,
                           counts[rank] ? operands.filling() : Host{});
        }
}

void one_row_or_none() {
    Context context;
    for (int64_t rows : {0, 1})
        for (int64_t summation : summations)
            for (int64_t owners : {VQTC_OWNERS_CYCLIC, VQTC_OWNERS_BLOCK}) {
                set_circumstances("rows %ld, summation %ld, owners %ld", rows, summation, owners);
                const Operands operands = random_operands(rows, 1, 1);
                expect_product(context, operands.operation(summation, owners), operands,
                               operands.filling());
            }
}

// Sixteen times the rows add four levels to the tree, and nothing else.
void census_grows_only_with_the_tree() {
    for (int64_t summation : summations)
        for (int64_t owners : {VQTC_OWNERS_CYCLIC, VQTC_OWNERS_BLOCK}) {
            set_circumstances("summation %ld, owners %ld", summation, owners);
            vqtc_operation operation = {sizeof operation, 1000000, 32, 48, ranks};
            operation.summation = summation;
            operation.owners = owners;
            const int64_t before = required_bytes(operation, rank), output_bytes = 32 * 48 * 16;
            operation.rows *= 16;
            const int64_t levels = summation == VQTC_PAIRWISE ? 2 * 4 : 0;  // a run has two ends
            CHECK(required_bytes(operation, rank) <= before + levels * output_bytes);
        }
}

}  // namespace

int main() {
    return run_tests({TEST(fixture_on_every_layout), TEST(same_bits_as_the_scalar_reference),
                      TEST(odd_strides), TEST(zero_strides), TEST(null_provider_on_empty_ranks),
                      TEST(one_row_or_none), TEST(census_grows_only_with_the_tree)});
}
