"""Turns Python values into what the C interface takes, where ctypes would wrap or cut them."""

from __future__ import annotations

import ctypes
import numbers
import operator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar

import numpy as np

from ._library import check, library
from .errors import ArgumentError, LimitError, UnsupportedError

if TYPE_CHECKING:
    from collections.abc import Iterable

    from numpy.typing import DTypeLike, NDArray

T = TypeVar("T")

Size = SupportsIndex | float | str
"""A number of bytes: 4096, 4e9 or "2GiB"."""

# In the order of the C constants.
DTYPES: tuple[np.dtype[Any], ...] = (np.dtype(np.complex128), np.dtype(np.float64))


def integer(name: str, value: Any, least: int = 0, bits: int = 63) -> int:
    if type(value) is not int:
        if isinstance(value, (bool, np.bool_)):
            raise ArgumentError(f"{name} must be an integer, not {value!r}")
        try:
            value = operator.index(value)
        except TypeError:
            raise ArgumentError(f"{name} must be an integer, not {value!r}") from None
    if value < least:
        raise ArgumentError(f"{name} must be at least {least}, not {value}")
    if value >> bits > 0:
        raise LimitError(f"{name} is past the limit of 2**{bits} - 1")
    return value  # type: ignore[no-any-return]


def unsigned(name: str, value: Any, least: int = 0) -> int:
    return integer(name, value, least, bits=64)


def optional_count(name: str, value: Any) -> int:
    """A positive integer, or 0 for None, which selects the default in C."""
    return 0 if value is None else integer(name, value, least=1)


def integers(name: str, values: Iterable[Any], bits: int = 63) -> tuple[int, ...]:
    return tuple(integer(f"each of {name}", v, bits=bits) for v in sequence(name, values))


def sequence(name: str, values: Iterable[T]) -> tuple[T, ...]:
    # Iterating over these would give their keys, bytes or an arbitrary order.
    if not isinstance(values, (dict, set, frozenset, str, bytes)):
        try:
            return tuple(values)
        except TypeError:
            pass
    raise ArgumentError(f"{name} must be a list, tuple or array, not {values!r}")


def size(name: str, value: Any, least: int = 0) -> int:
    if type(value) is int:
        return integer(name, value, least)
    if isinstance(value, str):
        parsed = ctypes.c_int64()
        check(library.vqtc_parse_bytes(text(name, value), parsed))
        value = parsed.value
    elif isinstance(value, (float, np.floating)):
        if not value.is_integer():
            raise ArgumentError(
                f'{name} must be a whole number of bytes, as in 4096, 4e9 or "2GiB", not {value}'
            )
        value = int(value)
    return integer(name, value, least)


def memory_limit(value: Any, name: str = "memory_limit") -> int:
    """A positive size, or 0 for None, which selects the default in C."""
    return 0 if value is None else size(name, value, least=1)


def seconds(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not float(value) > 0:
        raise ArgumentError(f"{name} must be a positive number of seconds or None, not {value!r}")
    return float(value)


def text(name: str, value: Any) -> bytes:
    if not isinstance(value, str) or "\0" in value:
        raise ArgumentError(f"{name} must be plain text, not {value!r}")
    return value.encode(errors="backslashreplace")


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, (int, np.bool_, np.integer)) or value not in (0, 1):
        raise ArgumentError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: Any, choices: tuple[str, ...]) -> int:
    if not isinstance(value, str) or value not in choices:
        raise ArgumentError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return choices.index(value)


def instance(name: str, value: Any, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise ArgumentError(f"{name} must be a vqtc.{kind.__name__}, not {type(value).__name__}")
    return value


def function(name: str, value: T) -> T:
    if not callable(value):
        raise ArgumentError(f"{name} must be a function, not {type(value).__name__}")
    return value


def dtype_code(value: DTypeLike) -> int:
    try:
        # NumPy reads None as float64, which is not the default here.
        dtype = None if value is None else np.dtype(value)
    except (TypeError, ValueError):
        dtype = None
    if dtype is None:
        raise ArgumentError(f"dtype must be float64 or complex128, not {value!r}")
    if dtype not in DTYPES:
        raise UnsupportedError(f"dtype must be float64 or complex128, not {dtype}")
    return DTYPES.index(dtype)


def scalar(name: str, value: Any) -> complex:
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    if isinstance(value, numbers.Complex):
        with suppress(OverflowError):
            return complex(value)
    raise ArgumentError(f"{name} must be a real or complex number, not {value!r:.100}")


def ndarray(name: str, value: Any) -> NDArray[Any]:
    if not isinstance(value, np.ndarray):
        raise ArgumentError(f"{name} must be a NumPy array, not {type(value).__name__}")
    if isinstance(value, np.ma.MaskedArray):
        raise ArgumentError(f"{name} is a masked array; pass .filled(0) or .data instead")
    return value


def array(name: str, value: Any, dtype: np.dtype[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Refuses all but an array of that dtype and shape: converting takes uncounted memory."""
    if type(value) is not np.ndarray:
        ndarray(name, value)
    if value.dtype != dtype:
        raise ArgumentError(
            f"{name} has dtype {value.dtype}, but the operation's is {dtype}; use .astype"
        )
    if value.shape != shape:
        raise ArgumentError(f"{name} has shape {value.shape}, but must have shape {shape}")
    return value  # type: ignore[no-any-return]


def row(name: str, value: Any, dtype: np.dtype[Any], length: int) -> NDArray[Any]:
    checked = array(name, value, dtype, (length,))
    if not checked.flags.c_contiguous:
        raise ArgumentError(
            f"{name} is not contiguous (its stride is {checked.strides[0]} bytes); "
            "copy it, or use provide_rows, which takes any strides"
        )
    return checked
