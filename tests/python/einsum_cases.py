"""Seeded random einsums, strides and placements, and a driver that runs one on any of them."""

import math
import random
from dataclasses import dataclass

import numpy as np
import reference
from support import DTYPES, SUMMATIONS

import vqtc

SENTINEL = -777.0


@dataclass
class Case:
    seed: str
    subscripts: str  # as a user might write them
    terms: list  # the same, with a letter for every axis
    output: str
    arrays: list
    conjugate: list
    alpha: complex
    beta: complex
    old: np.ndarray  # what out holds before, in the result's dtype
    summation: str
    order: str | None

    def __repr__(self):
        operands = [(a.dtype.name, a.shape) for a in self.arrays]
        options = (self.conjugate, self.alpha, self.beta, self.summation, self.order)
        return f"<{self.seed}: {self.subscripts!r} {operands} {options}>"

    def values(self):
        return [np.conj(a) if c else a for a, c in zip(self.arrays, self.conjugate, strict=True)]

    def by_numpy(self):
        return self.alpha * np.einsum(self.subscripts, *self.values()) + self.beta * self.old

    def by_definition(self):
        arrays = list(map(np.asarray, self.values()))
        sums = reference.einsum(self.terms, self.output, arrays, self.summation, self.order)
        result = reference.scaled(self.alpha, np.asarray(sums)).astype(self.old.dtype)
        return result + reference.scaled(self.beta, self.old) if self.beta else result


def small_integers(generator, shape):
    return generator.integers(-4, 5, shape).astype(float)


def wide_floats(generator, shape):
    """Values over 12 decades, so that any other order of additions gives other bits."""
    return generator.standard_normal(shape) * 10.0 ** generator.integers(-6, 7, shape)


def filled(draw, shape, dtype=np.float64, seed=0):
    generator = np.random.default_rng(seed)
    array = np.array(draw(generator, shape), dtype)
    if dtype is np.complex128:
        array.imag = draw(generator, shape)
    return array


def random_labels(rng):
    """Gives the terms, the output and the same as subscripts."""
    *letters, first_dot, last_dot = rng.sample("abcijkPQZ", rng.randint(3, 7))
    dots = rng.choice(["", "", "", last_dot, first_dot + last_dot])
    named = ["".join(rng.sample(letters, rng.randint(0, len(letters)))) for _ in range(2)]
    if rng.random() < 0.7:
        named = [term if letters[0] in term else term + letters[0] for term in named]
    named = named[: rng.choice([1, 2, 2, 2])]
    for i, term in enumerate(named):
        if term and rng.random() < 0.15:
            named[i] = "".join(rng.sample(term + rng.choice(term), len(term) + 1))
    used = "".join(named)
    implicit = rng.random() < 0.25
    if implicit:
        kept = "".join(sorted(x for x in used if used.count(x) == 1))
    else:
        distinct = sorted(set(used))
        kept = "".join(x for x in rng.sample(distinct, len(distinct)) if rng.random() < 0.55)

    def with_dots(term, axes, place):
        if not dots:
            return term, term
        return term[:place] + axes + term[place:], term[:place] + "..." + term[place:]

    tails = rng.sample([dots, dots[rng.randint(0, 2) :]][: len(named)], len(named))
    terms, written = zip(
        *(with_dots(t, a, rng.randint(0, len(t))) for t, a in zip(named, tails, strict=True)),
        strict=True,
    )
    output, arrow = with_dots(kept, dots, 0 if implicit else rng.randint(0, len(kept)))
    space = rng.choice(["", "", " "])
    subscripts = f",{space}".join(written) + ("" if implicit else f"{space}->{space}{arrow}")
    return list(terms), output, subscripts


def product_labels(rng):
    """The same for a plain product, which `random_labels` seldom draws."""
    kinds = (["i", "ia"], ["j", "jb"], ["k", "k", "kc"], ["", "", "Z"])
    rows, columns, summed, batch = map(rng.choice, kinds)
    groups = (rows + summed + batch, columns + summed + batch, rows + columns + batch)
    *terms, output = ("".join(rng.sample(labels, len(labels))) for labels in groups)
    return terms, output, f"{','.join(terms)}->{output}"


