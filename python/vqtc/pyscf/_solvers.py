"""Notices the end of a PySCF solver that has called on the ranks.

TDDFT, CASSCF, CPHF and their like decide on each rank when to stop. A rank that stopped first could
go on to wait in the script's own MPI, while the others wait for it in vqtc. Scripts make solvers in
too many ways to wrap them all, so the running call is watched instead, with Python's trace hook.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

# What may lie on the stack between a script and vqtc.
_LIBRARIES = ("pyscf", "scipy", "vqtc", "contextlib")


def _running_solver() -> FrameType | None:
    """The frame of the script's call into PySCF, if that is what has led here."""
    solver = None
    frame: FrameType | None = sys._getframe()
    while frame and (package := frame.f_globals.get("__name__", "").split(".")[0]) in _LIBRARIES:
        solver, frame = frame if package == "pyscf" else solver, frame.f_back
    return solver


def _trace_no_more(*event: Any) -> None:
    """Leaves new frames alone, but while it is set, a frame's own hook runs."""


class SolverWatch:
    """Follows one solver at a time."""

    def __init__(self) -> None:
        self._frame: FrameType | None = None

    def start(self, on_return: Callable[[], None]) -> None:
        """What `on_return` raises, the solver does."""
        frame = None if self._frame else _running_solver()
        if frame and not isinstance(frame.f_trace, SolverWatch):
            self._frame, self._on_return, self._hosts_hook = frame, on_return, sys.gettrace()
            self._raised: BaseException | None = None
            frame.f_trace, frame.f_trace_lines = self, False
            sys.settrace(_trace_no_more)

    def stop(self) -> None:
        if frame := self._frame:
            sys.settrace(self._hosts_hook)
            frame.f_trace = self._frame = None
            del self._on_return, self._raised

    def __call__(self, frame: FrameType, event: str, value: Any) -> Any:
        if event == "exception":
            self._raised = value[1]
        elif event == "return":
            raised = self._raised
            try:
                self._on_return()
            except Exception as error:
                raise error from raised  # That may be why this rank has stopped.
            self.stop()
