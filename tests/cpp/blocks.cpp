// Tensors of blocks through the C interface: values, a plan's census, and refusals.
#include "harness.hpp"

namespace {

// A ragged batch: product p is (rows[p] x 3) times (3 x 2), and lies on rank p % ranks.
constexpr int64_t products = 5, rows[products] = {2, 0, 3, 1, 4}, ones[products] = {1, 1, 1, 1, 1};
constexpr int64_t inner = 3, columns = 2;

double value(int64_t p, int64_t i, int64_t k) { return 1 + p + 2 * i - k; }

struct Batch {
    std::vector<std::vector<double>> values;
    std::vector<int64_t> keys;
    std::vector<void *> data;
    vqtc_axis axes[3] = {{VQTC_AXIS_TILED, products, ones},
                         {VQTC_AXIS_DEPENDENT, products, rows},
                         {VQTC_AXIS_TILED, 1, &inner}};
    vqtc_block_list list = {sizeof list, VQTC_FLOAT64, 3, axes};

    Batch() {
        for (int64_t p = rank; p < products; p += ranks) {
            auto &block = values.emplace_back();
            for (int64_t i = 0; i < rows[p] * inner; ++i)
                block.push_back(value(p, i / inner, i % inner));
            keys.insert(keys.end(), {p, 0, 0});
            data.push_back(block.data());
        }
        list.count = data.size(), list.keys = keys.data(), list.data = data.data();
    }
};

double weights[inner][columns] = {{1, 2}, {3, 4}, {5, 6}};
const int64_t weights_shape[] = {inner, columns};
const vqtc_array weights_array = {weights, VQTC_FLOAT64, 2, weights_shape};

double expected(int64_t p, int64_t i, int64_t j) {
    double sum = 0;
    for (int64_t k = 0; k < inner && i < rows[p]; ++k) sum += value(p, i, k) * weights[k][j];
    return sum;
}

void new_blocks_are_ragged_too() {
    Context context;
    Batch batch;
    vqtc_blocks_operand operands[] = {{}, {nullptr, &weights_array}};
    OK(vqtc_blocks_create(context, &batch.list, &operands[0].blocks));
    vqtc_blocks *result;
    OK(vqtc_blocks_einsum(context, "pik,kj->pij", operands, 2, nullptr, nullptr, nullptr, nullptr,
                          &result));
    OK(vqtc_blocks_destroy(operands[0].blocks));

    vqtc_block_list list = {sizeof list};
    OK(vqtc_blocks_describe(result, &list));
    CHECK(list.axis[1].kind == VQTC_AXIS_DEPENDENT && list.axis[1].extent == 4 && !list.strides);
    for (int64_t block = 0; block < list.count; ++block) {
        const int64_t p = list.keys[3 * block];
        CHECK(list.shapes[3 * block + 1] == rows[p]);
        for (int64_t i = 0; i < rows[p] * columns; ++i)
            CHECK(static_cast<double *>(list.data[block])[i] ==
                  expected(p, i / columns, i % columns));
    }
    MPI_Allreduce(MPI_IN_PLACE, &list.count, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    CHECK(list.count == products - 1);
    OK(vqtc_blocks_destroy(result));
    CHECK(vqtc_blocks_describe(result, &list) == VQTC_ERROR_STATE);
}

void a_plan_keeps_to_its_census() {
    Context context;
    Batch batch;
    vqtc_blocks_operand operands[] = {{}, {nullptr, &weights_array}};
    OK(vqtc_blocks_create(context, &batch.list, &operands[0].blocks));
    const vqtc_placement replicated = {};
    vqtc_blocks_output output = {sizeof output, nullptr, 0, &replicated};
    vqtc_blocks_plan *plan;
    OK(vqtc_blocks_plan_create(context, "pik,kj->pij", operands, 2, &output, nullptr, nullptr,
                               &plan));
    vqtc_layout layout;
    vqtc_census census = {sizeof census, rank};
    OK(vqtc_blocks_plan_output(plan, &layout));
    OK(vqtc_blocks_plan_census(plan, &census));
    char path[VQTC_TEXT_BYTES];
    OK(vqtc_blocks_plan_path(plan, path));
    CHECK(std::string(path) == "[(0, 1)]");

    double dense[products][4][columns] = {{{7}}};
    const vqtc_array out = {dense, layout.dtype, layout.axes, layout.shape};
    vqtc_run_options run = {sizeof run};
    vqtc_report report = {sizeof report};
    output.local = &out, run.memory_limit = census.required_bytes - (rank == 0);
    CHECK(vqtc_blocks_plan_run(context, plan, operands, 2, &output, &run, &report, nullptr) ==
          VQTC_ERROR_ADMISSION);
    CHECK(vqtc_last_error()->rank == 0 && dense[0][0][0] == 7);
    run.memory_limit = census.required_bytes;
    OK(vqtc_blocks_plan_run(context, plan, operands, 2, &output, &run, &report, nullptr));
    CHECK(report.peak_bytes == census.required_bytes);
    for (int64_t p = 0; p < products; ++p)
        for (int64_t i = 0; i < 4 * columns; ++i)
            CHECK(dense[p][i / columns][i % columns] == expected(p, i / columns, i % columns));
    OK(vqtc_blocks_plan_destroy(plan));
    OK(vqtc_blocks_destroy(operands[0].blocks));
}

void a_bad_list_on_one_rank_fails_on_all() {
    const int64_t far_apart[] = {0, INT64_MAX, 1};
    const std::function<void(Batch &)> mistakes[] = {
        [](Batch &b) { b.list.struct_size = 0; },
        [](Batch &b) { b.list.dtype = 7; },
        [](Batch &b) { b.list.dtype = VQTC_ANY_DTYPE; },
        [](Batch &b) { b.list.axes = -1; },
        [](Batch &b) { b.list.axes = 33; },
        [](Batch &b) { b.list.axis = nullptr; },
        [](Batch &b) { b.list.count = -1; },
        [](Batch &b) { b.list.count = INT64_MAX; },
        [](Batch &b) { b.list.keys = nullptr; },
        [](Batch &b) { b.list.data = nullptr; },
        [](Batch &b) { b.data[0] = reinterpret_cast<void *>(8); },
        [](Batch &b) { b.data[0] = static_cast<char *>(b.data[0]) + 1; },
        [](Batch &b) { b.keys[1] = 1; },
        [&](Batch &b) { b.list.count = 1, b.list.strides = far_apart; },
        [](Batch &b) { b.axes[0].kind = 3; },
        [](Batch &b) { b.axes[0].sizes = nullptr; },
        [](Batch &b) { b.axes[0].count = INT64_MIN; },
        [](Batch &b) { b.axes[1].parent = -1; },
        [](Batch &b) { b.axes[1].extent = 2; },
    };
    Context context;
    for (const auto &mistake : mistakes) {
        set_circumstances("mistake %ld", &mistake - mistakes);
        Batch batch;
        if (rank == 0) mistake(batch);
        vqtc_blocks *blocks;
        const vqtc_status status = vqtc_blocks_create(context, &batch.list, &blocks);
        CHECK(status == VQTC_ERROR_ARGUMENT || status == VQTC_ERROR_LIMIT);
        CHECK(vqtc_last_error()->rank == 0 && !blocks);
    }
}

void a_bad_einsum_is_refused() {
    Context context;
    Batch batch;
    vqtc_blocks_operand operands[2] = {};
    OK(vqtc_blocks_create(context, &batch.list, &operands[0].blocks));
    vqtc_blocks *result;
    const auto copy = [&](const vqtc_blocks_operand *from, int64_t count, vqtc_blocks **to) {
        return vqtc_blocks_einsum(context, "pik", from, count, nullptr, nullptr, nullptr, nullptr,
                                  to);
    };
    CHECK(copy(nullptr, 1, &result) == VQTC_ERROR_ARGUMENT);
    CHECK(copy(operands, 0, &result) == VQTC_ERROR_ARGUMENT);
    CHECK(copy(operands, INT64_MAX, &result) == VQTC_ERROR_LIMIT);
    CHECK(copy(operands + 1, 1, &result) == VQTC_ERROR_ARGUMENT);
    CHECK(copy(operands, 1, nullptr) == VQTC_ERROR_ARGUMENT);
    CHECK(vqtc_blocks_plan_run(context, nullptr, operands, 1, nullptr, nullptr, nullptr, &result) ==
          VQTC_ERROR_ARGUMENT);
    OK(copy(operands, 1, &result));
    OK(vqtc_blocks_destroy(result));
    OK(vqtc_blocks_destroy(operands[0].blocks));
    CHECK(copy(operands, 1, &result) == VQTC_ERROR_STATE && !result);
}

}  // namespace

int main() {
    return run_tests({TEST(new_blocks_are_ragged_too), TEST(a_plan_keeps_to_its_census),
                      TEST(a_bad_list_on_one_rank_fails_on_all), TEST(a_bad_einsum_is_refused)});
}
