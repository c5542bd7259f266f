"""Coupled-cluster doubles for water, in spin orbitals, as einsums on distributed tensors.

Every four-index tensor is split along its last label, so a rank holds only its slab of the
largest, <ab||cd>, and sums and quotients need only the local parts.

    mpiexec -n 2 python -m mpi4py examples/ccd.py
"""

import numpy as np
from mpi4py import MPI
from pyscf import cc, gto, scf

import vqtc

WATER = "O 0 0 0.1173; H 0 0.7572 -0.4692; H 0 -0.7572 -0.4692"
BLOCKS = "oooo", "oovv", "ovvo", "vvvv"


def from_pyscf():
    """The antisymmetrised integrals <pq||rs>, and the denominators e_i + e_j - e_a - e_b."""
    mf = scf.RHF(gto.M(atom=WATER, basis="6-31g", verbose=0)).run(conv_tol=1e-12)
    eris = cc.GCCSD(mf.to_ghf()).ao2mo()
    gaps = eris.mo_energy[: eris.nocc, None] - eris.mo_energy[eris.nocc :]
    arrays = {name: np.asarray(getattr(eris, name)) for name in BLOCKS}
    return arrays | {"denominators": gaps[:, None, :, None] + gaps[:, None, :]}


def update(context, t, oooo, oovv, ovvo, vvvv, denominators):
    """The next amplitudes t[i, j, a, b]."""
    r = context.einsum("ijab->ijab", oovv, split=-1)
    for factor, *term in (
        (0.5, "ijef,abef->ijab", t, vvvv),
        (0.5, "mnab,mnij->ijab", t, oooo),
        (4, "imae,mbej->ijab", t, ovvo),
        (0.25, "ijef,mnef,mnab->ijab", t, oovv, t),
        (-2, "imae,mnef,jnfb->ijab", t, oovv, t),
        (-1, "ijae,mnef,mnbf->ijab", t, oovv, t),
        (-1, "imab,mnef,jnef->ijab", t, oovv, t),
    ):
        context.einsum(*term, alpha=factor, beta=1, out=r)
    for swap in ("jiab->ijab", "ijba->ijab"):  # Keeps the antisymmetric part, for all the terms.
        context.einsum(swap, r, alpha=-0.5, beta=0.5, out=r)
    r.local[...] /= denominators.local
    return r


def main():
    comm = MPI.COMM_WORLD
    # Rank 0 alone runs PySCF: separate runs could give orbitals of different signs.
    arrays = from_pyscf() if comm.rank == 0 else {}
    with vqtc.Context(comm) as context:
        tensors = {
            name: context.einsum("pqrs->pqrs", context.tensor(arrays.get(name), root=0), split=-1)
            for name in (*BLOCKS, "denominators")
        }
        t, energy = context.einsum("ijab->ijab", tensors["oovv"], split=-1), 0
        t.local[...] /= tensors["denominators"].local
        for _ in range(100):
            t = update(context, t, **tensors)
            # Every rank gets the same bits, so all stop together.
            last, energy = energy, context.einsum("ijab,ijab->", t, tensors["oovv"], alpha=0.25)
            if abs(energy - last) < 1e-11:
                break
        else:
            raise SystemExit("CCD did not converge")
    if comm.rank == 0:
        print(f"CCD correlation energy {energy:.12f} Eh")


if __name__ == "__main__":
    main()
