"""The library's plans, and a bounded cache of them."""

from __future__ import annotations

import math
from ctypes import c_int64, sizeof
from dataclasses import fields
from functools import cached_property, lru_cache
from typing import NamedTuple

from . import _abi, _arguments
from ._layout import REPLICATED, Layout, Placement, Seat
from ._library import Handle, check, library, record
from .census import Census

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


class _PlanHandle(Handle):
    destructor = "vqtc_plan_destroy"


class Blueprint:
    """A plan as one rank sees it. It has no context or data, and threads may share it."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.handle = _PlanHandle()
        subscripts = _arguments.text("subscripts", request.subscripts)
        options = _abi.EinsumOptions(
            sizeof(_abi.EinsumOptions),
            request.conjugate,
            _arguments.choice("summation", request.summation, _SUMMATIONS),
            None if request.order is None else _arguments.text("order", request.order),
        )
        output, count = request.output, len(request.operands)
        if output.counts_from_the_end():
            output = output.on_axes(
                len(Blueprint(request._replace(output=REPLICATED)).output.shape)
            )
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
    def least_bytes(self) -> int:
        """What this rank needs beside the result and any converted operands."""
        return self.census(Question(self.request.seat.rank)).required_bytes

    def census(self, question: Question) -> Census:
        native = question.native()
        check(library.vqtc_plan_census(self.handle, native))
        answer = record(native)
        answer["fits"] = bool(native.fits)
        return Census(**{field.name: answer[field.name] for field in fields(Census)})

    def fewest_ranks(self, question: Question) -> int:
        ranks = c_int64()
        check(library.vqtc_plan_fewest_ranks(self.handle, question.native(), ranks))
        return ranks.value

    def __str__(self) -> str:
        request = self.request
        lines = [f"{request.subscripts}, {request.summation}, ranks: {request.seat.ranks}"]
        for i, layout in enumerate(request.operands):
            lines.append(f"  operand {i}: {'conjugated ' * request.conjugate[i]}{layout}")
        return "\n".join([*lines, f"  result: {self.output}"])


_cached = lru_cache(maxsize=CACHED_PLANS)(Blueprint)


def blueprint_for(request: Request) -> Blueprint:
    try:
        return _cached(request)
    except TypeError:  # An argument has no hash. Planning says what is wrong with it.
        pass
    return Blueprint(request)
