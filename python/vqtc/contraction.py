"""The row contraction."""

from __future__ import annotations

from contextlib import ExitStack
from ctypes import c_void_p
from typing import TYPE_CHECKING, Any

from . import _arguments, _mpi, _progress, _serial
from ._call import Call, decline
from ._library import check, library
from ._providers import BatchProvider, RowProvider, source_for
from .context import Context
from .result import Result, ResultHandle
from .session import Session

if TYPE_CHECKING:
    from collections.abc import Callable


def contract(
    session_factory: Callable[[], Session],
    provide_row: RowProvider | None = None,
    *,
    provide_rows: BatchProvider | None = None,
    max_rows: int | None = None,
    comm: Any = None,
    progress: _progress.Option = None,
) -> Result | None:
    """Collective. Runs the factory's session; gives the result on the output owner, None elsewhere.

    `provide_row(p)` returns row p of L and of R, both contiguous. `provide_rows` takes a range
    of at most `max_rows` rows and returns two 2-D arrays of any strides. Either is called on this
    thread, once per owned row, in ascending order, and may reuse its buffers at the next call.

    `comm` is a Context or an mpi4py communicator. Without it the call uses COMM_WORLD if mpi4py is
    initialised and is serial otherwise. A failure on any rank raises the same error on all.

    `progress` is True for a tqdm bar on rank 0, or a function that takes a Progress.
    """
    if comm is None:
        comm = _mpi.world()
    with ExitStack() as stack:
        context = stack.enter_context(_serial.borrowed()) if comm is None else c_void_p()
        call = None
        try:
            # Inside the try: a Ctrl-C during the first, collective, lookup is raised as it returns.
            if isinstance(comm, Context):
                context = comm._handle
            elif comm is not None:
                check(library.vqtc_context_cached(_mpi.to_integer(comm), context))
            made = _arguments.function("session_factory", session_factory)()
            session = _arguments.instance("what session_factory returns", made, Session)
            source = source_for(session._operation, provide_row, provide_rows)
            call = Call(source, _arguments.optional_count("max_rows", max_rows))
            result = ResultHandle()
            if progress is not None:
                stack.enter_context(_progress.shown(context, progress))
            call.run(context, session._handle, result)
        except BaseException as exception:
            if not context or (call is not None and call.entered):
                raise
            # The other ranks are waiting in their contraction.
            raise decline(context, exception)  # noqa: B904
    return Result(result) if result else None
