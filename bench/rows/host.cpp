// A C host whose provider points into resident arrays. bench/rows/hosts.py calls it.
#include <vqtc.h>

#include <cstring>
#include <vector>

// Mirrored by Job in hosts.py.
struct Job {
    int64_t rows, left, right, complex, summation, owners;
    int64_t rank, ranks, first_row, row_step;
    const char *left_rows, *right_rows;
    int64_t work_per_row;

    // Filled in by contract_resident.
    vqtc_result *result;
    const void *product;
    int64_t census_bytes;
    char route[sizeof(vqtc_report::route)];
};

namespace {

// A chain of dependent divisions stands for computing the rows.
void work(int64_t steps) {
    volatile double x = 3;
    for (int64_t step = 0; step < steps; ++step) x = 1 + 1 / x;
}

void provide(void *user, vqtc_rows *rows) {
    const Job &job = *static_cast<const Job *>(user);
    const int64_t element = job.complex ? 16 : 8;
    const int64_t local = (rows->first - job.first_row) / job.row_step;
    work(job.work_per_row * rows->count);
    rows->left = const_cast<char *>(job.left_rows + local * job.left * element);
    rows->right = const_cast<char *>(job.right_rows + local * job.right * element);
    rows->left_row_stride = job.left;
    rows->right_row_stride = job.right;
    rows->left_stride = rows->right_stride = 1;
    rows->provided = rows->count;
}

}  // namespace

extern "C" {

vqtc_status contract_resident(vqtc_context *context, Job *job) {
    vqtc_operation operation = {sizeof operation, job->rows, job->left, job->right, job->ranks};
    operation.adjoint = job->complex;
    operation.dtype = job->complex ? VQTC_COMPLEX128 : VQTC_FLOAT64;
    operation.summation = job->summation;
    operation.owners = job->owners;
    std::vector<int64_t> counts;
    if (job->owners == VQTC_OWNERS_COUNTS) {
        for (int64_t rank = 0; rank < job->ranks; ++rank)
            counts.push_back(job->rows / job->ranks + (rank < job->rows % job->ranks));
        operation.row_counts = counts.data();
    }

    const vqtc_provider provider = {sizeof provider, provide, job};
    vqtc_session *session = nullptr;
    vqtc_report report = {sizeof report};
    vqtc_matrix matrix = {};
    vqtc_status status =
        vqtc_session_create(&operation, job->rank, VQTC_NO_CAP, 0, nullptr, &session);
    if (!status) status = vqtc_contract(context, session, &provider, &job->result);
    if (!status) status = vqtc_session_report(session, &report);
    if (!status && job->result) status = vqtc_result_matrix(job->result, &matrix);
    vqtc_session_destroy(session);

    job->product = matrix.data;
    job->census_bytes = report.census_bytes;
    std::strcpy(job->route, report.route);
    return status;
}

}  // extern "C"
