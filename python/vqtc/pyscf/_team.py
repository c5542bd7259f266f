"""The ranks that run one PySCF script: they keep in step, fail together and share a limit."""

from __future__ import annotations

import math
import pickle
import weakref
from contextlib import contextmanager
from ctypes import c_void_p
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from .. import _arguments, _mpi
from .._call import decline
from .._library import check, library
from ..context import Context
from ..errors import AdmissionError, DisagreementError, Error
from ._solvers import SolverWatch

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from ..tensor import Tensor

Array = NDArray[np.float64]
T = TypeVar("T")

# PySCF's threads add up their results as they finish, so ranks differ by rounding.
_TOLERANCE = 1e-10
_WORD = 8
# Enough for the leanest schedule of each einsum here, which grows a little with the ranks.
_WORKSPACE, _WORKSPACE_PER_RANK = 2 << 20, 4 << 10
_SEEN_BY_ALL = "_seen_by_every_rank"
_ADVICE = (
    "Every rank must make the same calls on the same input, for which PySCF's response solvers "
    "may need OMP_NUM_THREADS=1; to run a different job on each, pass comm=MPI.COMM_SELF"
)


class Team:
    """Methods other than `local` and `hold` are collective, and belong in a `together` block."""

    def __init__(self, comm: Any, memory_limit: _arguments.Size | None) -> None:
        comm = _mpi.world() if comm is None else comm
        if comm is None:
            self._context = self._serial_context(None)
        else:
            self._context = comm if isinstance(comm, Context) else _CachedContext(comm)
        info = self._context.info()
        self.rank, self.ranks = info.rank, info.ranks
        self._held: weakref.WeakKeyDictionary[object, int] = weakref.WeakKeyDictionary()
        self._workspace: int | None = None
        self._depth, self._solver = 0, SolverWatch()
        with self.together():
            self._alone = self._context if self.ranks == 1 else self._serial_context(info.threads)
            limits = (_arguments.memory_limit(memory_limit), info.memory_limit)
            own = min(limit or math.inf for limit in limits)
            self._limit = float(self.gathered(np.array([own], float), split=0).min())

    def _serial_context(self, threads: int | None) -> Context:
        context = Context(threads=threads)
        weakref.finalize(self, context.close)
        return context

    def __deepcopy__(self, memo: object) -> Team:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError("an object from vqtc.pyscf belongs to its ranks; save it with dump_chk")

    # ---- Failing together ----

    @contextmanager
    def together(self) -> Iterator[None]:
        """An exception that leaves the block on one rank leaves it on all."""
        if self.ranks == 1:
            yield
            return
        self._depth += 1
        try:
            yield
            self.from_root("the end of the call", None)
            self.tensor(np.empty(0), split=0)  # A rank that has failed meets the others here.
            if self._depth == 1:
                self._solver.start(self._leave_solver)
        except BaseException as exception:
            self._solver.stop()  # The other ranks may have left it already.
            if not isinstance(exception, Exception):
                raise
            if getattr(exception, _SEEN_BY_ALL, None) == self._context._handle.value:
                raise
            raise self._seen_by_all(decline(self._context._handle, exception))  # noqa: B904
        finally:
            self._depth -= 1

    def _leave_solver(self) -> None:
        with self.together():
            self.from_root("the end of PySCF's solver", None)

    def _seen_by_all(self, exception: BaseException) -> BaseException:
        """Names the context, since a callback may run another calculation on fewer ranks."""
        setattr(exception, _SEEN_BY_ALL, self._context._handle.value)
        return exception

    def _collective(self, call: Callable[..., T], *arguments: Any, **keywords: Any) -> T:
        try:
            return call(*arguments, **keywords)
        except Error as error:
            self._seen_by_all(error)
            raise

    # ---- Keeping in step ----

    def from_root(self, task: str, value: T) -> T:
        """Rank 0's value. `task` tells apart ranks that have come here for different reasons."""
        if self.ranks == 1:
            return value
        words = None
        if self.rank == 0:
            data = pickle.dumps((task, value), pickle.HIGHEST_PROTOCOL)
            words = np.frombuffer(data + bytes(-len(data) % 4), np.uint32).astype(float)
        words = self.gathered(words, root=0)
        if self.rank == 0:
            return value
        roots_task, value = pickle.loads(words.astype(np.uint32).data)
        if roots_task != task:
            raise DisagreementError(f"it is at {task}, but rank 0 is at {roots_task}. {_ADVICE}")
        return value

    def agreed(self, task: str, **fields: Any) -> dict[str, Any]:
        """Rank 0's fields, from which the other ranks' may differ only by rounding."""
        roots = self.from_root(task, fields)
        if self.rank:
            for name, value in fields.items():
                require_close(f"the {name.replace('_', ' ')} of {task}", value, roots[name])
        return roots

    # ---- Einsums ----

    def tensor(self, part: Array | None, **placement: Any) -> Tensor:
        return self._collective(self._context.tensor, part, **placement)

    def einsum(self, subscripts: str, *operands: Any, out: Array, **keywords: Any) -> Array:
        """Fills `out`, which is this rank's part of the result."""
        keywords |= {"out": out, "memory_limit": self._workspace}
        self._collective(self._context.einsum, subscripts, *operands, **keywords)
        return out

    def local(self, subscripts: str, *operands: Array, out: Array, beta: int = 0) -> Array:
        self._alone.einsum(subscripts, *operands, out=out, beta=beta, memory_limit=self._workspace)
        return out

    def gathered(self, part: Array | None, **placement: Any) -> Array:
        """The whole of a tensor on every rank. On one rank it is `part`, and no copy."""
        if self.ranks == 1 and part is not None:
            return part
        tensor = self.tensor(part, **placement)
        return self.einsum("...->...", tensor, out=np.empty(tensor.shape))

    # ---- Memory ----

    def batch(
        self, task: str, *, fixed: int, each: int, least: int, most: int, later: int = 0
    ) -> int:
        """How many items of `each` words to take at a time, beside `fixed` words.

        Sizes are those of the rank that needs most. The einsums that follow get what is left.
        A task whose next step needs `later` words is refused now if those will not fit.
        """
        most = max(least, most)
        if self._limit == math.inf:
            return most
        limit, held = int(self._limit), self.from_root(task, sum(self._held.values()))
        workspace = _WORKSPACE + _WORKSPACE_PER_RANK * self.ranks
        now = _WORD * (held + fixed + least * each) + workspace
        required = max(now, _WORD * (held + later) + workspace)
        if required > limit:
            error = AdmissionError(
                f"{task} needs at least {required} bytes on each rank, but memory_limit is "
                f"{limit}; raise it, or use more ranks"
            )
            error.rank, error.required_bytes, error.cap = 0, required, limit
            raise self._seen_by_all(error)
        spare = limit - now
        count = min(most, least + spare // 2 // max(1, _WORD * each))
        self._workspace = workspace + spare - _WORD * each * (count - least)
        return count

    def hold(self, owner: object, words: int) -> None:
        """Counts that many words against the limit for as long as their owner lives."""
        self._held[owner] = words

    def zeros(self, shape: tuple[int, ...], **placement: Any) -> Array:
        """This rank's part of a tensor. Unlike NumPy, vqtc checks that every node has the room."""
        labels = "abc"[: len(shape)]
        first, rest = np.zeros(shape[0]), np.zeros(shape[1:])
        subscripts = f"a,{labels[1:]}->{labels}"
        tensor = self._collective(self._context.einsum, subscripts, first, rest, **placement)
        return tensor.local  # type: ignore[no-any-return]


class _CachedContext(Context):
    """The context that the library keeps on a communicator, and closes when that is freed."""

    def __init__(self, comm: Any) -> None:
        self._handle = c_void_p()
        check(library.vqtc_context_cached(_mpi.to_integer(comm), self._handle))


def require_close(what: str, own: Any, roots: Any) -> None:
    own, roots = np.asarray(own), np.asarray(roots)
    if own.shape != roots.shape:
        difference = f"has shape {own.shape}, but {roots.shape} on rank 0"
    elif own.dtype.kind in "fc" and roots.dtype.kind in "fc":
        gap = abs(own - roots).max(initial=0)
        if gap <= _TOLERANCE * abs(roots).max(initial=1) or np.array_equal(own, roots, True):
            return
        difference = f"differs from rank 0's by {gap:.1e}, which is more than rounding"
    elif np.array_equal(own, roots):
        return
    else:
        difference = "differs from rank 0's" if own.ndim else f"is {own}, but {roots} on rank 0"
    raise DisagreementError(f"{what} {difference}. {_ADVICE}")
