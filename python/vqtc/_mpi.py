"""Reads mpi4py's communicators without ever importing mpi4py."""

from __future__ import annotations

import os
import sys
from typing import Any, NoReturn

from .errors import ArgumentError, StateError


def world() -> Any:
    """COMM_WORLD while mpi4py's MPI is running, and otherwise None."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not mpi.Is_initialized() or mpi.Is_finalized():
        return None
    return mpi.COMM_WORLD


def abort(code: int) -> NoReturn:
    """Ends the whole job."""
    if (comm := world()) is not None:
        comm.Abort(code)
    os._exit(code)  # MPICH's MPI_Abort returns, and leaves the rest to the launcher.


def to_integer(comm: Any) -> int:
    """The communicator as the C interface takes it."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not isinstance(comm, mpi.Comm):
        raise ArgumentError(f"comm must be an mpi4py communicator, not {type(comm).__name__}")
    # Open MPI ends the process if a handle is converted outside these bounds.
    if not mpi.Is_initialized() or mpi.Is_finalized():
        raise StateError("MPI is not running: use comm between MPI.Init and MPI.Finalize")
    if not comm:
        raise ArgumentError("comm is COMM_NULL or has been freed; pass a live one, or None")
    # The standard ABI has no Fortran handles. mpi4py has had toint since 4.1.
    return comm.toint() if hasattr(comm, "toint") else comm.py2f()  # type: ignore[no-any-return]
