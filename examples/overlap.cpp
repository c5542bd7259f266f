// The overlap matrix of Gaussian orbitals, by quadrature on a real-space grid:
//
//     S[a,b] = sum over grid points p of phi_a(p) * phi_b(p) * volume
//
// No rank stores the orbitals. vqtc asks each rank for its own grid points, a panel at a time.
#include <vqtc.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>

constexpr int orbitals = 192, side = 72;  // side^3 grid points
constexpr double spacing = 0.25;

struct Gaussian {
    double exponent, centre[3];
};

// Four s orbitals on each atom of a helix.
Gaussian orbital(int a) {
    const int atom = a / 4;
    return {0.4 * (1 + a % 4), {2 * std::cos(atom), 2 * std::sin(atom), atom / 12.0 - 2}};
}

double analytic_overlap(const Gaussian &f, const Gaussian &g) {
    const double sum = f.exponent + g.exponent, product = f.exponent * g.exponent;
    const double distance =
        std::hypot(f.centre[0] - g.centre[0], f.centre[1] - g.centre[1], f.centre[2] - g.centre[2]);
    return std::pow(2 * std::sqrt(product) / sum, 1.5) *
           std::exp(-product / sum * distance * distance);
}

// A Gaussian is a product of one factor per axis. Each carries its share of norm and volume.
struct Grid {
    double factor[3][side][orbitals];

    Grid() {
        for (int a = 0; a < orbitals; ++a) {
            const Gaussian g = orbital(a);
            const double scale = std::sqrt(spacing * std::sqrt(2 * g.exponent / M_PI));
            for (int axis = 0; axis < 3; ++axis)
                for (int i = 0; i < side; ++i) {
                    const double x = (i - side / 2) * spacing - g.centre[axis];
                    factor[axis][i][a] = scale * std::exp(-g.exponent * x * x);
                }
        }
    }
};

// The provider: row p holds every orbital's value at grid point p.
void provide(void *user, vqtc_rows *rows) {
    const auto &factor = static_cast<const Grid *>(user)->factor;
    for (int64_t i = 0; i < rows->count; ++i) {
        const int64_t p = rows->first + i * rows->step;
        const double *x = factor[0][p / side / side], *y = factor[1][p / side % side],
                     *z = factor[2][p % side];
        double *row = static_cast<double *>(rows->left) + i * rows->left_row_stride;
        for (int a = 0; a < orbitals; ++a) row[a] = x[a] * y[a] * z[a];
    }
    rows->right = rows->left;  // both operands are the same orbitals
    rows->right_row_stride = rows->left_row_stride;
    rows->provided = rows->count;
}

void check(vqtc_status status) {
    if (status == VQTC_OK) return;
    std::fprintf(stderr, "overlap: %s\n", vqtc_last_error()->message);
    std::exit(EXIT_FAILURE);
}

// Prints the largest error and a hash (FNV-1a) of the bits, which no rank count changes.
bool verify(const vqtc_matrix &matrix) {
    const auto *overlap = static_cast<const double *>(matrix.data);
    double error = 0;
    for (int a = 0; a < orbitals; ++a)
        for (int b = 0; b < orbitals; ++b) {
            const double exact = analytic_overlap(orbital(a), orbital(b));
            error = std::fmax(error, std::abs(overlap[a * orbitals + b] - exact));
        }
    unsigned long long hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < orbitals * orbitals * sizeof(double); ++i)
        hash = (hash ^ static_cast<const unsigned char *>(matrix.data)[i]) * 0x100000001b3;
    std::printf("error:  %.1e against the analytic integrals\nhash:   %016llx\n", error, hash);
    return error < 1e-12;
}

bool compute_overlap(vqtc_context *context) {
    vqtc_context_info info = {sizeof info};
    check(vqtc_context_describe(context, &info));

    vqtc_operation operation = {sizeof operation};
    operation.rows = side * side * side;
    operation.left = operation.right = orbitals;
    operation.ranks = info.ranks;
    operation.dtype = VQTC_FLOAT64;
    operation.summation = VQTC_PAIRWISE;
    operation.owners = VQTC_OWNERS_BLOCK;

    // The memory is known to the byte before any row is computed.
    static Grid grid;
    int64_t least, cap;
    check(vqtc_session_required_bytes(&operation, info.rank, sizeof grid, &least));
    check(vqtc_session_preferred_bytes(&operation, info.rank, sizeof grid, info.threads, &cap));
    vqtc_session *session;
    check(vqtc_session_create(&operation, info.rank, cap, sizeof grid, nullptr, &session));

    const vqtc_provider provider = {sizeof provider, provide, &grid};
    vqtc_result *result;
    const auto start = std::chrono::steady_clock::now();
    check(vqtc_contract(context, session, &provider, &result));
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

    vqtc_report report = {sizeof report};
    check(vqtc_session_report(session, &report));
    check(vqtc_session_destroy(session));
    if (!result) return true;  // only the output owner, rank 0, has one

    std::printf("%d orbitals on %ld points; ranks: %ld, threads: %ld, kernel: %s\n", orbitals,
                operation.rows, info.ranks, report.threads, info.kernel);
    std::printf("route:  %s\n", report.route);
    std::printf("census: %ld bytes on this rank, where %ld would do\n%s", report.census_bytes,
                least, report.census);
    std::printf("speed:  %.1f GFLOP/s (%.3f s, with computing the orbitals)\n",
                2e-9 * operation.rows * orbitals * orbitals / time.count(), time.count());
    vqtc_matrix matrix;
    check(vqtc_result_matrix(result, &matrix));
    const bool right = verify(matrix);
    check(vqtc_result_destroy(result));
    return right;
}

int main() {
    vqtc_context *context;
#ifdef WITH_MPI
    int thread_level;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &thread_level);
    check(vqtc_context_create(MPI_Comm_c2f(MPI_COMM_WORLD), nullptr, &context));
#else
    check(vqtc_context_create_serial(nullptr, &context));
#endif
    const bool right = compute_overlap(context);
    check(vqtc_context_close(context, nullptr));
#ifdef WITH_MPI
    MPI_Finalize();
#endif
    return right ? EXIT_SUCCESS : EXIT_FAILURE;
}
