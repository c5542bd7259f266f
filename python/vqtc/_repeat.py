"""Remembers what the arguments of a small einsum came to, so that a loop reads them only once.

Two calls come to the same if their settings are equal and of equal types, and their arrays have the
same dtypes, shapes and strides. Only the arrays' addresses are then read again.
"""

from __future__ import annotations

import math
import struct
from ctypes import byref, c_void_p, cast
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from numpy import empty, ndarray

from ._arrays import ADDRESSES, NO_PART, Part, allocate
from ._library import last_error, library
from .records import latest
from .tensor import Conjugate, Tensor

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from . import _abi
    from ._blueprint import Blueprint
    from ._call import Call

# Beside a larger result, reading the arguments takes no time.
_LARGEST_RESULT = 1 << 20
# Within these bounds on the result's size and on the product of the operands' sizes, the
# arithmetic ends before a Ctrl-C would be noticed.
_BRIEF_RESULT, _BRIEF_OPERANDS = 1 << 16, 1 << 28
_ABSENT = NO_PART[8:]
_ARRAY = f"P{len(_ABSENT)}s"  # A vqtc_array: its address, and its form's tail.
_pack_out = struct.Struct(_ARRAY).pack

Fields = list[Any]
"""For each operand and then out, its address and room for its tail."""


class Memo:
    """Stands for all the calls that come to the same. Threads may share it."""

    repeat: Repeat | None = None

    def learn(
        self,
        blueprint: Blueprint,
        parts: list[Part | None],
        target: Part | None,
        options: _abi.RunOptions,
    ) -> None:
        """Takes a call that has succeeded, if it is small and converted nothing."""
        if blueprint.local_elements <= _LARGEST_RESULT and not options.held_bytes:
            self.repeat = Repeat(blueprint, parts, target, options)


class Repeat:
    """A call that has succeeded, without its arrays."""

    def __init__(
        self,
        blueprint: Blueprint,
        parts: list[Part | None],
        target: Part | None,
        options: _abi.RunOptions,
    ) -> None:
        self.blueprint = blueprint
        elements = math.prod(max(part.array.size, 1) for part in parts if part)
        self.brief = elements <= _BRIEF_OPERANDS and blueprint.local_elements <= _BRIEF_RESULT
        self._plan = c_void_p.from_param(blueprint.handle.value)
        self._forms = [part and part.form for part in (*parts, target)]  # What the tails point to.
        *self._tails, self._out_tail = (form.tail if form else _ABSENT for form in self._forms)
        self._pack = struct.Struct(_ARRAY * len(parts)).pack
        self._result = target and (target.array.shape, target.array.dtype, target.array.nbytes)
        self._options, self._unpolled = options, bytes(options)
        # Without argtypes, ctypes passes handles and bytes in a third of the time.
        function: Any = library.vqtc_plan_run
        self._function = type(function)(cast(function, c_void_p).value)

    def run(
        self, context: c_void_p, call: Call | None, fields: Fields, out: Any
    ) -> NDArray[Any] | None:
        """Gives this rank's part of the result. Without a `call`, no callback can run."""
        result = written = None
        if out is not None:
            *fields, address, _ = fields
            if self._result:
                result = out._local if type(out) is Tensor else out
                written = _pack_out(address, self._out_tail)
        elif self._result:
            shape, dtype, size = self._result
            result = allocate(shape, dtype, size) if shape else empty(shape, dtype)
            written = _pack_out(ADDRESSES[id(result) >> 3], self._out_tail)
        fields[1::2] = self._tails
        operands = self._pack(*fields)
        if call is not None:
            options = byref(call.polled(self._options))
            call.invoke(self._function, context, self._plan, operands, written, options, None)
            return result
        latest.context = context
        if self._function(context, self._plan, operands, written, self._unpolled, None):
            raise last_error()
        return result


@lru_cache(maxsize=128, typed=True)
def _memo(forms: tuple[Any, ...], alpha: Any, beta: Any, *settings: object) -> Memo | None:
    # A zero in alpha, or in a complex beta, has a sign that equality would miss.
    real = isinstance(alpha, (int, float)) and isinstance(beta, (int, float))
    return Memo() if real and alpha else None


def recall(
    operands: tuple[Any, ...], out: Any, settings: tuple[Any, ...]
) -> tuple[Memo | None, Fields]:
    """Gives the call's memo, if it can have one. The settings start with alpha and beta."""
    forms: tuple[Any, ...] = (out is None,)
    fields: Fields = []
    for array in operands if out is None else (*operands, out):
        if type(array) is not ndarray:
            if type(array) is Conjugate:
                forms, array = (*forms, Conjugate), array.operand
            if type(array) is Tensor:
                forms += array._layout, array._context._seat
                if (array := array._local) is None:
                    fields += 0, None
                    continue
            if type(array) is not ndarray:
                return None, fields
        forms += array.dtype, array.shape, array.strides
        fields += (address := ADDRESSES[id(array) >> 3]), None
        if address & 7:
            return None, fields
    if out is not None and array is not None and not array.flags.writeable:
        return None, fields
    try:
        return _memo(forms, *settings), fields
    except TypeError:  # A setting has no hash.
        return None, fields
