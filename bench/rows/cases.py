"""Shapes, their random data, and the check of a result."""

import re
import sys
from dataclasses import dataclass

import numpy as np

from bench.harness import random_array

# Names are dtype-left x right x rows. Complex cases conjugate the left operand.
SHAPES = ["8x6x1000000", "30x26x300000", "130x100x60000", "500x420x12000", "1800x1500x1500"]
TUNED = [f"{dtype}-{shape}" for dtype in ("c128", "f64") for shape in SHAPES]
UNTUNED = [
    "c128-17x3x700001",
    "c128-77x213x40000",
    "c128-911x64x9000",
    "f64-1x301x100000",
    "f64-53x59x200003",
    "f64-1024x1024x4096",
]

NAME = re.compile(r"(c128|f64)-([1-9]\d*)x([1-9]\d*)x([1-9]\d*)")


@dataclass(frozen=True)
class Case:
    name: str
    complex: bool
    left: int
    right: int
    rows: int

    @classmethod
    def named(cls, name):
        dtype, *extents = NAME.fullmatch(name).groups()
        return cls(name, dtype == "c128", *map(int, extents))

    @property
    def dtype(self):
        return np.dtype(np.complex128 if self.complex else np.float64)

    @property
    def tuned(self):
        return self.name in TUNED

    @property
    def flops(self):
        return (8 if self.complex else 2) * self.left * self.right * self.rows

    @property
    def bytes(self):
        return self.dtype.itemsize * (self.rows * (self.left + self.right) + self.left * self.right)


def select(patterns):
    names = []
    for pattern in patterns:
        if NAME.fullmatch(pattern):
            found = [pattern]
        else:
            groups = {"tuned": TUNED, "untuned": UNTUNED}
            found = groups.get(pattern) or [name for name in TUNED + UNTUNED if pattern in name]
        if not found:
            sys.exit(f"No case matches {pattern!r}. A whole shape looks like c128-77x213x40000.")
        names += found
    return [Case.named(name) for name in dict.fromkeys(names)]


class Problem:
    """One rank's resident rows. Every ownership numbers them differently but has the same sum."""

    def __init__(self, case, comm):
        self.case, self.comm = case, comm
        share, extra = divmod(case.rows, comm.size)
        self.count = share + (comm.rank < extra)
        self._block_start = comm.rank * share + min(comm.rank, extra)
        self.left = random_array(comm.rank + 1, (self.count, case.left), case.dtype)
        self.right = random_array(comm.size + comm.rank + 1, (self.count, case.right), case.dtype)
        # Freivalds' check: a random vector sees every element, and needs no matrix product.
        self._probe = random_array(0, case.right, case.dtype)
        self._image = comm.allreduce(((self.right @ self._probe).conj() @ self.left).conj())

    def numbering(self, owners):
        """The number of this rank's first row, and the step to its next."""
        return (self.comm.rank, self.comm.size) if owners == "cyclic" else (self._block_start, 1)

    def check(self, name, result):
        if self.comm.rank != 0:
            return
        product = getattr(result, "array", result)
        error = np.abs(product @ self._probe - self._image).max()
        if not error <= 1e-11 * np.abs(self._image).max():
            raise AssertionError(f"{name} is wrong on {self.case.name}, by {error:g}")
