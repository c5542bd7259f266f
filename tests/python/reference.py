"""Oracles, written from the definitions in docs/arithmetic.md. They share no code with vqtc."""

import ctypes
import math

import numpy as np

# Gaussian integers as (real, imaginary).
FIXTURE_LEFT = [[(1, 2), (3, -1)], [(-2, 1), (4, 3)], [(2, -3), (-1, 2)]]
FIXTURE_RIGHT = [
    [(2, -1), (-3, 2), (1, 4)],
    [(1, 3), (2, -2), (-4, 1)],
    [(3, 2), (-1, -4), (2, 1)],
]
LEAF = 256

fma = ctypes.CFUNCTYPE(*[ctypes.c_double] * 4)(("fma", ctypes.CDLL("libm.so.6")))


def as_array(pairs):
    return np.array([[complex(*pair) for pair in row] for row in pairs])


def multiply(first, second, adjoint):
    (x, y), (u, v) = first, second
    y = -y if adjoint else y
    return x * u - y * v, x * v + y * u


def integer_product(left, right, adjoint):
    def entry(a, b):
        terms = [multiply(x[a], y[b], adjoint) for x, y in zip(left, right, strict=True)]
        return sum(re for re, _ in terms), sum(im for _, im in terms)

    return [[entry(a, b) for b in range(len(right[0]))] for a in range(len(left[0]))]


def chain(xs, ys):
    total = 0.0
    for x, y in zip(xs, ys, strict=True):
        total = fma(x, y, total)
    return total


def tree(nodes):
    while len(nodes) > 1:
        pairs = [nodes[j] + nodes[j + 1] for j in range(0, len(nodes) - 1, 2)]
        nodes = pairs + nodes[2 * len(pairs) :]
    return nodes[0] if nodes else 0.0


def pairwise(left, right, adjoint):
    """One output entry, from a column of L and a column of R."""
    leaves = [(left[k : k + LEAF], right[k : k + LEAF]) for k in range(0, len(left), LEAF)]
    if left.dtype == np.float64:
        return tree([chain(xs.tolist(), ys.tolist()) for xs, ys in leaves])
    real, imaginary = [], []
    for first, second in leaves:
        x, y, u, v = (z.tolist() for z in (first.real, first.imag, second.real, second.imag))
        xu, yv, xv, yu = chain(x, u), chain(y, v), chain(x, v), chain(y, u)
        real.append(xu + yv if adjoint else xu - yv)
        imaginary.append(xv - yu if adjoint else xv + yu)
    return complex(tree(real), tree(imaginary))


def two_sum_total(terms):
    total = correction = 0.0
    for term in terms:
        new = total + term
        part = new - total
        correction += (total - (new - part)) + (term - part)
        total = new
    return total + correction if math.isfinite(correction) else total


def compensated(left, right, adjoint):
    """One output entry, from a column of L and a column of R."""
    factors = list(zip(left.tolist(), right.tolist(), strict=True))
    if left.dtype == np.float64:
        return two_sum_total(x * y for x, y in factors)
    terms = [multiply((x.real, x.imag), (y.real, y.imag), adjoint) for x, y in factors]
    return complex(two_sum_total(re for re, _ in terms), two_sum_total(im for _, im in terms))


ENTRY = {"pairwise": pairwise, "compensated": compensated}
