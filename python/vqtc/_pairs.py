"""NumPy's `tensordot` and `transpose`, which opt_einsum asks of a back end beside `einsum`."""

from __future__ import annotations

from string import ascii_letters
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _arguments
from ._einsum import einsum
from .blocks import Blocks
from .errors import ArgumentError, LimitError
from .tensor import Conjugate, Operand, Tensor

if TYPE_CHECKING:
    from collections.abc import Sequence


def shape_of(operand: Any) -> tuple[int, ...]:
    operand = operand.operand if isinstance(operand, Conjugate) else operand
    return tuple(operand.shape if hasattr(operand, "shape") else np.shape(operand))


def _axes_of(axes: Any, count: int) -> list[int]:
    listed = (axes,) if np.isscalar(axes) else _arguments.sequence("axes", axes)
    numbers = [_arguments.integer("an axis", axis, least=-count) for axis in listed]
    if max(numbers, default=-1) >= count or len({n % count for n in numbers}) < len(numbers):
        raise ArgumentError(f"{axes!r:.100} must name different axes among {count}")
    return [number % count for number in numbers]


def tensordot_subscripts(a: Operand, b: Operand, axes: Any) -> str:
    shapes = shape_of(a), shape_of(b)
    if np.isscalar(axes):
        count = _arguments.integer("axes", axes)
        axes = range(-count, 0), range(count)
    if len(axes) != 2:
        raise ArgumentError(f"axes must be a number or a pair of lists, not {axes!r:.100}")
    first, second = _axes_of(axes[0], len(shapes[0])), _axes_of(axes[1], len(shapes[1]))
    if [shapes[0][axis] for axis in first] != [shapes[1][axis] for axis in second]:
        raise ArgumentError(f"axes={axes!r} pairs unlike extents of {shapes[0]} and {shapes[1]}")
    if len(shapes[0]) + len(shapes[1]) - len(first) > len(ascii_letters):
        raise LimitError(f"the operands have over {len(ascii_letters)} different axes")
    letters = iter(ascii_letters)
    left = [next(letters) for _ in shapes[0]]
    shared = dict(zip(second, (left[axis] for axis in first), strict=True))
    right = [shared.get(axis) or next(letters) for axis in range(len(shapes[1]))]
    free = [label for label in left + right if label not in shared.values()]
    return f"{''.join(left)},{''.join(right)}->{''.join(free)}"


def tensordot(a: Operand, b: Operand, axes: Any = 2) -> Any:
    """`np.tensordot`, as an `einsum` in this process alone."""
    return einsum(tensordot_subscripts(a, b, axes), a, b)


def transpose(a: Any, axes: Sequence[int] | None = None) -> Any:
    """`np.transpose`, of an array or a Tensor. It is local, and copies nothing.

    Of Blocks it is an einsum on their context.
    """
    if not isinstance(a, (Tensor, Blocks)):
        return np.transpose(a, axes)
    order = _axes_of(range(a.ndim)[::-1] if axes is None else axes, a.ndim)
    if len(order) != a.ndim:
        raise ArgumentError(f"axes must name each of {a.ndim} axes, but is {axes!r}")
    if isinstance(a, Blocks):
        labels = ascii_letters[: a.ndim]
        return a._context.einsum(f"{labels}->{''.join(labels[axis] for axis in order)}", a)
    placement = a._layout.placement
    splits = tuple(split._replace(axis=order.index(split.axis)) for split in placement.splits)
    layout = a._layout._replace(
        shape=tuple(a.shape[axis] for axis in order), placement=placement._replace(splits=splits)
    )
    return Tensor(a._context, layout, None if a.local is None else a.local.transpose(order))
