"""A stack of symmetric matrices B[m, n, P], held so that einsums can read it where it lies.

An einsum cannot read a packed triangle, and unpacking costs as much as the products do. So the
rows m are cut into panels, each a rectangle that ends with its whole block on the diagonal. The
pairs (m, n) of all the panels make up the first axis of one array, x. P is the second.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ._slices import batches, length

if TYPE_CHECKING:
    from collections.abc import Iterator

    from ._team import Array, Team


class Panels:
    """The layout for a number of basis functions. Arrays in it are called `stack`."""

    def __init__(self, functions: int) -> None:
        self.functions = functions
        # Taller panels repeat more of the diagonal; shorter ones make more passes over a product.
        self._rows = batches(functions, math.ceil(3.3 * math.sqrt(functions)))
        # Transforming this many orbitals at once runs at full speed, in a quarter more memory.
        self.most_orbitals = max(32, functions // 8)
        self.size = 0
        self._places = np.empty((functions, functions), np.intp)
        for rows in self._rows:
            places = self.size + np.arange(length(rows) * rows.stop).reshape(length(rows), -1)
            self._places[: rows.stop, rows] = places.T
            self._places[rows, : rows.stop] = places
            self.size += places.size
        lower = np.tril_indices(functions)
        self._below, self._above = self._places[lower], self._places.T[lower]
        self._pairs = np.empty(self.size, np.intp)
        self._pairs[self._below] = self._pairs[self._above] = np.arange(len(self._below))

    def fill(self, stack: Array, packed: Array, pairs: slice = slice(None)) -> None:
        """`packed[pair, P]` has those pairs of PySCF's lower triangle."""
        stack[self._below[pairs]] = packed
        stack[self._above[pairs]] = packed

    def stacked(self, packed: Array) -> Array:
        """A new stack of all the pairs. Like PySCF's integrals, it has P outermost in memory."""
        return packed.T.take(self._pairs, axis=1, mode="clip").T  # "clip" skips the bounds check.

    def packed(self, stack: Array) -> Array:
        return stack[self._below]

    def fold(self, matrices: Array) -> Array:
        """Gives w[d, x] such that summing w B over x is summing matrices[d] B over m and n."""
        places = self._places.ravel()
        return np.array([np.bincount(places, matrix.ravel()) for matrix in matrices])

    def unfold(self, rows: Array) -> Array:
        """From [d, x] to [d, m, n]."""
        return rows.take(self._places, axis=1)

    def transform(self, team: Team, stack: Array, orbitals: Array) -> Array:
        """Local. Gives the einsum "mnP,ni->miP" of the whole matrices."""
        half = np.empty(
            (*orbitals.shape, stack.shape[1]), order="F" if np.isfortran(stack) else "C"
        )
        for rows, panel in self._panels(stack):
            team.local("mnP,ni->miP", panel, orbitals[: rows.stop], out=half[rows])
            if before := rows.start:
                mirrored = panel[:, :before]
                team.local("mnP,mi->niP", mirrored, orbitals[rows], out=half[:before], beta=1)
        return half

    def _panels(self, stack: Array) -> Iterator[tuple[slice, Array]]:
        for rows in self._rows:
            start, shape = self._places[rows.start, 0], (length(rows), rows.stop)
            yield rows, stack[start : start + math.prod(shape)].reshape(*shape, stack.shape[1])
