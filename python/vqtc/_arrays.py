"""Lends NumPy arrays to the library, converts those that it cannot read, and allocates results."""

from __future__ import annotations

import math
import struct
import sys
from ctypes import CDLL, c_void_p, create_string_buffer, sizeof
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import empty, ndarray  # A look-up in np takes as long as either call.

from . import _abi, _arguments
from ._arguments import DTYPES
from ._layout import Layout, int64s
from ._library import memory
from .errors import ArgumentError, UnsupportedError

if TYPE_CHECKING:
    from collections.abc import Callable

    from numpy.typing import DTypeLike, NDArray

COMPLEX, REAL = 0, 1
NO_PART = bytes(sizeof(_abi.Array))
_LINE, _HUGE_PAGE, _BYTE = 64, 2 << 20, np.dtype(np.uint8)
_ALIGNED_FROM = 16 << 10
"""The bytes from which aligning a result saves more time than it takes."""
_MAPPED_FROM = 32 << 20
"""From here malloc never reuses memory. Whole huge pages then spare some 500 page faults."""
_CUDA_MEMORY = (2, 13)  # DLPack's numbers for the plain and the managed kind
_pointer = struct.Struct("P").pack
_libm = CDLL("libm.so.6")
_FE_DFL_ENV, _FENV_BYTES = c_void_p(-1), 64

# ADDRESSES[id(array) >> 3] is array.ctypes.data, which takes twenty times as long. NumPy's C
# interface fixes that as the first field after the object's head.
ADDRESSES = memory(object.__basicsize__, sys.maxsize - 7).cast("P")


def address_of(array: NDArray[Any]) -> int:
    return ADDRESSES[id(array) >> 3]


class Form:
    """What follows from a dtype, a shape and strides. Threads share it, so it never changes."""

    def __init__(self, dtype: np.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...]):
        code = COMPLEX if dtype.kind == "c" else REAL
        self.dtype = DTYPES[code]
        if not np.can_cast(dtype, self.dtype):
            raise UnsupportedError(
                f"an array of {dtype} does not fit float64 or complex128; convert it with .astype"
            )
        self.layout = Layout(code, shape)
        self.copy_bytes = math.prod(shape) * self.dtype.itemsize
        self.readable = dtype == self.dtype and not any(
            stride % dtype.itemsize for stride, n in zip(strides, shape, strict=True) if n > 1
        )
        steps = [stride // dtype.itemsize for stride in strides]
        self._native = _abi.Array(None, code, len(shape), int64s(shape), int64s(steps))
        self.tail = bytes(self._native)[_abi.Array.dtype.offset :]

    def at(self, address: int) -> bytes:
        """A vqtc_array, which points into this object."""
        return _pointer(address) + self.tail


form_of = lru_cache(maxsize=512)(Form)


def widened(dtype: DTypeLike) -> int:
    """The code of the dtype to which arrays of this one are converted."""
    try:
        given = np.dtype(dtype)
    except (TypeError, ValueError):
        raise ArgumentError(f"dtype must be one of NumPy's, not {dtype!r:.100}") from None
    return Form(given, (), ()).layout.dtype


class Part:
    """An array as it is now. It must outlive the library's use of what `lend` gives."""

    __slots__ = ("array", "copy_bytes", "form", "readable")

    def __init__(self, array: NDArray[Any], is_copy: bool = False) -> None:
        self.array = array
        self.form = form = form_of(array.dtype, array.shape, array.strides)
        self.readable = form.readable and array.flags.aligned
        self.copy_bytes = form.copy_bytes if is_copy or not self.readable else 0

    def foretell(self) -> bytes:
        """Gives the vqtc_array, with no data if it is yet to be converted."""
        return self.form.at(address_of(self.array) if self.readable else 0)

    def lend(self) -> bytes:
        """Gives the vqtc_array, having made the copy if one is needed."""
        if not self.readable:
            copy = Part(np.empty_like(self.array, self.form.dtype))
            convert_into(copy.array, self.array)
            self.array, self.form, self.readable = copy.array, copy.form, True
        return self.form.at(address_of(self.array))


def convert_into(copy: NDArray[Any], array: NDArray[Any]) -> None:
    """The host's floating-point settings could flush subnormals or misround large integers."""
    hosts = create_string_buffer(_FENV_BYTES)
    _libm.fegetenv(hosts)
    try:
        _libm.fesetenv(_FE_DFL_ENV)
        copy[...] = array
    finally:
        _libm.fesetenv(hosts)


def on_gpu(value: Any) -> bool:
    where = None if type(value) is np.ndarray else getattr(value, "__dlpack_device__", None)
    return where is not None and where()[0] in _CUDA_MEMORY


def _refuse_on_gpu(name: str, value: Any) -> None:
    if on_gpu(value):
        raise ArgumentError(f'{name} is on a GPU; use the einsum of a Context with device="cuda"')


def as_array(name: str, value: Any) -> NDArray[Any]:
    if isinstance(value, np.ndarray):
        return np.asarray(_arguments.ndarray(name, value))
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as failure:
        _refuse_on_gpu(name, value)
        raise ArgumentError(f"{name} cannot be made into an array: {failure}") from failure
    if array.dtype.kind in "OSU":
        _refuse_on_gpu(name, value)
        raise ArgumentError(f"{name} must be an array of numbers, not {value!r:.100}")
    return array


def as_operand(name: str, value: Any) -> Part:
    """A list is copied at once, since that is how its shape is found."""
    array = as_array(name, value)
    return Part(array, is_copy=array is not value and array.base is None)


def as_out(value: Any) -> Part:
    """The library checks the shape, and that a complex result does not go into a real array."""
    _refuse_on_gpu("out", value)
    if callable(value) or hasattr(value, "write_direct"):
        raise ArgumentError("out must be a NumPy array; pass a function or data set in a vqtc.Sink")
    array = _arguments.ndarray("out", value)
    if array.dtype not in DTYPES:
        raise ArgumentError(
            f"out must be float64 or complex128 in native byte order, but is {array.dtype}"
        )
    if not array.flags.writeable:
        raise ArgumentError("out is read-only; pass a writeable array")
    part = Part(array)
    if not part.readable:
        raise ArgumentError("out must be aligned, with strides of whole elements")
    return part


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any], size: int) -> NDArray[Any]:
    """An array of `size` bytes. Unless it is small, no vector store into it splits a cache line."""
    return allocator(shape, dtype, size)()


def allocator(
    shape: tuple[int, ...], dtype: np.dtype[Any], size: int
) -> Callable[[], NDArray[Any]]:
    if size < _ALIGNED_FROM:
        return partial(empty, shape, dtype)
    return partial(_aligned, shape, dtype, size)


def _aligned(shape: tuple[int, ...], dtype: np.dtype[Any], size: int) -> NDArray[Any]:
    unit = _LINE if size < _MAPPED_FROM else _HUGE_PAGE
    room = empty(size + unit + (-size & unit - 1), _BYTE)
    return ndarray(shape, dtype, room, -ADDRESSES[id(room) >> 3] & unit - 1)
