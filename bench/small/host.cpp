// A C host that repeats tiny calls. bench/small/overhead.py calls it.
#include <vqtc.h>

#include <algorithm>
#include <array>
#include <cstring>

struct Small {
    vqtc_plan *plan = nullptr;
    int64_t shapes[3][VQTC_MAX_AXES];
    vqtc_array arrays[3];  // left, right, output

    vqtc_status run(vqtc_context *context) {
        return vqtc_plan_run(context, plan, arrays, &arrays[2], nullptr, nullptr);
    }
};

extern "C" {

// extents is indexed by label. The operands' first axes are split evenly; the output is replicated.
vqtc_status prepare_small(const char *subscripts, const int64_t *extents, int ranks, void *left,
                          void *right, void *out, Small **prepared) {
    Small *job = *prepared = new Small;
    void *const data[] = {left, right, out};
    vqtc_layout layouts[3] = {};
    const char *term = subscripts;
    for (int i = 0; i < 3; ++i) {
        vqtc_layout &layout = layouts[i];
        for (layout.dtype = VQTC_FLOAT64; *term && !std::strchr(",-", *term); ++term, ++layout.axes)
            job->shapes[i][layout.axes] = layout.shape[layout.axes] = extents[+*term];
        term += std::strspn(term, ",->");
        if (i < 2 && ranks > 1) {
            layout.placement.kind = VQTC_SPLIT;
            job->shapes[i][0] /= ranks;
        }
        job->arrays[i] = {data[i], layout.dtype, layout.axes, job->shapes[i]};
    }
    return vqtc_plan_create(subscripts, layouts, 2, nullptr, ranks, nullptr, &job->plan);
}

vqtc_status repeat_small(vqtc_context *context, Small *job, int calls) {
    for (int i = 0; i < calls; ++i)
        if (vqtc_status status = job->run(context)) return status;
    return VQTC_OK;
}

vqtc_status time_arithmetic(vqtc_context *context, Small *job, double *median) {
    std::array<double, 1001> times;
    for (double &seconds : times) {
        vqtc_record record = {sizeof record};
        if (vqtc_status status = job->run(context)) return status;
        if (vqtc_status status = vqtc_context_record(context, &record)) return status;
        seconds = record.arithmetic_seconds;
    }
    std::sort(times.begin(), times.end());
    *median = times[times.size() / 2];
    return VQTC_OK;
}

// This file is built without mpi.h. Any MPI's handles fit these arguments.
using Allreduce = int(const void *, void *, int, uintptr_t, uintptr_t, uintptr_t);

void repeat_allreduce(Allreduce *allreduce, const void *values, void *total, int count,
                      uintptr_t type, uintptr_t sum, uintptr_t comm, int calls) {
    for (int i = 0; i < calls; ++i) allreduce(values, total, count, type, sum, comm);
}

}  // extern "C"
