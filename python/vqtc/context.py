"""A group of ranks with its memory limit, threads and deadlines."""

from __future__ import annotations

from contextlib import suppress
from ctypes import c_void_p, pointer, sizeof
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

from . import _abi, _arguments, _layout, _mpi, _progress, errors
from ._blueprint import blueprint_for
from ._call import Collective, outcome, refusal
from ._execute import Scaling, run_on
from ._library import check, describe, encode, last_error, library, record
from ._operands import read
from ._repeat import recall
from .blocks import Blocks, agree_on_blocks, find_blocks
from .blocks_plan import BlocksPlan, Choices, Einsum
from .plan import Plan
from .records import Record, record_of
from .streams import Stream
from .tensor import Operand, Tensor, agree_on_tensor

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from types import TracebackType

    from numpy.typing import ArrayLike, DTypeLike

    from ._layout import Axes, PerAxis, Sizes
    from ._operands import Out, Path, Summation
    from .axes import Tiling


@dataclass(frozen=True)
class ContextInfo:
    """A rank's settings. A `memory_limit` of 0 stands for the node's available memory."""

    rank: int
    ranks: int
    threads: int
    memory_limit: int
    held_bytes: int
    kernel: str
    affinity: str
    mpi: str
    device: str
    device_memory_limit: int


@dataclass(frozen=True)
class Shutdown:
    """How a close went. Rank 0 sees every rank; the others see their own exchange."""

    clean: bool
    abort_code: int
    stops_sent: int
    acknowledged: int
    pending: int
    malformed_acks: int
    stale_acks: int
    misdirected_acks: int
    unsolicited_acks: int
    elapsed: float
    pending_ranks: str
    transport_error: str


