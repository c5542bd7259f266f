"""An opt_einsum back end for Tensors: `opt_einsum.contract(..., backend="vqtc.collective")`.

Each function is collective on the context of its Tensors. A result is a Tensor if it keeps a label
along which an operand is split, and otherwise an array on every rank. With Blocks among the
operands it is Blocks.
"""

from __future__ import annotations

import math
from typing import Any

from . import _einsum
from ._pairs import tensordot_subscripts, transpose
from .blocks import find_blocks
from .tensor import Conjugate, Operand, Tensor

__all__ = ["einsum", "tensordot", "transpose"]


def einsum(subscripts: str, *operands: Operand, **options: Any) -> Any:
    if blocks := find_blocks(operands, options.get("out")):
        return blocks._context.einsum(subscripts, *operands, **options)
    bare = [x.operand if isinstance(x, Conjugate) else x for x in operands]
    tensors = [x for x in bare if isinstance(x, Tensor)]
    if not tensors:
        return _einsum.einsum(subscripts, *operands, **options)
    inputs, _, output = "".join(subscripts.split()).partition("->")
    kept = [
        (math.prod(x.shape), labels[split.axis])
        for x, labels in zip(bare, inputs.split(","), strict=False)
        if isinstance(x, Tensor) and len(labels) == x.ndim and "." not in labels
        for split in x._layout.placement.splits
        if labels[split.axis] in output
    ]
    if kept and options.get("out") is None:
        options["split"] = max(kept)[1]
    return tensors[0]._context.einsum(subscripts, *operands, **options)


def tensordot(a: Operand, b: Operand, axes: Any = 2) -> Any:
    return einsum(tensordot_subscripts(a, b, axes), a, b)
