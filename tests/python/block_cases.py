"""Random einsums on blocks, each beside the dense arrays for which its tensors stand."""

import itertools
from dataclasses import dataclass

import numpy as np

import vqtc

_WRITTEN = """
    ik,kj->ij ik,kj->ji ki,kj->ij ik,jk->ij pik,pkj->pij pik,pjk->ipj pik,pkj->ij pik,kj->pij
    ikl,klj->ij ikl,ljk->ji akil,lbk->abi ik,k->i k,ki->i ik,ik-> ik,ki->i ij,ij->ij ija,a->ija
    i,j->ij pi,pj->ij pkl,pkl->p pik,pik-> ikl,kj->ij iik,kj->ij pii,p->p ij->ji ik->i pik->i pkk->p
    ik-> ik,kl,lj->ij pik,pkl,plj->pij ki,k,kj->ij
"""
SUBSCRIPTS = _WRITTEN.split()
LONGEST = {"k": 700, "l": 9, "p": 6}
OUTPUTS = ("new", "new", "dense", "root", "split", "array", "covering", "masked")


def wide_range(random, shape, dtype):
    """Values over many decades, so that any other order of additions gives other bits."""
    values = random.standard_normal((*shape, 2)) * 10.0 ** random.integers(-3, 4, (*shape, 2))
    return values[..., 0] + 1j * values[..., 1] if dtype is complex else values[..., 0] + 0


def random_sizes(random, extent, most=5):
    """Uneven tiles, some of which may be empty."""
    cuts = np.sort(random.integers(0, extent + 1, random.integers(most)))
    return np.diff([0, *cuts, extent]).tolist()


def random_list(random, extent):
    coordinates = random.permutation(extent)[: random.integers(extent + 1)]
    return (np.sort(coordinates) if random.random() < 0.5 else coordinates).tolist()


def coordinates_of(tilings, key):
    """By the documentation's definition. The key has an entry for every axis."""
    for axis, tiling in enumerate(tilings):
        if isinstance(tiling, vqtc.Selected):
            yield list(tiling.coordinates)
        elif isinstance(tiling, vqtc.Dependent):
            domain = tiling.domains[key[tiling.parent]]
            yield list(range(domain) if isinstance(domain, int) else domain)
        else:
            yield list(range(sum(tiling[: key[axis]]), sum(tiling[: key[axis] + 1])))


def relaid(random, array):
    """The same values with other strides."""
    if array.ndim == 0 or random.random() < 0.5:
        return array.copy()
    order = random.permutation(array.ndim)
    room = np.empty([array.shape[axis] + 1 for axis in order], array.dtype)
    view = room[(slice(1, None),) * array.ndim].transpose(np.argsort(order))
    view = view[::-1] if random.random() < 0.3 else view
    view[...] = array
    return view


@dataclass
class Sparse:
    """All ranks' blocks, and the dense array that is zero outside them."""

    tilings: list
    blocks: dict
    dense: np.ndarray
    present: np.ndarray

    @classmethod
    def random(cls, random, tilings, shape, dtype, fill):
        counts = [len(t) if isinstance(t, list) else 1 for t in tilings]
        self = cls(tilings, {}, np.zeros(shape, dtype), np.zeros(shape, bool))
        for key in itertools.product(*map(range, counts)):
            if random.random() < fill:
                where = np.ix_(*(np.array(c, int) for c in coordinates_of(tilings, key)))
                self.blocks[key] = wide_range(random, self.dense[where].shape, dtype)
                self.dense[where], self.present[where] = self.blocks[key], True
        return self

    def on(self, context, seed):
        """Owners are dealt at random, sometimes to only a few ranks."""
        info = context.info()
        random = np.random.default_rng([seed, info.ranks])
        owners = random.integers(random.integers(info.ranks) + 1, size=len(self.blocks))
        mine = {
            key: relaid(random, np.asarray(block))
            for (key, block), owner in zip(self.blocks.items(), owners, strict=True)
            if owner == info.rank
        }
        return context.blocks(self.tilings, mine, dtype=self.dense.dtype)


