"""Coupled-cluster doubles for water, in spin orbitals, as einsums on distributed tensors.

Every four-index tensor is split along its last label, so a rank holds only its slab of the
largest, <ab||cd>, and sums and quotients need only the local parts.

    mpiexec -n 2 python -m mpi4py examples/ccd.py
"""

import functools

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
    new = functools.partial(context.einsum, split=-1)
    add = functools.partial(context.einsum, beta=1)

    virtual = context.einsum("mnaf,mnef->ae", t, oovv, alpha=-0.5)
    occupied = context.einsum("inef,mnef->mi", t, oovv, alpha=0.5)
    holes = add("ijef,mnef->mnij", t, oovv, alpha=0.5, out=new("mnij->mnij", oooo))
    ring = add("jnfb,mnef->mbej", t, oovv, alpha=-0.5, out=new("mbej->mbej", ovvo))

    r = new("ijab->ijab", oovv)
    add("ijef,abef->ijab", t, vvvv, alpha=0.5, out=r)
    add("mnab,mnij->ijab", t, holes, alpha=0.5, out=r)
    add("imae,mbej->ijab", t, ring, alpha=4, out=r)
    add("ijae,be->ijab", t, virtual, alpha=2, out=r)
    add("imab,mj->ijab", t, occupied, alpha=-2, out=r)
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
