"""Remembers what the arguments of an einsum came to, so that a loop reads them only once.

Two calls come to the same if their settings are equal and of equal types, and their arrays have the
same dtypes, shapes and strides. Only the arrays' addresses, alpha and beta are then read again.
"""

from __future__ import annotations

import math
import struct
from ctypes import POINTER, byref, c_char, c_double, c_void_p, cast
from typing import TYPE_CHECKING, Any

from numpy import ndarray

from . import _abi
from ._arrays import ADDRESSES, NO_PART, Part, allocator
from ._blueprint import Question
from ._call import Call, decline
from ._library import last_error, library
from ._refusals import out_of_memory
from .records import latest
from .tensor import Conjugate, Tensor, kind_of

if TYPE_CHECKING:
    from ._blueprint import Blueprint
    from ._layout import Layout
    from .context import Context

# With no more terms and elements than this, the arithmetic ends before a Ctrl-C would be noticed.
_BRIEF_WORK = 1 << 24
_MEMOS = 128
_ABSENT = NO_PART[8:]
_ARRAY = f"P{len(_ABSENT)}s"  # A vqtc_array: its address, and its form's tail.
_pack_out, _pack_scalars = struct.Struct(_ARRAY).pack, struct.Struct("4d").pack
_ONE, _ZERO, _NUMBERS = 1, 0, (int, float, complex)
_DOUBLES = POINTER(c_double)
_FLAT = frozenset((type(None), bool, int, float, str))

Fields = list[Any]
"""For each operand its address and room for its tail, and then the address of out."""
Scalars = bytes | None
"""Alpha and beta, unless they are the defaults."""
_Runner = tuple[Call, Any, Any]
"""What one thread at a time needs: a call, its options and the room for their alpha and beta."""
_UNKNOWN: tuple[None, Fields, None] = None, [], None


class Memo:
    """Stands for all the calls that come to the same. Threads may share it."""

    repeat: Repeat | None = None


class Repeat:
    """A call that has succeeded and converted nothing, without its arrays."""

    def __init__(
        self,
        blueprint: Blueprint,
        parts: list[Part | None],
        target: Part | None,
        layout: Layout,
        options: _abi.RunOptions,
    ) -> None:
        """The layout is the result's."""
        self._blueprint, seat = blueprint, blueprint.request.seat
        self._plan = c_void_p.from_param(blueprint.handle.value)
        self._forms = [part and part.form for part in (*parts, target)]  # What the tails point to.
        *self._tails, self._out_tail = (form.tail if form else _ABSENT for form in self._forms)
        self._pack = struct.Struct(_ARRAY * len(parts)).pack
        self._result_bytes = size = target.array.nbytes if target else 0
        self._allocate = target and allocator(target.array.shape, target.array.dtype, size)
        kind = kind_of(layout, seat, target and target.form)
        self._split = (layout, kind) if layout.placement.splits else None
        self._options, self._unpolled = options, bytes(options)
        self._idle: tuple[list[_Runner], ...] = [], []  # By whether they are polled.
        # Without argtypes, ctypes passes handles and bytes in a third of the time.
        function: Any = library.vqtc_plan_run
        self._function = type(function)(cast(function, c_void_p).value)
        # The root is the number of a matrix product's terms.
        sizes = [max(part.array.size, 1) for part in (*parts, target) if part]
        self.brief = sum(sizes) + math.isqrt(math.prod(sizes)) <= _BRIEF_WORK

    def run(
        self,
        context: Context | None,
        handle: c_void_p,
        fields: Fields,
        scalars: Scalars,
        out: Any,
        polled: bool,
    ) -> Any:
        """Collective. Gives what the first call did. Unless it is polled, no callback can run."""
        result, address = None, 0
        if out is not None:
            result, address = out if self._allocate else None, fields.pop()
        elif self._allocate:
            try:
                result = self._allocate()
            except MemoryError as failure:
                raise decline(handle, self._refusal()) from failure
            address = ADDRESSES[id(result) >> 3]
        fields[1::2] = self._tails
        operands, written = self._pack(*fields), _pack_out(address, self._out_tail)
        if polled or scalars:
            idle = self._idle[polled]
            call, options, room = runner = idle.pop() if idle else self._new_runner(polled, scalars)
            if scalars:
                room.raw = scalars
            call.invoke(self._function, handle, self._plan, operands, written, options, None)
            idle.append(runner)
        else:
            latest.context = handle
            if self._function(handle, self._plan, operands, written, self._unpolled, None):
                raise last_error()
        if type(out) is Tensor:
            return out
        if context is not None and self._split:
            layout, kind = self._split
            return Tensor(context, layout, result, kind, address)
        return result if result is None or out is not None or result.ndim else result[()]

    def _new_runner(self, polled: bool, scalars: Scalars) -> _Runner:
        call, room = Call(), (c_char * len(scalars or b""))()
        options = (
            call.polled(self._options)
            if polled
            else _abi.RunOptions.from_buffer_copy(self._options)
        )
        if scalars:
            options.alpha, options.beta = (cast(byref(room, at), _DOUBLES) for at in (0, 16))
        return call, byref(options), room

    def _refusal(self) -> Exception:
        size = self._result_bytes
        question = Question(self._blueprint.request.seat.rank, held_bytes=size)
        return out_of_memory(size, self._blueprint.census(question).required_bytes)


