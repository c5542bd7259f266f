"""Serves the library's requests for rows from a Python provider."""

from __future__ import annotations

from collections.abc import Callable
from ctypes import memmove
from io import BytesIO
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _abi, _arguments
from ._library import memory
from .errors import ArgumentError

if TYPE_CHECKING:
    from .operation import Operation

Pair = tuple[NDArray[Any], NDArray[Any]]
RowProvider = Callable[[int], Pair]
BatchProvider = Callable[[range], Pair]

# Up to this size of a pair of rows, a second copy is cheaper than NumPy's assignment:
# BytesIO.write checks contiguity and gives the length while it copies.
_SHORT_ROW_BYTES = 8 * 1024
_STAGING_BYTES = 128 * 1024


class RowSource:
    """Calls provide_row and copies each row before the next call, which may reuse its buffers.

    The loops are written flat because a function call per row would cost a third of their speed.
    They remember the types and dtype objects that passed the full check, and compare by identity.
    """

    def __init__(self, operation: Operation, provide_row: RowProvider) -> None:
        self._operation = operation
        self._provide = provide_row
        self._passed = (np.ndarray, np.ndarray, operation._dtype, operation._dtype)
        self._left_bytes = operation.left * operation._dtype.itemsize
        self._right_bytes = operation.right * operation._dtype.itemsize

    def serve(self, request: _abi.Rows, rows: range) -> None:
        """Fills the request. On failure, `request.provided` counts the rows before the bad one."""
        pair_bytes = self._left_bytes + self._right_bytes
        if pair_bytes > _SHORT_ROW_BYTES:
            self._assign_long_rows(request, rows)
            return
        staging = BytesIO(), BytesIO()
        chunk = _STAGING_BYTES // (pair_bytes or 1)
        for first in range(0, len(rows), chunk):
            self._stage_short_rows(request, rows[first : first + chunk], *staging)

    def _check(self, left: Any, right: Any) -> tuple[Any, ...]:
        operation = self._operation
        _arguments.row("the left row", left, operation._dtype, operation.left)
        _arguments.row("the right row", right, operation._dtype, operation.right)
        self._passed = (type(left), type(right), left.dtype, right.dtype)
        return self._passed

    def _stage_short_rows(
        self, request: _abi.Rows, rows: range, lefts: BytesIO, rights: BytesIO
    ) -> None:
        provide: Callable[[int], Any] = self._provide
        write_left, write_right = lefts.write, rights.write
        left_bytes, right_bytes = self._left_bytes, self._right_bytes
        left_type, right_type, left_dtype, right_dtype = self._passed
        done, row = request.provided, rows[0]
        try:
            for row in rows:
                left, right = provide(row)
                if not (
                    type(left) is left_type
                    and type(right) is right_type
                    and left.dtype is left_dtype
                    and right.dtype is right_dtype
                    and left.ndim == 1
                    and right.ndim == 1
                ):
                    left_type, right_type, left_dtype, right_dtype = self._check(left, right)
                try:
                    if write_left(left) == left_bytes and write_right(right) == right_bytes:
                        continue
                except ValueError:
                    if left.flags.c_contiguous and right.flags.c_contiguous:
                        raise
                self._check(left, right)  # Raises, and says which length or stride is wrong.
        except BaseException:
            request.provided = done + rows.index(row)
            raise
        for address, size, staged in (
            (request.left, left_bytes, lefts),
            (request.right, right_bytes, rights),
        ):
            if size:
                memmove(address + done * size, staged.getvalue(), len(rows) * size)
                staged.seek(0)
        request.provided = done + len(rows)

    def _assign_long_rows(self, request: _abi.Rows, rows: range) -> None:
        operation, provide = self._operation, self._provide
        left_length, right_length, dtype = operation.left, operation.right, operation._dtype
        lefts = _buffer(request.left, len(rows), left_length, dtype)
        rights = _buffer(request.right, len(rows), right_length, dtype)
        left_type, right_type, left_dtype, right_dtype = self._passed
        contiguous = (dtype.itemsize,)
        index = 0
        try:
            for index, row in enumerate(rows):
                left, right = provide(row)
                if not (
                    type(left) is left_type
                    and type(right) is right_type
                    and left.dtype is left_dtype
                    and right.dtype is right_dtype
                    and left.strides == contiguous == right.strides
                    and len(left) == left_length
                    and len(right) == right_length
                ):
                    left_type, right_type, left_dtype, right_dtype = self._check(left, right)
                lefts[index] = left
                rights[index] = right
            index += 1
        finally:
            request.provided = index


class BatchSource:
    """Calls provide_rows and lends its arrays to the library until the next request."""

    def __init__(self, operation: Operation, provide_rows: BatchProvider) -> None:
        self._operation = operation
        self._provide = provide_rows
        self._lent: Pair | None = None

    def serve(self, request: _abi.Rows, rows: range) -> None:
        # Dropped first, so that two batches are never alive together.
        self._lent = None
        left, right = self._provide(rows)
        operation, count = self._operation, len(rows)
        _arguments.array("the left batch", left, operation._dtype, (count, operation.left))
        _arguments.array("the right batch", right, operation._dtype, (count, operation.right))
        self._lent = left, right
        if view := _lend(left, request.left):
            request.left, request.left_row_stride, request.left_stride = view
        if view := _lend(right, request.right):
            request.right, request.right_row_stride, request.right_stride = view
        request.provided = count


Source = RowSource | BatchSource


def source_for(
    operation: Operation, provide_row: RowProvider | None, provide_rows: BatchProvider | None
) -> Source | None:
    """None stands for no provider, which the library accepts on a rank that owns no rows."""
    if provide_rows is None:
        if provide_row is None:
            return None
        return RowSource(operation, _arguments.function("provide_row", provide_row))
    if provide_row is not None:
        raise ArgumentError("pass provide_row or provide_rows, not both")
    return BatchSource(operation, _arguments.function("provide_rows", provide_rows))


def _lend(batch: NDArray[Any], offered: int) -> tuple[int, int, int] | None:
    """The batch's address and element strides. One with none is copied to the offered buffer."""
    if not batch.size:
        return None
    row_stride, row_remainder = divmod(batch.strides[0], batch.itemsize)
    stride, remainder = divmod(batch.strides[1], batch.itemsize)
    if row_remainder or remainder or not batch.flags.aligned:
        _buffer(offered, len(batch), batch.shape[1], batch.dtype)[...] = batch
        return None
    return batch.ctypes.data, row_stride, stride


def _buffer(address: int | None, rows: int, columns: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    size = rows * columns * dtype.itemsize
    return np.ndarray((rows, columns), dtype, memory(address, size) if address else None)
