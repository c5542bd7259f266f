"""One einsum: from the caller's arguments to a run of a plan."""

from __future__ import annotations

from ctypes import c_double, c_void_p, sizeof
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _abi, _arguments
from ._arguments import DTYPES
from ._arrays import COMPLEX, NO_PART, Part, allocate, as_operand, as_out
from ._blueprint import Blueprint, Request, blueprint_for
from ._call import POLL, Call
from ._layout import REPLICATED, Layout, Placement, Seat
from ._library import check, library
from .errors import AdmissionError, ArgumentError, UnsupportedError
from .tensor import Conjugate, Operand, Tensor

if TYPE_CHECKING:
    from .context import Context

Out = Tensor | NDArray[Any] | None
Summation = Literal["pairwise", "compensated"]
Parts = list[Part | None]
"""This rank's part of each operand. One array that is passed twice is one Part."""

_ALONE = Seat(0, 1)
_OPTIONS_BYTES = sizeof(_abi.RunOptions)
_Complex = c_double * 2


def einsum(
    subscripts: str,
    *operands: Operand,
    out: Out = None,
    alpha: complex = 1,
    beta: complex = 0,
    summation: Summation = "pairwise",
    order: str | None = None,
    threads: int | None = None,
    memory_limit: _arguments.Size | None = None,
) -> Any:
    """Gives `alpha * einsum(subscripts, *operands) + beta * out`, in this process alone.

    The subscripts are NumPy's, for one or two operands of any strides. The result is float64 or
    complex128, and other inputs are converted. `order` lists the summed labels that both operands
    have, outermost first. `memory_limit` counts the workspace, any conversions and a new result.
    """
    request, parts = read(_ALONE, subscripts, operands, out, None, summation, order)
    blueprint, context = blueprint_for(request), c_void_p()
    limit = _arguments.memory_limit(memory_limit)
    try:
        # A context of its own makes the call safe on any thread, and in a signal handler.
        check(library.vqtc_context_create_serial(None, context))
        result = _run(context, Call(), blueprint, parts, out, alpha, beta, threads, limit, None)
    finally:
        if context:
            library.vqtc_context_close(context, None)
    return _as_numpy_would(result) if out is None else out


def read(
    seat: Seat,
    subscripts: str,
    operands: tuple[Any, ...],
    out: Any,
    placement: Placement | None,
    summation: str,
    order: str | None,
) -> tuple[Request, Parts]:
    """Looks at the arguments without copying an array."""
    if not isinstance(subscripts, str):
        raise ArgumentError(f'subscripts must be text like "ij,jk->ik", not {subscripts!r:.100}')
    if not 1 <= len(operands) <= 2:
        raise UnsupportedError(
            f"einsum takes one or two operands, not {len(operands)}; contract them in pairs"
        )
    layouts: list[Layout] = []
    conjugate: list[bool] = []
    parts: Parts = []
    previous = None
    for value in operands:
        if marked := type(value) is Conjugate:
            value = value.operand
        if type(value) is Tensor:
            _check_seat(f"operand {len(parts)}", value, seat)
            layout, value = value._layout, value._local
            part = None if value is None else parts[0] if value is previous else Part(value)
        else:
            part = parts[0] if parts and value is previous else None
            if part is None:
                plain = type(value) is np.ndarray
                part = Part(value) if plain else as_operand(f"operand {len(parts)}", value)
            layout = part.form.layout
        previous = value
        layouts.append(layout)
        conjugate.append(marked and layout.dtype == COMPLEX)
        parts.append(part)
    if placement is None:
        placement = out._layout.placement if type(out) is Tensor else REPLICATED
    request = Request(
        subscripts, tuple(layouts), tuple(conjugate), placement, summation, order, seat
    )
    return request, parts


def _check_seat(name: str, tensor: Tensor, seat: Seat) -> None:
    made = tensor._context._seat
    if made != seat:
        raise ArgumentError(
            f"{name} is a Tensor made on rank {made.rank} of {made.ranks}, but this is rank "
            f"{seat.rank} of {seat.ranks}; use the einsum of a Context on its communicator"
        )


def copy_bytes(parts: Parts) -> int:
    """What converting the operands takes."""
    first, last = parts[0], parts[-1]
    size = 0 if first is None else first.copy_bytes
    return size if last is None or last is first else size + last.copy_bytes


