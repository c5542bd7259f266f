// vqtc.hpp on three ranks. Whole numbers keep every sum exact, so plain loops are the reference.
#include <vqtc.hpp>

#include "harness.hpp"

using Complex = std::complex<double>;
using vqtc::Array;

double number(int64_t i) { return static_cast<double>(i * i % 23 - 11); }

std::vector<double> numbers(int64_t count, int64_t from = 0) {
    std::vector<double> values;
    for (int64_t i = 0; i < count; ++i) values.push_back(number(from + i));
    return values;
}

// The product of the transpose of a matrix of number()s with itself.
std::vector<double> gram(int rows, int columns) {
    std::vector<double> sums(columns * columns);
    for (int k = 0; k < rows; ++k)
        for (int i = 0; i < columns; ++i)
            for (int j = 0; j < columns; ++j)
                sums[i * columns + j] += number(k * columns + i) * number(k * columns + j);
    return sums;
}

struct Failure : vqtc_error {
    std::exception_ptr cause;

    bool is(vqtc_status expected, int on_rank, const char *text) const {
        return status == expected && rank == on_rank && contains(message, text);
    }
    template <class Cause>
    bool caused_by() const try {
        if (cause) std::rethrow_exception(cause);
        return false;
    } catch (const Cause &) {
        return true;
    }
};

template <class Kind = vqtc::Error, class Body>
Failure failure_of(Body body) try {
    body();
    return {};
} catch (const Kind &error) {
    const auto *nested = dynamic_cast<const std::nested_exception *>(&error);
    return {error.get(), nested ? nested->nested_ptr() : nullptr};
}

