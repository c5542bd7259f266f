"""The axes of a tensor of blocks: tiled, selected or dependent."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _arguments, _blocks_abi
from ._library import memory
from .errors import ArgumentError

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Selected:
    """An axis of `extent` of which the blocks have only some `coordinates`, in that order."""

    coordinates: Sequence[int]
    extent: int


@dataclass(frozen=True)
class Dependent:
    """An axis that has one of `domains` under each tile of the axis `parent`.

    A domain is a length, or a list of coordinates below `extent`. With lengths alone, `extent` is
    by default the longest.
    """

    parent: int
    domains: Sequence[int | Sequence[int]]
    extent: int | None = None


Tiling = int | Sequence[int] | Selected | Dependent
"""The sizes of an axis's tiles, the size of its only tile, or an axis that is not tiled."""


def int64_array(name: str, values: Any, axes: int = 1) -> NDArray[np.int64]:
    """Takes integers alone: NumPy would also turn floats and truth values into them."""
    try:
        listed = values if isinstance(values, np.ndarray) else _arguments.sequence(name, values)
        array = np.asarray(listed)
        if array.dtype.kind == "f":  # which is also what a np.uint64 beside an int comes to
            entries = np.array(listed, object)
            array = entries.astype(np.int64) if all(map(_is_one, entries.flat)) else array
    except (ValueError, OverflowError):
        array = None
    if array is None or array.ndim != axes or (array.size and array.dtype.kind not in "iu"):
        raise ArgumentError(f"{name} must be integers, not {values!r:.100}")
    return np.ascontiguousarray(array, np.int64)


def _is_one(value: Any) -> bool:
    return isinstance(value, (int, np.integer))


class NativeAxis:
    """A vqtc_axis, with the arrays that it points to."""

    def __init__(self, tiling: Any, axis: int, axes: int) -> None:
        name, parent, extent = f"axis {axis}", 0, 0
        self._coordinates = None
        if isinstance(tiling, Selected):
            kind, extent = _blocks_abi.SELECTED, _arguments.integer("extent", tiling.extent)
            self._coordinates = int64_array(f"the coordinates of {name}", tiling.coordinates)
            sizes: Any = [len(self._coordinates)]
        elif isinstance(tiling, Dependent):
            kind = _blocks_abi.DEPENDENT
            parent = _arguments.integer(f"the parent of {name}", tiling.parent, least=-axes)
            parent += axes * (parent < 0)
            extent = 0 if tiling.extent is None else _arguments.integer("extent", tiling.extent)
            sizes = _arguments.sequence(f"the domains of {name}", tiling.domains)
            if not all(map(_is_one, sizes)):
                if tiling.extent is None:
                    raise ArgumentError(f"{name} has lists of coordinates, so it needs its extent=")
                lists = [
                    np.arange(_arguments.integer(f"a length of {name}", domain))
                    if _is_one(domain)
                    else int64_array(f"the coordinates of {name}", domain)
                    for domain in sizes
                ]
                self._coordinates, sizes = np.concatenate(lists), list(map(len, lists))
        else:
            kind, sizes = _blocks_abi.TILED, [tiling] if _is_one(tiling) else tiling
        self._sizes = int64_array(f"the sizes of {name}", sizes)
        coordinates = None if self._coordinates is None else self._coordinates.ctypes.data
        self.struct = _blocks_abi.Axis(
            kind, len(self._sizes), self._sizes.ctypes.data, coordinates, parent, extent
        )


def int64s_at(address: int | None, count: int) -> NDArray[np.int64]:
    """A copy of the library's integers."""
    if not address:
        return np.zeros(0, np.int64)
    return np.frombuffer(memory(address, 8 * count), np.int64).copy()


def read_axis(native: _blocks_abi.Axis) -> Tiling:
    sizes = tuple(int64s_at(native.sizes, native.count).tolist())
    if native.kind == _blocks_abi.TILED:
        return sizes
    coordinates = tuple(int64s_at(native.coordinates, sum(sizes)).tolist())
    if native.kind == _blocks_abi.SELECTED:
        return Selected(coordinates or range(sizes[0]), native.extent)
    lists = tuple(coordinates[a:b] for a, b in pairwise(accumulate(sizes, initial=0)))
    return Dependent(native.parent, lists if coordinates else sizes, native.extent)
