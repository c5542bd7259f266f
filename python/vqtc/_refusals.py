"""Admission for what NumPy allocates on a call's behalf."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .errors import AdmissionError

_TRIFLE_BYTES = 16 * 1024
"""What NumPy may allocate for a call before the library has admitted it."""


@contextmanager
def admitted(wanted: int, limit: int, required: Callable[[], int]) -> Iterator[None]:
    """Around the making of a call's arrays. The library would refuse too, but only afterwards."""
    if limit and wanted > _TRIFLE_BYTES and (least := required()) > limit:
        problem = f"needs at least {least} bytes but its cap is {limit}; raise the cap"
        raise _refusal(problem, least, limit)
    try:
        yield
    except MemoryError as failure:
        raise out_of_memory(wanted, required()) from failure


def out_of_memory(wanted: int, required: int) -> AdmissionError:
    problem = f"NumPy cannot allocate {wanted} bytes for the result and any conversions"
    return _refusal(problem, required, 0)


def _refusal(problem: str, required: int, cap: int) -> AdmissionError:
    error = AdmissionError(problem)
    error.rank, error.required_bytes, error.cap = 0, required, cap  # Declining corrects the rank.
    return error
