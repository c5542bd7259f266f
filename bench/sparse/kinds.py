"""Einsums on blocks that are not products of two sparse matrices."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from operator import matmul, mul

import numpy as np

from bench.harness import WORLD
from bench.sparse.cases import own, random_blocks


@dataclass
class Einsum:
    """Every label has that many tiles. `product` is NumPy's fastest way to multiply two blocks.

    Operands with the same labels have the same blocks, and one with a single label has all.
    """

    subscripts: str
    product: Callable
    tiles: int
    sides: tuple[int, int] = (16, 64)
    fill: float = 0.1
    dtype: type = np.float64
    targeted = False

    def keys(self, labels, seed):
        drawn = np.random.default_rng(seed).random((self.tiles,) * len(labels))
        present = np.argwhere((drawn < self.fill) | (len(labels) == 1))
        order = [sorted(labels).index(label) for label in labels]
        return sorted(map(tuple, present[:, order].tolist()))

    def make(self):
        *self.terms, self.output = self.subscripts.replace("->", ",").split(",")
        random = np.random.default_rng(self.tiles)
        sizes = random.integers(self.sides[0], self.sides[1] + 1, self.tiles).tolist()
        self.tilings, self.blocks = [[sizes] * len(term) for term in self.terms], []
        for seed, term in enumerate(self.terms):
            keys = self.keys(term, seed * (set(term) != set(self.terms[0])))
            shapes = {key: [sizes[tile] for tile in key] for key in keys}
            self.blocks.append(random_blocks(seed, shapes, self.dtype))
        self.all, self.flops = defaultdict(list), 0
        for tiles, *blocks in self.meetings():
            self.all[tuple(tiles[label] for label in self.output)].append(blocks)
            terms = math.prod(sizes[tile] for tile in tiles.values())
            self.flops += terms * (8 if self.dtype == np.complex128 else 2)
        self.own = own(self.all) if self.output else {(): self.all[()][WORLD.rank :: WORLD.size]}

    def meetings(self):
        """The tile of each label and the two blocks, for each product."""
        shared = [label for label in self.terms[0] if label in self.terms[1]]
        groups = defaultdict(lambda: ([], []))
        for side, (term, blocks) in enumerate(zip(self.terms, self.blocks, strict=True)):
            for key, block in blocks.items():
                tiles = dict(zip(term, key, strict=True))
                groups[tuple(tiles[label] for label in shared)][side].append((tiles, block))
        for lefts, rights in groups.values():
            for (tiles, left), (others, right) in itertools.product(lefts, rights):
                yield tiles | others, left, right

    def numpy_loop(self):
        """The pairs of blocks have been found already, and each rank has all that it needs."""
        product, result = self.product, {}
        for key, pairs in self.own.items():
            total = None
            for left, right in pairs:
                if total is None:
                    total = product(left, right)
                else:
                    total += product(left, right)
            result[key] = total
        return result if self.output else WORLD.allreduce(result[()])

    def block(self, key):
        return sum(np.einsum(self.subscripts, *pair, optimize=True) for pair in self.all[key])


def dot(left, right):
    return left.ravel() @ right.ravel()


def over(count):
    return lambda left, right: np.tensordot(left, right, count)


def einsum(subscripts):
    return lambda left, right: np.einsum(subscripts, left, right)


def ring(left, right):
    return np.tensordot(left, right, ((1, 3), (0, 3))).transpose(0, 3, 1, 2)


TINY, SMALL, HUGE = (2, 6), (6, 18), (500, 1500)

KINDS = {
    "dot": Einsum("ij,ij->", np.vdot, 200),
    "dot-complex": Einsum("ij,ij->", dot, 140, dtype=np.complex128),
    "dot-transposed": Einsum("ij,ji->", einsum("ij,ji->"), 200),
    "dot-4-labels": Einsum("ijab,ijab->", np.vdot, 8, SMALL),
    "dot-tiny": Einsum("ij,ij->", np.vdot, 600, TINY),
    "dot-huge": Einsum("ij,ij->", np.vdot, 5, HUGE, 0.3),
    "dot-rows": Einsum("ij,ij->i", np.vecdot, 200),
    "dot-columns": Einsum("ij,ij->j", einsum("ij,ij->j"), 200),
    "elementwise": Einsum("ij,ij->ij", mul, 200),
    "elementwise-turned": Einsum("ij,ji->ij", lambda a, b: a * b.T, 200),
    "elementwise-huge": Einsum("ij,ij->ij", mul, 5, HUGE, 0.3),
    "scale-rows": Einsum("ij,i->ij", lambda a, b: a * b[:, None], 200),
    "outer": Einsum("i,j->ij", np.outer, 70),
    "matvec": Einsum("ij,j->i", matmul, 200),
    "matvec-turned": Einsum("ij,i->j", lambda a, b: b @ a, 200),
    "matvec-2-labels": Einsum("pij,ij->p", over(2), 20, (12, 36), 0.3),
    "matvec-huge": Einsum("ij,j->i", matmul, 5, HUGE, 0.3),
    "result-turned": Einsum("ik,kj->ji", lambda a, b: b.T @ a.T, 100),
    "batch": Einsum("bik,bkj->bij", matmul, 20, (8, 32)),
    "batch-last": Einsum("ikb,kjb->ijb", einsum("ikb,kjb->ijb"), 20, (8, 32)),
    "three-index": Einsum("pik,kj->pij", matmul, 20, (8, 32)),
    "three-index-middle": Einsum("pkj,ki->pij", lambda a, b: b.T @ a, 20, (8, 32)),
    "ladder": Einsum("ijab,abcd->ijcd", over(2), 6, SMALL),
    "ring": Einsum("ikac,kbjc->ijab", ring, 6, SMALL),
    "six-labels": Einsum("ijkabc,abcl->ijkl", over(3), 4, (3, 9)),
    "tiny-blocks": Einsum("ik,kj->ij", matmul, 200, TINY),
    "huge-blocks": Einsum("ik,kj->ij", matmul, 3, HUGE, 0.5),
}
