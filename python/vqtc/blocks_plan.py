"""An einsum that has Blocks among its tensors, run at once or planned first."""

from __future__ import annotations

import math
from ctypes import c_void_p, pointer, sizeof
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _abi, _arguments, _blocks_abi, _progress
from ._arguments import DTYPES
from ._arrays import COMPLEX, Part, allocate, as_out
from ._blueprint import Question, blueprint_for, census_of, native_options, path_of
from ._call import POLL, Call, Collective
from ._execute import NEEDS_OUT, Scaling
from ._layout import REPLICATED, Kind, Layout, Placement
from ._library import Handle, check, library, record
from ._operands import check_seat, read
from ._refusals import admitted
from ._results import as_numpy_would, check_out_dtype, result_dtype
from .blocks import Blocks, BlocksHandle, find_blocks
from .errors import ArgumentError, UnsupportedError
from .plan import Sized
from .session import Report
from .tensor import Conjugate, Tensor

if TYPE_CHECKING:
    from ._layout import Seat
    from .census import Census
    from .context import Context


class Choices(NamedTuple):
    """The arguments of an einsum that a plan keeps."""

    subscripts: str
    summation: str
    order: str | None
    path: Any
    placement: Placement | None = None
    dense: bool = False
    masked: bool = False


class _PlanHandle(Handle):
    destructor = "vqtc_blocks_plan_destroy"


class Planned(NamedTuple):
    handle: _PlanHandle
    output: Layout


def _stand_in(operand: Any, blocks: Blocks | None) -> Any:
    """An array of one element with the axes, dtype and conjugation of Blocks."""
    if blocks is None:
        return operand
    array = np.zeros((1,) * blocks._axes, blocks.dtype)
    return Conjugate(array) if type(operand) is Conjugate else array


class Einsum:
    """One call's tensors, as the library takes them."""

    def __init__(
        self, context: Context, seat: Seat, choices: Choices, operands: tuple[Any, ...], out: Any
    ) -> None:
        self.context, self.out = context, out
        self.blocks = [find_blocks((operand,), None) for operand in operands]
        self.request, self.parts = read(
            seat,
            choices.subscripts,
            tuple(map(_stand_in, operands, self.blocks)),
            None if type(out) is Blocks else out,
            choices.placement,
            choices.summation,
            choices.order,
            choices.path,
        )
        if self.request.streams or self.request.sink:
            raise UnsupportedError(
                "an einsum on Blocks takes no Stream or Sink; contract those in a call of their own"
            )
        # With all extents 1, a dense plan has the result's axes and dtype at no cost.
        tiny = tuple(Layout(x.dtype, (1,) * len(x.shape)) for x in self.request.operands)
        self.tiny = blueprint_for(self.request._replace(operands=tiny, output=REPLICATED)).output
        self.placement = self.request.output.on_axes(len(self.tiny.shape))
        self.masked = _arguments.flag("masked", choices.masked)
        self.dense = _arguments.flag("dense", choices.dense) or choices.placement is not None
        self.written: Part | None = None
        self._lent: list[Part] = []
        if type(out) is Blocks:
            out._check_writeable()
            return
        self.dense = self.dense or out is not None or not self.tiny.shape
        if type(out) is Tensor:
            check_seat("out", out, seat)
            out = out.local
        if out is not None and (
            self.placement.kind != Kind.ROOT or self.placement.root == seat.rank
        ):
            self.written = as_out(out)

    def _tensors(self, convert: bool, dtype: int) -> tuple[Any, ...]:
        """The operands, their number and the output. Planning needs no conversion to be made."""
        operands = (_blocks_abi.Operand * len(self.blocks))()
        for i, (blocks, part) in enumerate(zip(self.blocks, self.parts.arrays, strict=True)):
            if blocks is not None:
                operands[i].blocks = blocks._handle
                continue
            operands[i].layout = pointer(self.request.operands[i].native())
            if part is not None:
                blank = np.broadcast_to(np.zeros((), part.form.dtype), part.array.shape)
                self._lent.append(part if convert or part.readable else Part(blank))
                operands[i].local = self._lent[-1].lend()
        output = _blocks_abi.Output(
            sizeof(_blocks_abi.Output),
            self.out._handle if type(self.out) is Blocks else None,
            self.masked,
            pointer(self.placement.native()) if self.dense else None,
            None if self.written is None else self.written.lend(),
            dtype == COMPLEX,
        )
        return operands, len(operands), output

    def options(self, call: Call, scaling: Scaling) -> _abi.RunOptions:
        ceiling, held = self.context._memory_limit, self.parts.copy_bytes()
        options = scaling.options(ceiling, held, self.out is None)
        options.poll, options.user = POLL, call
        return options

    def plan(self, handle: c_void_p, call: Call, dtype: int, run: _abi.RunOptions) -> Planned:
        """Collective. What this rank raises afterwards must still reach the others."""
        plan, described = _PlanHandle(), _abi.Layout()
        subscripts = _arguments.text("subscripts", self.request.subscripts)
        tensors = self._tensors(False, dtype)
        arguments = (subscripts, *tensors, native_options(self.request), run, plan)
        try:
            call.invoke(library.vqtc_blocks_plan_create, handle, *arguments)
        finally:
            call.entered = call.entered and not plan
        check(library.vqtc_blocks_plan_output(plan, described))
        return Planned(plan, Layout.read(described))

    def run(
        self,
        handle: c_void_p,
        call: Call,
        scaling: Scaling,
        planned: Planned | None = None,
        report: _abi.Report | None = None,
    ) -> Any:
        """Collective. Plans apart if NumPy must allocate, so that a cap can refuse first."""
        options, made = self.options(call, scaling), BlocksHandle()
        dtype = result_dtype(self.tiny, scaling.alpha, scaling.beta)
        if planned is None and not (options.held_bytes or self.dense):
            subscripts = _arguments.text("subscripts", self.request.subscripts)
            arguments = (subscripts, *self._tensors(True, dtype), native_options(self.request))
            call.invoke(library.vqtc_blocks_einsum, handle, *arguments, options, report, made)
        else:
            planned = planned or self.plan(handle, call, dtype, options)
            layout = planned.output._replace(dtype=dtype)
            tensors = self._allocate(planned.handle, layout, options, scaling.beta)
            call.invoke(
                library.vqtc_blocks_plan_run,
                handle,
                planned.handle,
                *tensors,
                options,
                report,
                made,
            )
        if type(self.out) in (Blocks, Tensor):
            return self.out
        if not self.dense:
            return Blocks(self.context, made, dtype, len(self.tiny.shape))
        array = None if self.written is None else self.written.array
        if layout.placement.splits:
            return Tensor(self.context, layout, array)
        return as_numpy_would(array) if self.out is None else array

    def _allocate(
        self, plan: _PlanHandle, layout: Layout, options: _abi.RunOptions, beta: Any
    ) -> Any:
        """Makes the conversions and a new dense result, and gives the tensors of the run."""
        seat, held = self.request.seat, options.held_bytes
        shape = layout.local_shape(seat) if self.dense and self.out is None else None
        fresh = 0 if shape is None else math.prod(shape) * DTYPES[layout.dtype].itemsize
        if fresh and beta != 0:
            raise ArgumentError(NEEDS_OUT)
        check_out_dtype(self.out, self.written, layout, layout.dtype)
        question = Question(seat.rank, held_bytes=held + fresh)
        limit = options.memory_limit
        with admitted(held + fresh, limit, lambda: _census(plan, question).required_bytes):
            if shape is not None:
                self.written = Part(allocate(shape, DTYPES[layout.dtype], fresh))
            return self._tensors(True, layout.dtype)


