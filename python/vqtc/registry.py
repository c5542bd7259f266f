"""Guards tensors against stale identities, and against writes while a session reads them."""

from __future__ import annotations

from contextlib import contextmanager
from ctypes import c_uint64
from typing import TYPE_CHECKING, NamedTuple

from . import _arguments
from ._library import Handle, check, library
from .identity import Descriptor, Token

if TYPE_CHECKING:
    from collections.abc import Iterator


class Epochs(NamedTuple):
    value: int
    placement: int


class _RegistryHandle(Handle):
    destructor = "vqtc_registry_destroy"


class Registry:
    """One rank's record of at most 8 tensors and 32 tokens, with their epochs and leases."""

    def __init__(self) -> None:
        self._handle = _RegistryHandle()
        check(library.vqtc_registry_create(self._handle))

    def add(self, descriptor: Descriptor, value_epoch: int = 1, placement_epoch: int = 1) -> None:
        """Adds a tensor. Adding it again is harmless; a known ID with a new meaning conflicts."""
        check(
            library.vqtc_registry_add(
                self._handle,
                _arguments.instance("descriptor", descriptor, Descriptor)._native(),
                _arguments.unsigned("value_epoch", value_epoch),
                _arguments.unsigned("placement_epoch", placement_epoch),
            )
        )

    def epochs(self, tensor: Token) -> Epochs:
        """The tensor's current epochs."""
        token = _arguments.instance("tensor", tensor, Token)._native()
        value, placement = c_uint64(), c_uint64()
        check(library.vqtc_registry_epochs(self._handle, token, value, placement))
        return Epochs(value.value, placement.value)

    @contextmanager
    def write(
        self, tensor: Token, value_epoch: int | None = None, placement_epoch: int | None = None
    ) -> Iterator[Epochs]:
        """Holds the tensor's write lease, and gives the epochs that the end of the block installs.

        The value epoch advances by one and the placement epoch stays, unless they are given. They
        are installed after an exception too, since the values may have changed by then.
        """
        token = _arguments.instance("tensor", tensor, Token)._native()
        check(library.vqtc_registry_begin_write(self._handle, token))
        epochs = old = self.epochs(tensor)
        try:
            value = old.value + 1 if value_epoch is None else value_epoch
            placement = old.placement if placement_epoch is None else placement_epoch
            # Checked before the caller writes: a refusal afterwards would leave stale epochs.
            epochs = Epochs(
                _arguments.unsigned("value_epoch", value, least=old.value),
                _arguments.unsigned("placement_epoch", placement, least=old.placement),
            )
            yield epochs
        finally:
            check(library.vqtc_registry_end_write(self._handle, token, *epochs))
