"""One einsum: from the caller's arguments to a run of a plan."""

from __future__ import annotations

from collections.abc import Sequence
from ctypes import c_double, c_void_p, sizeof
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _abi, _arguments, _progress, _serial
from ._arguments import DTYPES
from ._arrays import COMPLEX, NO_PART, Part, allocate, as_operand, as_out, on_gpu
from ._blueprint import Blueprint, Request, blueprint_for, path_text
from ._call import Call
from ._dlpack import DevicePart, device_operand, device_out
from ._layout import REPLICATED, Layout, Placement, Seat, int64s
from ._library import library
from ._repeat import Memo, recall
from .blocks import Blocks, find_blocks
from .errors import AdmissionError, ArgumentError
from .streams import Ends, Sink, Stream, StreamMark
from .tensor import Conjugate, Operand, Tensor

if TYPE_CHECKING:
    from .context import Context

Out = Tensor | Blocks | Sink | NDArray[Any] | None
Path = Sequence[Sequence[int] | str] | str | None
Summation = Literal["pairwise", "compensated"]


class Parts(NamedTuple):
    """This rank's part of each operand, and the streams among them, by number."""

    arrays: list[Part | None]
    """One array that is passed twice is one Part."""
    streams: list[Stream]
    gpu: bool
    """Whether the context takes arrays that lie on a GPU."""

    def read(self, name: str, value: Any) -> Part:
        return (
            device_operand(name, value) if self.gpu and on_gpu(value) else as_operand(name, value)
        )

    def on_device(self) -> list[DevicePart]:
        return [part for part in dict.fromkeys(self.arrays) if type(part) is DevicePart]

    def copy_bytes(self) -> int:
        """What converting the operands takes."""
        return sum(part.copy_bytes for part in set(self.arrays) if part is not None)


_ALONE = Seat(0, 1)
_OPTIONS_BYTES = sizeof(_abi.RunOptions)
_Complex = c_double * 2
_ONE = int64s([1])
_TRIFLE_BYTES = 16 * 1024
"""What NumPy may allocate for a call before the library has admitted it."""


def einsum(
    subscripts: str,
    *operands: Operand,
    out: Out = None,
    alpha: complex = 1,
    beta: complex = 0,
    summation: Summation = "pairwise",
    order: str | None = None,
    path: Path = None,
    dense: bool = False,
    masked: bool = False,
    threads: int | None = None,
    memory_limit: _arguments.Size | None = None,
    progress: _progress.Option = None,
) -> Any:
    """Gives `alpha * einsum(subscripts, *operands) + beta * out`, in this process alone.

    The subscripts are NumPy's, for operands of any strides. The result is float64 or complex128,
    and other inputs are converted. `order` lists the shared summed labels, outermost first, and
    `path` the pairs to contract, as opt_einsum does. `memory_limit` counts the workspace,
    intermediates, any conversions and a new result. `dense` and `masked` are for Blocks.
    """
    settings: tuple[Any, ...] = alpha, beta, subscripts, summation
    # The usual call has a short key, which is found sooner.
    if masked or not (order is None and path is None and threads is None and memory_limit is None):
        settings += order, path, masked, threads, memory_limit
    memo, fields = recall(operands, out, settings)
    if memo and (repeat := memo.repeat):
        if repeat.brief and progress is None and (idle := _serial.idle.contexts):
            result: Any = repeat.run(idle[-1].handle, None, fields, out)
        else:
            with _serial.borrowed() as context, _progress.shown(context, progress):
                result = repeat.run(context, Call(), fields, out)
        return out if out is not None else result if result.ndim else result[()]
    if blocks := find_blocks(operands, out, masked):
        from .blocks_plan import Choices, Einsum, Scaling  # It builds on this module.

        choices = Choices(subscripts, summation, order, path, None, dense, masked)
        with _serial.borrowed() as context, _progress.shown(context, progress):
            on_blocks = Einsum(blocks._context, _ALONE, choices, operands, out)
            return on_blocks.run(context, Call(), Scaling(alpha, beta, threads, memory_limit))
    request, parts = read(_ALONE, subscripts, operands, out, None, summation, order, path)
    blueprint, limit = blueprint_for(request), _arguments.memory_limit(memory_limit)
    with _serial.borrowed() as context, _progress.shown(context, progress):
        result = _run(
            context, Call(), blueprint, parts, out, alpha, beta, threads, limit, None, memo
        )
    return _as_numpy_would(result) if out is None else out


