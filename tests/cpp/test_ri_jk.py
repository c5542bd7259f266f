"""The C++ RI-J/K example, against PySCF's own integrals and density fitting."""

import numpy as np
import pytest
from pyscf import df, gto


def s_shells(*exponents):
    return {"H": [[0, [exponent, 1.0]] for exponent in exponents]}


def test_matches_pyscf_with_the_same_bits_on_any_ranks(mpiexec, program, tmp_path):
    atoms = [("H", (2 * np.cos(i), 2 * np.sin(i), 0.5 * i)) for i in range(16)]
    molecule = gto.M(atom=atoms, unit="bohr", basis=s_shells(4.5, 0.7, 0.15))
    n = molecule.nao
    orbitals = np.sin(np.pi * np.outer(range(1, n + 1), range(1, 9)) / (n + 1)) / np.sqrt(n)
    density = 2 * orbitals @ orbitals.T
    j, k = df.DF(molecule, s_shells(9, 3, 1, 0.3)).get_jk(density)

    one, three = (mpiexec(p, program("examples/ri_jk"), tmp_path / str(p)).stdout for p in (1, 3))
    assert np.abs(np.fromfile(tmp_path / "3").reshape(2, n, n) - [j, k]).max() < 1e-10
    energies = [float(line.split()[1]) for line in three.splitlines()]
    assert energies == pytest.approx([np.vdot(density, j) / 2, -np.vdot(density, k) / 4], abs=1e-9)
    assert (one, (tmp_path / "1").read_bytes()) == (three, (tmp_path / "3").read_bytes())
