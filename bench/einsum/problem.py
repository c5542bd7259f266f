"""A case's random data, each rank's slabs of it, and the check of a result."""

import numpy as np

from bench.harness import WORLD, random_array


class Data:
    """The whole operands, which are the same on every rank."""

    def __init__(self, case):
        self.case = case
        left, right, output = case.terms
        self.left = random_array(1, case.shape(left), case.dtypes[0])
        self.right = self.left if case.same else random_array(2, case.shape(right), case.dtypes[1])
        # With a random vector on each of its axes, the output collapses to a number that sees
        # every element, and that the operands give without the product being formed.
        self.probes = {
            label: 1 + random_array(ord(label), case.extents[label], np.float64) for label in output
        }
        self.expected = np.einsum(
            ",".join([left, right, *output]) + "->",
            *(self.left.conj() if case.conjugate else self.left, self.right),
            *self.probes.values(),
            optimize="greedy",
        )
        # The number's typical size: the terms are independent, and each factor is about 0.3.
        self.scale = 0.1 * np.sqrt(np.prod(list(case.extents.values()), dtype=float))


def laid_out(array, layout):
    """The same values in C or Fortran order, or as a padded or stepped slice of a wider array."""
    if layout in "CF":
        return np.asarray(array, order=layout)
    *outer, last = array.shape
    wider = np.zeros((*outer, last + 3 if layout == "P" else 2 * last), array.dtype)
    view = wider[..., 1:-2] if layout == "P" else wider[..., ::2]
    view[...] = array
    return view


def slab(array, term, label):
    if WORLD.size == 1 or label not in term:
        return array
    return np.array_split(array, WORLD.size, term.index(label))[WORLD.rank].copy()


class Problem:
    """This rank's part of the data under one choice of splits."""

    def __init__(self, data, splits):
        self.data, self.case, self.splits = data, data.case, splits
        left, right, output = self.case.terms
        self.left = self.right = laid_out(slab(data.left, left, splits.left), self.case.layouts[0])
        if not self.case.same:
            self.right = laid_out(slab(data.right, right, splits.right), self.case.layouts[1])
        self.probes = [slab(data.probes[label], label, splits.output) for label in output]
        self.summed_onto_root = WORLD.size > 1 and splits.output not in output
        # Already mapped, and aligned no better than NumPy's own arrays are.
        self.out = np.full([len(probe) for probe in self.probes], np.nan, self.case.dtype)

    def _collapse(self, result):
        # Axes are taken in memory order, since NumPy may return a transposed view.
        order = np.argsort(result.strides, kind="stable")
        collapsed = result.transpose(order[::-1])
        for axis in order:
            collapsed = collapsed.reshape(-1, len(self.probes[axis])) @ self.probes[axis]
        return collapsed.item()

    def check(self, name, result):
        holds = WORLD.rank == 0 or not self.summed_onto_root
        total = WORLD.allreduce(self._collapse(np.asarray(result)) if holds else 0)
        error = abs(total - self.data.expected) / self.data.scale
        if not error < 1e-11:
            raise AssertionError(f"{name} is wrong on {self.case.name}, by {error:g}")
        if holds and np.may_share_memory(result, self.out):
            self.out.fill(np.nan)  # the next contender must not inherit a right answer
