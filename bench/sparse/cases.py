"""The products. Every rank makes all blocks, and gives vqtc only its own."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

import vqtc
from bench.harness import WORLD, random_array


def own(blocks):
    return {key: block for key, block in blocks.items() if key[0] % WORLD.size == WORLD.rank}


def random_blocks(seed, shapes, dtype):
    """Each block is an array of its own, as a program that makes them one by one has."""
    pool = random_array(seed, 2 * max(map(np.prod, shapes.values())), dtype)
    starts = np.random.default_rng(seed).integers(len(pool) // 2, size=len(shapes))
    return {
        key: pool[start : start + np.prod(shape)].reshape(shape).copy()
        for (key, shape), start in zip(shapes.items(), starts, strict=True)
    }


@dataclass
class Matrices:
    """A product of two square block-sparse matrices. The second may be stored transposed."""

    tiles: int
    sides: tuple[int, int] = (16, 64)
    fill: float = 0.1
    band: int | None = None
    dtype: type = np.float64
    transposed: bool = False
    targeted: bool = False

    def patterns(self, random):
        if self.band:
            steps = range(-self.band, self.band + 1)
            keys = [(i, i + d) for i in range(self.tiles) for d in steps if 0 <= i + d < self.tiles]
            return keys, keys
        drawn = random.random((2, self.tiles, self.tiles)) < self.fill
        return [list(map(tuple, np.argwhere(present).tolist())) for present in drawn]

    def make(self):
        random = np.random.default_rng(self.tiles)
        self.sizes = sizes = random.integers(self.sides[0], self.sides[1] + 1, self.tiles).tolist()
        self.blocks = [
            random_blocks(seed, {(i, j): (sizes[i], sizes[j]) for i, j in keys}, self.dtype)
            for seed, keys in enumerate(self.patterns(random))
        ]
        self.subscripts = "ik,jk->ij" if self.transposed else "ik,kj->ij"
        self.tilings = [[sizes, sizes]] * 2
        self.rows = defaultdict(list)
        for (k, j), block in self.blocks[1].items():
            k, j, block = (j, k, block.T) if self.transposed else (k, j, block)
            self.rows[k].append((j, block))
        widths = {k: sum(sizes[j] for j, _ in row) for k, row in self.rows.items()}
        terms = sum(block.size * widths.get(k, 0) for (_, k), block in self.blocks[0].items())
        self.flops = terms * (8 if self.dtype == np.complex128 else 2)
        self.left = own(self.blocks[0])

    def numpy_loop(self):
        """Each rank has all of the right operand already, so nothing is sent."""
        product = {}
        for (i, k), left in self.left.items():
            for j, right in self.rows[k]:
                if (i, j) in product:
                    product[i, j] += left @ right
                else:
                    product[i, j] = left @ right
        return product

    def block(self, key):
        i, j = key
        lefts = ((self.blocks[0].get((i, k)), row) for k, row in self.rows.items())
        return sum(a @ b for a, row in lefts if a is not None for at, b in row if at == j)


@dataclass
class Ragged:
    """Independent products, each with its own three sides."""

    count: int
    sides: tuple[int, int] = (10, 120)
    targeted: bool = False
    subscripts = "pab,pbc->pac"

    def make(self):
        random = np.random.default_rng(self.count)
        a, b, c = random.integers(self.sides[0], self.sides[1] + 1, (3, self.count)).tolist()
        self.blocks, self.tilings = [], []
        for seed, (rows, columns) in enumerate([(a, b), (b, c)]):
            shapes = {(p,): shape for p, shape in enumerate(zip(rows, columns, strict=True))}
            self.blocks.append(random_blocks(seed, shapes, np.float64))
            self.tilings.append(
                [[1] * self.count, vqtc.Dependent(0, rows), vqtc.Dependent(0, columns)]
            )
        self.flops = 2 * int(np.prod([a, b, c], axis=0).sum())
        self.pairs = [(key, left, self.blocks[1][key]) for key, left in own(self.blocks[0]).items()]

    def numpy_loop(self):
        return {key: left @ right for key, left, right in self.pairs}

    def block(self, key):
        return self.blocks[0][key] @ self.blocks[1][key]


CASES = {
    "fill10-4000": Matrices(100, targeted=True),
    "fill10-8000": Matrices(200, targeted=True),
    "ragged-2000": Ragged(2000, targeted=True),
    "fill50-2400": Matrices(60, fill=0.5),
    "banded-40000": Matrices(1000, band=3),
    "transposed-4000": Matrices(100, transposed=True),
    "complex-4000": Matrices(100, dtype=np.complex128),
    "small-blocks": Matrices(300, sides=(5, 13)),
    "large-blocks": Matrices(12, sides=(200, 500), fill=0.3),
    "ragged-small": Ragged(20000, sides=(2, 20)),
}