def run_on(
    context: Context,
    call: Call,
    blueprint: Blueprint,
    parts: Parts,
    out: Any,
    alpha: Any,
    beta: Any,
    threads: Any,
    memory_limit: Any,
    report: _abi.Report | None = None,
) -> Any:
    """Collective. Gives the result in the form that its placement calls for."""
    own, ceiling = _arguments.memory_limit(memory_limit), context._memory_limit
    limit = min(own, ceiling) or own or ceiling
    result = _run(context._handle, call, blueprint, parts, out, alpha, beta, threads, limit, report)
    if type(out) is Tensor:
        return out
    layout = blueprint.output
    if layout.placement.splits:
        dtype = _result_dtype(layout, alpha, beta) if result is None else DTYPES.index(result.dtype)
        return Tensor(context, layout._replace(dtype=dtype), result)
    return _as_numpy_would(result) if out is None else result


def _as_numpy_would(result: NDArray[Any] | None) -> Any:
    return result if result is None or result.ndim else result[()]


def _result_dtype(layout: Layout, alpha: Any, beta: Any) -> int:
    """Goes by the scalars' types, so that a value that happens to be real changes nothing."""
    plain = type(alpha) in (int, float) and type(beta) in (int, float)
    return COMPLEX if not plain and np.iscomplexobj([alpha, beta]) else layout.dtype


def _scalar(name: str, value: Any, default: int) -> Any:
    if type(value) is int and value == default:
        return None
    number = _arguments.scalar(name, value)
    return _Complex(number.real, number.imag)


def _given_out(out: Any, blueprint: Blueprint) -> Part | None:
    if type(out) is Tensor:
        _check_seat("out", out, blueprint.request.seat)
        if not out._layout.lies_like(blueprint.output):
            raise ArgumentError(f"out is {out._layout}, but the result is {blueprint.output}")
        out = out._local
    return None if blueprint.local_shape is None else as_out(out)


def _run(
    context: c_void_p,
    call: Call,
    blueprint: Blueprint,
    parts: Parts,
    out: Any,
    alpha: Any,
    beta: Any,
    threads: Any,
    limit: int,
    report: _abi.Report | None,
) -> NDArray[Any] | None:
    """Gives this rank's part of the result, if it has one."""
    held, shape = copy_bytes(parts), blueprint.local_shape
    options = _abi.RunOptions(
        _OPTIONS_BYTES,
        _scalar("alpha", alpha, 1),
        _scalar("beta", beta, 0),
        limit,
        _arguments.optional_count("threads", threads),
        held,
        out is None,
        POLL,
        call,
    )
    target, fresh = None, 0
    if out is not None:
        target = _given_out(out, blueprint)
        # A rank with no part could not know that the Tensor it returns is complex.
        if target is not None and type(out) is not Tensor and blueprint.output.placement.splits:
            dtype = DTYPES[_result_dtype(blueprint.output, alpha, beta)]
            if target.array.dtype.kind == "c" != dtype.kind:
                raise ArgumentError("a complex out for a real, split result must be a Tensor")
    elif beta != 0 and blueprint.local_elements:
        raise ArgumentError("beta scales what is in out, so it needs out=")
    else:
        dtype = DTYPES[_result_dtype(blueprint.output, alpha, beta)]
        fresh = blueprint.local_elements * dtype.itemsize

    # The library would refuse too, but only once NumPy had made the arrays.
    required = blueprint.least_bytes + held + fresh
    if limit and required > limit and (held or out is None):
        problem = f"needs at least {required} bytes but its cap is {limit}; raise the cap"
        raise _refusal(problem, required, limit)
    try:
        lent = [NO_PART if part is None else part.lend() for part in parts]
        if out is None and shape is not None:
            target = Part(allocate(shape, dtype, fresh))
    except MemoryError as failure:
        problem = f"NumPy cannot allocate {held + fresh} bytes for the result and any conversions"
        raise _refusal(problem, required, 0) from failure

    written = None if target is None else target.lend()
    call.invoke(
        library.vqtc_plan_run, context, blueprint.handle, b"".join(lent), written, options, report
    )
    return None if target is None else target.array


def _refusal(problem: str, required: int, cap: int) -> AdmissionError:
    error = AdmissionError(problem)
    error.rank, error.required_bytes, error.cap = 0, required, cap  # Declining corrects the rank.
    return error
