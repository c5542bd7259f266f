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


def dot(left, right, summation):
    """Any mix of dtypes: real times complex is two real sums."""
    if left.dtype == right.dtype:
        return ENTRY[summation](left, right, False)
    real, other = (left, right) if left.dtype == np.float64 else (right, left)
    return complex(*(ENTRY[summation](real, lane, False) for lane in (other.real, other.imag)))


def sum_of_products(terms, arrays, kept, summed, summation):
    """Terms have no repeated label, and each of their labels is either kept or summed."""
    labels = kept + summed

    def aligned(term, array):
        ordered = array.transpose([term.index(label) for label in labels if label in term])
        return np.expand_dims(ordered, [i for i, label in enumerate(labels) if label not in term])

    left, right = np.broadcast_arrays(*map(aligned, terms, arrays))
    result = np.zeros(left.shape[: len(kept)], np.result_type(left, right))
    for index in np.ndindex(result.shape):
        result[index] = dot(np.ravel(left[index]), np.ravel(right[index]), summation)
    return result


def einsum(terms, output, arrays, summation, order=None):
    """NumPy only picks elements here: it takes the diagonals and permutes."""
    larger = int(arrays[-1].size > arrays[0].size)
    distinct = ["".join(dict.fromkeys(term)) for term in terms]
    arrays = [np.einsum(f"{t}->{d}", a) for t, d, a in zip(terms, distinct, arrays, strict=True)]
    shared = "".join(x for x in distinct[larger] if x not in output and all(x in t for t in terms))
    one = np.ones(())
    if len(terms) == 1 and not shared:
        return np.einsum(f"{distinct[0]}->{output}", arrays[0]).copy()
    if len(terms) == 1:
        return sum_of_products([*distinct, ""], [*arrays, one], output, order or shared, summation)
    for i, term in enumerate(distinct):
        if own := "".join(x for x in term if x not in output + shared):
            distinct[i] = "".join(x for x in term if x not in own)
            arrays[i] = sum_of_products([term, ""], [arrays[i], one], distinct[i], own, summation)
    return sum_of_products(distinct, arrays, output, order or shared, summation)


def scaled(factor, array):
    """Unfused, with a real factor applied to each component."""
    if array.dtype == np.float64 and not factor.imag:
        return np.asarray(factor.real * array)
    result = np.empty(array.shape, complex)
    if factor.imag:
        pair = multiply((factor.real, factor.imag), (array.real, array.imag), False)
    else:
        pair = factor.real * array.real, factor.real * array.imag
    result.real, result.imag = pair
    return result