def place_dense(context, array, seed):
    info = context.info()
    random = np.random.default_rng([seed, info.ranks])
    kind = random.integers(4) if array.ndim else 0
    if kind == 0:
        return relaid(random, array)
    if kind == 1:
        return context.tensor(array, root=int(random.integers(info.ranks)))
    axis = int(random.integers(array.ndim))
    indices = np.arange(array.shape[axis])
    if kind == 2:
        mine = np.array_split(indices, info.ranks)[info.rank]
        return context.tensor(array.take(mine, axis), split=axis)
    block = int(random.integers(1, 40))
    mine = indices[indices // block % info.ranks == info.rank]
    return context.tensor(array.take(mine, axis), split=axis, block=block)


class Case:
    """What is computed follows from the seed alone, and where it lies also from the ranks."""

    def __init__(self, seed):
        self.seed = seed
        self.random = random = np.random.default_rng(seed)
        self.subscripts = SUBSCRIPTS[seed % len(SUBSCRIPTS)]
        inputs, output = self.subscripts.split("->")
        self.extents = {
            label: int(random.integers(random.random() > 0.02, LONGEST.get(label, 20) + 1))
            for label in sorted(set(inputs) - {","})
        }
        self.irregular = random.random() < 0.5
        self.shared = {}
        terms = inputs.split(",")
        certain = random.integers(len(terms))
        self.operands = [
            self.operand(term, sparse=i == certain or random.random() < 0.7)
            for i, term in enumerate(terms)
        ]
        self.conjugate = [random.random() < 0.3 for _ in terms]
        self.options = {"summation": "compensated" if random.random() < 0.25 else "pairwise"}
        self.options["alpha"] = [1, 1, -0.5, 2 - 1j][random.integers(4)]
        self.output = OUTPUTS[random.integers(len(OUTPUTS))] if output else "dense"
        complex_in = any(np.iscomplexobj(dense_of(x)) for x in self.operands)
        dtype = complex if complex_in or isinstance(self.options["alpha"], complex) else float
        self.old, shape = None, self.shape_of(output)
        if self.output in ("array", "covering", "masked"):
            masked = self.output == "masked"
            tilings = self.tilings(output, shape, self.irregular and masked)
            self.old = Sparse.random(random, tilings, shape, dtype, 0.6 if masked else 1)
            self.options["beta"] = [0, 1, 0.25][random.integers(3)]

    def shape_of(self, term):
        return tuple(self.extents[label] for label in term)

    def operand(self, term, sparse):
        random, shape = self.random, self.shape_of(term)
        dtype = complex if random.random() < 0.3 else float
        if not sparse:
            return wide_range(random, shape, dtype)
        fill = [0, 0.2, 0.5, 0.5, 0.8, 1, 1][random.integers(7)]
        return Sparse.random(random, self.tilings(term, shape, self.irregular), shape, dtype, fill)

    def tilings(self, term, shape, irregular):
        """Axes with one label mostly agree, and the lengths under one parent always do."""
        random = self.random
        tilings = []
        for axis, (label, extent) in enumerate(zip(term, shape, strict=True)):
            kind = random.integers(4) if irregular and axis and extent else 0
            if label in term[:axis]:
                first = tilings[term.index(label)]
                tiling = random_sizes(random, extent) if isinstance(first, list) else first
            elif label == "p" and random.random() < 0.7:
                tiling = [1] * extent
            elif kind == 0:
                tiling = random_sizes(random, extent)
                if random.random() < 0.6:
                    tiling = self.shared.setdefault(label, tiling)
            elif kind == 1:
                tiling = vqtc.Selected(random_list(random, extent), extent)
            elif kind == 2:
                lengths = random.integers(extent + 1, size=len(tilings[0])).tolist()
                lengths = self.shared.setdefault((label, term[0], *tilings[0]), lengths)
                tiling = vqtc.Dependent(0, lengths, extent)
            else:
                lists = [random_list(random, extent) for _ in tilings[0]]
                tiling = vqtc.Dependent(0, lists, extent)
            tilings.append(tiling)
        return tilings

    def expected(self, einsum, **options):
        """What a dense einsum gives, whose operands are conjugated copies."""
        arrays = [dense_of(x) for x in self.operands]
        arrays = [x.conj() if c else x for x, c in zip(arrays, self.conjugate, strict=True)]
        result = np.asarray(einsum(self.subscripts, *arrays, **options))
        return result if self.old is None else np.where(self.old.present, result, 0)

    def by_numpy(self):
        result = self.options["alpha"] * self.expected(np.einsum, optimize=True)
        return result if self.old is None else result + self.options["beta"] * self.old.dense

    def by_dense_vqtc(self):
        out = None if self.old is None else self.old.dense.copy()
        return self.expected(vqtc.einsum, out=out, **self.options)

    def run(self, context):
        """Gives the whole result on every rank, and the keys of this rank's new blocks."""
        operands = [
            x.on(context, self.seed + i)
            if isinstance(x, Sparse)
            else place_dense(context, x, self.seed + i)
            for i, x in enumerate(self.operands)
        ]
        operands = [vqtc.conj(x) if c else x for x, c in zip(operands, self.conjugate, strict=True)]
        where = {
            "dense": lambda: {"dense": True},
            "root": lambda: {"root": self.seed % context.info().ranks},
            "split": lambda: {"split": -1, "block": [None, 3][self.seed % 2]},
            "array": lambda: {"out": relaid(np.random.default_rng(self.seed), self.old.dense)},
            "covering": lambda: {"out": self.old.on(context, self.seed)},
            "masked": lambda: {"out": self.old.on(context, self.seed), "masked": True},
        }.get(self.output, dict)()
        result = context.einsum(self.subscripts, *operands, **self.options, **where)
        keys = list(result.local) if self.output == "new" else []
        if self.output == "root":
            result = context.tensor(result, root=where["root"])
        return result.to_numpy() if hasattr(result, "to_numpy") else np.asarray(result), keys

    def __str__(self):
        return f"seed {self.seed}: {self.subscripts} {self.extents} {self.output} {self.options}"


def dense_of(operand):
    return operand.dense if isinstance(operand, Sparse) else operand
