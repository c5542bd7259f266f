"""Orthonormalises complex bands whose plane-wave coefficients are divided among the ranks.

With S = Cᴴ C = Uᴴ U, the columns of C U⁻¹ are orthonormal. Only matrices of bands by bands move.

    mpiexec -n 2 python -m mpi4py examples/plane_waves.py
"""

import numpy as np
from mpi4py import MPI

import vqtc

CUTOFF, BANDS = 10, 48


def starting_bands(comm):
    """This rank's rows of C[G, band]: random, and small where the kinetic energy is high."""
    axis = np.arange(-CUTOFF, CUTOFF + 1) ** 2
    squares = (axis[:, None, None] + axis[:, None] + axis).ravel()
    own = np.array_split(squares[squares <= CUTOFF**2], comm.size)[comm.rank]
    noise = np.random.default_rng(comm.rank).standard_normal((len(own), 2 * BANDS))
    return noise.view(complex) / (1 + own[:, None])


def orthonormalized(context, bands):
    # With one array on both sides, vqtc computes one triangle, and S is exactly Hermitian.
    overlap = context.einsum("Gm,Gn->mn", vqtc.conj(bands), bands, root=0)
    inverse = None
    if overlap is not None:
        inverse = np.linalg.inv(np.linalg.cholesky(overlap).conj().T)
    return context.einsum("Gm,mn->Gn", bands, context.tensor(inverse, root=0), split="G")


def main():
    comm = MPI.COMM_WORLD
    with vqtc.Context(comm) as context:
        bands = orthonormalized(context, context.tensor(starting_bands(comm), split=0))
    # NumPy checks the result.
    error = abs(comm.allreduce(bands.local.conj().T @ bands.local) - np.eye(BANDS)).max()
    if comm.rank == 0:
        print(f"{bands.shape[0]} plane waves, {BANDS} bands; largest error {error:.1e}")


if __name__ == "__main__":
    main()
