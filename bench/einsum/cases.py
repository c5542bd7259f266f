"""The cases, and the ways to split them."""

import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Splits(NamedTuple):
    """The label along which each tensor is cut into slabs, if it has that label.

    If not, an operand is replicated and the output goes to rank 0.
    """

    left: str
    right: str
    output: str


@dataclass(frozen=True)
class Case:
    suite: str
    name: str
    subscripts: str
    extents: dict[str, int]
    dtypes: tuple[np.dtype, np.dtype]
    layouts: str
    conjugate: bool
    same: bool
    split: str

    @classmethod
    def parse(cls, suite, name, text):
        subscripts, _, rest = text.partition(":")
        settings = dict(setting.partition("=")[::2] for setting in rest.split(","))
        labels = set(subscripts) - set(",->")
        if labels != set(settings) - {"c128", "conj", "same", "split", "layouts"}:
            sys.exit(f"{text!r} must give one extent for each label: see --help.")
        return cls(
            *(suite, name, subscripts),
            extents={label: int(settings[label]) for label in sorted(labels)},
            dtypes=tuple(
                np.dtype(np.complex128 if settings.get("c128") in ("", side) else np.float64)
                for side in ("left", "right")
            ),
            layouts=settings.get("layouts", "CC"),
            conjugate="conj" in settings,
            same="same" in settings,
            split=settings.get("split", (subscripts.partition(">")[2] or subscripts)[0]),
        )

    @property
    def dtype(self):
        return np.result_type(*self.dtypes)

    @property
    def terms(self):
        """The labels of the left operand, the right operand and the output."""
        return self.subscripts.replace("->", ",").split(",")

    def shape(self, term):
        return tuple(self.extents[label] for label in term)

    @property
    def flops(self):
        """One array used twice needs one triangle."""
        per_term = 2 * math.prod(dtype.itemsize // 8 for dtype in self.dtypes)
        return per_term * math.prod(self.extents.values()) / (2 if self.same else 1)

    @property
    def bytes(self):
        moved = list(zip(self.terms, [*self.dtypes, self.dtype], strict=True))[self.same :]
        return sum(dtype.itemsize * math.prod(self.shape(term)) for term, dtype in moved)

    @property
    def compute_bound(self):
        """With ten times the flops to a byte that current processors balance."""
        return self.flops >= 30 * self.bytes

    @property
    def aligned(self):
        return Splits(self.split, self.split, self.split)

    def misalignments(self):
        """Splits that make data move. One array cannot be split in two ways."""
        left, right, output = self.terms
        left_free = [label for label in left if label not in right]
        right_free = [label for label in right if label not in left]
        summed = [label for label in left if label in right and label not in output]
        if self.same or not (left_free and right_free and summed):
            return {}
        m, n, k = left_free[0], right_free[0], summed[0]
        return {
            "free, free": Splits(m, n, m),
            "summed, free": Splits(k, n, n),
            "free, summed": Splits(m, k, m),
            "output apart": Splits(m, m, n),
        }


def select(suite, patterns):
    lines = Path(__file__).with_name("cases.txt").read_text().splitlines()
    known = [Case.parse(*line.split()) for line in lines if line and not line.startswith("#")]
    known = [case for case in known if suite == "einsum" or case.suite in (suite, "untuned")]
    cases = {}
    for pattern in patterns:
        if "->" in pattern:
            found = [Case.parse("untuned", pattern, pattern)]
        elif pattern in ("tuned", "untuned"):
            found = [case for case in known if (case.suite == "untuned") == (pattern == "untuned")]
        else:
            found = [case for case in known if pattern in case.name]
        if not found:
            sys.exit(f"No case of {suite} matches {pattern!r}: see bench/einsum/cases.txt.")
        cases |= {case.name: case for case in found}
    return list(cases.values())
