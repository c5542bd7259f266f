"""What an operation did, and where its time went."""

from __future__ import annotations

import threading
from ctypes import POINTER, Structure, c_char, c_double, c_int64, c_void_p, sizeof
from dataclasses import dataclass, replace

from . import _abi
from ._library import check, library, record
from .census import readable
from .errors import StateError

_PHASES = ("provider", "packing", "arithmetic", "waiting", "other")


class _Record(Structure):
    _fields_ = _abi._fields(
        _abi._SIZE,
        (c_char * 256, "operation"),
        (c_int64, "failed"),
        (c_double, "seconds provider_seconds packing_seconds arithmetic_seconds"),
        (c_double, "waiting_seconds other_seconds flops"),
        (c_int64, "sent_bytes received_bytes census_bytes peak_bytes"),
        (c_double, "total_flops imbalance"),
        (c_int64, "busiest_rank"),
    )


_abi.PARAMETERS["vqtc_context_record"] = (c_void_p, POINTER(_Record))
_abi.PARAMETERS["vqtc_context_available_bytes"] = (c_void_p, POINTER(c_int64))


@dataclass(frozen=True)
class Record:
    """One rank's account of an operation. The last three fields are the same on every rank.

    `seconds` is the sum of the five phases. `imbalance` is the busiest rank's time outside waiting
    over the mean, so 1 if all are equally busy.
    """

    operation: str
    failed: bool
    seconds: float
    provider_seconds: float
    packing_seconds: float
    arithmetic_seconds: float
    waiting_seconds: float
    other_seconds: float
    flops: float
    sent_bytes: int
    received_bytes: int
    census_bytes: int
    peak_bytes: int
    total_flops: float
    imbalance: float
    busiest_rank: int

    def __str__(self) -> str:
        whole = self.seconds or 1
        shares = (f"{phase} {getattr(self, f'{phase}_seconds') / whole:.0%}" for phase in _PHASES)
        return (
            f"{self.operation}: {'failed after ' * self.failed}{self.seconds:.3g} s\n"
            f"  {', '.join(shares)}\n"
            f"  flops: {self.flops:.4g} of all ranks' {self.total_flops:.4g}, "
            f"at {self.flops / whole / 1e9:.1f} GFLOP/s here\n"
            f"  sent: {readable(self.sent_bytes)}, received: {readable(self.received_bytes)}\n"
            f"  census: {readable(self.census_bytes)}, peak: {readable(self.peak_bytes)}\n"
            f"  imbalance: {self.imbalance:.2f}, with rank {self.busiest_rank} the busiest"
        )


class _Latest(threading.local):
    """The context of the thread's latest call."""

    context: c_void_p | None = None


latest = _Latest()


def record_of(context: c_void_p) -> Record:
    native = _Record(sizeof(_Record))
    check(library.vqtc_context_record(context, native))
    return replace(Record(**record(native)), failed=bool(native.failed))


def last_record() -> Record:
    """Local. The record of this thread's latest operation, whose context must still be open."""
    if latest.context is None:
        raise StateError("this thread has no record yet; run an einsum or a contraction first")
    return record_of(latest.context)
