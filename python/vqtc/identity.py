"""What tensors and operations are, apart from where their pieces lie."""

from __future__ import annotations

import dataclasses
from ctypes import c_uint64
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _abi, _arguments
from ._library import check, library
from .errors import ArgumentError

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from numpy.typing import DTypeLike


def _set_unsigned(record: Any, names: str, least: int = 0) -> None:
    for name in names.split():
        vars(record)[name] = _arguments.unsigned(name, getattr(record, name), least)


def _require(record: Any, names: str, kind: type) -> None:
    for name in names.split():
        _arguments.instance(name, getattr(record, name), kind)


def _uint64s(values: Sequence[int]) -> Any:
    return (c_uint64 * len(values))(*values)


@dataclass(frozen=True)
class Token:
    """One revision of a domain, tensor, source, metric, frame or operation.

    The field that holds a token gives its kind. The namespace has 128 bits, as `uuid4().int` does.
    """

    namespace: int
    serial: int
    revision: int = 1

    def __post_init__(self) -> None:
        vars(self)["namespace"] = _arguments.integer("namespace", self.namespace, 1, bits=128)
        _set_unsigned(self, "serial revision", least=1)

    def _native(self) -> _abi.Token:
        return _abi.Token(*divmod(self.namespace, 1 << 64), self.serial, self.revision)

    @classmethod
    def _from_native(cls, native: _abi.Token) -> Token:
        namespace = native.namespace_high << 64 | native.namespace_low
        return cls(namespace, native.serial, native.revision)


@dataclass(frozen=True)
class Domain:
    """The ordered coordinates of one axis. Make one with `affine` or `selected`."""

    token: Token
    extent: int
    begin: int = 0
    step: int = 1
    coordinates: tuple[int, ...] | None = None
    parent: Token | None = None
    parent_coordinate: int = 0

    def __post_init__(self) -> None:
        _require(self, "token" if self.parent is None else "token parent", Token)
        _set_unsigned(self, "extent begin step parent_coordinate")
        if self.coordinates is not None:
            coordinates = _arguments.integers("coordinates", self.coordinates, bits=64)
            if len(coordinates) != self.extent:
                raise ArgumentError(f"extent is {self.extent}, but {len(coordinates)} are selected")
            vars(self)["coordinates"] = coordinates

    @classmethod
    def affine(cls, token: Token, extent: int, begin: int = 0, step: int = 1) -> Domain:
        """Coordinate i is begin + i * step."""
        return cls(token, extent, begin, step)

    @classmethod
    def selected(cls, token: Token, coordinates: Iterable[int]) -> Domain:
        """A list of at most 16 coordinates."""
        listed = _arguments.sequence("coordinates", coordinates)
        return cls(token, len(listed), step=0, coordinates=listed)

    def dependent(self, parent: Token, coordinate: int) -> Domain:
        """This domain as the child of one coordinate of another, for ragged axes."""
        return dataclasses.replace(self, parent=parent, parent_coordinate=coordinate)

    def _native(self) -> _abi.Domain:
        return _abi.Domain(
            self.token._native(),
            _abi.Token() if self.parent is None else self.parent._native(),
            self.parent_coordinate,
            self.extent,
            self.begin,
            self.step,
            None if self.coordinates is None else _uint64s(self.coordinates),
        )


@dataclass(frozen=True)
class ValueRef:
    """A block of a tensor's value: one half-open range of ordinals per axis."""

    tensor: Token
    value_epoch: int
    source_revision: int
    parent_coordinates: tuple[int, ...]
    begin: tuple[int, ...]
    end: tuple[int, ...]

    @classmethod
    def _from_native(cls, native: _abi.ValueRef) -> ValueRef:
        per_axis = (native.parent_coordinates, native.begin, native.end)
        return cls(
            Token._from_native(native.tensor),
            native.value_epoch,
            native.source_revision,
            *(tuple(values[: native.axes]) for values in per_axis),
        )


@dataclass(frozen=True)
class Descriptor:
    """A tensor's structure. The revision of `tensor` is the structure revision."""

    tensor: Token
    domains: Sequence[Domain]
    source: Token
    metric: Token
    frame: Token
    dtype: DTypeLike = np.complex128

    def __post_init__(self) -> None:
        _require(self, "tensor source metric frame", Token)
        domains = _arguments.sequence("domains", self.domains)
        vars(self).update(
            domains=tuple(_arguments.instance("each domain", domain, Domain) for domain in domains),
            dtype=_arguments.DTYPES[_arguments.dtype_code(self.dtype)],
        )

    def block(self, begin: Iterable[int], end: Iterable[int], value_epoch: int = 1) -> ValueRef:
        """Checks one range per axis and names that block."""
        first = _arguments.integers("begin", begin, bits=64)
        last = _arguments.integers("end", end, bits=64)
        if not len(first) == len(last) == len(self.domains):
            raise ArgumentError(f"begin and end need {len(self.domains)} entries, one per axis")
        epoch = _arguments.unsigned("value_epoch", value_epoch)
        block = _abi.ValueRef()
        check(
            library.vqtc_descriptor_block(
                self._native(), _uint64s(first), _uint64s(last), epoch, block
            )
        )
        return ValueRef._from_native(block)

    def _native(self) -> _abi.Descriptor:
        domains = [domain._native() for domain in self.domains]
        return _abi.Descriptor(
            *(token._native() for token in (self.tensor, self.source, self.metric, self.frame)),
            _arguments.dtype_code(self.dtype),
            len(domains),
            (_abi.Domain * len(domains))(*domains),
        )


@dataclass(frozen=True)
class Identity:
    """What an operation reads and writes, and the version of the values and their placement."""

    operation: Token
    left: Descriptor
    right: Descriptor
    output: Descriptor
    value_epoch: int = 1
    placement_epoch: int = 1

    def __post_init__(self) -> None:
        _require(self, "operation", Token)
        _require(self, "left right output", Descriptor)
        _set_unsigned(self, "value_epoch placement_epoch", least=1)

    def _native(self) -> _abi.Identity:
        return _abi.Identity(
            self.operation._native(),
            self.value_epoch,
            self.placement_epoch,
            self.left._native(),
            self.right._native(),
            self.output._native(),
        )
