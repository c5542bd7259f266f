"""One run of a plan: its options, the arrays that NumPy makes for it, and the call."""

from __future__ import annotations

from ctypes import c_double, c_void_p, sizeof
from typing import TYPE_CHECKING, Any, NamedTuple

from . import _abi, _arguments
from ._arguments import DTYPES
from ._arrays import NO_PART, Part, allocate
from ._layout import int64s
from ._library import library
from ._refusals import admitted
from ._repeat import Memo, Repeat
from ._results import check_out_dtype, given_out, placed, result_dtype
from .errors import ArgumentError
from .streams import Ends, Sink

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ._blueprint import Blueprint
    from ._call import Call
    from ._operands import Parts
    from .context import Context

NEEDS_OUT = "beta scales what is in out, so it needs out="
_OPTIONS_BYTES = sizeof(_abi.RunOptions)
_Complex = c_double * 2
_ONE = int64s([1])


class Scaling(NamedTuple):
    """The arguments of an einsum that may change from one run to the next."""

    alpha: Any = 1
    beta: Any = 0
    threads: Any = None
    memory_limit: Any = None

    def options(self, ceiling: int, held_bytes: int, new_output: bool) -> _abi.RunOptions:
        """The ceiling is the context's limit, or 0."""
        own = _arguments.memory_limit(self.memory_limit)
        return _abi.RunOptions(
            _OPTIONS_BYTES,
            _scalar("alpha", self.alpha, 1),
            _scalar("beta", self.beta, 0),
            min(own, ceiling) or own or ceiling,
            _arguments.optional_count("threads", self.threads),
            held_bytes,
            new_output,
        )


def _scalar(name: str, value: Any, default: int) -> Any:
    if type(value) is int and value == default:
        return None
    number = _arguments.scalar(name, value)
    return _Complex(number.real, number.imag)


def run_on(
    context: Context,
    call: Call,
    blueprint: Blueprint,
    parts: Parts,
    out: Any,
    scaling: Scaling,
    memo: Memo | None,
    report: _abi.Report | None = None,
) -> Any:
    """Collective."""
    handle, ceiling = context._handle, context._memory_limit
    result = run(handle, call, blueprint, parts, out, scaling, memo, ceiling, report)
    return placed(context, blueprint, result, out, scaling.alpha, scaling.beta)


def run(
    context: c_void_p,
    call: Call,
    blueprint: Blueprint,
    parts: Parts,
    out: Any,
    scaling: Scaling,
    memo: Memo | None,
    ceiling: int = 0,
    report: _abi.Report | None = None,
) -> NDArray[Any] | None:
    """Gives this rank's part of the result, if it has one."""
    held, shape = parts.copy_bytes(), blueprint.local_shape
    unpolled = scaling.options(ceiling, held, out is None)
    code = result_dtype(blueprint.output, scaling.alpha, scaling.beta)
    dtype, limit = DTYPES[code], unpolled.memory_limit
    options, target, fresh = call.polled(unpolled), None, 0
    if resident := parts.on_device():
        options.device_held_bytes = sum(part.device_bytes for part in resident)
    sink = out if type(out) is Sink else None
    if parts.streams or sink:
        Ends(parts, sink, blueprint.output).attach(call, options)
    if out is not None and sink is None:
        target = given_out(out, blueprint, parts.gpu)
        check_out_dtype(out, target, blueprint.output, code)
    elif out is None and scaling.beta != 0 and blueprint.local_elements:
        raise ArgumentError(NEEDS_OUT)
    elif sink is None:
        fresh = 0 if resident else blueprint.local_elements * dtype.itemsize
        # required() would count a result on the GPU against the host's cap.
        limit = 0 if resident else limit

    def required() -> int:
        operands = b"".join(NO_PART if part is None else part.foretell() for part in parts.arrays)
        if target is not None:
            return blueprint.required_bytes(operands, target.lend(), options)
        unmade = bytes(_abi.Array(None, code, 1, _ONE))
        return blueprint.required_bytes(operands, unmade, options)

    with admitted(held + fresh, limit, required):
        lent = [NO_PART if part is None else part.lend() for part in parts.arrays]
        if out is None and shape is not None:
            target = (
                resident[0].new_like(shape, dtype)
                if resident
                else Part(allocate(shape, dtype, fresh))
            )

    written = None if target is None else target.lend()
    call.invoke(
        library.vqtc_plan_run, context, blueprint.handle, b"".join(lent), written, options, report
    )
    if memo and not held and not memo.repeat:
        layout = blueprint.output._replace(dtype=target.form.layout.dtype if target else code)
        memo.repeat = Repeat(blueprint, parts.arrays, target, layout, unpolled)
    return None if target is None else target.array