def _census(plan: _PlanHandle, question: Question) -> Census:
    return census_of(library.vqtc_blocks_plan_census, plan, question)


class BlocksPlan(Sized):
    """Made by `Context.plan`. It serves for all tensors with the same blocks on the same ranks."""

    def __init__(
        self, context: Context, choices: Choices, operands: tuple[Any, ...], out: Any, call: Call
    ) -> None:
        einsum, info = Einsum(context, context._seat, choices, operands, out), context.info()
        self._context, self._choices, self._request = context, choices, einsum.request
        options = einsum.options(call, Scaling())
        self._planned = einsum.plan(context._handle, call, einsum.tiny.dtype, options)
        call.entered = True
        held = einsum.parts.copy_bytes()
        self._question = Question(info.rank, info.memory_limit, info.threads, held, out is None)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the whole result."""
        return self._planned.output.shape

    @property
    def path(self) -> list[tuple[int, ...]]:
        """The pairs that are contracted, in opt_einsum's form."""
        return list(path_of(library.vqtc_blocks_plan_path, self._planned.handle))

    def census(
        self, *, memory_limit: _arguments.Size | None = None, threads: int | None = None
    ) -> Census:
        """Local. For this rank, and by default for the context's settings."""
        return _census(self._planned.handle, self._asking(memory_limit, threads))

    def __call__(
        self,
        *operands: Any,
        out: Any = None,
        alpha: complex = 1,
        beta: complex = 0,
        threads: int | None = None,
        memory_limit: _arguments.Size | None = None,
        report: bool = False,
        progress: _progress.Option = None,
    ) -> Any:
        """Collective. Gives what `Context.einsum` would; with `report`, that and a Report."""
        context = self._context
        with Collective(context._handle) as call, _progress.shown(context._handle, progress):
            native = _abi.Report(sizeof(_abi.Report)) if report else None
            einsum = Einsum(context, context._seat, self._choices, operands, out)
            if einsum.request.conjugate != self._request.conjugate:
                raise ArgumentError("pass the operands with vqtc.conj where the plan had it")
            scaling = Scaling(alpha, beta, threads, memory_limit)
            result = einsum.run(context._handle, call, scaling, self._planned, native)
        return result if native is None else (result, Report(**record(native)))

    def __str__(self) -> str:
        request = self._request
        heading = f"{request.subscripts}, {request.summation}, ranks: {request.seat.ranks}"
        return f"{heading}\n{self.census()}"

    def __repr__(self) -> str:
        return f"<vqtc.BlocksPlan: {self._request.subscripts!r}>"