def random_extents(rng, terms, output, most):
    """Mostly small, with zeros, ones, and sums of several leaves. `most` bounds the products."""
    extents = {}
    for label in sorted(set("".join(terms))):
        large = [9, 17, 33, 70] if label in output else [23, 255, 256, 257, 600, 1300]
        kinds = [[0], [1], [2, 3, 4, 5, 7], large]
        extents[label] = rng.choice(rng.choices(kinds, [1, 4, 16, 60 if label == "k" else 14])[0])

    def volume(labels):
        return math.prod(extents[label] or 1 for label in labels)

    while max(map(volume, [extents, *terms])) > most:
        label = rng.choices(list(extents), [1 + 4 * (x != "k") for x in extents])[0]
        extents[label] -= extents[label] // 3
    return extents


def random_case(seed, draw, most):
    rng = random.Random(seed)
    terms, output, subscripts = rng.choice([random_labels, random_labels, product_labels])(rng)
    twice = len(terms) == 2 and rng.random() < 0.15
    if twice:
        twins = {
            x: x if x not in output or rng.random() < 0.2 else y
            for x, y in zip(terms[0], "lmnopqrstu", strict=False)
        }
        terms[1] = "".join(twins[x] for x in terms[0])
        free = sorted({z for x, y in twins.items() if x in output for z in (x, y)})
        output = "".join(rng.sample(free, len(free)))
        subscripts = f"{terms[0]},{terms[1]}->{output}"
        extents = random_extents(rng, terms, output, most)
        for x, y in twins.items():
            extents[x] = extents[y] = min(extents[x], extents[y])
    else:
        extents = random_extents(rng, terms, output, most)
    return with_random_values(seed, draw, subscripts, terms, output, extents, twice)


def with_random_values(seed, draw, subscripts, terms, output, extents, twice):
    """Draws the dtypes, the values and the options. `twice` makes both operands one array."""
    rng, arrays = random.Random(f"values of {seed}"), []
    for term in terms:
        broadcast = {x for x in sorted(set(term)) if rng.random() < 0.08 and not twice}
        shape = [1 if x in broadcast else extents[x] for x in term]
        array = filled(draw, shape, rng.choice(DTYPES), rng.getrandbits(32))
        if array.size and array.ndim and rng.random() < 0.1:
            array[...] = array.take([0], rng.randrange(array.ndim))  # allows a stride of zero
        arrays.append(arrays[0] if twice and arrays else array)

    alpha, beta = rng.choice([1, 1, 1, -3.0, 2 - 3j]), rng.choice([0, 0, 0, 1, 3.0, 3 + 1j])
    stretched = {
        x for t, a in zip(terms, arrays, strict=True) for x in t if a.shape[t.index(x)] != 1
    }
    shape = [extents[x] if x in stretched else 1 for x in output]
    dtype = np.result_type(*arrays, alpha, beta).type
    shared = sorted(set.intersection(*map(set, terms)) - set(output))
    order = "".join(rng.sample(shared, len(shared))) if rng.random() < 0.3 else None
    conjugate = [rng.random() < 0.3 for _ in terms]
    old = filled(draw, shape, dtype, rng.getrandbits(32))
    summation = rng.choices(SUMMATIONS, [1, 3])[0]
    return Case(
        seed, subscripts, terms, output, arrays, conjugate, alpha, beta, old, summation, order
    )


def restrided(array, rng):
    """The same values in another order in memory, with gaps of sentinels and reversed axes."""
    order = rng.sample(range(array.ndim), array.ndim) if rng.random() < 0.6 else range(array.ndim)
    steps = [rng.choice([1, 1, 1, 1, -1, 2, -2]) for _ in order]
    shape = [array.shape[axis] for axis in order]
    pads = [rng.choice([0, 0, 1]) for _ in order]
    room = [n * abs(step) + pad for n, step, pad in zip(shape, steps, pads, strict=True)]
    view = np.full(room, SENTINEL, array.dtype)[(..., *(slice(None, None, s) for s in steps))]
    view = view[(..., *map(slice, shape))].transpose(np.argsort(order))
    view[...] = array
    return view


def as_input(array, rng):
    """Read-only, and with a stride of zero along some axes where the values allow that."""
    repeated = [a for a, n in enumerate(array.shape) if n and (array == array.take([0], a)).all()]
    kept = tuple(slice(1 if a in repeated else None) for a in range(array.ndim))
    return np.broadcast_to(restrided(array[(..., *kept)], rng), array.shape)


def gaps_are_untouched(view):
    saved = view.copy()
    view[...] = SENTINEL
    untouched = (view.base == SENTINEL).all()
    view[...] = saved
    return untouched


@dataclass
class Place:
    """A placement's keywords, and the indices on each rank as the manual defines them."""

    keywords: dict
    indices: list
    sizes: tuple | list | None = None

    def part(self, array, rank):
        indices = self.indices[rank]
        return None if indices is None else np.asarray(array[np.ix_(*indices)])


