"""Times large products, with little to much traffic, on however many ranks there are."""

import sys
from typing import NamedTuple

import numpy as np

import vqtc
from bench.harness import WORLD, best_times, random_array, record


class Case(NamedTuple):
    subscripts: str
    extents: dict[str, int]
    splits: str  # a label for each operand, and for the output unless it is replicated

    def __str__(self):
        extents = "x".join(map(str, self.extents.values()))
        return f"{self.subscripts} {extents}, split {self.splits}"


CASES = [
    Case("ki,kj->ij", {"k": 40000, "i": 500, "j": 500}, "kk"),
    Case("Pmn,ni->Pmi", {"P": 600, "m": 300, "n": 300, "i": 120}, "P P"),
    Case("ik,kj->ij", {"i": 3000, "k": 3000, "j": 3000}, "iki"),
    Case("Pia,Pjb->iajb", {"P": 700, "i": 24, "a": 170, "j": 24, "b": 170}, "PPi"),
]


def prepare(context, case):
    """Gives the call, and a check of it by one product with random vectors."""
    *terms, output = case.subscripts.replace("->", ",").split(",")
    wholes, operands = [], []
    for seed, (term, label) in enumerate(zip(terms, case.splits, strict=False)):
        wholes.append(whole := random_array(seed, [case.extents[x] for x in term], float))
        axis = term.index(label) if label in term else None
        local = whole if axis is None else np.array_split(whole, WORLD.size, axis)[WORLD.rank]
        operands.append(context.tensor(local.copy(), split=axis))
    split = case.splits[2:] or None
    out = context.einsum(case.subscripts, *operands, split=split)

    probes = [random_array(ord(x), case.extents[x], float) for x in output]
    weighing = f",{','.join(output)}->"
    expected = np.einsum(",".join(terms) + weighing, *wholes, *probes, optimize=True)
    if split:
        probes[0] = np.array_split(probes[0], WORLD.size)[WORLD.rank]

    def check(_name, _result):
        local = out.local if split else out
        found = np.einsum(output + weighing, local, *probes, optimize=True)
        np.testing.assert_allclose(WORLD.allreduce(found) if split else found, expected, 1e-9)
        local.fill(0)

    return lambda: context.einsum(case.subscripts, *operands, out=out), check


def main():
    with vqtc.Context(WORLD) as context:
        for case in CASES:
            run, check = prepare(context, case)
            record(case=str(case), **best_times({"seconds": run}, int(sys.argv[1]), check))


main()
