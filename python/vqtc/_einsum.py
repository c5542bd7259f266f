"""`vqtc.einsum`, which runs in this process alone."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import _arguments, _progress
from ._blueprint import blueprint_for
from ._call import Call
from ._execute import Scaling, run
from ._layout import Seat
from ._operands import Out, Path, Summation, read
from ._repeat import recall
from ._results import as_numpy_would
from ._serial import borrowed, idle
from .blocks import find_blocks
from .blocks_plan import Choices, Einsum

if TYPE_CHECKING:
    from .tensor import Operand

_ALONE = Seat(0, 1)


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
    rare = None
    if masked or not (order is None and path is None and threads is None and memory_limit is None):
        rare = order, path, masked, threads, memory_limit
    memo, fields, scalars = recall(operands, out, alpha, beta, (subscripts, summation), rare)
    if memo and (repeat := memo.repeat):
        if repeat.brief and progress is None and (contexts := idle.contexts):
            return repeat.run(None, contexts[-1].argument, fields, scalars, out, False)
        with borrowed() as context, _progress.shown(context, progress):
            return repeat.run(None, context, fields, scalars, out, True)
    scaling = Scaling(alpha, beta, threads, memory_limit)
    if blocks := find_blocks(operands, out, masked):
        choices = Choices(subscripts, summation, order, path, None, dense, masked)
        with borrowed() as context, _progress.shown(context, progress):
            on_blocks = Einsum(blocks._context, _ALONE, choices, operands, out)
            return on_blocks.run(context, Call(), scaling)
    request, parts = read(_ALONE, subscripts, operands, out, None, summation, order, path)
    blueprint = blueprint_for(request)
    with borrowed() as context, _progress.shown(context, progress):
        result = run(context, Call(), blueprint, parts, out, scaling, memo)
    return as_numpy_would(result) if out is None else out
