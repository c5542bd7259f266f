// A C host that plans an einsum once and runs it on resident slabs. bench/einsum/hosts.py calls it.
#include <vqtc.h>

#include <cstring>

struct Resident {
    void *data;
    int64_t complex;
    int64_t strides[32];
};

struct Einsum {
    Resident residents[3];
    vqtc_plan *plan = nullptr;
    int64_t shapes[3][VQTC_MAX_AXES];
    vqtc_array arrays[3];  // left, right, output
    vqtc_report report = {sizeof report};
};

extern "C" {

// extents is indexed by label, and splits has one label for each of the three tensors.
vqtc_status prepare_einsum(const char *subscripts, const int64_t *extents, const char *splits,
                           int conjugate, int rank, int ranks, const Resident *residents,
                           Einsum **prepared) {
    Einsum *job = *prepared = new Einsum;
    vqtc_layout layouts[3] = {};
    const char *term = subscripts;
    for (int i = 0; i < 3; ++i) {
        vqtc_layout &layout = layouts[i];
        const Resident &own = job->residents[i] = residents[i];
        layout.dtype = own.complex ? VQTC_COMPLEX128 : VQTC_FLOAT64;
        layout.placement.kind = i < 2 ? VQTC_VERIFIED : VQTC_ROOT;
        for (; *term && !std::strchr(",-", *term); ++term, ++layout.axes) {
            layout.shape[layout.axes] = extents[static_cast<int>(*term)];
            if (*term == splits[i] && ranks > 1)
                layout.placement = {VQTC_SPLIT, 0, {{layout.axes}}};
        }
        term += std::strspn(term, ",->");
        int64_t holds;
        if (vqtc_status status = vqtc_layout_local(&layout, rank, ranks, job->shapes[i], &holds))
            return status;
        job->arrays[i] = {own.data, layout.dtype, layout.axes, job->shapes[i], own.strides};
    }
    const vqtc_einsum_options options = {sizeof options, {conjugate, 0}};
    return vqtc_plan_create(subscripts, layouts, 2, &layouts[2].placement, ranks, &options,
                            &job->plan);
}

vqtc_status run_einsum(vqtc_context *context, Einsum *job) {
    return vqtc_plan_run(context, job->plan, job->arrays, &job->arrays[2], nullptr, &job->report);
}

const char *route_of(const Einsum *job) { return job->report.route; }

void destroy_einsum(Einsum *job) {
    vqtc_plan_destroy(job->plan);
    delete job;
}

}  // extern "C"
