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

from numpy import ndarray

from ._arrays import NO_PART, Part, address_of, allocate
from ._library import last_error, library
from .records import latest
from .tensor import Conjugate, Tensor

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from . import _abi
    from ._blueprint import Blueprint
    from ._call import Call

# Within these bounds on the result's size and on the product of the operands' sizes, the
# arithmetic ends before a Ctrl-C would be noticed.
_RESULT_ELEMENTS, _OPERAND_ELEMENTS = 1 << 16, 1 << 28
_REAL = (int, float)
_ABSENT = NO_PART[8:]
_pack_one = struct.Struct(f"P{len(_ABSENT)}s").pack


class Repeat:
    """A call that has succeeded, without its arrays. Threads may share it."""

    def __init__(
        self,
        blueprint: Blueprint,
        parts: list[Part | None],
        target: Part | None,
        options: _abi.RunOptions,
    ) -> None:
        self.blueprint = blueprint
        self._plan = blueprint.handle
        self._forms = [part and part.form for part in (*parts, target)]  # What the tails point to.
        *tails, self._out_tail = (form.tail if form else _ABSENT for form in self._forms)
        self._fields: list[Any] = [field for tail in tails for field in (0, tail)]
        self._pack = struct.Struct(f"P{len(_ABSENT)}s" * len(parts)).pack
        self._result = target and (target.array.shape, target.array.dtype, target.array.nbytes)

        self._options, self._unpolled = options, bytes(options)
        # Without argtypes, ctypes passes handles and bytes in a third of the time.
        function = library.vqtc_plan_run
        self._run = type(function)(cast(function, c_void_p).value)  # type: ignore[call-arg]

    def __call__(
        self, context: c_void_p, call: Call | None, addresses: list[int], out: Any
    ) -> NDArray[Any] | None:
        """Gives this rank's part of the result. Without a `call`, no callback can run."""
        result, written = None, None
        if out is not None:
            address = addresses.pop()
            if self._result:
                result = out._local if type(out) is Tensor else out
                written = _pack_one(address, self._out_tail)
        elif self._result:
            result = allocate(*self._result)
            written = _pack_one(address_of(result), self._out_tail)
        fields = self._fields.copy()
        fields[::2] = addresses
        if call is None:
            latest.context = context
            if self._run(context, self._plan, self._pack(*fields), written, self._unpolled, None):
                raise last_error()
        else:
            options = byref(call.polled(self._options))
            call.invoke(self._run, context, self._plan, self._pack(*fields), written, options, None)
        return result


class Memo:
    """Stands for all the calls that come to the same."""

    repeat: Repeat | None = None

    def learn(
        self,
        blueprint: Blueprint,
        parts: list[Part | None],
        target: Part | None,
        options: _abi.RunOptions,
    ) -> None:
        """Takes a call that has succeeded, if it is small and converted nothing."""
        elements = math.prod(max(part.array.size, 1) for part in parts if part)
        small = elements <= _OPERAND_ELEMENTS and blueprint.local_elements <= _RESULT_ELEMENTS
        if small and not options.held_bytes:
            self.repeat = Repeat(blueprint, parts, target, options)


@lru_cache(maxsize=128, typed=True)
def _memo(*_key: object) -> Memo:
    return Memo()


def recall(
    operands: tuple[Any, ...], out: Any, alpha: Any, beta: Any, *settings: Any
) -> tuple[Memo | None, list[int]]:
    """Gives the call's memo if it can have one, and the addresses of its operands and its out."""
    # A zero in alpha, or in a complex beta, has a sign that equality would miss.
    if not (isinstance(alpha, _REAL) and isinstance(beta, _REAL) and alpha):
        return None, []
    forms: list[object] = [out is None]
    addresses = []
    for array in operands if out is None else (*operands, out):
        if type(array) is not ndarray:
            if type(array) is Conjugate:
                forms.append(Conjugate)
                array = array.operand
            if type(array) is Tensor:
                forms += array._layout, array._context._seat
                if (array := array._local) is None:
                    addresses.append(0)
                    continue
            if type(array) is not ndarray:
                return None, []
        forms += array.dtype, array.shape, array.strides
        addresses.append(address := address_of(array))
        if address & 7:
            return None, []
    if out is not None and array is not None and not array.flags.writeable:
        return None, []
    try:
        return _memo(tuple(forms), alpha, beta, *settings), addresses
    except TypeError:  # A setting has no hash.
        return None, []