def read(
    seat: Seat,
    subscripts: str,
    operands: tuple[Any, ...],
    out: Any,
    placement: Placement | None,
    summation: str,
    order: str | None,
    path: Path = None,
    gpu: bool = False,
) -> tuple[Request, Parts]:
    """Looks at the arguments without copying an array."""
    if not isinstance(subscripts, str):
        raise ArgumentError(f'subscripts must be text like "ij,jk->ik", not {subscripts!r:.100}')
    layouts: list[Layout] = []
    conjugate: list[bool] = []
    marks: list[StreamMark | None] = []
    parts, seen = Parts([], [], gpu), dict[int, Part]()
    for value in operands:
        name, part, mark = f"operand {len(layouts)}", None, None
        if marked := type(value) is Conjugate:
            value = value.operand
        if type(value) is Stream:
            _check_seat(name, value, seat)
            if value not in parts.streams:
                parts.streams.append(value)
            layout, mark = value._layout, value._mark(parts.streams.index(value) + 1)
        elif type(value) is Tensor:
            _check_seat(name, value, seat)
            layout = value._layout
            if (local := value._local) is not None:
                part = seen[id(local)] = seen.get(id(local)) or parts.read(name, local)
        else:
            part = seen[id(value)] = seen.get(id(value)) or parts.read(name, value)
            layout = part.form.layout
        layouts.append(layout)
        conjugate.append(marked and layout.dtype == COMPLEX)
        marks.append(mark)
        parts.arrays.append(part)
    sink = None
    if type(out) is Sink:
        if placement not in (None, out._placement):
            raise ArgumentError("a Sink has its own placement, so pass split= and the like to it")
        placement, sink = out._placement, out._mark
    elif placement is None:
        placement = out._layout.placement if type(out) is Tensor else REPLICATED
    streams = tuple(marks) if parts.streams else ()
    request = Request(
        subscripts,
        tuple(layouts),
        tuple(conjugate),
        placement,
        summation,
        order,
        seat,
        path_text(path),
        streams,
        sink,
    )
    return request, parts


def _check_seat(name: str, tensor: Tensor | Stream, seat: Seat) -> None:
    made = tensor._seat if isinstance(tensor, Stream) else tensor._context._seat
    if made != seat:
        raise ArgumentError(
            f"{name} is a {type(tensor).__name__} made on rank {made.rank} of {made.ranks}, but "
            f"this is rank {seat.rank} of {seat.ranks}; use the einsum of a Context on its "
            'communicator, or in opt_einsum backend="vqtc.collective"'
        )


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
    memo: Memo | None,
    report: _abi.Report | None = None,
) -> Any:
    """Collective."""
    own, ceiling = _arguments.memory_limit(memory_limit), context._memory_limit
    limit = min(own, ceiling) or own or ceiling
    result = _run(
        context._handle, call, blueprint, parts, out, alpha, beta, threads, limit, report, memo
    )
    return placed(context, blueprint, result, out, alpha, beta)


def placed(
    context: Context,
    blueprint: Blueprint,
    result: NDArray[Any] | None,
    out: Any,
    alpha: Any,
    beta: Any,
) -> Any:
    """Gives a rank's part of a result in the form that its placement calls for."""
    if type(out) in (Tensor, Sink):
        return out
    layout = blueprint.output
    if layout.placement.splits:
        dtype = _result_dtype(layout, alpha, beta) if result is None else _dtype_code(result)
        return Tensor(context, layout._replace(dtype=dtype), result)
    return _as_numpy_would(result) if out is None else result


def _as_numpy_would(result: NDArray[Any] | None) -> Any:
    return result[()] if isinstance(result, np.ndarray) and not result.ndim else result


def _dtype_code(array: Any) -> int:
    """The code of an array's dtype, in any library."""
    return int(array.dtype.itemsize == 8)


