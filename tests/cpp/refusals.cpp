// Contractions that fail: the same error on every rank, no result, and a context that still works.
// Needs two ranks or more.
#include <stdexcept>

#include "operands.hpp"

namespace {

void expect_agreed(const vqtc_error &error, vqtc_status status, int culprit) {
    CHECK(error.status == status);
    CHECK(error.rank == culprit);
    const std::string mine = std::to_string(error.row) + error.message;
    CHECK(broadcast(mine, 0) == mine);
}

void expect_usable(vqtc_context *context) {
    expect_product(context, fixture.operation(), fixture, fixture.filling());
}

vqtc_error expect_refusal(vqtc_context *context, const vqtc_operation &operation, const Host &host,
                          vqtc_status status, int culprit) {
    const Outcome outcome = contract(context, operation, host);
    expect_agreed(outcome.error, status, culprit);
    if (status == VQTC_ERROR_ADMISSION || status == VQTC_ERROR_DISAGREEMENT)
        CHECK(outcome.rows_asked.empty());
    expect_usable(context);
    return outcome.error;
}

// One operation for each route.
std::vector<vqtc_operation> routes(const Operands &operands) {
    std::vector<vqtc_operation> operations;
    for (int64_t summation : summations)
        for (int64_t owners : {VQTC_OWNERS_CYCLIC, VQTC_OWNERS_BLOCK})
            operations.push_back(operands.operation(summation, owners));
    for (int64_t shift : {0, 1}) {
        operations.push_back(operands.operation());
        operations.back().executor = VQTC_EXECUTOR_OWNER;
        operations.back().executor_shift = shift;
    }
    return operations;
}

void describe(const vqtc_operation &operation, int culprit) {
    set_circumstances("summation %ld, owners %ld, executor %ld+%ld, culprit %ld",
                      operation.summation, operation.owners, operation.executor,
                      operation.executor_shift, culprit);
}

void exact_cap_and_one_byte_less() {
    Context context;
    const Operands operands = random_operands(300, 9, 5);
    for (vqtc_operation operation : routes(operands)) {
        operation.active = ranks - 1;  // the last rank is empty
        Host host = operands.filling();
        host.provider_bytes = 1000;
        const int64_t least = required_bytes(operation, rank, host.provider_bytes);
        CHECK(least == required_bytes(operation, rank) + host.provider_bytes);
        host.cap = least;
        describe(operation, -1);
        CHECK(expect_product(context, operation, operands, host).report.census_bytes == least);
        for (int culprit = 0; culprit < ranks; ++culprit) {
            describe(operation, culprit);
            host.cap = least - (rank == culprit);
            const vqtc_error error =
                expect_refusal(context, operation, host, VQTC_ERROR_ADMISSION, culprit);
            CHECK(error.required_bytes == required_bytes(operation, culprit, host.provider_bytes));
            CHECK(error.cap == error.required_bytes - 1);
        }
    }
}

// Spoils one row in the middle of a rank's share, on every route, and expects that row named.
void expect_row_named(vqtc_status status, const char *text,
                      void (*spoil)(vqtc_rows &request, int64_t position)) {
    Context context;
    const Operands operands = random_operands(700, 6, 4);
    for (const vqtc_operation &operation : routes(operands))
        for (int culprit : {0, ranks - 1}) {
            describe(operation, culprit);
            const std::vector<int64_t> owned = owned_rows(operation);
            const int64_t bad_row =
                std::stol(broadcast(std::to_string(owned[owned.size() / 3]), culprit));
            const Host host = {[&](vqtc_rows &request) {
                operands.fill(request);
                for (int64_t i = 0; i < request.count; ++i)
                    if (request.first + i * request.step == bad_row) spoil(request, i);
            }};
            const vqtc_error error = expect_refusal(context, operation, host, status, culprit);
            CHECK(error.row == bad_row);
            CHECK(contains(error.message, text));
        }
}

void provider_fails() {
    expect_row_named(VQTC_ERROR_PROVIDER, "the disk is full",
                     [](vqtc_rows &request, int64_t position) {
                         request.provided = position;
                         std::strcpy(request.message, "the disk is full");
                     });
}

void nan_in_a_left_row() {
    expect_row_named(VQTC_ERROR_NONFINITE, "row", [](vqtc_rows &request, int64_t position) {
        static_cast<double *>(request.left)[2 * position * request.left_row_stride + 3] = NAN;
    });
}

void infinity_in_a_right_row() {
    expect_row_named(VQTC_ERROR_NONFINITE, "row", [](vqtc_rows &request, int64_t position) {
        static_cast<double *>(request.right)[2 * position * request.right_row_stride] = -INFINITY;
    });
}

void sum_overflows() {
    Context context;
    Operands operands = random_operands(600, 2, 2);
    operands.left_values.assign(operands.left_values.size(), 1e153);
    operands.right_values.assign(operands.right_values.size(), 1e153);
    for (const vqtc_operation &operation : routes(operands)) {
        describe(operation, -1);
        const vqtc_error error = contract(context, operation, operands.filling()).error;
        expect_agreed(error, VQTC_ERROR_NONFINITE, error.rank);
    }
}

void null_provider_on_a_rank_with_rows() {
    Context context;
    const Host host = rank == 1 ? Host{} : fixture.filling();
    expect_refusal(context, fixture.operation(), host, VQTC_ERROR_ARGUMENT, 1);
}

void ranks_disagree() {
    using Field = int64_t vqtc_operation::*;
    const std::pair<const char *, Field> fields[] = {
        {"rows", &vqtc_operation::rows},         {"left", &vqtc_operation::left},
        {"right", &vqtc_operation::right},       {"adjoint", &vqtc_operation::adjoint},
        {"dtype", &vqtc_operation::dtype},       {"summation", &vqtc_operation::summation},
        {"owners", &vqtc_operation::owners},     {"output", &vqtc_operation::output_owner},
        {"executor", &vqtc_operation::executor},
    };
    Context context;
    for (const auto &[name, field] : fields) {
        circumstances = name;
        vqtc_operation operation = fixture.operation();
        if (rank == ranks - 1) ++(operation.*field);
        const vqtc_error error = expect_refusal(context, operation, fixture.filling(),
                                                VQTC_ERROR_DISAGREEMENT, ranks - 1);
        CHECK(contains(error.message, name));
    }
}

// Uncancelled, this contraction would run for days.
void one_rank_cancels() {
    Context context;
    const Operands operands = random_operands(1, 4, 4);
    for (vqtc_operation operation : routes(operands)) {
        describe(operation, ranks - 1);
        operation.rows = int64_t{1} << 46;
        Host host = {[&](vqtc_rows &request) {
            request.left = const_cast<double *>(operands.left_row(0));
            request.right = const_cast<double *>(operands.right_row(0));
            request.left_row_stride = request.right_row_stride = 0;
            request.provided = request.count;
        }};
        host.wants_to_cancel = [] { return rank == ranks - 1; };
        expect_refusal(context, operation, host, VQTC_ERROR_CANCELLED, ranks - 1);
    }
}

void one_rank_declines() {
    Context context;
    vqtc_operation operation = fixture.operation();
    vqtc_error error;
    if (rank == 1) {
        operation.left = -2;
        vqtc_session *session;
        CHECK(vqtc_session_create(&operation, rank, VQTC_NO_CAP, 0, nullptr, &session) ==
              VQTC_ERROR_ARGUMENT);
        CHECK(vqtc_contract_decline(context, vqtc_last_error()) == VQTC_ERROR_ARGUMENT);
        error = *vqtc_last_error();
    } else {
        error = contract(context, operation, fixture.filling()).error;
    }
    expect_agreed(error, VQTC_ERROR_ARGUMENT, 1);
    CHECK(contains(error.message, "-2"));
    expect_usable(context);
}

void stale_session_on_one_rank() {
    Context context;
    const vqtc_operation operation = fixture.operation();
    vqtc_error error;
    if (rank == 1) {
        vqtc_session *session;
        vqtc_result *result;
        OK(vqtc_session_create(&operation, rank, VQTC_NO_CAP, 0, nullptr, &session));
        OK(vqtc_session_destroy(session));
        CHECK(vqtc_contract(context, session, nullptr, &result) == VQTC_ERROR_STATE);
        error = *vqtc_last_error();
    } else {
        error = contract(context, operation, fixture.filling()).error;
    }
    expect_agreed(error, VQTC_ERROR_STATE, 1);
    expect_usable(context);
}

void exception_abandons_the_context() {
    for (int culprit : {0, ranks - 1}) {
        set_circumstances("culprit %ld", culprit);
        bool caught = false;
        try {
            Context context;
            if (rank == culprit) throw std::runtime_error("the host gives up");
            for (int call = 0; call < 2; ++call) {
                const vqtc_error error =
                    contract(context, fixture.operation(), fixture.filling()).error;
                CHECK(error.status == VQTC_ERROR_ABANDONED && error.rank == culprit);
                CHECK(contains(error.message, "an exception is unwinding"));
            }
        } catch (const std::runtime_error &) {
            caught = true;
        }
        CHECK(caught == (rank == culprit));
        expect_usable(Context());
    }
}

}  // namespace

int main() {
    return run_tests({TEST(exact_cap_and_one_byte_less), TEST(provider_fails),
                      TEST(nan_in_a_left_row), TEST(infinity_in_a_right_row), TEST(sum_overflows),
                      TEST(null_provider_on_a_rank_with_rows), TEST(ranks_disagree),
                      TEST(one_rank_cancels), TEST(one_rank_declines),
                      TEST(stale_session_on_one_rank), TEST(exception_abandons_the_context)});
}
