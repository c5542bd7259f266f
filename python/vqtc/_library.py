"""Loads libvqtc at first use, and carries errors, text and memory across the C boundary."""

from __future__ import annotations

import ctypes
import os
import sys
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, cast

from . import _abi, _paths, errors

if TYPE_CHECKING:
    from collections.abc import Callable


class _Library:
    """Binds a function when it is first named, so that a child forked earlier can still load."""

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if not name.startswith("vqtc_"):
            raise AttributeError(name)
        path = os.environ.get("VQTC_LIBRARY") or _paths.installed("libvqtc.so.0")
        try:
            loaded = ctypes.CDLL(path)
        except OSError as failure:
            raise errors.StateError(
                f"cannot load {path}: run `make lib`, or set VQTC_LIBRARY to the library's path"
            ) from failure
        loaded.vqtc_last_error.restype = ctypes.POINTER(_abi.Error)
        loaded.vqtc_version.restype = ctypes.c_char_p
        functions: dict[str, Any] = {
            symbol: getattr(loaded, symbol) for symbol in ("vqtc_last_error", "vqtc_version")
        }
        for symbol, parameters in _abi.PARAMETERS.items():
            functions[symbol] = loaded[symbol]
            functions[symbol].argtypes = parameters
        self.__dict__.update(functions)
        return cast("Callable[..., Any]", functions[name])


library = _Library()


class Handle(ctypes.c_void_p):
    """Owns a local C object. The library writes straight into it, so no interrupt can leak one."""

    destructor: ClassVar[str]
    _destroy: Callable[[], int] = int  # Does nothing, and gives VQTC_OK.

    def __init__(self) -> None:
        # An alias of this object's bytes: a reference to it would make a cycle.
        alias = ctypes.c_void_p.from_address(ctypes.addressof(self))
        self._destroy = partial(getattr(library, self.destructor), alias)

    def destroy(self) -> None:
        check(self._destroy())
        self._destroy = int

    # Finalizing runs no bytecode. If it did, a Ctrl-C that landed there would be printed and lost.
    __del__ = property(attrgetter("_destroy"))


def version() -> str:
    return decode(library.vqtc_version())


def check(status: int) -> None:
    """Raises the calling thread's latest failure unless the status is VQTC_OK."""
    if status:
        raise last_error()


def last_error() -> errors.Error:
    native = _abi.Error.from_buffer_copy(library.vqtc_last_error().contents)
    error = errors.BY_STATUS.get(native.status, errors.Error)(decode(native.message))
    error.rank = None if native.rank < 0 else native.rank
    error.row = None if native.row < 0 else native.row
    if isinstance(error, errors.AdmissionError):
        error.required_bytes, error.cap = native.required_bytes, native.cap
    return error


def decode(text: bytes) -> str:
    return text.decode(errors="replace")


def encode(text: str) -> bytes:
    """Makes any text fit a message field, with room for the final NUL."""
    encoded = text.replace("\0", "\\0").encode(errors="backslashreplace")
    return encoded[: _abi.TEXT_BYTES - 1].decode(errors="ignore").encode()


def describe(exception: BaseException) -> str:
    """One line that tells the other ranks about an exception."""
    name = type(exception).__name__
    try:
        text = str(exception)
    except Exception:  # A broken __str__ must not keep this rank out of the collective.
        return name
    return f"{name}: {text}" if text else name


# One array type serves every size: ctypes takes microseconds to make a type.
_Unbounded = ctypes.c_char * sys.maxsize


def memory(address: int, size: int) -> memoryview:
    """A writeable view of the library's memory. It does not keep that memory alive."""
    return memoryview(_Unbounded.from_address(address)).cast("B")[:size]


def record(native: ctypes.Structure) -> dict[str, Any]:
    """The fields of an output struct by name, with text decoded."""
    values = {field[0]: getattr(native, field[0]) for field in native._fields_}
    del values["struct_size"]
    return {name: decode(v) if isinstance(v, bytes) else v for name, v in values.items()}
