"""Density-fitted Hartree-Fock and MP2 for benzene, with the three-index tensor on all the ranks.

mpiexec -n 2 python -m mpi4py examples/df_mp2.py
mpiexec -n 8 python -m mpi4py examples/df_mp2.py --atom mine.xyz --memory-limit 2GiB
"""

import argparse

from mpi4py import MPI
from pyscf import gto, scf

import vqtc.pyscf

BENZENE = """
C 0 1.3970 0;  C 1.2098 0.6985 0;  C 1.2098 -0.6985 0
C 0 -1.3970 0; C -1.2098 -0.6985 0; C -1.2098 0.6985 0
H 0 2.4810 0;  H 2.1486 1.2405 0;  H 2.1486 -1.2405 0
H 0 -2.4810 0; H -2.1486 -1.2405 0; H -2.1486 1.2405 0
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--atom", default=BENZENE, help="a closed-shell geometry or .xyz file")
    parser.add_argument("--basis", default="cc-pvdz")
    parser.add_argument("--memory-limit", help="per rank, as in 512MiB")
    options = parser.parse_args()
    comm = MPI.COMM_WORLD

    molecule = gto.M(atom=options.atom, basis=options.basis, verbose=0)
    mf = vqtc.pyscf.density_fit(scf.RHF(molecule), comm, memory_limit=options.memory_limit)
    mf.run(conv_tol=1e-10)
    mp2 = mf.MP2().run()

    if not mf.converged:
        raise SystemExit("Hartree-Fock did not converge")
    if comm.rank == 0:
        print(f"{molecule.nao} basis functions; {mf.with_df.nbytes / 2**20:.1f} MiB on rank 0")
        print(f"RHF {mf.e_tot:.12f} Eh")
        print(f"MP2 {mp2.e_tot:.12f} Eh")


if __name__ == "__main__":
    main()
