"""Block-sparse and ragged tensors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from ctypes import c_char, sizeof
from functools import cached_property
from itertools import accumulate
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from . import _arguments, _blocks_abi
from ._arguments import DTYPES
from ._arrays import COMPLEX, REAL, Part, as_array, convert_into, widened
from ._library import Handle, check, library
from .axes import Dependent, NativeAxis, Selected, Tiling, int64_array, int64s_at, read_axis
from .errors import ArgumentError
from .tensor import Conjugate

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

    from ._call import Call
    from .context import Context

Key = tuple[int, ...]
"""A block's tile along each tiled axis."""


class BlocksHandle(Handle):
    destructor = "vqtc_blocks_destroy"


class Blocks:
    """The axes on which the ranks have agreed, and this rank's blocks.

    It stands for the dense tensor that is zero outside all ranks' blocks. `Context.blocks` makes
    one, as does an einsum on one.
    """

    def __init__(
        self,
        context: Context,
        handle: BlocksHandle,
        dtype: int,
        axes: int,
        given: list[NDArray[Any] | None] | None = None,
    ) -> None:
        self._context = context
        _ = context._memory_limit  # Cached now, since vqtc.einsum asks even after the close.
        self._handle = handle
        self._dtype = dtype
        self._axes = axes
        self._given = given  # The library points into these.

    @cached_property
    def _native(self) -> _blocks_abi.BlockList:
        return _describe(self._handle)

    @cached_property
    def tilings(self) -> tuple[Tiling, ...]:
        """The axes, as `Context.blocks` takes them."""
        return tuple(map(read_axis, self._native.axis[: self._native.axes]))

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the dense tensor."""
        return tuple(axis.extent for axis in self._native.axis[: self._native.axes])

    @property
    def ndim(self) -> int:
        return self._axes

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES[self._dtype]

    @cached_property
    def local(self) -> Mapping[Key, NDArray[Any] | None]:
        """This rank's blocks by key, whose values may be changed in place. None is unavailable."""
        native = self._native
        table = (native.count, native.axes)
        tiled = [axis.kind == _blocks_abi.TILED for axis in native.axis[: native.axes]]
        keys = int64s_at(native.keys, native.count * native.axes).reshape(table)
        arrays: Sequence[NDArray[Any] | None] | None = self._given
        if arrays is None:
            shapes = int64s_at(native.shapes, keys.size).reshape(table)
            arrays = self._views(int64s_at(native.data, native.count), shapes)
        listed = map(tuple, keys[:, np.flatnonzero(tiled)].tolist())
        return MappingProxyType(dict(zip(listed, arrays, strict=True)))

    def _views(self, addresses: NDArray[np.int64], shapes: NDArray[np.int64]) -> list[NDArray[Any]]:
        """A result's blocks lie one after another, and each of them keeps all alive."""
        if not len(addresses):
            return []
        dtype, start = self.dtype, int(addresses.min())
        size = int(shapes.prod(axis=1).sum()) * dtype.itemsize
        memory: Any = (c_char * size).from_address(start)
        memory.owner = self._handle
        whole = np.frombuffer(memory, np.uint8)
        places = zip(shapes.tolist(), (addresses - start).tolist(), strict=True)
        return [np.ndarray(shape, dtype, whole, offset) for shape, offset in places]

    @cached_property
    def _starts(self) -> dict[int, list[int]]:
        tiled = {axis: t for axis, t in enumerate(self.tilings) if isinstance(t, tuple)}
        return {axis: list(accumulate(sizes, initial=0)) for axis, sizes in tiled.items()}

    def indices(self, key: int | Sequence[int]) -> tuple[Sequence[int], ...]:
        """A block's coordinates along each axis: `whole[np.ix_(*indices)]` is that block."""
        given = _arguments.integers("the key", key if np.iterable(key) else (key,))
        tiles = dict(zip(self._starts, given, strict=False))
        if len(given) != len(self._starts) or any(
            tile + 1 >= len(self._starts[axis]) for axis, tile in tiles.items()
        ):
            raise ArgumentError(f"{self!r} has no place for a block {key}")
        indices: list[Sequence[int]] = []
        for axis, tiling in enumerate(self.tilings):
            if isinstance(tiling, Selected):
                indices.append(tiling.coordinates)
            elif isinstance(tiling, Dependent):
                domain = tiling.domains[tiles[tiling.parent]]
                indices.append(range(domain) if isinstance(domain, int) else domain)
            else:
                indices.append(range(*self._starts[axis][tiles[axis] : tiles[axis] + 2]))
        return tuple(indices)

    def to_numpy(self, root: int | None = None) -> NDArray[Any] | None:
        """Collective. The dense tensor on every rank, or on `root` and None elsewhere."""
        whole = self._context.einsum("...->...", self, root=root, dense=True)
        return None if whole is None else np.asarray(whole)

    def _check_writeable(self) -> None:
        for i, array in enumerate(self._given or ()):
            if array is not None and not array.flags.writeable:
                raise ArgumentError(f"block {list(self.local)[i]} of out is read-only")

    def __array__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError("a vqtc.Blocks is not an array: use .local, or .to_numpy() on every rank")

    def __repr__(self) -> str:
        return (
            f"<vqtc.Blocks: {self.dtype} of shape {self.shape}, {self._native.count} blocks here>"
        )


