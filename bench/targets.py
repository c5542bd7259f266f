"""Figures that have a bound to meet."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    description: str
    value: float
    least: float = -math.inf
    most: float = math.inf

    def __str__(self):
        verdict = "met" if self.least <= self.value <= self.most else "MISSED"
        bound = f">= {self.least:g}" if self.most == math.inf else f"<= {self.most:g}"
        return f"{verdict:<7}{self.value:>8.2f} {bound:<8} {self.description}"


def show(targets):
    if targets:
        print("\nTargets", *targets, sep="\n")
