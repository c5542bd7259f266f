"""Tensors whose parts lie on several ranks, and the mark of conjugation."""

from __future__ import annotations

from ctypes import sizeof
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NoReturn, Union

import numpy as np
from numpy.typing import ArrayLike

from . import _abi
from ._arguments import DTYPES
from ._arrays import Form, Part, address_of, as_array, on_gpu
from ._call import POLL
from ._dlpack import device_operand
from ._layout import REPLICATED, Kind, Layout, Placement, Seat
from ._library import Handle, check, library
from .errors import ArgumentError

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ._call import Call
    from .blocks import Blocks
    from .context import Context
    from .streams import Stream

Operand = Union["Tensor", "Blocks", "Stream", "Conjugate", ArrayLike]


@lru_cache(maxsize=512)
def kind_of(layout: Layout, seat: Seat, form: Form | None) -> object:
    """Stands in a key for a Tensor's layout and its part's form, and is much quicker to hash."""
    return object()


class Tensor:
    """A layout on which the ranks have agreed, and this rank's part of the data.

    `Context.tensor` makes one, as does an einsum with `split`.
    """

    def __init__(
        self,
        context: Context,
        layout: Layout,
        local: NDArray[Any] | None,
        kind: object = None,
        address: int = 0,
    ) -> None:
        """A caller that knows the kind and the part's address passes them too."""
        self._context = context
        self._layout = layout
        self._local = self._operand = local
        if local is None:
            kind = kind or kind_of(layout, context._seat, None)
        elif kind or (type(local) is np.ndarray and (part := Part(local)).readable):
            if not kind:
                kind, address = kind_of(layout, context._seat, part.form), address_of(local)
            # No one can reshape this view or move its memory, so kind and address stay true.
            self._operand = local[...]
        self._kind, self._address = kind, address

    @property
    def local(self) -> NDArray[Any] | None:
        """This rank's part, which may be changed in place. None if the rank has no part."""
        return self._local

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the whole tensor."""
        return self._layout.shape

    @property
    def ndim(self) -> int:
        return len(self._layout.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """float64 or complex128. A part of another dtype is converted at each use."""
        return DTYPES[self._layout.dtype]

    @property
    def indices(self) -> tuple[range | NDArray[np.intp], ...] | None:
        """For each axis, the indices in this rank's part: `whole[np.ix_(*indices)]` is `local`."""
        if self._local is None:
            return None
        indices: list[range | NDArray[np.intp]] = [range(extent) for extent in self.shape]
        rank = self._context._seat.rank
        for split in reversed(self._layout.placement.splits):
            rank, part = divmod(rank, split.parts)
            indices[split.axis] = split.indices(part, self._local.shape[split.axis])
        return tuple(indices)

    def to_numpy(self, root: int | None = None) -> NDArray[Any] | None:
        """Collective. A copy of the whole tensor on every rank, or on `root` and None elsewhere."""
        out = np.empty(self.shape, self.dtype) if on_gpu(self._local) else None
        whole = self._context.einsum("...->...", self, root=root, out=out)
        return None if whole is None else np.asarray(whole)

    def __array__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError("a vqtc.Tensor is not an array: use .local, or .to_numpy() on every rank")

    def __repr__(self) -> str:
        return f"<vqtc.Tensor: {self._layout}>"


@dataclass(frozen=True, eq=False)
class Conjugate:
    """An operand that an einsum conjugates as it reads it."""

    operand: Operand

    def __array__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError("vqtc.conj only marks an operand of an einsum; np.conj makes an array")


def conj(operand: Operand) -> Operand:
    """Marks an array, a Tensor or a Stream as conjugated. It copies nothing."""
    return operand.operand if isinstance(operand, Conjugate) else Conjugate(operand)


class _TensorHandle(Handle):
    destructor = "vqtc_tensor_destroy"


def agree_on_tensor(
    context: Context, call: Call, value: Any, placement: Placement | None
) -> Tensor:
    """Collective. Only the layout is kept from the library's tensor: a run lends the data anew."""
    placement, seat = placement or REPLICATED, context._seat
    local: Any = None
    native = None
    part: Part
    if value is not None and (placement.kind != Kind.ROOT or placement.root == seat.rank):
        if context._gpu and on_gpu(value):
            local, part = value, device_operand("the array", value)
        else:
            part = Part(local := as_array("the array", value))
        placement = placement.on_axes(local.ndim)
        if placement.kind != Kind.REPLICATED:
            # Only replicas are read now, so a part that needs converting can wait.
            part = Part(np.broadcast_to(np.zeros((), part.form.dtype), local.shape))
        native = part.lend()
    elif placement.counts_from_the_end():
        raise ArgumentError("a negative split= needs an array on every rank, even an empty one")

    handle, described = _TensorHandle(), _abi.Layout()
    run = _abi.RunOptions(sizeof(_abi.RunOptions), poll=POLL, user=call)
    create = library.vqtc_tensor_create_polled
    call.invoke(create, context._handle, native, placement.native(), run, handle)
    check(library.vqtc_tensor_describe(handle, described, None))
    layout = Layout.read(described)
    shape = layout.local_shape(seat)
    if shape is None:
        return Tensor(context, layout, None)
    return Tensor(
        context, layout, np.empty(shape, DTYPES[layout.dtype]) if local is None else local
    )
