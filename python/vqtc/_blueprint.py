"""The library's plans, and a bounded cache of them."""

from __future__ import annotations

import math
from ast import literal_eval
from ctypes import c_int64, create_string_buffer, sizeof
from dataclasses import fields
from functools import cached_property, lru_cache
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _abi, _arguments
from ._layout import REPLICATED, Layout, Placement, Seat
from ._library import Handle, check, library, record
from .census import Census

if TYPE_CHECKING:
    from .streams import SinkMark, StreamMark

CACHED_PLANS = 64
_SUMMATIONS = ("pairwise", "compensated")


class Request(NamedTuple):
    """All that a plan depends on."""

    subscripts: str
    operands: tuple[Layout, ...]
    conjugate: tuple[bool, ...]
    output: Placement
    summation: str
    order: str | None
    seat: Seat
    path: str | None = None
    streams: tuple[StreamMark | None, ...] = ()
    """Empty, or a mark for each operand."""
    sink: SinkMark | None = None


def path_text(path: Any) -> str | None:
    """Writes a path of opt_einsum's, or of np.einsum_path's, as the library reads it."""
    if path is None or isinstance(path, str):
        return path
    steps = _arguments.sequence("path", path)
    if steps and isinstance(steps[0], str) and steps[0] == "einsum_path":
        steps = steps[1:]
    return str([_arguments.integers("a step of the path", step) for step in steps])


class Question(NamedTuple):
    """The inputs of vqtc_census."""

    rank: int
    memory_limit: int = 0
    threads: int = 1
    held_bytes: int = 0
    new_output: bool = False
    same_array: bool = False

    def native(self) -> _abi.Census:
        return _abi.Census(sizeof(_abi.Census), *self)


def native_options(request: Request) -> _abi.EinsumOptions:
    pairs = zip_longest(request.conjugate, request.streams)
    marks = [_abi.OperandOptions(conjugate, *(mark or ())) for conjugate, mark in pairs]
    return _abi.EinsumOptions(
        sizeof(_abi.EinsumOptions),
        (0, 0),
        _arguments.choice("summation", request.summation, _SUMMATIONS),
        None if request.order is None else _arguments.text("order", request.order),
        None if request.path is None else _arguments.text("path", request.path),
        (_abi.OperandOptions * len(marks))(*marks),
        request.sink is not None,
        *(request.sink or ()),
    )


def census_of(ask: Any, plan: Handle, question: Question) -> Census:
    native = question.native()
    check(ask(plan, native))
    answer = record(native)
    answer["fits"] = bool(native.fits)
    return Census(**{field.name: answer[field.name] for field in fields(Census)})


def path_of(ask: Any, plan: Handle) -> tuple[tuple[int, ...], ...]:
    text = create_string_buffer(_abi.TEXT_BYTES)
    check(ask(plan, text))
    return tuple(literal_eval(text.value.decode()))


class _PlanHandle(Handle):
    destructor = "vqtc_plan_destroy"


class Blueprint:
    """A plan as one rank sees it. It has no context or data, and threads may share it."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.handle = _PlanHandle()
        subscripts = _arguments.text("subscripts", request.subscripts)
        output, count = request.output, len(request.operands)
        options = native_options(request)
        if output.counts_from_the_end():
            plain = request._replace(output=REPLICATED, streams=(), sink=None)
            output = output.on_axes(len(Blueprint(plain).output.shape))
        operands = (_abi.Layout * count)(*(layout.native() for layout in request.operands))
        check(
            library.vqtc_plan_create(
                subscripts,
                operands,
                count,
                output.native(),
                request.seat.ranks,
                options,
                self.handle,
            )
        )
        described = _abi.Layout()
        check(library.vqtc_plan_output(self.handle, described))
        self.output: Layout = Layout.read(described)
        self.local_shape = self.output.local_shape(request.seat)
        self.local_elements = 0 if self.local_shape is None else math.prod(self.local_shape)

    @cached_property
    def path(self) -> tuple[tuple[int, ...], ...]:
        return path_of(library.vqtc_plan_path, self.handle)

    def required_bytes(self, operands: bytes, out: bytes, options: _abi.RunOptions) -> int:
        required, rank = c_int64(), self.request.seat.rank
        check(library.vqtc_plan_required_bytes(self.handle, rank, operands, out, options, required))
        return required.value

    def census(self, question: Question) -> Census:
        return census_of(library.vqtc_plan_census, self.handle, question)

    def fewest_ranks(self, question: Question) -> int:
        ranks = c_int64()
        check(library.vqtc_plan_fewest_ranks(self.handle, question.native(), ranks))
        return ranks.value

    def __str__(self) -> str:
        request = self.request
        lines = [f"{request.subscripts}, {request.summation}, ranks: {request.seat.ranks}"]
        for i, layout in enumerate(request.operands):
            lines.append(f"  operand {i}: {'conjugated ' * request.conjugate[i]}{layout}")
            if request.streams and (mark := request.streams[i]):
                lines[-1] += ", streamed in one pass" if mark.single_pass else ", streamed"
        if len(request.operands) > 2:
            lines.append(f"  path: {list(self.path)}")
        return "\n".join([*lines, f"  result: {self.output}" + ", streamed" * bool(request.sink)])


_cached = lru_cache(maxsize=CACHED_PLANS)(Blueprint)


def blueprint_for(request: Request) -> Blueprint:
    try:
        return _cached(request)
    except TypeError:  # An argument has no hash. Planning says what is wrong with it.
        pass
    return Blueprint(request)
