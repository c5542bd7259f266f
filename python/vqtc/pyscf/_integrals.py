"""The integrals (mn|Q) and the fit over Q, divided among the ranks by auxiliary function."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.linalg
from pyscf import gto
from pyscf.gto import moleintor

from ._slices import even_slices, items_of, length

if TYPE_CHECKING:
    from ._team import Array, Team


def describe_molecule(molecule: Any) -> dict[str, Any]:
    """All that two-electron integrals depend on, as fields for `Team.agreed`.

    `_env` itself will not do: its order follows the process's string hashes.
    """
    shells = molecule._bas
    exponents = shells[:, gto.NPRIM_OF]
    starts = np.append(shells[:, gto.PTR_EXP], shells[:, gto.PTR_COEFF])
    counts = np.append(exponents, exponents * shells[:, gto.NCTR_OF])
    places = np.arange(counts.sum()) + np.repeat(starts - counts.cumsum() + counts, counts)
    return {
        "geometry": molecule._env[_coordinates(molecule)],
        "list_of_shells": shells[:, : gto.PTR_EXP].copy(),
        "basis_set": np.arcsinh(molecule._env[places]),  # So that huge exponents hide no others.
        "omega": float(molecule.omega),
        "cart": bool(molecule.cart),
    }


def _coordinates(molecule: Any) -> Any:
    return molecule._atm[:, gto.PTR_COORD, None] + np.arange(3)


def _as_on_root(team: Team, task: str, molecule: Any) -> Any:
    """The fit would magnify even the last bits in which the ranks' geometries may differ."""
    geometry = team.agreed(task, **describe_molecule(molecule))["geometry"]
    molecule = molecule.copy(deep=False)
    molecule._env = molecule._env.copy()
    molecule._env[_coordinates(molecule)] = geometry
    return molecule


class Integrals:
    """Making one is collective. Each rank has a run of whole auxiliary shells, `own_shells`."""

    def __init__(self, team: Team, molecule: Any, auxiliary: Any) -> None:
        self._team = team
        molecule = _as_on_root(team, "the molecule", molecule)
        self._auxiliary = auxiliary = _as_on_root(team, "the auxiliary basis", auxiliary)
        self._name = molecule._add_suffix("int3c2e")
        self._both = gto.conc_env(
            *(molecule._atm, molecule._bas, molecule._env),
            *(auxiliary._atm, auxiliary._bas, auxiliary._env),
        )
        self._optimizer = moleintor.make_cintopt(*self._both, self._name)

        offsets = molecule.ao_loc.astype(np.int64)
        self.functions = int(offsets[-1])
        self.orbital_shells = slice(0, molecule.nbas)
        self.pair_offsets = offsets * (offsets + 1) // 2
        self.auxiliary_offsets = offsets = auxiliary.ao_loc.astype(np.int64)
        self.auxiliary_functions = int(offsets[-1])
        edges = np.searchsorted(offsets, np.linspace(0, offsets[-1], team.ranks + 1)).tolist()
        shells = [slice(*ends) for ends in pairwise(edges)]
        self.own_shells = shells[team.rank]
        self.most_functions = max(length(items_of(offsets, run)) for run in shells)
        self.most_fitted = math.ceil(self.auxiliary_functions / team.ranks)

    def compute(self, orbital_shells: slice, auxiliary_shells: slice) -> Array:
        """Local. Gives [pair, Q] for the packed pairs (m, n <= m) with m in those shells."""
        count = self.orbital_shells.stop
        auxiliary = count + auxiliary_shells.start, count + auxiliary_shells.stop
        ranges = (orbital_shells.start, orbital_shells.stop, 0, count, *auxiliary)
        return moleintor.getints3c(  # type: ignore[no-any-return]
            self._name, *self._both, ranges, aosym="s2ij", cintopt=self._optimizer
        )

    def fit_matrix(self, threshold: float) -> Array:
        """This rank's rows of F[P, Q], where F.T @ F is the inverse of the metric (Q|R).

        Only rank 0 factorises the metric: ranks could differ on what is linearly dependent.
        """
        team, whole = self._team, None
        if team.rank == 0:
            whole = _inverse_root(self._auxiliary.intor("int2c2e", hermi=1), threshold)
        tensor = team.tensor(whole, root=0)
        rows, columns = tensor.shape
        own = np.empty((length(even_slices(rows, team.ranks)[team.rank]), columns))
        return team.einsum("PQ->PQ", tensor, out=own, split="P")


def _inverse_root(metric: Array, threshold: float) -> Any:
    """As in PySCF, eigenvalues up to the threshold are dropped only if Cholesky's method fails."""
    try:
        lower = scipy.linalg.cholesky(metric, lower=True)
    except scipy.linalg.LinAlgError:
        values, vectors = scipy.linalg.eigh(metric)
        kept = values > threshold
        return (vectors[:, kept] / np.sqrt(values[kept])).T
    return scipy.linalg.lapack.dtrtri(lower, lower=True, overwrite_c=True)[0]
