"""The density-fitted MP2 energy of a molecule, with (ia|jb) contracted by vqtc.

    (ia|jb) = sum over P of B[P, ia] * B[P, jb]

Each rank owns a run of the auxiliary index P, and transforms only those rows of PySCF's
density-fitting tensor to the orbital basis, a batch at a time, when vqtc asks for them.

    python examples/df_mp2.py --serial
    mpiexec -n 2 python -m mpi4py examples/df_mp2.py --atom benzene.xyz --basis cc-pvdz
"""

import argparse

import numpy as np
from pyscf import gto, lib, scf
from pyscf.mp.dfmp2 import DFMP2

import vqtc

WATER = "O 0 0 0.1173; H 0 0.7572 -0.4692; H 0 -0.7572 -0.4692"
BATCH_ROWS = 32


def hartree_fock(molecule):
    """Gives the converged calculation and its tensor, as [P, packed pair of atomic orbitals]."""
    solver = scf.RHF(molecule).density_fit().run(conv_tol=1e-11)
    if not solver.converged:
        raise RuntimeError("Hartree-Fock did not converge")
    return solver, np.concatenate([block.copy() for block in solver.with_df.loop()])


def share(comm, solver, tensor):
    """Gives every rank its slab and rank 0's orbitals: separate runs would differ in sign."""
    if comm is None:
        return solver.mo_coeff, [len(tensor)], tensor
    slabs = np.array_split(tensor, comm.size) if comm.rank == 0 else None
    orbitals, counts = comm.bcast(slabs and (solver.mo_coeff, [len(slab) for slab in slabs]))
    return orbitals, counts, comm.scatter(slabs)


def ovov(context, occupied, virtual, counts, slab):
    """Gives (ia|jb) as a matrix on rank 0, and None elsewhere."""
    rank = context.info().rank
    first = sum(counts[:rank])
    functions, pairs = len(occupied), occupied.shape[1] * virtual.shape[1]

    def provide_rows(rows):
        square = lib.unpack_tril(slab[rows.start - first : rows.stop - first])
        batch = (occupied.T @ square @ virtual).reshape(len(rows), pairs)
        return batch, batch

    operation = vqtc.Operation(
        sum(counts), pairs, pairs, len(counts), dtype=float, owners=counts, summation="pairwise"
    )
    temporaries = 8 * BATCH_ROWS * (functions**2 + occupied.size + pairs)
    result = vqtc.contract(
        lambda: vqtc.Session(operation, rank, provider_bytes=slab.nbytes + temporaries),
        provide_rows=provide_rows,
        max_rows=BATCH_ROWS,
        comm=context,
    )
    return None if result is None else result.array


def correlation_energy(integrals, energies, occupied):
    gaps = energies[:occupied, None] - energies[None, occupied:]
    energy = 0.0
    for gaps_i, ajb in zip(gaps, integrals.reshape(gaps.shape * 2), strict=True):
        amplitudes = ajb / (gaps_i[:, None, None] + gaps)
        energy += np.vdot(amplitudes, 2 * ajb - ajb.transpose(2, 1, 0))
    return energy


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--atom", default=WATER, help="a closed-shell geometry or .xyz file")
    parser.add_argument("--basis", default="cc-pvdz")
    parser.add_argument("--memory-limit", help="per rank, as in 512MiB")
    parser.add_argument("--serial", action="store_true", help="do not use MPI")
    options = parser.parse_args()
    comm = None
    if not options.serial:
        from mpi4py import MPI

        comm = MPI.COMM_WORLD

    molecule = gto.M(atom=options.atom, basis=options.basis, verbose=0)
    occupied = molecule.nelectron // 2
    solver, tensor = hartree_fock(molecule) if comm is None or comm.rank == 0 else (None, None)
    orbitals, counts, slab = share(comm, solver, tensor)
    with vqtc.Context(comm, memory_limit=options.memory_limit) as context:
        integrals = ovov(context, orbitals[:, :occupied], orbitals[:, occupied:], counts, slab)
    if integrals is None:
        return

    energy = correlation_energy(integrals, solver.mo_energy, occupied)
    reference = DFMP2(solver).kernel(with_t2=False)[0]
    print(f"{molecule.nao} basis functions; auxiliary functions per rank: {counts}")
    print(f"vqtc   {energy:.13f} Eh")
    print(f"PySCF  {reference:.13f} Eh")
    if abs(energy - reference) > 1e-10:
        raise SystemExit("The energies differ by more than 1e-10 Eh")


if __name__ == "__main__":
    main()