class Context:
    """Collective over `comm`, an mpi4py communicator; None is serial and touches no MPI.

    Options may differ between ranks, and a bad one on any rank raises on all. Close the context or
    use it in a `with` block: closing is collective, so the garbage collector never does it.
    """

    def __init__(
        self,
        comm: Any = None,
        memory_limit: _arguments.Size | None = None,
        threads: int | None = None,
        timeout: float | None = None,
        device: str = "cpu",
        *,
        device_memory_limit: _arguments.Size | None = None,
        kernel: str | None = None,
        progress: _progress.Option = None,
    ) -> None:
        self._handle = c_void_p()
        self._outcome: Shutdown | None = None
        if comm is None:
            options = _options(memory_limit, threads, timeout, device, device_memory_limit, kernel)
            self._watcher = _progress.Watcher(progress)
            check(library.vqtc_context_create_serial(options, self._handle))
            self._watcher.stand(self._handle)
            return
        handle = _mpi.to_integer(comm)
        cause = None
        try:
            options = _options(memory_limit, threads, timeout, device, device_memory_limit, kernel)
            self._watcher = _progress.Watcher(progress)
        except Exception as exception:
            cause = exception
            options = _abi.ContextOptions(
                sizeof(_abi.ContextOptions), refusal=pointer(refusal(exception))
            )
        if library.vqtc_context_create(handle, options, self._handle):
            raise outcome(last_error(), cause)
        self._watcher.stand(self._handle)

    def record(self) -> Record:
        """Local. What this rank did in the latest operation, and where its time went."""
        return record_of(self._handle)

    def info(self) -> ContextInfo:
        info = _abi.ContextInfo(sizeof(_abi.ContextInfo))
        check(library.vqtc_context_describe(self._handle, info))
        return ContextInfo(**record(info))

    @cached_property
    def _seat(self) -> _layout.Seat:
        info = self.info()
        return _layout.Seat(info.rank, info.ranks)

    @cached_property
    def _gpu(self) -> bool:
        return self.info().device != "cpu"

    @cached_property
    def _memory_limit(self) -> int:
        return self.info().memory_limit

    def tensor(
        self,
        local: ArrayLike | None,
        *,
        root: int | None = None,
        split: Axes = None,
        grid: PerAxis = None,
        block: PerAxis = None,
        source: PerAxis = None,
    ) -> Tensor:
        """Collective. Makes one tensor of the ranks' arrays, without copying them.

        By default each rank has the whole, and the copies are compared now. With `root`, that rank
        has it. With `split`, each has a slab along that axis, in rank order and of any size; two
        axes go over a row-major `grid` of ranks. With `block`, blocks of that size are instead
        dealt round the ranks, starting at `source`. A rank with no elements may pass None.
        """
        with Collective(self._handle) as call:
            placement = _layout.placement(root, split, grid, block, source)
            return agree_on_tensor(self, call, local, placement)

    def stream(
        self,
        shape: Sequence[int] | None = None,
        dtype: DTypeLike | None = None,
        split: int = 0,
        provider: Any = None,
        *,
        single_pass: bool = False,
        max_slab: int | None = None,
        grid: PerAxis = None,
        block: PerAxis = None,
        source: PerAxis = None,
        sizes: Sizes = None,
    ) -> Stream:
        """Local. Makes an operand whose slabs along the axis `split` are made when they are needed.

        `provider` is a function of a range that gives that slab, or an array or a data set of the
        whole shape, whose shape and dtype are then the defaults. Each rank is asked for its own
        part of the axis only, and for at most `max_slab` indices at once. With `single_pass` it is
        asked for each index once, in ascending order.
        """
        placement = _layout.placement(None, split, grid, block, source, sizes)
        return Stream(self._seat, shape, dtype, placement, provider, single_pass, max_slab)

    def blocks(
        self,
        tilings: Sequence[Tiling],
        blocks: Mapping[Any, ArrayLike | None] | None,
        *,
        dtype: DTypeLike | None = None,
    ) -> Blocks:
        """Collective. Makes a block-sparse or ragged tensor of the ranks' blocks, without copies.

        `tilings` has, for each axis, the sizes of its tiles, a `Selected` or a `Dependent`.
        `blocks` has this rank's arrays by their tiles. A block that no rank has is zero, and one
        that is None is unavailable: an einsum that needs it fails.
        """
        with Collective(self._handle) as call:
            return agree_on_blocks(self, call, tilings, blocks, dtype)

    def einsum(
        self,
        subscripts: str,
        *operands: Operand,
        out: Out = None,
        alpha: complex = 1,
        beta: complex = 0,
        root: int | None = None,
        split: Axes = None,
        grid: PerAxis = None,
        block: PerAxis = None,
        source: PerAxis = None,
        sizes: Sizes = None,
        summation: Summation = "pairwise",
        order: str | None = None,
        path: Path = None,
        dense: bool = False,
        masked: bool = False,
        threads: int | None = None,
        memory_limit: _arguments.Size | None = None,
        progress: _progress.Option = None,
    ) -> Any:
        """Collective. Gives `alpha * einsum(subscripts, *operands) + beta * out`.

        An operand is a Tensor, a Stream, or an array that is the same on every rank. The result is
        an array on every rank; with `root`, an array there and None elsewhere; with `split`, which
        may name labels, a Tensor. `out` is a Tensor, a Sink, or an array for this rank's part.

        With Blocks among the operands the result is Blocks, unless it is a scalar, has a placement
        or is to be `dense`. Blocks as `out` must have all that the result reaches, unless `masked`
        asks for nothing else.
        """
        handle, rare = self._handle, None
        usual = (grid is None and block is None and source is None and sizes is None) and (
            order is None and path is None and threads is None and memory_limit is None
        )
        if masked or not usual or isinstance(split, tuple):
            rare = split, grid, block, source, sizes, order, path, masked, threads, memory_limit
        settings = subscripts, summation, root, type(root), split, type(split), handle.value
        memo, fields, scalars = recall(operands, out, alpha, beta, settings, rare)
        if memo and (repeat := memo.repeat) and progress is None:
            return repeat.run(self, handle, fields, scalars, out, True)
        with Collective(handle) as call, _progress.shown(handle, progress):
            placement = _layout.placement(root, split, grid, block, source, sizes)
            scaling = Scaling(alpha, beta, threads, memory_limit)
            if find_blocks(operands, out, masked):
                choices = Choices(subscripts, summation, order, path, placement, dense, masked)
                on_blocks = Einsum(self, self._seat, choices, operands, out)
                return on_blocks.run(self._handle, call, scaling)
            request, parts = read(
                self._seat, subscripts, operands, out, placement, summation, order, path, self._gpu
            )
            return run_on(self, call, blueprint_for(request), parts, out, scaling, memo)

    def plan(
        self,
        subscripts: str,
        *operands: Operand,
        out: Out = None,
        root: int | None = None,
        split: Axes = None,
        grid: PerAxis = None,
        block: PerAxis = None,
        source: PerAxis = None,
        sizes: Sizes = None,
        summation: Summation = "pairwise",
        order: str | None = None,
        path: Path = None,
        dense: bool = False,
        masked: bool = False,
    ) -> Plan | BlocksPlan:
        """Plans `einsum` for arrays like these, which are neither read nor kept.

        It is local, but collective if any of them is Blocks.
        """
        if find_blocks(operands, out, masked):
            with Collective(self._handle) as call:
                placement = _layout.placement(root, split, grid, block, source, sizes)
                choices = Choices(subscripts, summation, order, path, placement, dense, masked)
                return BlocksPlan(self, choices, operands, out, call)
        placement = _layout.placement(root, split, grid, block, source, sizes)
        request, parts = read(
            self._seat, subscripts, operands, out, placement, summation, order, path, self._gpu
        )
        new_output = out is None and not parts.on_device()
        return Plan(self, blueprint_for(request), operands, parts, new_output)

    def close(self, *, abort: bool = True) -> Shutdown:
        """Collective. Closing again gives the same outcome.

        A rank that does not answer in time is named on standard error and the job aborts with 70 or
        71. With `abort=False` the outcome says so instead, and what happens next is up to the host.
        """
        return self._end(abort, library.vqtc_context_close)

    def abandon(self, reason: str, *, abort: bool = True) -> Shutdown:
        """Closes on a rank that cannot go on. The others get AbandonedError with the reason."""
        return self._end(abort, library.vqtc_context_abandon, encode(str(reason) or "no reason"))

    def _end(self, abort: bool, function: Any, *arguments: bytes) -> Shutdown:
        if self._outcome is None:
            native = _abi.Shutdown(sizeof(_abi.Shutdown))
            status = function(self._handle, *arguments, native)
            if status not in (errors.TimeoutError.status, errors.TransportError.status):
                check(status)
            self._outcome = replace(Shutdown(**record(native)), clean=bool(native.clean))
            # C either aborts or gives the outcome. Python promises both, so it aborts by itself.
            if abort and native.abort_code:
                _mpi.abort(native.abort_code)
        return self._outcome

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a vqtc.Context stands for all its ranks, so neither it nor its tensors and plans can "
            "be pickled: pickle a Tensor's .local, or the .tilings and dict(.local) of Blocks"
        )

    def __enter__(self) -> Context:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        exception: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if exception is None:
            self.close()
            return
        # In a forked child or after MPI.Finalize there is no one to tell, and the refusal to do so
        # must not replace the exception.
        with suppress(errors.ForkedError, errors.StateError):
            self.abandon(describe(exception))


def _options(
    memory_limit: Any, threads: Any, timeout: Any, device: Any, device_limit: Any, kernel: Any
) -> _abi.ContextOptions:
    return _abi.ContextOptions(
        sizeof(_abi.ContextOptions),
        _arguments.memory_limit(memory_limit),
        0 if timeout is None else _arguments.seconds("timeout", timeout),
        _arguments.optional_count("threads", threads),
        None if kernel is None else _arguments.text("kernel", kernel),
        device=_arguments.text("device", str(device)),  # str takes a torch.device too
        device_memory_limit=_arguments.memory_limit(device_limit, "device_memory_limit"),
    )
