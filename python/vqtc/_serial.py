"""The serial contexts of calls that are given none. Each thread keeps its own until it ends."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_void_p
from typing import Any

from ._library import check, library

# What a context reads when it is made.
_VARIABLES = ("VQTC_NUM_THREADS", "OMP_NUM_THREADS", "VQTC_KERNEL", "VQTC_LOG", "VQTC_TRACE")


def _settings() -> object:
    return [*map(os.environ.get, _VARIABLES), os.sched_getaffinity(os.getpid())]


class Serial:
    """A context that closes with this object, or when the program ends."""

    def __init__(self, settings: object) -> None:
        self.settings = settings
        self.handle = c_void_p()
        weakref.finalize(self, library.vqtc_context_close, self.handle, None)
        check(library.vqtc_context_create_serial(None, self.handle))
        self.argument: Any = c_void_p.from_param(self.handle.value)
        """The handle in the form that ctypes passes soonest."""


class _Idle(threading.local):
    """A provider or a signal handler that makes a call finds none idle, and gets a second one."""

    def __init__(self) -> None:
        self.contexts: list[Serial] = []


idle = _Idle()


@contextmanager
def borrowed() -> Iterator[c_void_p]:
    """A context with the settings that the environment has now."""
    settings = _settings()
    context = idle.contexts.pop() if idle.contexts else None
    if context is None or context.settings != settings:
        context = Serial(settings)
    try:
        yield context.handle
    finally:
        idle.contexts.append(context)
