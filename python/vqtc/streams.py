"""Operands that are made, and results that are taken, a slab at a time."""

from __future__ import annotations

import math
from traceback import clear_frames
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from . import _abi, _arguments, _layout
from ._arguments import DTYPES
from ._arrays import COMPLEX, Part, as_array, convert_into, widened
from ._call import CALLBACK_CODE
from ._layout import Axes, Layout, PerAxis, Placement, Seat, Sizes
from ._library import describe, encode, memory
from .errors import ArgumentError, StateError

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence

    from numpy.typing import DTypeLike, NDArray

    from ._call import Call
    from ._operands import Parts


class StreamMark(NamedTuple):
    """What a plan must know of a streamed operand. Operands with one number are one stream."""

    number: int
    single_pass: bool
    max_slab: int


class SinkMark(NamedTuple):
    """What a plan must know of a streamed result."""

    max_slab: int
    copied: bool


class Stream:
    """An operand that is never whole. `Context.stream` makes one."""

    def __init__(
        self,
        seat: Seat,
        shape: Sequence[int] | None,
        dtype: DTypeLike | None,
        placement: Placement | None,
        provider: Any,
        single_pass: bool,
        max_slab: int | None,
    ) -> None:
        given: Any = getattr(provider, "shape", None) if shape is None else shape
        if given is None:
            raise ArgumentError(
                "a stream needs shape=, unless its provider is an array or data set"
            )
        shape = _arguments.integers("shape", (given,) if np.isscalar(given) else given)
        dtype = getattr(provider, "dtype", np.float64) if dtype is None else dtype
        if placement is None or len(placement.splits) != 1:
            raise ArgumentError("a stream needs split= to name one axis, that of its slabs")
        split = placement.on_axes(len(shape)).splits[0]
        placement = placement._replace(splits=(split._replace(parts=split.parts or seat.ranks),))
        self._seat, self._axis = seat, split.axis
        self._layout = Layout(widened(dtype), shape, placement)
        self._single_pass = _arguments.flag("single_pass", single_pass)
        self._max_slab = _arguments.optional_count("max_slab", max_slab)
        self._provider, self._spent = provider, False
        if math.prod(self._layout.local_shape(seat) or (0,)) or provider is not None:
            _check_end("provider", provider, "__getitem__", shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._layout.shape

    @property
    def ndim(self) -> int:
        return len(self._layout.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """float64 or complex128. Slabs of another dtype are converted."""
        return DTYPES[self._layout.dtype]

    def _mark(self, number: int) -> StreamMark:
        return StreamMark(number, self._single_pass, self._max_slab)

    def _serve(self, request: _abi.Slab, alone: bool) -> Any:
        """Fills the request or points it to the provider's array, which is returned to be kept."""
        self._spent, provider = self._single_pass, self._provider
        indices = range(request.first, request.first + request.count)
        if callable(provider):
            slab = provider(indices)
        elif hasattr(provider, "read_direct") and provider.dtype == self.dtype:
            where = _where(self._axis, indices)
            return _with_view(request, lambda buffer: provider.read_direct(buffer, where))
        else:
            slab = provider[_where(self._axis, indices)]
        part = Part(as_array("the slab", slab))
        shape = tuple(request.shape[: request.axes])
        if part.array.shape != shape:
            raise ArgumentError(f"the slab has shape {part.array.shape}, but must have {shape}")
        if part.form.layout.dtype == COMPLEX != request.dtype:
            raise ArgumentError(f"the slab is {part.array.dtype}, but the stream is real")
        # Another stream's provider may write to the same scratch array while this slab is in use.
        scratch = not alone and callable(provider)
        if scratch or not part.readable or part.form.layout.dtype != request.dtype:
            return _with_view(request, lambda buffer: convert_into(buffer, part.array))
        request.data = part.array.ctypes.data
        request.strides[: len(shape)] = [step // part.array.itemsize for step in part.array.strides]
        return part.array

    def __array__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError("a vqtc.Stream is not an array: it can only be an operand of an einsum")

    def __repr__(self) -> str:
        return f"<vqtc.Stream: {self._layout}>"


class Sink:
    """An `out` that takes the result in final slabs of one axis, so that it is never whole.

    `consumer` is a function of a range and that slab, or an array or data set of the result's shape
    to which slabs are assigned. `split` names the axis by number or label. Each slab goes to one of
    the first `grid` ranks: to its owner under `sizes` or `block`, or else as the plan chooses.
    """

    def __init__(
        self,
        consumer: Any,
        split: Axes = 0,
        *,
        max_slab: int | None = None,
        grid: PerAxis = None,
        block: PerAxis = None,
        source: PerAxis = None,
        sizes: Sizes = None,
    ) -> None:
        placement = _layout.placement(None, split, grid, block, source, sizes)
        if placement is None or len(placement.splits) != 1:
            raise ArgumentError("a sink needs split= to name one axis, that of its slabs")
        self._placement, self._consumer = placement, consumer
        # Anything else might keep the slab, so it gets a copy.
        trusted = isinstance(consumer, np.ndarray) or hasattr(consumer, "write_direct")
        self._mark = SinkMark(_arguments.optional_count("max_slab", max_slab), not trusted)
        self.delivered: list[range] = []
        """The indices that this rank's consumer has taken in the latest call, failed or not."""

    def _open(self, output: Layout) -> None:
        self.delivered, self._axis = [], output.placement.splits[0].axis
        if self._consumer is None:
            return
        _check_end("consumer", self._consumer, "__setitem__", output.shape)
        own, made = getattr(self._consumer, "dtype", None), DTYPES[output.dtype]
        if own is not None and not callable(self._consumer) and not np.can_cast(made, own):
            raise ArgumentError(f"the consumer holds {own}, but the result is {made}")

    def _check_apart(self, arrays: Iterable[NDArray[Any]], streams: list[Stream]) -> None:
        """Slabs are written while the operands are still being read."""
        unsafe = [s._provider for s in streams if not s._single_pass or s._axis != self._axis]
        others = [s._provider for s in streams if not _is_same(s._provider, self._consumer)]
        if any(_overlap(self._consumer, other) for other in [*arrays, *unsafe, *others]):
            raise ArgumentError(
                "the consumer overlaps an operand; only a single-pass stream's own provider may "
                "take the result, in slabs of the same axis"
            )

    def _take(self, slab: _abi.Slab) -> None:
        consumer, indices = self._consumer, range(slab.first, slab.first + slab.count)
        where = _where(self._axis, indices)
        if not self._mark.copied:
            _with_view(slab, lambda view: consumer.__setitem__(where, view))
        elif callable(consumer):
            consumer(indices, _with_view(slab, np.array))
        else:
            consumer[where] = _with_view(slab, np.array)
        if self.delivered and self.delivered[-1].stop == indices.start:
            indices = range(self.delivered.pop().start, indices.stop)
        self.delivered.append(indices)


def _check_end(name: str, end: Any, access: str, shape: tuple[int, ...]) -> None:
    if callable(end):
        return
    if not hasattr(end, access) or not hasattr(end, "shape"):
        raise ArgumentError(f"{name} must be a function, an array or a data set, not {end!r:.100}")
    if tuple(end.shape) != shape:
        raise ArgumentError(f"the {name} has shape {tuple(end.shape)}, but must have {shape}")


def _owner(array: NDArray[Any]) -> NDArray[Any]:
    return _owner(array.base) if isinstance(array.base, np.ndarray) else array


def _is_same(a: Any, b: Any) -> bool:
    """Two h5py objects for one data set have equal IDs."""
    return a is b or (hasattr(a, "read_direct") and getattr(b, "id", None) == a.id)


def _overlap(a: Any, b: Any) -> bool:
    if not isinstance(a, np.ndarray) or not isinstance(b, np.ndarray):
        return not callable(a) and a is not None and _is_same(a, b)
    first, second = _owner(a), _owner(b)
    if first is not second and isinstance(first, np.memmap) and isinstance(second, np.memmap):
        meet = -second.nbytes < second.offset - first.offset < first.nbytes
        return meet and first.filename is not None and first.filename == second.filename
    return bool(np.shares_memory(a, b))


def _where(axis: int, indices: range) -> tuple[slice, ...]:
    return (slice(None),) * axis + (slice(indices.start, indices.stop),)


def _with_view(slab: _abi.Slab, use: Callable[[NDArray[Any]], Any]) -> Any:
    """Shows the library's memory to a function. No traceback keeps it in reach afterwards."""
    dtype, shape = DTYPES[slab.dtype], slab.shape[: slab.axes]
    strides = [stride * dtype.itemsize for stride in slab.strides[: slab.axes]]
    size = dtype.itemsize + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
    try:
        return use(np.ndarray(shape, dtype, memory(slab.data, size), 0, strides))
    except BaseException as failure:
        clear_frames(failure.__traceback__)
        raise


class Ends:
    """The streams and the sink of one call, which is where its callbacks find them."""

    def __init__(self, parts: Parts, sink: Sink | None, output: Layout) -> None:
        streams = parts.streams
        if sink is not None:
            sink._open(output)
            sink._check_apart((part.array for part in parts.arrays if part), streams)
        if any(stream._spent for stream in streams):
            raise StateError("a single-pass stream has been read already; make a new one")
        self._streams, self._sink = streams, sink
        self._lent: dict[int, Any] = {}

    def attach(self, call: Call, options: _abi.RunOptions) -> None:
        call.source, options.provide = self, _SERVE  # type: ignore[assignment]
        if self._sink is not None and self._sink._consumer is not None:
            options.consume = _SERVE

    def serve(self, slab: _abi.Slab) -> None:
        if number := slab.stream:
            self._lent[number] = None  # So that two slabs are never alive together.
            self._lent[number] = self._streams[number - 1]._serve(slab, len(self._streams) == 1)
        elif self._sink is not None:
            self._sink._take(slab)
        slab.done = 1


def _serve(call: Any, address: int) -> None:
    slab = _abi.Slab.from_address(address)
    try:
        call.collect()
        if call.cause is None:
            call.source.serve(slab)
            return
    except BaseException as exception:
        call.fail(exception)
    message = encode(describe(call.cause)) + b"\0"
    memory(slab.message, len(message))[:] = message
    call.reported = isinstance(call.cause, Exception)


_SERVE = _abi.Callback(_serve)
CALLBACK_CODE.add(_serve.__code__)
