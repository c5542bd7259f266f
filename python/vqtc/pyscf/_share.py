"""One rank's share of the fitted three-index tensor, and the two ways to come by it."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from pyscf import df

from ..errors import ArgumentError, UnsupportedError
from ._panels import Panels
from ._slices import batches, even_slices, items_of, length, overlap, shell_batches

if TYPE_CHECKING:
    from collections.abc import Iterator

    from ._integrals import Integrals
    from ._team import Array, Team

_TASK = "the three-index tensor"
_BUILD_STEPS = 16
_ROWS_AT_A_TIME = 32
_BAND_ROWS = 128


def _bands(fit: Array) -> list[tuple[slice, int]]:
    """Runs of rows, each with the column from which it is zero: a Cholesky fit is triangular.

    Trailing zeros change no bit of a sum. On several ranks, skipping them would leave the last rank
    nearly all its work, and send the integrals once for each band.
    """
    return [
        (rows, int(np.flatnonzero(fit[rows].any(axis=0))[-1]) + 1)
        for rows in batches(len(fit), _BAND_ROWS)
    ]


class Share:
    """B[m, n, P] for this rank's run of P, `own`. It is `stack`, laid out as `panels` says."""

    def __init__(self, team: Team, panels: Panels, fitted: int) -> None:
        self.team, self.panels, self.fitted = team, panels, fitted
        self._runs = even_slices(fitted, team.ranks)
        self.own, self.most_fitted = self._runs[team.rank], length(self._runs[0])
        self.pairs = math.comb(panels.functions + 1, 2)
        self.stack = team.zeros((panels.size, fitted), split=1)
        team.hold(self, panels.size * self.most_fitted)

    @classmethod
    def computed(cls, team: Team, integrals: Integrals) -> Share:
        """The ranks go through the pairs together, each with its own Q, and fit as they go."""
        panels, offsets = Panels(integrals.functions), integrals.pair_offsets
        pairs_at_a_time = team.batch(
            _TASK,
            fixed=(panels.size + integrals.auxiliary_functions) * integrals.most_fitted,
            each=integrals.most_functions + integrals.most_fitted,
            least=int(np.diff(offsets).max()),
            most=int(offsets[-1]) // _BUILD_STEPS,
        )
        own_rows = integrals.fit_matrix(df.incore.LINEAR_DEP_THR)
        fit = team.tensor(own_rows, split=0)
        share = cls(team, panels, fit.shape[0])
        bands = _bands(own_rows) if team.ranks == 1 else []
        for shells in shell_batches(offsets, integrals.orbital_shells, pairs_at_a_time):
            pairs = items_of(offsets, shells)
            raw = integrals.compute(shells, integrals.own_shells)
            fitted = np.empty((length(pairs), len(own_rows)))
            for rows, reach in bands:
                team.local("xQ,PQ->xP", raw[:, :reach], own_rows[rows, :reach], out=fitted[:, rows])
            if not bands:
                team.einsum("xQ,PQ->xP", team.tensor(raw, split=1), fit, out=fitted, split="P")
            panels.fill(share.stack, fitted, pairs)
            del raw, fitted  # The limit has room for one step's arrays.
        return share

    @classmethod
    def loaded(cls, team: Team, source: Any) -> Share:
        """Deals out the tensor that a plain PySCF DF object on rank 0 has in memory or on disk."""
        shape = None
        if team.rank == 0:
            shape = source.get_naoaux(), next(source.loop(1)).shape[-1]
        fitted, pairs = team.from_root(_TASK, shape)  # type: ignore[misc]
        functions = math.isqrt(2 * pairs)
        if math.comb(functions + 1, 2) != pairs:
            raise ArgumentError(f"_cderi has rows of {pairs} values, which is no packed triangle")
        panels = Panels(functions)
        fixed = panels.size * math.ceil(fitted / team.ranks)
        step = team.batch(_TASK, fixed=fixed, each=3 * pairs, least=1, most=_ROWS_AT_A_TIME)
        share = cls(team, panels, fitted)
        blocks = source.loop(step)
        for start in range(0, fitted, step):
            block = team.tensor(next(blocks) if team.rank == 0 else None, root=0)
            rows = slice(start, start + block.shape[0])
            sizes = [length(overlap(run, rows)) for run in share._runs]
            own = np.empty((pairs, sizes[team.rank]))
            team.einsum("Px->xP", block, out=own, split="P", sizes=sizes)
            panels.fill(share.stack[:, overlap(rows, share.own)], own)
        return share

    def rows(self, size: int) -> Iterator[Array]:
        """Collective. The whole tensor as PySCF packs it, `size` values of P at a time.

        PySCF takes `size` from a process's free memory, so the ranks exchange pieces of their own.
        """
        pieces = (
            row for rows in batches(self.fitted, _ROWS_AT_A_TIME) for row in self._piece(rows)
        )
        for start in range(0, self.fitted, size):
            block = np.empty((min(size, self.fitted - start), self.pairs))
            for row in block:
                row[:] = next(pieces)
            yield block

    def _piece(self, rows: slice) -> Array:
        with self.team.together():
            self.team.agreed("with_df.loop", position=rows.start)
            own = self.panels.packed(self.stack[:, overlap(rows, self.own)])
            return self.team.gathered(own.T, split=0)

    def _refuse(self, *arguments: object, **keywords: object) -> NoReturn:
        raise UnsupportedError(
            "this method reads with_df._cderi as one array, but the ranks hold it in shares; "
            "give the method a with_df of its own, such as pyscf.df.DF(mol).build()"
        )

    # A Share stands in PySCF's with_df._cderi, which GW and AGF2 read in these ways.
    __array__ = __getitem__ = _refuse
    flags = shape = property(_refuse)
