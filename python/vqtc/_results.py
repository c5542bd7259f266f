"""Where an einsum's result goes, and the form in which the caller gets it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ._arrays import COMPLEX, Part, as_out, on_gpu
from ._dlpack import device_out
from ._operands import check_seat
from .errors import ArgumentError
from .streams import Sink
from .tensor import Tensor

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ._blueprint import Blueprint
    from ._layout import Layout
    from .context import Context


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
        dtype = result_dtype(layout, alpha, beta) if result is None else _dtype_code(result)
        return Tensor(context, layout._replace(dtype=dtype), result)
    return as_numpy_would(result) if out is None else result


def as_numpy_would(result: NDArray[Any] | None) -> Any:
    return result[()] if isinstance(result, np.ndarray) and not result.ndim else result


def _dtype_code(array: Any) -> int:
    """The code of an array's dtype, in any library."""
    return int(array.dtype.itemsize == 8)


def result_dtype(layout: Layout, alpha: Any, beta: Any) -> int:
    """Goes by the scalars' types, so that a value that happens to be real changes nothing."""
    plain = type(alpha) in (int, float) and type(beta) in (int, float)
    return COMPLEX if not plain and np.iscomplexobj([alpha, beta]) else layout.dtype


def given_out(out: Any, blueprint: Blueprint, gpu: bool) -> Part | None:
    if type(out) is Tensor:
        check_seat("out", out, blueprint.request.seat)
        if not out._layout.lies_like(blueprint.output):
            raise ArgumentError(f"out is {out._layout}, but the result is {blueprint.output}")
        out = out._local
    if blueprint.local_shape is None:
        return None
    return device_out(out) if gpu and on_gpu(out) else as_out(out)


def check_out_dtype(out: Any, written: Part | None, layout: Layout, dtype: int) -> None:
    """A rank with no part could not know that the Tensor it returns is complex."""
    widens = written is not None and written.form.layout.dtype == COMPLEX != dtype
    if widens and type(out) is not Tensor and layout.placement.splits:
        raise ArgumentError("a complex out for a real, split result must be a Tensor")