void contexts_move_and_close() {
    vqtc::Context first(MPI_COMM_WORLD, {"64 MiB", 1});
    CHECK(first.rank() == rank && first.ranks() == ranks && first.info().threads == 1);
    CHECK(first.info().memory_limit == 64 << 20 && first.info().device == std::string("cpu"));
    vqtc_context *const handle = first.get();
    vqtc::Context second = std::move(first);
    CHECK(second.get() == handle && !first.get());

    double one = 1, copy = 0;
    const auto outliving = second.prepare("->", {Array(&one, {})}, Array(&copy, {}));
    second = vqtc::Context(vqtc::Options{4e9});
    CHECK(second.ranks() == 1 && second.info().memory_limit == 4'000'000'000);
    CHECK(failure_of(outliving).status == VQTC_ERROR_STATE && copy == 0);
    second.close();
    second.close();

    CHECK(failure_of([] {
              vqtc::Context(MPI_COMM_WORLD, {rank == 2 ? "plenty" : "1GiB"});
          }).is(VQTC_ERROR_ARGUMENT, 2, "plenty"));
    CHECK(failure_of([] { vqtc::Context{MPI_COMM_NULL}; }).status == VQTC_ERROR_ARGUMENT);
}

void an_exception_abandons_the_context() {
    if (rank == 1) try {
            vqtc::Context context(MPI_COMM_WORLD);
            throw 42;
        } catch (int) {
            return;
        }
    vqtc::Context context(MPI_COMM_WORLD);
    CHECK(failure_of<vqtc::FatalError>([&] {
              context.tensor(std::nullopt, vqtc::root(1));
          }).is(VQTC_ERROR_ABANDONED, 1, "C++ exception"));
}

void placements() {
    vqtc::Context context(MPI_COMM_WORLD);
    const int rows[] = {300, 0, 400};
    const auto mine = numbers(rows[rank] * 4, rank == 2 ? 1200 : 0);
    const auto A = context.tensor(Array(mine, {rows[rank], size_t{4}}), vqtc::split(0));
    CHECK(A.shape() == vqtc::Indices{700, 4} && A.local_shape() == vqtc::Indices{rows[rank], 4});

    std::vector<double> sums(16, rank);
    context.einsum("ki,kj->ij", {A, A}, Array(sums, {4, 4}), {}, {true});
    CHECK(sums == gram(700, 4));

    sums.assign(16, 1);
    const auto on_two = context.tensor(
        rank == 2 ? std::optional(Array(sums, {4, 4})) : std::nullopt, vqtc::root(2));
    context.einsum("ki,kj->ij", {A, A}, on_two, {2, 5});
    CHECK(sums[1] == (rank == 2 ? 2 * gram(700, 4)[1] + 5 : 1));

    // Column-major, with pairs of columns dealt round a 1 x 3 grid from rank 1.
    const int columns = rank == 0 ? 0 : 2;
    std::vector<double> cyclic(700 * columns);
    const auto grid =
        vqtc::grid(vqtc::split(0).parts(1).blocks(8), vqtc::split(1).parts(3).blocks(2, 1));
    context.einsum("ki->ki", {A}, context.tensor(Array(cyclic, {columns, 700}).transposed(), grid));
    for (int i = 0; i < 700 * columns; ++i)
        CHECK(cyclic[i] == number(i % 700 * 4 + 2 * (rank - 1) + i / 700));
}

void conjugates_strides_and_three_operands() {
    vqtc::Context context(MPI_COMM_WORLD);
    const Complex z[] = {{1, 2}, {9, 9}, {3, -4}};
    const double weights[] = {10, 100};
    const Array ends(z + 2, {2}, {-2});
    Complex sum;
    const auto norm = context.prepare("k,k,k->", {ends, Array(weights, {2}), conj(ends)},
                                      Array(&sum, {}), {false, "", "[(0, 2), (0, 1)]"});
    norm({Complex(0, 1)});
    CHECK(sum == Complex(0, 250 + 500) && contains(norm.plan().path().c_str(), "(0, 2)"));
}

void prepared_calls_know_their_memory() {
    vqtc::Context context(MPI_COMM_WORLD);
    auto mine = numbers(300 * 40, rank * 300 * 40);
    std::vector<double> sums(40 * 40);
    const auto A = context.tensor(Array(mine, {300, 40}), vqtc::split(0));
    const auto product = context.prepare("ki,kj->ij", {A, A}, Array(sums, {40, 40}));
    const int64_t least = product.required_bytes();
    const Failure refusal = failure_of<vqtc::AdmissionError>([&] {
        product({1, 0, least - (rank == 1)});
    });
    CHECK(refusal.rank == 1 && refusal.required_bytes == refusal.cap + 1);
    product({1, 0, least});
    CHECK(sums == gram(900, 40) && context.record().peak_bytes == least);
    for (double &value : mine) value *= 2;
    product({1, -4});
    CHECK(sums == std::vector<double>(40 * 40));

    const vqtc::Layout huge(VQTC_FLOAT64, {3473408, 17408}, vqtc::split(0));
    const vqtc::Plan plan("ki,kj->ij", {huge, huge}, vqtc::split('i'), 100);
    CHECK(plan.shape() == vqtc::Indices{17408, 17408});
    CHECK(plan.census({-1, "1GiB"}).fits && !plan.census({-1, 100}).fits);
    CHECK(plan.fewest_ranks({-1, "1GiB", 1, 0, true}) >= 3);  // the result has 2.26 GiB
}

void a_mistake_on_one_rank_fails_on_all() {
    vqtc::Context context(MPI_COMM_WORLD);
    std::vector<double> values(4, 1), out(4, 7);
    const std::vector<double> fixed(4);
    const Array good(values, {2, 2}), good_out(out, {2, 2});
    const auto fails = [&](const char *text, const char *subscripts, const vqtc::Operand &operand,
                           const vqtc::Operand &result, vqtc::RunOptions run = {}) {
        circumstances = text;
        CHECK(failure_of([&] {
                  if (rank == 1) return context.einsum(subscripts, {operand}, result, run);
                  context.einsum("ij->ji", {good}, good_out);
              }).is(VQTC_ERROR_ARGUMENT, 1, text));
        CHECK(out == std::vector<double>(4, 7));
    };
    fails("'k'", "ij->jk", good, good_out);
    fails("container's size", "ij->ji", Array(values, {2, 3}), good_out);
    fails("container's size", "ij->ji", good, Array(out, {3, 2}).transposed());
    fails("as many strides", "ij->ji", Array(values.data(), {2, 2}, {1}), good_out);
    fails("VQTC_MAX_AXES", "ij->ji", Array(values.data(), std::vector<int>(33, 1)), good_out);
    fails("not const", "ij->ji", good, Array(fixed, {2, 2}));
    fails("conjugate", "ij->ji", good, conj(good_out));
    fails("data", "ij->ji", vqtc::Layout(VQTC_FLOAT64, {2, 2}), good_out);
    fails("is not a size", "ij->ji", good, good_out, {1, 0, "a lot"});
    CHECK(failure_of([&] {
              context.tensor(Array(values, {2, rank == 1 ? 3 : 2}));
          }).is(VQTC_ERROR_ARGUMENT, 1, "container's size"));
}

void rows_from_lambdas() {
    vqtc::Operation operation(1000, 3, 3);
    operation.output_owner = 1;
    const auto all = numbers(3000);
    const auto fill = [&](vqtc::Rows<double> &rows) {
        CHECK(rows.count <= 50);
        for (int64_t i = 0; i < rows.count; ++i)
            std::copy_n(&all[3 * rows.index(i)], 3, rows.left(i));
        rows.right_is_left();
    };
    const auto lend = [&](auto &rows) {
        rows.borrow_left(&all[3 * rows.index(0)], 3 * ranks);
        for (int64_t i = 0; i < rows.count; ++i)
            std::copy_n(&all[3 * rows.index(i)], 3, rows.right(i));
    };
    vqtc::Context context(MPI_COMM_WORLD);
    const int64_t least = context.required_bytes<double>(operation, 100);
    CHECK(failure_of<vqtc::AdmissionError>([&] {
              context.contract<double>(operation, fill, {least - (rank == 2), 100});
          }).rank == 2);
    const auto results = {context.contract<double>(operation, fill, {least, 100, 50}),
                          context.contract<double>(operation, lend)};
    context.close();
    for (const auto &result : results) {
        CHECK(bool(result) == (rank == 1));
        if (result) CHECK(std::vector(result.data(), &result(2, 2) + 1) == gram(1000, 3));
    }
}

void exceptions_stay_out_of_c() {
    vqtc::Context context(MPI_COMM_WORLD);
    const vqtc::Operation operation(300, 1, 1);
    const auto throwing = [&](auto exception) {
        return failure_of([&] {
            context.contract<Complex>(operation, [&](auto &rows) {
                if (rank == 2) throw exception;
                for (int64_t i = 0; i < rows.count; ++i) *rows.left(i) = *rows.right(i) = 1;
            });
        });
    };
    const Failure standard = throwing(std::range_error("100%s of the basis is missing"));
    CHECK(standard.is(VQTC_ERROR_PROVIDER, 2, "100%s of the basis") && standard.row == 2);
    CHECK(standard.caused_by<std::range_error>() == (rank == 2));
    CHECK(throwing(7).caused_by<int>() == (rank == 2));
    CHECK(throwing(std::runtime_error(std::string(5000, 'x'))).is(VQTC_ERROR_PROVIDER, 2, "xxx"));

    // Twenty seconds' work, unless it is stopped.
    const auto slowly = [&](vqtc::ContractOptions options) {
        options.max_rows = 1;
        return failure_of([&] {
            context.contract<double>(
                {6000, 1, 1}, [](auto &rows) { usleep(10000), *rows.left(0) = *rows.right(0) = 1; },
                options);
        });
    };
    vqtc::ContractOptions options;
    options.cancelled = [] { return rank == 1; };
    CHECK(slowly(options).is(VQTC_ERROR_CANCELLED, 1, ""));
    options.cancelled = [] { return rank == 1 ? throw 7 : false; };
    CHECK(slowly(options).caused_by<int>() == (rank == 1));
    if (rank == 1) context.on_progress([](const vqtc_progress &) { throw 7; });
    const Failure stopped = slowly({});
    CHECK(stopped.is(VQTC_ERROR_CANCELLED, 1, "") && stopped.caused_by<int>() == (rank == 1));
}

void progress_and_records() {
    vqtc::Context context;
    const auto values = numbers(600);
    std::vector<double> sums(36);
    const auto product = context.prepare(
        "ki,kj->ij", {Array(values, {100, 6}), Array(values, {100, 6})}, Array(sums, {6, 6}));
    int64_t endings = 0;
    context.on_progress([&](const vqtc_progress &progress) { endings += progress.ended; });
    product();
    CHECK(endings == 1 && context.record().operation == std::string("ki,kj->ij"));

    // At the end it is too late to stop the call, but the exception is not lost.
    context.on_progress([](const vqtc_progress &) { throw 7; });
    int thrown = 0;
    try {
        product();
    } catch (int value) {
        thrown = value;
    }
    context.on_progress(nullptr);
    product();
    CHECK(thrown == 7 && sums == gram(100, 6));
}

void streams_and_sinks() {
    vqtc::Context context(MPI_COMM_WORLD);
    const auto all = numbers(2000 * 5);
    int64_t next = 0;
    const vqtc::Stream<double> filled(
        {2000, 5}, vqtc::split(0),
        [&](auto &slab) {
            CHECK(slab.first >= next && slab.count <= 256 &&
                  slab.shape() == vqtc::Indices{slab.count, 5});
            next = slab.first + slab.count;
            std::copy_n(&all[5 * slab.first], slab.size(), slab.data());
        },
        256);
    std::vector<double> sums(25);
    context.einsum("ki,kj->ij", {filled.single_pass(), filled.single_pass()}, Array(sums, {5, 5}));
    CHECK(sums == gram(2000, 5));

    const vqtc::Stream<double> lent({5, 2000}, vqtc::split(1).sizes({0, 1500, 500}),
                                    [&](auto &slab) {
                                        CHECK(rank != 0);
                                        slab.borrow(&all[5 * slab.first], {1, 5});
                                    });
    int64_t delivered = 0;
    const vqtc::Sink<double> copies(
        vqtc::split('k'),
        [&](const auto &slab) {
            std::vector<double> copy(slab.size());
            slab.copy_to(copy.data());
            CHECK(slab.count <= 300 && copy == numbers(5 * slab.count, 5 * slab.first));
            CHECK(slab(slab.count - 1, size_t{4}) == copy.back());
            delivered += slab.count;
        },
        300);
    context.einsum("ik->ki", {lent}, copies);
    MPI_Allreduce(MPI_IN_PLACE, &delivered, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
    CHECK(delivered == 2000);

    const vqtc::Stream<double> broken({2000, 5}, vqtc::split(0), [&](auto &slab) {
        if (rank == 2) throw std::out_of_range("no such record");
        slab.borrow(all.data());
    });
    const Failure failure = failure_of([&] {
        context.einsum("ki,jk->ij", {broken, lent}, Array(sums, {5, 5}));
    });
    CHECK(failure.is(VQTC_ERROR_PROVIDER, 2, "no such record") && sums == gram(2000, 5));
    CHECK(failure.caused_by<std::out_of_range>() == (rank == 2));
    const vqtc::Sink<Complex> mistyped(vqtc::split(0), [](const auto &) { CHECK(false); });
    CHECK(contains(failure_of([&] { context.einsum("ik->ki", {lent}, mistyped); }).message,
                   "Sink's type"));
}

void block_sparse() {
    vqtc::Context context(MPI_COMM_WORLD);
    // Rank 0 has rows 0-1 of column 2, rank 1 has row 2 of columns 0-1, and rank 2 has nothing.
    double values[] = {1.0 + rank, 3};
    std::vector<vqtc::Block> mine;
    if (rank == 0) mine.push_back({{0, 1}, Array(values, {2, 1})});
    if (rank == 1) mine.push_back({{1, 0}, Array(values, {2, 1}).transposed()});
    const auto tiles = vqtc::Axis::tiled({2, 1});
    const auto S = context.blocks({tiles, tiles}, mine);
    CHECK(S.shape() == vqtc::Indices{3, 3} && S.local().size() == mine.size());

    std::vector<double> dense(9, 7);
    const auto square = context.einsum_to_blocks("ik,kj->ij", {S, S}, {2});
    context.einsum("ij->ij", {square}, Array(dense, {3, 3}));
    CHECK(dense == std::vector<double>{4, 6, 0, 12, 18, 0, 0, 0, 22});
    for (const auto &[key, block] : square.local())
        CHECK(key[0] == key[1] && *block.data<double>() == (key[0] == 0 ? 4 : 22));

    const auto all = numbers(9);
    const auto split = context.tensor(Array(&all[3 * rank], {1, 3}), vqtc::split(0));
    CHECK(failure_of([&] { context.einsum("ij->ij", {split}, S); }).status == VQTC_ERROR_ARGUMENT);
    const auto add = context.prepare_blocks("ij->ij", {split}, S.masked());
    CHECK(!add({1, 1, add.census().required_bytes}));
    if (rank < 2) CHECK(values[1] == 3 + all[rank == 0 ? 5 : 7]);

    if (rank == 1) mine[0].values = Array(static_cast<double *>(nullptr), {1, 2});
    const auto unavailable = context.blocks({tiles, tiles}, mine);
    CHECK(contains(failure_of([&] {
                       context.einsum_to_blocks("ik,kj->ij", {S, unavailable});
                   }).message,
                   "unavailable"));
    if (rank == 1) mine[0].key = {1};
    CHECK(failure_of([&] {
              context.blocks({tiles, tiles}, mine);
          }).is(VQTC_ERROR_ARGUMENT, 1, "key"));
}

void ragged_and_selected_axes() {
    vqtc::Context context(MPI_COMM_WORLD);
    const int lengths[] = {2, 0, 3};
    const Complex values[] = {{0, 1}, {2, 0}, {0, 3}};
    const auto parents = vqtc::Axis::tiled({1, 1, 1});
    const auto dense_with = [&](const vqtc::Axis &axis, int length) {
        std::vector<Complex> dense(3 * 3);
        const auto blocks =
            context.blocks({parents, axis}, {{{rank, 0}, Array(values, {1, length})}});
        const auto copy = context.prepare_blocks("pa->pa", {conj(blocks)})();
        context.einsum("pa->pa", {*copy}, Array(dense, {3, 3}));
        return dense;
    };
    const Complex a = -values[0], b = values[1], c = -values[2], o;
    CHECK(dense_with(vqtc::Axis::ragged(0, {2, 0, 3}), lengths[rank]) ==
          std::vector{a, b, o, o, o, o, a, b, c});
    CHECK(dense_with(vqtc::Axis::dependent(0, {{2, 0}, {}, {1, 2, 0}}), lengths[rank]) ==
          std::vector{b, o, a, o, o, o, c, a, b});
    CHECK(dense_with(vqtc::Axis::selected({1}, 3), 1) == std::vector{o, a, o, o, a, o, o, a, o});
}

int main() {
    const Failure early = failure_of([] { vqtc::Context{MPI_COMM_WORLD}; });
    if (early.status != VQTC_ERROR_STATE)
        return std::puts("a context was not refused before MPI_Init"), 1;
    return run_tests({
        TEST(contexts_move_and_close),
        TEST(an_exception_abandons_the_context),
        TEST(placements),
        TEST(a_mistake_on_one_rank_fails_on_all),
        TEST(rows_from_lambdas),
        TEST(exceptions_stay_out_of_c),
        TEST(progress_and_records),
        TEST(prepared_calls_know_their_memory),
        TEST(conjugates_strides_and_three_operands),
        TEST(streams_and_sinks),
        TEST(block_sparse),
        TEST(ragged_and_selected_axes),
    });
}
