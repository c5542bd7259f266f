"""An einsum that is planned once and run on any number of like operands."""

from __future__ import annotations

from abc import ABC, abstractmethod
from ctypes import sizeof
from typing import TYPE_CHECKING, Any

from . import _abi, _arguments, _progress
from ._blueprint import Blueprint, Question, Request, blueprint_for
from ._call import Collective
from ._execute import Scaling, run_on
from ._library import record
from ._operands import Out, Parts, read
from ._repeat import recall
from .errors import ArgumentError
from .session import Report
from .tensor import Conjugate, Operand

if TYPE_CHECKING:
    from .census import Census
    from .context import Context


class Sized(ABC):
    """What all plans say of their memory."""

    _question: Question

    @abstractmethod
    def census(self) -> Census: ...

    @property
    def required_bytes(self) -> int:
        """The smallest memory limit with which this rank runs."""
        return self.census().required_bytes

    @property
    def preferred_bytes(self) -> int:
        """This rank's limit for full speed on the context's threads."""
        return self.census().preferred_bytes

    def _asking(self, memory_limit: _arguments.Size | None, threads: int | None) -> Question:
        own = self._question
        return own._replace(
            memory_limit=_arguments.memory_limit(memory_limit) or own.memory_limit,
            threads=_arguments.optional_count("threads", threads) or own.threads,
        )


class Plan(Sized):
    """Made by `Context.plan`. Its figures are for a call with arguments like those given there."""

    def __init__(
        self,
        context: Context,
        blueprint: Blueprint,
        operands: tuple[Operand, ...],
        parts: Parts,
        new_output: bool,
    ) -> None:
        self._context = context
        self._blueprint = blueprint
        info = context.info()
        # By the operands and not their parts, so that a rank which has none gives the same answer.
        first, *others = (x.operand if isinstance(x, Conjugate) else x for x in operands)
        same_array = any(other is first for other in others[:1])
        held = parts.copy_bytes()
        self._question = Question(
            info.rank, info.memory_limit, info.threads, held, new_output, same_array
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the whole result."""
        return self._blueprint.output.shape

    @property
    def local_shape(self) -> tuple[int, ...] | None:
        """The shape of this rank's part of the result, if it has one."""
        return self._blueprint.local_shape

    @property
    def path(self) -> list[tuple[int, ...]]:
        """The pairs that are contracted, in opt_einsum's form."""
        return list(self._blueprint.path)

    def census(
        self,
        rank: int | None = None,
        memory_limit: _arguments.Size | None = None,
        threads: int | None = None,
    ) -> Census:
        """Local. By default for this rank and the context's settings; rank -1 is the neediest."""
        question = self._asking(memory_limit, threads)
        if rank is not None:
            question = question._replace(rank=_arguments.integer("rank", rank, least=-1))
        return self._blueprint.census(question)

    def __call__(
        self,
        *operands: Operand,
        out: Out = None,
        alpha: complex = 1,
        beta: complex = 0,
        threads: int | None = None,
        memory_limit: _arguments.Size | None = None,
        report: bool = False,
        progress: _progress.Option = None,
    ) -> Any:
        """Collective. The operands have the planned shapes, dtypes, placements and `conj` marks.

        Gives what `Context.einsum` would; with `report`, that and this rank's Report.
        """
        context, handle = self._context, self._context._handle
        rare = None if threads is memory_limit is None else (threads, memory_limit)
        settings = self._blueprint, handle.value
        memo, fields, scalars = recall(operands, out, alpha, beta, settings, rare)
        if memo and (repeat := memo.repeat) and progress is None and report is False:
            return repeat.run(context, handle, fields, scalars, out, True)
        with Collective(handle) as call, _progress.shown(handle, progress):
            planned = self._blueprint.request
            native = _abi.Report(sizeof(_abi.Report)) if report else None
            request, parts = read(
                planned.seat,
                planned.subscripts,
                operands,
                out,
                planned.output,
                planned.summation,
                planned.order,
                planned.path,
                context._gpu,
            )
            blueprint = self._blueprint if request == planned else self._variant(request)
            scaling = Scaling(alpha, beta, threads, memory_limit)
            result = run_on(context, call, blueprint, parts, out, scaling, memo, native)
        return result if native is None else (result, Report(**record(native)))

    def _variant(self, request: Request) -> Blueprint:
        """A plain array may stand for a replicated Tensor, and the other way round."""
        planned = self._blueprint.request
        if len(request.operands) != len(planned.operands):
            raise ArgumentError(
                f"the plan takes {len(planned.operands)} operands, not {len(request.operands)}"
            )
        for i, (given, wanted) in enumerate(zip(request.operands, planned.operands, strict=True)):
            if given.dtype != wanted.dtype or not given.lies_like(wanted):
                raise ArgumentError(f"operand {i} is {given}, but the plan is for {wanted}")
            if request.conjugate[i] != planned.conjugate[i]:
                how = "with" if planned.conjugate[i] else "without"
                raise ArgumentError(f"operand {i} was planned {how} vqtc.conj, so pass it that way")
        if (request.streams, request.sink) != (planned.streams, planned.sink):
            raise ArgumentError("the plan is for other streams, or another kind of out, than these")
        return blueprint_for(request)

    def __str__(self) -> str:
        return f"{self._blueprint}\n{self.census()}"

    def __repr__(self) -> str:
        return f"<vqtc.Plan: {self._blueprint.request.subscripts!r}>"