def _result_dtype(layout: Layout, alpha: Any, beta: Any) -> int:
    """Goes by the scalars' types, so that a value that happens to be real changes nothing."""
    plain = type(alpha) in (int, float) and type(beta) in (int, float)
    return COMPLEX if not plain and np.iscomplexobj([alpha, beta]) else layout.dtype


def _scalar(name: str, value: Any, default: int) -> Any:
    if type(value) is int and value == default:
        return None
    number = _arguments.scalar(name, value)
    return _Complex(number.real, number.imag)


def _given_out(out: Any, blueprint: Blueprint, gpu: bool) -> Part | None:
    if type(out) is Tensor:
        _check_seat("out", out, blueprint.request.seat)
        if not out._layout.lies_like(blueprint.output):
            raise ArgumentError(f"out is {out._layout}, but the result is {blueprint.output}")
        out = out._local
    if blueprint.local_shape is None:
        return None
    return device_out(out) if gpu and on_gpu(out) else as_out(out)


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
    memo: Memo | None,
) -> NDArray[Any] | None:
    """Gives this rank's part of the result, if it has one."""
    held, shape = parts.copy_bytes(), blueprint.local_shape
    unpolled = _abi.RunOptions(
        _OPTIONS_BYTES,
        _scalar("alpha", alpha, 1),
        _scalar("beta", beta, 0),
        limit,
        _arguments.optional_count("threads", threads),
        held,
        out is None,
    )
    options, target, fresh = call.polled(unpolled), None, 0
    if resident := parts.on_device():
        options.device_held_bytes = sum(part.device_bytes for part in resident)
    sink = out if type(out) is Sink else None
    if parts.streams or sink:
        Ends(parts, sink, blueprint.output).attach(call, options)
    if out is not None and sink is None:
        target = _given_out(out, blueprint, parts.gpu)
        # A rank with no part could not know that the Tensor it returns is complex.
        if target is not None and type(out) is not Tensor and blueprint.output.placement.splits:
            dtype = DTYPES[_result_dtype(blueprint.output, alpha, beta)]
            if target.form.dtype.kind == "c" != dtype.kind:
                raise ArgumentError("a complex out for a real, split result must be a Tensor")
    elif out is None and beta != 0 and blueprint.local_elements:
        raise ArgumentError("beta scales what is in out, so it needs out=")
    elif sink is None:
        dtype = DTYPES[_result_dtype(blueprint.output, alpha, beta)]
        fresh = 0 if resident else blueprint.local_elements * dtype.itemsize
        # required() would count a result on the GPU against the host's cap.
        limit = 0 if resident else limit

    def required() -> int:
        operands = b"".join(NO_PART if part is None else part.foretell() for part in parts.arrays)
        if target is not None:
            return blueprint.required_bytes(operands, target.lend(), options)
        unmade = bytes(_abi.Array(None, _result_dtype(blueprint.output, alpha, beta), 1, _ONE))
        return blueprint.required_bytes(operands, unmade, options)

    # The library would refuse too, but only once NumPy had made the arrays.
    if limit and held + fresh > _TRIFLE_BYTES and (least := required()) > limit:
        problem = f"needs at least {least} bytes but its cap is {limit}; raise the cap"
        raise _refusal(problem, least, limit)
    try:
        lent = [NO_PART if part is None else part.lend() for part in parts.arrays]
        if out is None and shape is not None:
            target = (
                resident[0].new_like(shape, dtype)
                if resident
                else Part(allocate(shape, dtype, fresh))
            )
    except MemoryError as failure:
        problem = f"NumPy cannot allocate {held + fresh} bytes for the result and any conversions"
        raise _refusal(problem, required(), 0) from failure

    written = None if target is None else target.lend()
    call.invoke(
        library.vqtc_plan_run, context, blueprint.handle, b"".join(lent), written, options, report
    )
    if memo:
        memo.learn(blueprint, parts.arrays, target, unpolled)
    return None if target is None else target.array


def _refusal(problem: str, required: int, cap: int) -> AdmissionError:
    error = AdmissionError(problem)
    error.rank, error.required_bytes, error.cap = 0, required, cap  # Declining corrects the rank.
    return error