def find_blocks(operands: tuple[Any, ...], out: Any, masked: Any = False) -> Blocks | None:
    """The first Blocks among an einsum's tensors."""
    for value in (*operands, out):
        if type(value) is Conjugate:
            value = value.operand
        if type(value) is Blocks:
            return value
    if masked:
        raise ArgumentError("masked computes only the blocks that out has, so out must be Blocks")
    return None


def _describe(handle: BlocksHandle) -> _blocks_abi.BlockList:
    native = _blocks_abi.BlockList(sizeof(_blocks_abi.BlockList))
    check(library.vqtc_blocks_describe(handle, native))
    return native


def _key_table(blocks: Mapping[Any, Any], tiled: list[int], axes: int) -> NDArray[np.int64]:
    """A key has an entry for each tiled axis, or for every axis."""
    keys = [key if isinstance(key, tuple) else (key,) for key in blocks]
    lengths = set(map(len, keys))
    table = np.zeros((len(keys), axes), np.int64)
    if lengths - {axes} and lengths != {len(tiled)}:
        odd = next(key for key in keys if len(key) != len(tiled))
        raise ArgumentError(f"a key has a tile for each of {len(tiled)} tiled axes, unlike {odd}")
    if keys:
        table[:, slice(None) if lengths == {axes} else tiled] = int64_array("the keys", keys, 2)
    return table


def _arrays(blocks: Mapping[Any, Any], axes: int, parents: set[int]) -> list[NDArray[Any] | None]:
    """A block may leave out the axes of its parents, along which it then has one coordinate."""
    restore = (*(None if axis in parents else slice(None) for axis in range(axes)), ...)
    arrays: list[NDArray[Any] | None] = []
    for key, value in blocks.items():
        if value is not None:
            if type(value) is not np.ndarray:
                value = as_array(f"block {key}", value)
            if value.ndim != axes and value.ndim != axes - len(parents):
                raise ArgumentError(f"block {key} has {value.ndim} axes, but the tensor has {axes}")
            value = value if value.ndim == axes else value[restore]
        arrays.append(value)
    return arrays


def _dtype_of(arrays: list[NDArray[Any] | None], wanted: DTypeLike | None) -> int:
    """Blocks without elements have no say, since `np.empty((0, 3))` is real by chance."""
    kinds = {array.dtype.kind for array in arrays if array is not None and array.size}
    if wanted is None:
        return COMPLEX if "c" in kinds else REAL if kinds else _blocks_abi.ANY_DTYPE
    code = widened(wanted)
    if code == REAL and "c" in kinds:
        raise ArgumentError("dtype is real, but a block is complex")
    return code


def agree_on_blocks(
    context: Context, call: Call, tilings: Any, blocks: Any, dtype: DTypeLike | None
) -> Blocks:
    """Collective. Copies only the blocks that the library cannot read as they are."""
    tilings = _arguments.sequence("tilings", tilings)
    blocks = {} if blocks is None else blocks
    if not isinstance(blocks, Mapping):
        raise ArgumentError(f"blocks must be a dict of arrays by key, not {type(blocks).__name__}")
    count = len(tilings)
    axes = [NativeAxis(tiling, axis, count) for axis, tiling in enumerate(tilings)]
    structs = (_blocks_abi.Axis * count)(*(axis.struct for axis in axes))
    tiled = [axis for axis in range(count) if structs[axis].kind == _blocks_abi.TILED]
    parents = {axis.parent for axis in structs if axis.kind == _blocks_abi.DEPENDENT}
    keys, arrays = _key_table(blocks, tiled, count), _arrays(blocks, count, parents)
    code = _dtype_of(arrays, dtype)

    element, absent = DTYPES[code], (0,) * (1 + 2 * count)
    rows = []
    for i, array in enumerate(arrays):
        if array is None:
            rows.append(absent)
            continue
        # A complex array is aligned at 8 bytes, so its strides may still not be whole elements.
        if array.size and not (array.dtype is element and array.flags.carray):
            part = Part(array)  # It refuses the dtypes that do not fit.
            if array.dtype != element or not part.readable:
                arrays[i] = array = np.empty(array.shape, element)
                convert_into(array, part.array)
        rows.append((array.ctypes.data, *array.shape, *array.strides))
    table = np.array(rows, np.int64).reshape(len(rows), len(absent))
    data, shapes = table[:, 0].copy(), table[:, 1 : 1 + count].copy()
    strides = np.ascontiguousarray(table[:, 1 + count :] // element.itemsize)
    addresses = (t.ctypes.data for t in (keys, data, strides, shapes))
    native = _blocks_abi.BlockList(
        sizeof(_blocks_abi.BlockList), code, count, structs, len(rows), *addresses
    )
    handle = BlocksHandle()
    call.invoke(library.vqtc_blocks_create, context._handle, native, handle)
    return Blocks(context, handle, _describe(handle).dtype if code < 0 else code, count, arrays)
