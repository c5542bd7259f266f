"""Cuts a range of indices into ranks' shares or into batches."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray


def length(part: slice) -> int:
    return int(part.stop - part.start)


def even_slices(total: int, parts: int) -> list[slice]:
    """The larger come first, as in the split result of an einsum."""
    size, extra = divmod(total, parts)
    edges = [part * size + min(part, extra) for part in range(parts + 1)]
    return [slice(*ends) for ends in pairwise(edges)]


def batches(total: int, most: int) -> list[slice]:
    """As few as will do, and of even size."""
    return even_slices(total, -(-total // most)) if total else []


def shell_batches(offsets: NDArray[np.int64], shells: slice, most: int) -> list[slice]:
    """Runs of shells with at most `most` items each. Shell s has its first item at offsets[s]."""
    edges = [shells.start]
    while edges[-1] < shells.stop:
        furthest = int(np.searchsorted(offsets, offsets[edges[-1]] + most, "right")) - 1
        edges.append(min(furthest, shells.stop))
    return [slice(*ends) for ends in pairwise(edges)]


def items_of(offsets: NDArray[np.int64], shells: slice) -> slice:
    return slice(int(offsets[shells.start]), int(offsets[shells.stop]))


def overlap(part: slice, within: slice) -> slice:
    """What `part` has of `within`, counted from the start of `within`."""
    start, stop = np.clip([part.start, part.stop], within.start, within.stop) - within.start
    return slice(int(start), int(stop))