def random_place(rng, shape, ranks):
    whole = [np.arange(n) for n in shape]
    count = min(rng.choice([0, 0, 1, 1, 1, 1, 2, 2]), len(shape))
    if count == 0:
        if rng.random() < 0.5:
            return Place({}, [whole] * ranks)
        root = rng.randrange(ranks)
        return Place({"root": root}, [whole if rank == root else None for rank in range(ranks)])

    axes = rng.sample(range(len(shape)), count)
    if rng.random() < 0.4:
        axes = sorted(range(len(shape)), key=lambda axis: -shape[axis])[:count]
    grid = [ranks if count == 1 and rng.random() < 0.85 else rng.randint(1, min(ranks, 3))]
    grid += [ranks // grid[0]] * (count - 1)
    blocks = [rng.choice([None, None, None, None, 1, 2, 5, 64, 256]) for _ in axes]
    sources = [block and rng.randrange(parts) for block, parts in zip(blocks, grid, strict=True)]
    owners, sizes = [], []
    for axis, parts, block, source in zip(axes, grid, blocks, sources, strict=True):
        n = shape[axis]
        cuts = [
            rng.choice([rng.randint(0, n), n * i // parts, min(n, 256)]) for i in range(1, parts)
        ]
        sizes.append(None if block else np.diff([0, *sorted(cuts), n]))
        dealt = block and (whole[axis] // block + source) % parts
        owners.append(dealt if block else np.repeat(range(parts), sizes[-1]))
    indices = [None] * ranks
    for rank, position in enumerate(np.ndindex(*grid)):
        indices[rank] = list(whole)
        for axis, owner, part in zip(axes, owners, position, strict=True):
            indices[rank][axis] = np.flatnonzero(owner == part)
    keywords = {"split": axes, "grid": grid, "block": blocks, "source": sources}
    if count == 1:
        return Place({name: value[0] for name, value in keywords.items()}, indices, sizes[0])
    return Place(keywords, indices, sizes)


def distribute(context, array, shared, mine):
    """An operand on a random placement. `shared` draws alike on every rank, and `mine` does not."""
    info = context.info()
    place = random_place(shared, array.shape, info.ranks)
    part = place.part(array, info.rank)
    local = None if part is None else as_input(part, mine)
    if not place.keywords and shared.random() < 0.5:
        return local
    return context.tensor(local, **place.keywords)


def run_anyhow(context, case, shared, mine):
    """Runs a case on random placements, strides, threads and caps, into a new or a given output.

    Gives this rank's part of the result, its Place, and what went wrong beside the values.
    """
    info = context.info()
    first = distribute(context, case.arrays[0], shared, mine)
    operands = [
        first if a is case.arrays[0] else distribute(context, a, shared, mine) for a in case.arrays
    ]
    operands = [vqtc.conj(x) if c else x for x, c in zip(operands, case.conjugate, strict=True)]
    place = random_place(shared, case.old.shape, info.ranks)
    keywords = place.keywords | {"sizes": place.sizes}
    old = place.part(case.old, info.rank)
    target = out = None
    if case.beta or case.alpha.imag or shared.random() < 0.4:
        target = out = None if old is None else restrided(old if case.beta else old * np.nan, mine)
        if shared.random() < 0.3:
            keywords, out = {}, context.tensor(target, **place.keywords)

    options = {"out": out, "summation": case.summation, "order": case.order, **keywords}
    plan = context.plan(case.subscripts, *operands, **options)
    least, best = plan.required_bytes, plan.preferred_bytes
    caps = [least, least + (best - least) // 16, (least + best) // 2, None, None]
    cap = shared.choice([least, None, mine.choice(caps)])
    run = {"alpha": case.alpha, "beta": case.beta, "threads": mine.randint(1, 3)}
    run["memory_limit"] = None if cap is None else max(cap, 1)
    faults = []
    if shared.random() < 0.5:
        result = context.einsum(case.subscripts, *operands, **options, **run)
    else:
        result, report = plan(*operands, out=out, **run, report=True)
        if not report.peak_bytes == report.census_bytes <= (cap or math.inf):
            faults.append(f"cap {cap}, but {report}")
    if target is not None and not gaps_are_untouched(target):
        faults.append("wrote between the elements of out")
    if isinstance(result, vqtc.Tensor):
        result = result.local
    if (result is None) != (old is None) or (target is not None and result is not target):
        faults.append(f"gave {result!r}")
    return result, place, [f"{fault}\n{plan}" for fault in faults]
