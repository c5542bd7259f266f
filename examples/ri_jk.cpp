// Coulomb and exchange matrices by density fitting (RI-J/K), for a helix of hydrogen atoms:
//
//     B[P,m,n] = sum over Q of inverse(L)[P,Q] (Q|mn),  where L L^T = (P|Q)
//     J[m,n]   = 2 sum over P of B[P,m,n] (sum over l,i of X[P,l,i] C[l,i]),  X = B C
//     K[m,n]   = 2 sum over P,i of X[P,m,i] X[P,n,i]
//
// Each rank computes and holds only its own slab of the three-index tensors.
// Usage: ri_jk [FILE], which gets J and then K as raw doubles.
#include <mpi.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <vector>
#include <vqtc.hpp>

constexpr int atoms = 16, occupied = atoms / 2;

// weight * exp(-exponent * |r - centre|^2)
struct Gaussian {
    double weight, exponent;
    std::array<double, 3> centre;
};

// Normalised s functions with these exponents on each atom. Lengths are in bohr.
std::vector<Gaussian> shells(std::vector<double> exponents) {
    std::vector<Gaussian> functions;
    for (int atom = 0; atom < atoms; ++atom)
        for (double a : exponents)
            functions.push_back({std::pow(2 * a / M_PI, 0.75),
                                 a,
                                 {2 * std::cos(atom), 2 * std::sin(atom), 0.5 * atom}});
    return functions;
}

double distance(const Gaussian &f, const Gaussian &g) {
    return std::hypot(f.centre[0] - g.centre[0], f.centre[1] - g.centre[1],
                      f.centre[2] - g.centre[2]);
}

Gaussian product(const Gaussian &f, const Gaussian &g) {
    const double sum = f.exponent + g.exponent, r = distance(f, g);
    Gaussian fg{f.weight * g.weight * std::exp(-f.exponent * g.exponent / sum * r * r), sum, {}};
    for (int x = 0; x < 3; ++x)
        fg.centre[x] = (f.exponent * f.centre[x] + g.exponent * g.centre[x]) / sum;
    return fg;
}

// The repulsion of two Gaussian charge clouds.
double coulomb(const Gaussian &f, const Gaussian &g) {
    const double p = f.exponent * g.exponent, r = distance(f, g);
    const double charges = f.weight * g.weight * std::pow(M_PI * M_PI / p, 1.5);
    const double sharpness = std::sqrt(p / (f.exponent + g.exponent));
    return charges * (r > 1e-9 ? std::erf(sharpness * r) / r : sharpness * M_2_SQRTPI);
}

// inverse(L), by Gram-Schmidt in the Coulomb metric. A real code would call LAPACK.
std::vector<double> inverse_cholesky(const std::vector<Gaussian> &fit) {
    const size_t n = fit.size();
    std::vector<double> inverse(n * n), overlaps(n);
    for (size_t p = 0; p < n; ++p) {
        for (size_t q = 0; q <= p; ++q) overlaps[q] = coulomb(fit[p], fit[q]);
        double *row = &inverse[p * n], norm = overlaps[p];
        row[p] = 1;
        for (size_t q = 0; q < p; ++q) {
            double along = 0;
            for (size_t r = 0; r <= q; ++r) along += inverse[q * n + r] * overlaps[r];
            for (size_t r = 0; r <= q; ++r) row[r] -= along * inverse[q * n + r];
            norm -= along * along;
        }
        for (size_t r = 0; r <= p; ++r) row[r] /= std::sqrt(norm);
    }
    return inverse;
}

void build(const char *file) {
    vqtc::Context context(MPI_COMM_WORLD, {"256MiB"});
    const auto basis = shells({4.5, 0.7, 0.15}), fit = shells({9, 3, 1, 0.3});
    const size_t n = basis.size(), naux = fit.size();
    const size_t first = naux * context.rank() / context.ranks();
    const size_t mine = naux * (context.rank() + 1) / context.ranks() - first;

    std::vector<double> integrals, b(mine * n * n), x(mine * n * occupied), c, j(n * n), k(n * n);
    for (size_t q = first; q < first + mine; ++q)
        for (const Gaussian &f : basis)
            for (const Gaussian &g : basis) integrals.push_back(coulomb(fit[q], product(f, g)));
    for (size_t m = 1; m <= n; ++m)  // standing waves, in place of an SCF's orbitals
        for (int i = 1; i <= occupied; ++i)
            c.push_back(std::sin(M_PI * m * i / (n + 1)) / std::sqrt(n));
    const auto inverse = inverse_cholesky(fit);

    const auto slabs = vqtc::split(0);
    const auto Q = context.tensor(vqtc::Array(integrals, {mine, n, n}), slabs);
    const auto B = context.tensor(vqtc::Array(b, {mine, n, n}), slabs);
    const auto X = context.tensor(vqtc::Array(x, {mine, n, occupied}), slabs);
    const vqtc::Array C(c, {n, occupied}), J(j, {n, n}), K(k, {n, n});
    context.einsum("PQ,Qmn->Pmn", {vqtc::Array(inverse, {naux, naux}), Q}, B);

    // An SCF would repeat these three with each new C.
    context.einsum("Pmn,ni->Pmi", {B, C}, X);
    context.einsum("Pmn,Pli,li->mn", {B, X, C}, J, {2});
    context.einsum("Pmi,Pni->mn", {X, X}, K, {2});

    double coulomb_energy, exchange_energy;
    context.einsum("mi,mn,ni->", {C, J, C}, vqtc::Array(&coulomb_energy, {}));
    context.einsum("mi,mn,ni->", {C, K, C}, vqtc::Array(&exchange_energy, {}), {-0.5});
    if (context.rank() != 0) return;
    std::printf("Coulomb  %.17g Eh\nexchange %.17g Eh\n", coulomb_energy, exchange_energy);
    if (!file) return;
    std::ofstream out;
    out.exceptions(std::ios::failbit | std::ios::badbit);
    out.open(file, std::ios::binary);
    for (const auto *matrix : {&j, &k})
        out.write(reinterpret_cast<const char *>(matrix->data()), n * n * sizeof(double));
    out.close();
}

int main(int argc, char **argv) {
    int thread_level, status = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &thread_level);
    try {
        build(argv[1]);
    } catch (const std::exception &error) {
        std::fprintf(stderr, "ri_jk: %s\n", error.what());
        status = 1;
    }
    MPI_Finalize();
    return status;
}
