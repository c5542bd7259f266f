"""Where a tensor lies: immutable values that key the plan cache, and their C structs."""

from __future__ import annotations

from collections.abc import Sequence
from ctypes import c_int64
from enum import IntEnum
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _abi, _arguments
from ._library import check, library
from .errors import ArgumentError, LimitError

if TYPE_CHECKING:
    from numpy.typing import NDArray

Axes = int | str | Sequence[int | str] | None
PerAxis = int | Sequence[int | None] | None
Sizes = Sequence[int] | Sequence[Sequence[int] | None] | None


class Seat(NamedTuple):
    rank: int
    ranks: int


class Kind(IntEnum):
    REPLICATED = 0
    VERIFIED = 1
    ROOT = 2
    SPLIT = 3
    GRID = 4


class Split(NamedTuple):
    """The fields of vqtc_split."""

    axis: int = 0
    label: int = 0
    parts: int = 0
    block: int = 0
    source: int = 0
    sizes: tuple[int, ...] | None = None

    def native(self) -> _abi.Split:
        return _abi.Split(*self[:-1], None if self.sizes is None else int64s(self.sizes))

    @staticmethod
    def read(native: _abi.Split, shape: tuple[int, ...]) -> Split:
        """Spells out even slabs too, so that equal splits compare equal."""
        parts, sizes = native.parts, None
        if native.sizes:
            sizes = tuple(native.sizes[:parts])
        elif not native.block:
            share, extra = divmod(shape[native.axis], parts)
            sizes = (share + 1,) * extra + (share,) * (parts - extra)
        return Split(native.axis, 0, parts, native.block, native.source, sizes)

    def indices(self, part: int, count: int) -> range | NDArray[np.intp]:
        """The `count` indices that a part holds."""
        if self.sizes is not None:
            first = sum(self.sizes[:part])
            return range(first, first + count)
        turn, offset = np.divmod(np.arange(count), self.block)
        blocks = turn * self.parts + (part - self.source) % self.parts
        return np.asarray(blocks * self.block + offset)

    def __str__(self) -> str:
        if self.block:
            how = f"blocks of {self.block} dealt round {self.parts} parts from part {self.source}"
        elif self.sizes is not None and self.parts <= 8:
            how = f"slabs of {list(self.sizes)}"
        else:
            how = f"{self.parts} slabs"
        return f"along axis {self.axis} in {how}"


class Placement(NamedTuple):
    kind: Kind = Kind.REPLICATED
    root: int = 0
    splits: tuple[Split, ...] = ()

    def native(self) -> _abi.Placement:
        return _abi.Placement(self.kind, self.root, tuple(split.native() for split in self.splits))

    def counts_from_the_end(self) -> bool:
        return any(split.axis < 0 for split in self.splits)

    def on_axes(self, axes: int) -> Placement:
        """Resolves negative axes. Those out of range are left for the library to refuse."""
        splits = (s._replace(axis=s.axis + axes) if -axes <= s.axis < 0 else s for s in self.splits)
        return self._replace(splits=tuple(splits))

    def __str__(self) -> str:
        if self.splits:
            return "split " + " and ".join(map(str, self.splits))
        return f"on rank {self.root}" if self.kind == Kind.ROOT else "replicated"


REPLICATED = Placement()


class Layout(NamedTuple):
    """A whole tensor, without its data. `dtype` is the C constant."""

    dtype: int
    shape: tuple[int, ...]
    placement: Placement = REPLICATED

    def native(self) -> _abi.Layout:
        if len(self.shape) > _abi.MAX_ARRAY_AXES:
            raise LimitError(
                f"an operand has {len(self.shape)} axes, over the limit of {_abi.MAX_ARRAY_AXES}"
            )
        return _abi.Layout(self.dtype, len(self.shape), self.shape, self.placement.native())

    @staticmethod
    def read(native: _abi.Layout) -> Layout:
        shape, where = tuple(native.shape[: native.axes]), native.placement
        used = where.split[: max(where.kind - Kind.ROOT, 0)]
        splits = tuple(Split.read(split, shape) for split in used)
        return Layout(native.dtype, shape, Placement(Kind(where.kind), where.root, splits))

    def local_shape(self, seat: Seat) -> tuple[int, ...] | None:
        """The shape of a rank's part, if it has one."""
        shape, holds = _abi.Shape(), c_int64()
        check(library.vqtc_layout_local(self.native(), *seat, shape, holds))
        return tuple(shape[: len(self.shape)]) if holds.value else None

    def lies_like(self, other: Layout) -> bool:
        """Compares all but the dtypes, and whether replicas are known to be equal."""
        everywhere = max(self.placement.kind, other.placement.kind) <= Kind.VERIFIED
        return self.shape == other.shape and (everywhere or self.placement == other.placement)

    def __str__(self) -> str:
        return f"{_arguments.DTYPES[self.dtype]} of shape {self.shape}, {self.placement}"


def int64s(values: Sequence[int]) -> Any:
    return (c_int64 * len(values))(*values)


def placement(
    root: Any, split: Any, grid: Any, block: Any, source: Any, sizes: Any = None
) -> Placement | None:
    """Reads the keywords that place a tensor. None means that none was given."""
    if split is None:
        if not (grid is None and block is None and source is None and sizes is None):
            raise ArgumentError("grid=, block=, source= and sizes= need split=, to name the axes")
        return None if root is None else Placement(Kind.ROOT, _arguments.integer("root", root))
    if root is not None:
        raise ArgumentError("pass root= or split=, not both")
    axes = tuple(split) if isinstance(split, str) or _is_list(split) else (split,)
    count = len(axes)
    if count not in (1, 2):
        raise ArgumentError(f"split must name one axis or two, not {split!r}")
    splits = tuple(
        map(
            _split,
            axes,
            _per_axis("grid", grid, count),
            _per_axis("block", block, count),
            _per_axis("source", source, count),
            (sizes,) if count == 1 else _per_axis("sizes", sizes, count),
        )
    )
    if count == 1:
        return Placement(Kind.SPLIT, 0, splits)
    if not all(split.parts for split in splits):
        raise ArgumentError("a split along two axes needs the ranks along each, as in grid=(2, 3)")
    return Placement(Kind.GRID, 0, splits)


def _is_list(value: Any) -> bool:
    return isinstance(value, (list, tuple)) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _per_axis(name: str, value: Any, count: int) -> tuple[Any, ...]:
    if not _is_list(value):
        return (value,) * count
    if len(value) != count:
        raise ArgumentError(f"{name} needs an entry for each of {count} split axes, not {value!r}")
    return tuple(value)


def _split(axis: Any, parts: Any, block: Any, source: Any, sizes: Any) -> Split:
    label = 0
    if isinstance(axis, str):
        if len(axis) != 1 or not axis.isalpha():
            raise ArgumentError(f"split must name axes by number or by letter, not {axis!r}")
        axis, label = 0, ord(axis)
    parts = _arguments.optional_count("grid", parts)
    if sizes is not None:
        sizes = _arguments.integers("sizes", sizes)
        if not sizes or parts not in (0, len(sizes)):
            raise ArgumentError(f"sizes needs an entry for each part, but has {len(sizes)}")
        parts = len(sizes)
    return Split(
        _arguments.integer("split", axis, least=-_abi.MAX_ARRAY_AXES),
        label,
        parts,
        _arguments.optional_count("block", block),
        0 if source is None else _arguments.integer("source", source),
        sizes,
    )
