"""Lends the library arrays that lie on a GPU, and has their own library make the result."""

from __future__ import annotations

import math
import sys
from ctypes import (
    POINTER,
    PYFUNCTYPE,
    Structure,
    c_char_p,
    c_int32,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint64,
    py_object,
    pythonapi,
)
from typing import Any

import numpy as np

from ._arrays import Part, form_of
from .errors import AdmissionError, ArgumentError, UnsupportedError

_LEGACY_STREAM = 1
"""The stream that the library follows. An array's producer makes it wait for its own."""
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}


class _Described(Structure):
    """DLTensor."""

    _fields_ = (
        ("data", c_uint64),
        ("device", c_int32 * 2),
        ("axes", c_int32),
        ("kind", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


_contents = PYFUNCTYPE(POINTER(_Described), py_object, c_char_p)(
    ("PyCapsule_GetPointer", pythonapi)
)


def _namespace(array: Any) -> Any:
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    return sys.modules[type(array).__mro__[-2].__module__.partition(".")[0]]


def _is_lazy(array: Any) -> bool:
    """PyTorch marks an array as conjugated or negated, which DLPack cannot say."""
    return hasattr(array, "is_conj") and bool(array.is_conj() or array.is_neg())


class DevicePart(Part):
    """`array` is the caller's own object, or a copy that was made at once."""

    __slots__ = ("_address", "_capsule", "device_bytes")

    def __init__(self, name: str, array: Any) -> None:
        self.array, self.copy_bytes, self.device_bytes = array, 0, 0
        try:
            self._capsule = array.__dlpack__(stream=_LEGACY_STREAM)
        except Exception as failure:
            raise ArgumentError(f"{name} cannot be shared through DLPack: {failure}") from failure
        described = _contents(self._capsule, b"dltensor").contents
        if described.kind not in _KINDS:
            raise UnsupportedError(f"{name} is {array.dtype}; convert it to float64 first")
        dtype = np.dtype(f"{_KINDS[described.kind]}{described.bits // 8}")
        shape = tuple(described.shape[: described.axes])
        if described.strides:
            steps = described.strides[: described.axes]
        else:
            steps = np.cumprod((1, *shape[:0:-1]))[: len(shape)][::-1].tolist()
        # CuPy divides a negative stride as if it had no sign, which 64-bit arithmetic undoes.
        self.form = form_of(dtype, shape, tuple(c_int64(n * dtype.itemsize).value for n in steps))
        self.readable = self.form.readable
        self._address: int = described.data + described.byte_offset

    def foretell(self) -> bytes:
        return self.form.at(self._address)

    lend = foretell

    def new_like(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DevicePart:
        """An array of the same library on the same GPU."""
        library = _namespace(self.array)
        place: Any = self.array.device
        try:
            if hasattr(place, "__enter__"):  # CuPy's makes itself current, and cannot be passed.
                with place:
                    made = library.empty(shape, dtype=getattr(library, dtype.name))
            else:
                made = library.empty(shape, dtype=getattr(library, dtype.name), device=place)
        except (MemoryError, RuntimeError) as failure:
            refusal = AdmissionError(f"{library.__name__} cannot allocate the result: {failure}")
            refusal.required_bytes = math.prod(shape) * dtype.itemsize
            raise refusal from failure
        return DevicePart("the result", made)._checked()

    def _checked(self) -> DevicePart:
        if not self.readable:
            raise UnsupportedError(
                f"{_namespace(self.array).__name__} makes no arrays of {self.form.dtype}; "
                'in JAX, call jax.config.update("jax_enable_x64", True)'
            )
        return self


def device_operand(name: str, value: Any) -> DevicePart:
    array = value.resolve_conj().resolve_neg() if _is_lazy(value) else value
    part = DevicePart(name, array)
    if not part.readable:
        library = _namespace(array)
        converted = library.asarray(array, dtype=getattr(library, part.form.dtype.name))
        part = DevicePart(name, converted)._checked()
    if part.array is not value:
        part.device_bytes = part.form.copy_bytes
    return part


def device_out(value: Any) -> DevicePart:
    if hasattr(value, "at"):  # JAX's stand-in for assignment
        raise ArgumentError("out is immutable; leave it out to get a new result")
    if _is_lazy(value):
        raise ArgumentError("out is marked as conjugated or negated; pass out.resolve_conj()")
    part = DevicePart("out", value)
    if not part.readable:
        raise ArgumentError(f"out must be float64 or complex128, but is {value.dtype}")
    return part
