"""Draws cases from a seed."""

import math
import random
import string
import sys

from bench.einsum.cases import Case

# A case with more arithmetic is drawn again, so that a run takes minutes.
MOST_FLOPS = 4e10


def draw_terms(chance):
    """The labels of both operands, which have 2 to 6 axes, and of the output, in any order."""
    while True:
        letters = iter(string.ascii_lowercase)
        counts = [
            chance.choice(counts) for counts in ([0, 0, 0, 1, 1, 2], *[[0, 1, 1, 2, 2, 3]] * 3)
        ]
        batch, rows, columns, summed = ([next(letters) for _ in range(n)] for n in counts)
        terms = [batch + rows + summed, batch + summed + columns, batch + rows + columns]
        if min(map(len, terms[:2])) >= 2 and max(map(len, terms)) <= 6:
            permuted = [chance.sample(t, len(t)) if chance.random() < 0.7 else t for t in terms]
            return list(map("".join, permuted))


def draw_case(chance, size):
    """A case whose three tensors take about that many bytes, or None if its labels allow none."""
    terms = draw_terms(chance)
    labels = sorted(set("".join(terms)))
    weights = {label: chance.uniform(0.3, 1) for label in labels}
    powers_of_two = {label for label in labels if chance.random() < 0.4}
    dtype = chance.choice(["", "", "", ",c128", ",c128", ",c128=left", ",c128=right"])
    layouts = "".join(chance.choices("CCCCFFPS", k=2))

    def extent(label, scale):
        bits = weights[label] * scale
        return 2 ** max(1, round(bits)) if label in powers_of_two else int(2**bits) | 1

    for tenths in range(10, 300):
        extents = {label: extent(label, tenths / 10) for label in labels}
        largest = max(terms, key=lambda term: math.prod(map(extents.get, term)))
        text = "{},{}->{}:".format(*terms) + ",".join(f"{k}={n}" for k, n in extents.items())
        text += f"{dtype},layouts={layouts},split={max(largest, key=extents.get)}"
        case = Case.parse("random", text, text)
        if case.bytes > size / 2:
            return case if case.bytes <= size and case.flops <= MOST_FLOPS else None
    return None


def draw(seed, count, least, most):
    """Sizes are spread evenly over the logarithm of the range."""
    chance, cases = random.Random(seed), []
    while len(cases) < count:
        size = 2 * least * (most / least / 2) ** ((len(cases) + chance.random()) / count)
        if case := draw_case(chance, size):
            cases.append(case)
    return cases


def select(options):
    given = [Case.parse("random", text, text) for text in options.cases if ":" in text]
    if given:
        return given
    if not 2**-10 <= options.least <= options.most / 2:
        sys.exit("--least must be 1 KiB or more, and at most half of --most.")
    drawn = draw(options.seed, options.count, options.least * 2**20, options.most * 2**20)
    return [case for case in drawn if any(text in case.name for text in options.cases)]
