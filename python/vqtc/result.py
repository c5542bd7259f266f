"""A published output."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import _abi, _arguments
from ._library import Handle, check, library
from .identity import ValueRef

if TYPE_CHECKING:
    from numpy.typing import NDArray

_TYPE_STRINGS = tuple(dtype.str for dtype in _arguments.DTYPES)
# An empty output has no address, and NumPy wants one.
_PLACEHOLDER = np.empty(1, np.complex128)


class ResultHandle(Handle):
    destructor = "vqtc_result_destroy"


class _Storage:
    """The base of a result's array. It exports no buffer, so NumPy keeps the array read-only."""

    def __init__(self, handle: ResultHandle) -> None:
        matrix = _abi.Matrix()
        check(library.vqtc_result_matrix(handle, matrix))
        self._handle = handle
        self.__array_interface__ = {
            "version": 3,
            "data": (matrix.data or _PLACEHOLDER.ctypes.data, True),
            "shape": (matrix.rows, matrix.columns),
            "typestr": _TYPE_STRINGS[matrix.dtype],
        }


class Result:
    """An immutable output that outlives its session and its context."""

    def __init__(self, handle: ResultHandle) -> None:
        self._handle = handle
        self._array: NDArray[Any] = np.asarray(_Storage(handle))

    @property
    def array(self) -> NDArray[Any]:
        """A read-only view of the library's memory, which is freed with the last view."""
        return self._array.view()

    @property
    def value(self) -> ValueRef:
        """Which block of which tensor this is, and at which epoch."""
        value = _abi.ValueRef()
        check(library.vqtc_result_value(self._handle, value))
        return ValueRef._from_native(value)

    def __repr__(self) -> str:
        return f"vqtc.Result({self._array!r})"
