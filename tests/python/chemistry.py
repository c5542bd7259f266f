"""Small molecules, and PySCF's own results for them."""

import functools

import numpy as np
from pyscf import gto, lib, scf

lib.num_threads(1)  # The tests' ranks outnumber the cores.

WATER = "O 0 0 0.1173; H 0 0.7572 -0.4692; H 0 -0.7572 -0.4692"


def molecule(atom=WATER, basis="6-31g", **options):
    return gto.M(atom=atom, basis=basis, verbose=0, **options)


def cation():
    return molecule(charge=1, spin=1)


def tight(mf):
    """Converges well, on a coarse grid, and writes no file."""
    if hasattr(mf, "grids"):
        mf.grids.atom_grid = (20, 50)
    return mf.set(conv_tol=1e-11, chkfile=None)


@functools.cache
def solved(kind="RHF", spin=0):
    """PySCF's calculation. Tests must not change it."""
    mol = cation() if spin else molecule()
    return tight(getattr(scf, kind)(mol).density_fit()).run()


def with_orbitals_of(reference, mf):
    for name in ("mo_coeff", "mo_energy", "mo_occ", "e_tot", "converged"):
        setattr(mf, name, getattr(reference, name))
    return mf


def assert_close(ours, theirs, within=1e-10):
    assert np.shape(ours) == np.shape(theirs)
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=within)
