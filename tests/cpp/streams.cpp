// Chains, streamed operands and streamed outputs, through the C interface.
#include <algorithm>
#include <cmath>

#include "harness.hpp"

namespace {

constexpr int64_t K = 700, I = 6, J = 5;

double left_at(int64_t k, int64_t i) { return std::ldexp(std::sin(7.0 * k + i), k % 30); }
double weight_at(int64_t k) { return std::cos(3.0 * k); }

// The einsum "ki,k,ij->" plus an output, where the first operand may be a stream.
struct Job {
    std::vector<double> left, weights, right, out;
    std::function<void(vqtc_slab &)> provide = fill, consume;
    vqtc_operand_options marks[3] = {};
    vqtc_einsum_options options = {sizeof options};

    Job() : right(I * J), out(K * J, 7) {
        for (int64_t k = 0; k < K; ++k) {
            weights.push_back(weight_at(k));
            for (int64_t i = 0; i < I; ++i) left.push_back(left_at(k, i));
        }
        for (size_t n = 0; n < right.size(); ++n) right[n] = 1.0 / (n + 1);
        options.operands = marks;
    }

    static void fill(vqtc_slab &slab) {
        CHECK(slab.stream == 1 && slab.axes == 2 && slab.shape[0] == slab.count);
        for (int64_t k = 0; k < slab.count; ++k)
            for (int64_t i = 0; i < I; ++i)
                static_cast<double *>(slab.data)[k * slab.strides[0] + i] =
                    left_at(slab.first + k, i);
        slab.done = 1;
    }

    vqtc_status plan(const char *subscripts, vqtc_plan **made) {
        const vqtc_placement slabs = {VQTC_SPLIT}, whole = {VQTC_REPLICATED};
        const vqtc_layout layouts[] = {{VQTC_FLOAT64, 2, {K, I}, marks[0].stream ? slabs : whole},
                                       {VQTC_FLOAT64, 1, {K}},
                                       {VQTC_FLOAT64, 2, {I, J}}};
        return vqtc_plan_create(subscripts, layouts, 3, options.streamed_output ? &slabs : &whole,
                                ranks, &options, made);
    }

    // `short_by` bytes less than the least that it needs is this rank's limit.
    vqtc_status run(vqtc_context *context, const char *subscripts, int64_t short_by = 0) {
        vqtc_plan *made;
        vqtc_layout result;
        OK(plan(subscripts, &made));
        OK(vqtc_plan_output(made, &result));
        const int64_t shapes[][2] = {{K, I}, {K}, {I, J}};
        const vqtc_array operands[] = {{left.data(), VQTC_FLOAT64, 2, shapes[0]},
                                       {weights.data(), VQTC_FLOAT64, 1, shapes[1]},
                                       {right.data(), VQTC_FLOAT64, 2, shapes[2]}};
        const vqtc_array target = {out.data(), VQTC_FLOAT64, result.axes, result.shape};
        vqtc_run_options run = {sizeof run};
        run.user = this;
        if (provide)
            run.provide = [](void *job, vqtc_slab *s) { static_cast<Job *>(job)->provide(*s); };
        if (consume)
            run.consume = [](void *job, vqtc_slab *s) { static_cast<Job *>(job)->consume(*s); };
        OK(vqtc_plan_required_bytes(made, rank, operands, &target, &run, &run.memory_limit));
        run.memory_limit -= short_by;
        vqtc_report report = {sizeof report};
        const vqtc_status status = vqtc_plan_run(context, made, operands, &target, &run, &report);
        CHECK(status != VQTC_OK || report.peak_bytes == run.memory_limit);
        OK(vqtc_plan_destroy(made));
        return status;
    }
};

void the_path_follows_from_shapes_or_is_given() {
    for (const char *given : {static_cast<const char *>(nullptr), "(2,0) , (1,0)"}) {
        Job job;
        vqtc_plan *plan;
        char path[VQTC_TEXT_BYTES];
        job.options.path = given;
        OK(job.plan("ki,k,ij->j", &plan));
        OK(vqtc_plan_path(plan, path));
        CHECK(path == std::string(given ? "[(0, 2), (0, 1)]" : "[(0, 1), (0, 1)]"));
        OK(vqtc_plan_destroy(plan));
    }
}

void streams_have_the_resident_bits() {
    Context context;
    for (const char *subscripts : {"ki,k,ij->j", "ki,k,ij->kj"}) {
        Job resident, filled, lent;
        OK(resident.run(context, subscripts));
        filled.marks[0] = {0, 1, 1, 33};
        lent.marks[0] = {0, 1};
        lent.provide = [&](vqtc_slab &slab) {
            slab.data = &lent.left[slab.first * I];
            slab.done = 1;
        };
        for (Job *job : {&filled, &lent}) {
            CHECK(job->run(context, subscripts, rank == ranks - 1) == VQTC_ERROR_ADMISSION);
            OK(job->run(context, subscripts));
            CHECK(job->out == resident.out);
        }
    }
}

void slabs_of_the_output_are_final() {
    Context context;
    Job resident, job;
    OK(resident.run(context, "ki,k,ij->kj"));
    long rows = 0;
    job.marks[0] = {0, 1, 1};
    job.options.streamed_output = 1;
    job.options.max_slab = 50;
    job.consume = [&](vqtc_slab &slab) {
        const double *values = static_cast<const double *>(slab.data);
        CHECK(slab.stream == 0 && slab.count <= 50 && slab.strides[0] == J);
        CHECK(std::equal(values, values + slab.count * J, &resident.out[slab.first * J]));
        rows += slab.count;
        slab.done = 1;
    };
    OK(job.run(context, "ki,k,ij->kj"));
    CHECK(rows == K / ranks + (rank < K % ranks));
}

void a_bad_provider_fails_every_rank_and_leaves_out_alone() {
    const std::pair<void (*)(vqtc_slab &), const char *> faults[] = {
        {[](vqtc_slab &slab) { slab.done = 0; }, "set done"},
        {[](vqtc_slab &slab) { slab.done = !std::strcpy(slab.message, "no tape"); }, "no tape"},
        {[](vqtc_slab &slab) { slab.data = nullptr; }, "NULL"},
        {[](vqtc_slab &slab) { slab.data = static_cast<char *>(slab.data) + 1; }, "aligned"},
        {[](vqtc_slab &slab) { slab.strides[1] = 2; }, "reach outside"},
        {[](vqtc_slab &slab) { slab.strides[1] = INT64_MIN; }, "reach outside"},
    };
    Context context;
    for (const auto &[spoil, text] : faults) {
        Job job;
        circumstances = text;
        job.marks[0] = {0, 1, 0, 40};
        job.provide = [spoil = spoil](vqtc_slab &slab) {
            Job::fill(slab);
            if (slab.first + slab.count == K) spoil(slab);
        };
        CHECK(job.run(context, "ki,k,ij->kj") == VQTC_ERROR_PROVIDER);
        CHECK(vqtc_last_error()->rank == ranks - 1 && contains(vqtc_last_error()->message, text));
        CHECK(job.out == Job().out);
        job.provide = nullptr;
        CHECK(job.run(context, "ki,k,ij->kj") == VQTC_ERROR_ARGUMENT);
    }
}

}  // namespace

int main() {
    return run_tests({TEST(the_path_follows_from_shapes_or_is_given),
                      TEST(streams_have_the_resident_bits), TEST(slabs_of_the_output_are_final),
                      TEST(a_bad_provider_fails_every_rank_and_leaves_out_alone)});
}
