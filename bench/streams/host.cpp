// A C host for einsums of any number of operands, some of which it may provide from memory.
// bench/streams/__main__.py calls it.
#include <vqtc.h>

#include <cstring>
#include <vector>

struct Chain {
    std::vector<vqtc_array> arrays;  // the operands, then the output
    vqtc_plan *plan = nullptr;
    int64_t first;  // of this rank's indices along the split label
    bool sinks;
};

namespace {

char *rows_of(const vqtc_array &array, const vqtc_slab *slab, int64_t first, int64_t *bytes) {
    int64_t row = slab->dtype == VQTC_FLOAT64 ? 8 : 16;
    for (int axis = 1; axis < slab->axes; ++axis) row *= slab->shape[axis];
    *bytes = row * slab->count;
    return static_cast<char *>(array.data) + (slab->first - first) * row;
}

void lend(void *user, vqtc_slab *slab) {
    const Chain *job = static_cast<Chain *>(user);
    int64_t bytes;
    slab->data = rows_of(job->arrays.front(), slab, job->first, &bytes);
    slab->done = 1;
}

void store(void *user, vqtc_slab *slab) {
    const Chain *job = static_cast<Chain *>(user);
    int64_t bytes;
    char *rows = rows_of(job->arrays.back(), slab, job->first, &bytes);
    std::memcpy(rows, slab->data, bytes);
    slab->done = 1;
}

}  // namespace

extern "C" {

// layouts and arrays have an entry for each operand and then the output. Operands that are the
// first array are streamed if `streams` is set.
vqtc_status prepare_chain(const char *subscripts, int count, const vqtc_layout *layouts,
                          const vqtc_array *arrays, int ranks, int64_t first, int streams,
                          int sinks, Chain **prepared) {
    Chain *job = *prepared = new Chain{{arrays, arrays + count + 1}, nullptr, first, sinks != 0};
    std::vector<vqtc_operand_options> operands(count);
    for (int i = 0; i < count; ++i)
        operands[i].stream = streams && arrays[i].data == arrays[0].data;
    vqtc_einsum_options options = {sizeof options};
    options.operands = operands.data();
    options.streamed_output = sinks;
    return vqtc_plan_create(subscripts, layouts, count, &layouts[count].placement, ranks, &options,
                            &job->plan);
}

vqtc_status run_chain(vqtc_context *context, Chain *job, int64_t memory_limit) {
    vqtc_run_options run = {sizeof run};
    run.memory_limit = memory_limit;
    run.new_output = 1;
    run.user = job;
    run.provide = lend;
    run.consume = store;
    return vqtc_plan_run(context, job->plan, job->arrays.data(),
                         job->sinks ? nullptr : &job->arrays.back(), &run, nullptr);
}

void destroy_chain(Chain *job) {
    vqtc_plan_destroy(job->plan);
    delete job;
}

}  // extern "C"
