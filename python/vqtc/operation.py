"""The description of a row contraction."""

from __future__ import annotations

import ctypes
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from . import _abi, _arguments
from .errors import ArgumentError
from .identity import Identity

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import DTypeLike, NDArray

# In the order of the C constants.
_SUMMATIONS = ("compensated", "pairwise")
_EXECUTORS = ("auto", "owner")
_OWNERS = ("cyclic", "block")
_OWNERS_COUNTS = 2


@dataclass(frozen=True)
class Operation:
    """out[a, b] = sum over p of L[p, a] * R[p, b], with L conjugated if `adjoint`.

    L is `rows` by `left` and R is `rows` by `right`. Every rank must describe the same operation.
    Each argument is checked here; how they fit together is checked by `Session`.
    """

    rows: int
    left: int
    right: int
    ranks: int = 1
    _: KW_ONLY
    adjoint: bool = False
    dtype: DTypeLike = np.complex128
    active: int | None = None
    owners: Literal["cyclic", "block"] | Sequence[int] | NDArray[np.integer[Any]] = "cyclic"
    output_owner: int = 0
    executor: Literal["auto", "owner"] = "auto"
    executor_shift: int = 0
    summation: Literal["compensated", "pairwise"] = "compensated"
    work_limit: int | None = None
    identity: Identity | None = None

    if TYPE_CHECKING:
        _native: _abi.Operation = field(init=False)
        _dtype: np.dtype[Any] = field(init=False)

    def __post_init__(self) -> None:
        native = _abi.Operation(ctypes.sizeof(_abi.Operation))
        state = vars(self)
        for name in ("rows", "left", "right", "output_owner", "executor_shift"):
            state[name] = _arguments.integer(name, state[name])
            setattr(native, name, state[name])
        state["ranks"] = native.ranks = _arguments.integer("ranks", self.ranks, least=1)
        state["adjoint"] = native.adjoint = _arguments.flag("adjoint", self.adjoint)
        native.dtype = _arguments.dtype_code(self.dtype)
        state["dtype"] = state["_dtype"] = _arguments.DTYPES[native.dtype]
        native.summation = _arguments.choice("summation", self.summation, _SUMMATIONS)
        native.executor = _arguments.choice("executor", self.executor, _EXECUTORS)
        if self.active is not None:
            state["active"] = native.active = _arguments.integer("active", self.active, least=1)
        if self.work_limit is not None:
            native.work_limit = _arguments.unsigned("work_limit", self.work_limit, least=1)
            state["work_limit"] = native.work_limit
        if self.identity is not None:
            identity = _arguments.instance("identity", self.identity, Identity)
            native.identity = ctypes.pointer(identity._native())
        if isinstance(self.owners, str):
            native.owners = _arguments.choice("owners", self.owners, _OWNERS)
        else:
            counts = state["owners"] = _arguments.integers("owners", self.owners)
            if len(counts) != self.ranks:
                raise ArgumentError(
                    f"owners needs one row count for each of {self.ranks} ranks, not {len(counts)}"
                )
            native.owners = _OWNERS_COUNTS
            native.row_counts = (ctypes.c_int64 * len(counts))(*counts)
        state["_native"] = native

    def __reduce__(self) -> tuple[Any, ...]:
        # The C struct holds pointers, so a copy is built afresh.
        return partial(type(self), **{f.name: getattr(self, f.name) for f in fields(self)}), ()
