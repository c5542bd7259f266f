"""One rank's part in one run of an operation."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import _abi, _arguments
from ._library import Handle, check, library, memory, record
from .errors import ArgumentError
from .identity import ValueRef
from .operation import Operation
from .registry import Registry
from .result import Result, ResultHandle

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True)
class Report:
    """This rank's admitted plan and what it did. `census` has an "item: bytes" line per buffer."""

    census_bytes: int
    peak_bytes: int
    sent_bytes: int
    received_bytes: int
    threads: int
    route: str
    census: str
    device_bytes: int


@dataclass(frozen=True)
class Contribution:
    """Who does what for one row, and the blocks involved."""

    row: int
    input_owner: int
    executor: int
    output_owner: int
    left: ValueRef
    right: ValueRef
    output: ValueRef


class Packet(NamedTuple):
    """Bytes for `receiver` to consume. They are a copy, so they outlive the row and the session."""

    data: bytes
    receiver: int


class _SessionHandle(Handle):
    destructor = "vqtc_session_destroy"


class Session:
    """Runs once, through `contract` or, with executor="owner", through the steps.

    `cap` bounds what vqtc allocates plus `provider_bytes`, which is what the provider keeps alive.
    None takes the context's limit. With a registry, both inputs are leased while the session runs.
    """

    def __init__(
        self,
        operation: Operation,
        rank: int,
        cap: _arguments.Size | None = None,
        provider_bytes: _arguments.Size = 0,
        *,
        registry: Registry | None = None,
    ) -> None:
        self._operation = operation
        self._handle = _SessionHandle()
        native, rank, provider_bytes = _census_arguments(operation, rank, provider_bytes)
        cap = _abi.NO_CAP if cap is None else _arguments.size("cap", cap)
        if registry is not None:
            _arguments.instance("registry", registry, Registry)
        guard = None if registry is None else registry._handle
        check(library.vqtc_session_create(native, rank, cap, provider_bytes, guard, self._handle))

    @staticmethod
    def required_bytes(operation: Operation, rank: int, provider_bytes: _arguments.Size = 0) -> int:
        """The smallest cap that runs on that rank."""
        size = ctypes.c_int64()
        arguments = _census_arguments(operation, rank, provider_bytes)
        check(library.vqtc_session_required_bytes(*arguments, size))
        return size.value

    @staticmethod
    def preferred_bytes(
        operation: Operation,
        rank: int,
        provider_bytes: _arguments.Size = 0,
        threads: int | None = None,
    ) -> int:
        """The cap for full speed on that many threads (None: what a serial context would take)."""
        size = ctypes.c_int64()
        arguments = _census_arguments(operation, rank, provider_bytes)
        threads = _arguments.optional_count("threads", threads)
        check(library.vqtc_session_preferred_bytes(*arguments, threads, size))
        return size.value

    @property
    def operation(self) -> Operation:
        return self._operation

    def report(self) -> Report:
        """The route, the census and the ledger's peak, once the session has been admitted."""
        report = _abi.Report(ctypes.sizeof(_abi.Report))
        check(library.vqtc_session_report(self._handle, report))
        return Report(**record(report))

    def contribution(self, row: int) -> Contribution:
        """Which ranks own, multiply and accumulate that row."""
        found = _abi.Contribution()
        check(
            library.vqtc_session_contribution(self._handle, _arguments.integer("row", row), found)
        )
        blocks = map(ValueRef._from_native, (found.left, found.right, found.output))
        return Contribution(
            found.row, found.input_owner, found.executor, found.output_owner, *blocks
        )

    def manifest(self) -> bytes:
        """What the other ranks must check before any row moves."""
        manifest = _abi.Packet()
        check(library.vqtc_session_manifest(self._handle, manifest))
        return _export(manifest).data

    def check_manifest(self, manifest: bytes) -> None:
        """Compares another rank's manifest with this one's, and names the field that differs."""
        data = _as_bytes("manifest", manifest)
        check(library.vqtc_session_check_manifest(self._handle, data, len(data)))

    def produce(self, row: int, left: NDArray[Any], right: NDArray[Any]) -> Packet:
        """Encodes an owned row's product or, under an executor shift, the two rows themselves."""
        operation = self._operation
        row = _arguments.integer("row", row)
        left = _arguments.row("the left row", left, operation._dtype, operation.left)
        right = _arguments.row("the right row", right, operation._dtype, operation.right)
        left, right = np.require(left, requirements="A"), np.require(right, requirements="A")
        packet = _abi.Packet()
        check(
            library.vqtc_session_produce(
                self._handle, row, left.ctypes.data, right.ctypes.data, packet
            )
        )
        return _export(packet)

    def consume(self, packet: Packet | bytes) -> Packet | None:
        """Checks every byte and applies the packet. An executor gets the product to send on."""
        data = _as_bytes("packet", packet.data if isinstance(packet, Packet) else packet)
        onward = _abi.Packet()
        check(library.vqtc_session_consume(self._handle, data, len(data), onward))
        return _export(onward) if onward.size else None

    def retire(self, row: int) -> None:
        """The receipt: every rank calls it once the output owner has consumed the row."""
        check(library.vqtc_session_retire(self._handle, _arguments.integer("row", row)))

    def publish(self) -> Result | None:
        """Needs every row retired. Gives the result on the output owner, and None elsewhere."""
        handle = ResultHandle()
        check(library.vqtc_session_publish(self._handle, handle))
        return Result(handle) if handle else None

    def close(self) -> None:
        """Discards unpublished work and returns leases now, without waiting for the collector."""
        self._handle.destroy()

    def __enter__(self) -> Session:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _census_arguments(
    operation: Operation, rank: int, provider_bytes: _arguments.Size
) -> tuple[_abi.Operation, int, int]:
    return (
        _arguments.instance("operation", operation, Operation)._native,
        _arguments.integer("rank", rank),
        _arguments.size("provider_bytes", provider_bytes),
    )


def _export(packet: _abi.Packet) -> Packet:
    return Packet(bytes(memory(packet.data, packet.size)), packet.receiver)


def _as_bytes(name: str, data: Any) -> bytes:
    try:
        return data if type(data) is bytes else bytes(memoryview(data))
    except TypeError:
        raise ArgumentError(f"{name} must be bytes, not {type(data).__name__}") from None
