"""The errors that vqtc raises: one class for each status code of the C interface."""

from __future__ import annotations

from typing import ClassVar


class Error(Exception):
    """Base of all vqtc errors. `rank` and `row` say where it went wrong, or are None."""

    status: ClassVar[int] = 13
    rank: int | None = None
    row: int | None = None


class ArgumentError(Error, ValueError):
    """A value that makes no sense."""

    status = 1


class StateError(Error):
    """A closed object, a call out of order, or MPI not running."""

    status = 2


class UnsupportedError(Error):
    """A valid request that this executor, MPI or CPU cannot serve."""

    status = 3


class LimitError(Error):
    """Past a stated limit other than memory."""

    status = 4


class AdmissionError(Error):
    """`rank` needs `required_bytes` and has only `cap`."""

    status = 5
    required_bytes: int = 0
    cap: int = 0


class DisagreementError(Error):
    """Ranks asked for different things."""

    status = 6


class ProviderError(Error):
    """A provider or session factory raised, or returned something unusable."""

    status = 7


class NonFiniteError(Error):
    """A row holds NaN or infinity, or a sum overflowed."""

    status = 8


class CancelledError(Error):
    """A rank was interrupted."""

    status = 9


class MessageError(Error):
    """A damaged, duplicate, missing or stale message."""

    status = 10


class ConflictError(Error):
    """An identity, epoch or lease clashes with the registry."""

    status = 11


class ForkedError(Error):
    """Called in a child that was forked after the library was loaded."""

    status = 12


class InternalError(Error):
    """A fault in vqtc."""

    status = 13


class DeviceError(Error):
    """The GPU or its driver failed."""

    status = 17


class FatalError(Error):
    """After such an error the context can only be closed."""


class AbandonedError(FatalError):
    """Another rank has left the context."""

    status = 14


class TimeoutError(FatalError):
    """A rank did not answer within the context's timeout."""

    status = 15


class TransportError(FatalError):
    """MPI failed."""

    status = 16


BY_STATUS: dict[int, type[Error]] = {
    kind.status: kind
    for kind in (*Error.__subclasses__(), *FatalError.__subclasses__())
    if kind is not FatalError
}
