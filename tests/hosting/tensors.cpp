// einsum through the C interface, on any number of ranks. All values are exact integers.
#include <thread>

#include "matrices.hpp"

namespace {

constexpr int64_t m = 13, n = 10, k = 300;
const Entry a = entries(1), b = entries(2), c = entries(3), ab = product(a, b, k);
const vqtc_placement replicated = {VQTC_REPLICATED};

// Uneven, and empty on rank 1.
std::vector<int64_t> uneven(int64_t extent) {
    std::vector<int64_t> sizes(ranks, 2);
    if (ranks > 2) sizes[1] = 0;
    sizes[0] = extent;
    for (int other = 1; other < ranks; ++other) sizes[0] -= sizes[other];
    return sizes;
}

// A placement of each kind, for a matrix of that shape.
struct Placements {
    Placements(int64_t rows, int64_t columns)
        : row_sizes(uneven(rows)), column_sizes(uneven(columns)) {}
    const std::vector<int64_t> row_sizes, column_sizes;
    const std::vector<vqtc_placement> all = {
        replicated, on_root(ranks - 1), slabs(0, row_sizes.data()), slabs(1, column_sizes.data()),
        block_cyclic(4, 3, 1, 1)};
};

void product_under_every_placement() {
    Context context;
    const Placements lefts(m, k), rights(k, n), outs(m, n);
    for (const vqtc_placement &left : lefts.all)
        for (const vqtc_placement &right : rights.all) {
            Matrix A(m, k, left, a), B(k, n, right, b);
            for (const vqtc_placement &out : outs.all) {
                set_circumstances("placements %ld, %ld, %ld", &left - lefts.all.data(),
                                  &right - rights.all.data(), &out - outs.all.data());
                Matrix C(m, n, out, [](int64_t, int64_t) { return NAN; });
                OK(vqtc_einsum(context, "ik,kj->ij", A.tensor(context), B.tensor(context),
                               C.tensor(context), nullptr, nullptr));
                CHECK(C.equals(ab) && A.equals(a) && B.equals(b));
            }
        }
}

// pzgemm("C", "N", ...), with other blocks and sources for each matrix.
void scalapack_product_with_alpha_and_beta() {
    Context context;
    Matrix A(k, m, block_cyclic(32, 2, 1, 0), a), B(k, n, block_cyclic(7, 4, 0, 1), b);
    Matrix C(m, n, block_cyclic(3, 3, 1, 1), c);
    const double alpha[] = {2, -1}, beta[] = {0, 3};
    const vqtc_run_options run = {sizeof run, alpha, beta};
    const Entry sum = product([](int64_t i, int64_t p) { return std::conj(a(p, i)); }, b, k);
    for (int64_t compensated : {0, 1}) {
        const vqtc_einsum_options options = {sizeof options, {1, 0}, compensated, "k"};
        C.fill(c);
        OK(vqtc_einsum(context, "ki,kj->ij", A.tensor(context), B.tensor(context),
                       C.tensor(context), &options, &run));
        CHECK(C.equals([&](int64_t i, int64_t j) {
            return Complex(2, -1) * sum(i, j) + Complex(0, 3) * c(i, j);
        }));
    }
}

void one_operand_changes_placement() {
    Context context;
    Matrix from(m, n, on_root(0), a), to(n, m, block_cyclic(2, 5, 0, 1), c);
    OK(vqtc_einsum(context, "ij->ji", from.tensor(context), nullptr, to.tensor(context), nullptr,
                   nullptr));
    CHECK(to.equals([](int64_t j, int64_t i) { return a(i, j); }));
}

void tensor_describes_what_the_ranks_hold() {
    Context context;
    const std::vector<int64_t> sizes = uneven(m);
    Matrix A(m, n, slabs(0, sizes.data()), a);
    vqtc_layout layout;
    vqtc_array local;
    OK(vqtc_tensor_describe(A.tensor(context), &layout, &local));
    CHECK(layout.axes == 2 && layout.shape[0] == m && layout.shape[1] == n);
    CHECK(std::equal(sizes.begin(), sizes.end(), layout.placement.split[0].sizes));
    CHECK(local.shape[0] == sizes[rank] && (sizes[rank] == 0 || local.data == A.array().data));
    CHECK(local.strides[1] == A.array().strides[1]);

    Matrix cyclic(m, n, block_cyclic(4, 3, 1, 1), a);
    int64_t shape[VQTC_MAX_AXES], holds;
    OK(vqtc_layout_local(&cyclic.layout, rank, ranks, shape, &holds));
    CHECK(holds == cyclic.holds);
    CHECK(!holds || std::equal(shape, shape + 2, cyclic.array().shape));
}

vqtc_plan *plan_for(const vqtc_layout &left, const vqtc_layout &right, const vqtc_placement &out,
                    int64_t on_ranks, const char *subscripts = "ik,kj->ij") {
    const vqtc_layout operands[] = {left, right};
    vqtc_plan *plan;
    OK(vqtc_plan_create(subscripts, operands, 2, &out, on_ranks, nullptr, &plan));
    return plan;
}

void plan_reruns_on_new_data_within_its_census() {
    Context context({sizeof(vqtc_context_options), 0, 0, 1});
    Matrix A(m, k, block_cyclic(4, 16, 0, 0), a), B(k, n, on_root(0), b), C(m, n, on_root(0), c);
    vqtc_plan *plan = plan_for(A.layout, B.layout, C.layout.placement, ranks);
    vqtc_layout output;
    OK(vqtc_plan_output(plan, &output));
    CHECK(output.axes == 2 && output.shape[0] == m && output.shape[1] == n);

    vqtc_census neediest = {sizeof neediest, -1};
    OK(vqtc_plan_census(plan, &neediest));
    vqtc_census mine = {sizeof mine, rank, neediest.required_bytes};
    OK(vqtc_plan_census(plan, &mine));
    CHECK(mine.fits);

    const vqtc_array unread = {nullptr, 99, 99}, out = C.array();
    const vqtc_array operands[] = {A.holds ? A.array() : unread, B.holds ? B.array() : unread};
    vqtc_run_options run = {sizeof run, nullptr, nullptr, neediest.required_bytes};
    for (int seed : {4, 5}) {
        A.fill(entries(seed));
        vqtc_report report = {sizeof report};
        OK(vqtc_plan_run(context, plan, operands, C.holds ? &out : nullptr, &run, &report));
        CHECK(C.equals(product(entries(seed), b, k)));
        CHECK(report.peak_bytes == mine.census_bytes && report.sent_bytes == mine.sent_bytes);
        CHECK(report.route[0] && report.census[0]);
    }
    --run.memory_limit;
    C.fill(c);
    CHECK(vqtc_plan_run(context, plan, operands, &out, &run, nullptr) == VQTC_ERROR_ADMISSION);
    CHECK(vqtc_last_error()->required_bytes == neediest.required_bytes && C.equals(c));
    OK(vqtc_plan_destroy(plan));
    CHECK(vqtc_plan_run(context, plan, operands, &out, nullptr, nullptr) == VQTC_ERROR_STATE);
}

void threads_share_a_plan() {
    const Matrix left(m, k, replicated, a), right(k, n, replicated, b);
    vqtc_plan *plan = plan_for(left.layout, right.layout, replicated, 1);
    const auto work = [plan](int seed) {
        vqtc_context *context = serial();
        Matrix A(m, k, replicated, entries(seed)), B(k, n, replicated, b), C(m, n, replicated, c);
        const vqtc_array operands[] = {A.array(), B.array()}, out = C.array();
        for (int turn = 0; turn < 50; ++turn)
            OK(vqtc_plan_run(context, plan, operands, &out, nullptr, nullptr));
        CHECK(C.equals(product(entries(seed), b, k)));
        OK(vqtc_context_close(context, nullptr));
    };
    std::thread other(work, 6);
    work(7);
    other.join();
    OK(vqtc_plan_destroy(plan));
}

void one_ranks_bad_argument_fails_every_rank() {
    Context context;
    Matrix A(m, k, replicated, a), B(k, n, replicated, b), C(m, n, replicated, c);
    vqtc_tensor *left = A.tensor(context), *right = B.tensor(context), *out = C.tensor(context);
    vqtc_plan *plan = plan_for(A.layout, B.layout, replicated, ranks);
    const bool culprit = rank == ranks - 1;
    const auto expect = [&](vqtc_status got, vqtc_status status, const char *text) {
        circumstances = text;
        REFUSED(got, status, text);
        CHECK(vqtc_last_error()->rank == ranks - 1 && C.equals(c));
    };
    const char *text = "ik,kj->ij";
    const vqtc_run_options unsized = {};
    expect(vqtc_einsum(context, culprit ? nullptr : text, left, right, out, nullptr, nullptr),
           VQTC_ERROR_ARGUMENT, "subscripts is NULL");
    expect(vqtc_einsum(context, text, left, right, out, nullptr, culprit ? &unsized : nullptr),
           VQTC_ERROR_ARGUMENT, "run.struct_size");
    expect(vqtc_einsum(context, text, left, culprit ? reinterpret_cast<vqtc_tensor *>(plan) : right,
                       out, nullptr, nullptr),
           VQTC_ERROR_STATE, "right: ");

    const int64_t wild[] = {INT64_MAX, 1};
    vqtc_array operands[] = {A.array(), B.array()}, result = C.array();
    vqtc_report report = {culprit ? 0 : sizeof report};
    expect(vqtc_plan_run(context, plan, operands, &result, nullptr, &report), VQTC_ERROR_ARGUMENT,
           "report.struct_size");
    expect(vqtc_plan_run(context, plan, operands, culprit ? nullptr : &result, nullptr, nullptr),
           VQTC_ERROR_ARGUMENT, "out is NULL");
    if (culprit) operands[1].strides = wild;
    expect(vqtc_plan_run(context, plan, operands, &result, nullptr, nullptr), VQTC_ERROR_ARGUMENT,
           "outside memory");
    if (culprit) operands[0].axes = VQTC_MAX_AXES + 1;
    vqtc_tensor *none;
    expect(vqtc_tensor_create(context, operands, nullptr, &none), VQTC_ERROR_LIMIT, "32");

    OK(vqtc_einsum(context, text, left, right, out, nullptr, nullptr));
    CHECK(C.equals(ab));
    OK(vqtc_plan_destroy(plan));
}

void poll_cancels_a_call_that_waits() {
    if (ranks == 1) return;
    Context context;
    Matrix from(m, n, on_root(1), a), to(m, n, on_root(0), c);
    vqtc_tensor *source = from.tensor(context), *out = to.tensor(context);
    vqtc_run_options run = {sizeof run};
    run.user = reinterpret_cast<void *>(7);
    run.poll = [](void *user, int32_t *cancel) {
        *cancel = user == reinterpret_cast<void *>(7);
        MPI_Send(nullptr, 0, MPI_BYTE, 1, 0, MPI_COMM_WORLD);
    };
    if (rank == 1) {
        MPI_Request cancelled;
        MPI_Irecv(nullptr, 0, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &cancelled);
        wait_politely(cancelled);
    }
    CHECK(vqtc_einsum(context, "ij->ij", source, nullptr, out, nullptr,
                      rank == 0 ? &run : nullptr) == VQTC_ERROR_CANCELLED);
    CHECK(to.equals(c));
}

// Runs before MPI starts.
void census_without_mpi() {
    const int64_t side = 17408, length = 3473408, gibibyte = 1 << 30;
    const vqtc_placement by_rows = {VQTC_SPLIT};
    const vqtc_layout operand = {VQTC_FLOAT64, 2, {length, side}, by_rows};
    const auto ask = [&](int64_t on_ranks) {
        vqtc_plan *plan = plan_for(operand, operand, by_rows, on_ranks, "ki,kj->ij");
        vqtc_census census = {sizeof census, -1, gibibyte / 16, 1, 0, 1};
        OK(vqtc_plan_census(plan, &census));
        int64_t fewest;
        OK(vqtc_plan_fewest_ranks(plan, &census, &fewest));
        OK(vqtc_plan_destroy(plan));
        return std::pair(census, fewest);
    };
    const auto [census, fewest] = ask(1000);
    CHECK(census.fits && census.rank >= 0 && census.required_bytes <= census.preferred_bytes);
    CHECK(census.operand_bytes >= 2 * 8 * side * (length / 1000));
    CHECK(fewest > 8 * side * side / (gibibyte / 16));  // the new output alone needs that many
    CHECK(ask(fewest).first.fits && !ask(fewest - 1).first.fits);
}

}  // namespace

int main() {
    census_without_mpi();
    return run_tests({
        TEST(product_under_every_placement),
        TEST(scalapack_product_with_alpha_and_beta),
        TEST(one_operand_changes_placement),
        TEST(tensor_describes_what_the_ranks_hold),
        TEST(plan_reruns_on_new_data_within_its_census),
        TEST(threads_share_a_plan),
        TEST(one_ranks_bad_argument_fails_every_rank),
        TEST(poll_cancels_a_call_that_waits),
    });
}