_memos: dict[tuple[Any, ...], Memo] = {}


def _new_memo(key: tuple[Any, ...]) -> Memo:
    if len(_memos) >= _MEMOS:
        del _memos[next(iter(_memos))]
    return _memos.setdefault(key, Memo())


def _typed(values: Any) -> tuple[Any, ...]:
    """Tells (0, 1) from (0.0, True) at any depth."""
    types = tuple(map(type, values))
    if _FLAT.issuperset(types):
        return types, *values
    return types, *(_typed(v) if isinstance(v, (tuple, list)) else v for v in values)


def recall(
    operands: tuple[Any, ...], out: Any, alpha: Any, beta: Any, usual: tuple[Any, ...], rare: Any
) -> tuple[Memo | None, Fields, Scalars]:
    """Gives the call's memo, if it can have one. No argument makes it raise.

    The `usual` settings come with the types of those that may be numbers. The `rare` ones are
    slower to compare, and None if all have their defaults.
    """
    key = usual  # It grows by nesting, which is quicker than by joining.
    fields: Fields = []
    for array in operands:
        if type(array) is Conjugate:
            key, array = (key,), array.operand
        if type(array) is ndarray and not (address := ADDRESSES[id(array) >> 3]) & 7:
            key = key, array.dtype, array.shape, array.strides
        elif type(array) is Tensor and array._kind:
            key, address = (key, array._kind), array._address
        else:
            return _UNKNOWN
        fields.append(address)
        fields.append(None)
    if out is not None:
        array, kind = (out._local, out._kind) if type(out) is Tensor else (out, ndarray)
        if array is None:
            key, address = (key, "out", kind), 0
        elif type(array) is ndarray and not (address := ADDRESSES[id(array) >> 3]) & 7:
            key = key, kind, array.dtype, array.shape, array.strides, array.flags.writeable
        else:
            return _UNKNOWN
        fields.append(address)
    scalars = None
    try:
        if alpha is not _ONE or beta is not _ZERO:
            if not (isinstance(alpha, _NUMBERS) and isinstance(beta, _NUMBERS)):
                return _UNKNOWN
            key = key, "scaled", type(alpha), type(beta), not beta
            scalars = _pack_scalars(alpha.real, alpha.imag, beta.real, beta.imag)
        if rare:
            key = key, "with", _typed(rare)
        return _memos.get(key) or _new_memo(key), fields, scalars
    except Exception:  # A number overflows, or a setting has no hash or holds itself.
        return _UNKNOWN
