"""Shows how far an operation has come: as a tqdm bar on rank 0, or to a function on any rank."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from ctypes import Structure, c_char_p, c_double, c_int64, c_void_p, py_object, sizeof
from dataclasses import dataclass
from importlib import import_module
from typing import Any
from weakref import WeakValueDictionary

from . import _abi, _arguments
from ._library import check, library, record
from .errors import UnsupportedError


@dataclass(frozen=True)
class Progress:
    """How far this rank has come with its own part. `ended` marks an operation's last report."""

    operation: str
    done_flops: float
    total_flops: float
    seconds: float
    ended: bool
    failed: bool


Option = bool | Callable[[Progress], object] | None
"""True for a bar, a function to call, False for neither, or None for what the context has."""


class _Progress(Structure):
    _fields_ = _abi._fields(
        _abi._SIZE,
        (c_char_p, "operation"),
        (c_double, "done_flops total_flops seconds"),
        (c_int64, "ended failed"),
    )


_abi.PARAMETERS["vqtc_context_set_progress"] = (c_void_p, _abi.Callback, py_object)


class _Bar:
    """One tqdm bar for each operation."""

    def __init__(self, keeps_brief: bool) -> None:
        try:
            self._tqdm = import_module("tqdm").tqdm
        except ImportError as missing:
            raise UnsupportedError("progress=True needs tqdm; run `pip install tqdm`") from missing
        self._keeps_brief = keeps_brief
        self._bar: Any = None

    def __call__(self, progress: Progress) -> None:
        bar = self._bar
        if bar is None:
            bar = self._tqdm(
                desc=" ".join(progress.operation.split()),
                total=progress.total_flops,
                unit="flop",
                unit_scale=True,
                leave=self._keeps_brief or not progress.ended,
            )
        self._bar = None if progress.ended else bar
        bar.total = progress.total_flops
        bar.update(progress.done_flops - bar.n)
        if progress.ended:
            bar.close()


class Watcher:
    """What a `progress` argument asks for. The library points to it once it is attached."""

    def __init__(self, option: Option, for_one_call: bool = False) -> None:
        self.report: Callable[[Progress], object] | None = None
        if callable(option):
            self.report = option
        elif option is not None and _arguments.flag("progress, if not a function,", option):
            self.report = _Bar(keeps_brief=for_one_call)

    def attach(self, context: c_void_p) -> None:
        silent = self.report is None or (isinstance(self.report, _Bar) and _rank(context) > 0)
        check(
            library.vqtc_context_set_progress(context, _abi.Callback() if silent else _REPORT, self)
        )

    def stand(self, context: c_void_p) -> None:
        """Watches all of a context's operations, for as long as the caller keeps this object."""
        if self.report is not None:
            _standing[context.value] = self
            self.attach(context)


_standing: WeakValueDictionary[int | None, Watcher] = WeakValueDictionary()


def _rank(context: c_void_p) -> int:
    info = _abi.ContextInfo(sizeof(_abi.ContextInfo))
    check(library.vqtc_context_describe(context, info))
    return int(info.rank)


def deliver(watcher: Watcher, address: int) -> None:
    """What this raises is collected by the call that is under way, which it cancels."""
    native = _Progress.from_address(address)
    flags: dict[str, Any] = {"ended": bool(native.ended), "failed": bool(native.failed)}
    if watcher.report is not None:
        watcher.report(Progress(**record(native) | flags))


_REPORT = _abi.Callback(deliver)


_UNCHANGED = nullcontext()


def shown(context: c_void_p, option: Option) -> AbstractContextManager[None]:
    """Puts one call's `progress` argument in the place of the context's."""
    return _UNCHANGED if option is None else _replacing(context, option)


@contextmanager
def _replacing(context: c_void_p, option: Option) -> Iterator[None]:
    watcher = Watcher(option, for_one_call=True)
    watcher.attach(context)
    try:
        yield
    finally:
        _standing.get(context.value, Watcher(None)).attach(context)
