"""Reads an einsum's operands and options into a request for a plan."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from ._arrays import COMPLEX, Part, as_operand, on_gpu
from ._blueprint import Request, path_text
from ._dlpack import DevicePart, device_operand
from ._layout import REPLICATED, Layout, Placement, Seat
from .blocks import Blocks
from .errors import ArgumentError
from .streams import Sink, Stream, StreamMark
from .tensor import Conjugate, Tensor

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
            check_seat(name, value, seat)
            if value not in parts.streams:
                parts.streams.append(value)
            layout, mark = value._layout, value._mark(parts.streams.index(value) + 1)
        elif type(value) is Tensor:
            check_seat(name, value, seat)
            layout = value._layout
            if (local := value._operand) is not None:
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


def check_seat(name: str, tensor: Tensor | Stream, seat: Seat) -> None:
    made = tensor._seat if isinstance(tensor, Stream) else tensor._context._seat
    if made != seat:
        raise ArgumentError(
            f"{name} is a {type(tensor).__name__} made on rank {made.rank} of {made.ranks}, but "
            f"this is rank {seat.rank} of {seat.ranks}; use the einsum of a Context on its "
            'communicator, or in opt_einsum backend="vqtc.collective"'
        )
