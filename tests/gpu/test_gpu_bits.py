"""A GPU gives the CPU's bits, wherever the arrays are."""

import numpy as np
import pytest
from gpu_arrays import REAL, GpuArray, assert_same_bits, noise

import vqtc

# The emulator takes a second for each 10^8 terms.
SCALE = 3 if REAL else 1
SHAPES = [
    ("ik,kj->ij", {"i": 130 * SCALE, "j": 70 * SCALE, "k": 300}),
    ("ki,kj->ji", {"i": 5, "j": 3, "k": 9000 * SCALE}),
    ("Pmn,mn->P", {"P": 70 * SCALE, "m": 21, "n": 30}),
    ("Pmn,P->mn", {"P": 290, "m": 21 * SCALE, "n": 30}),
    ("aebd,ce->dcba", {"a": 8 * SCALE, "b": 3, "c": 5, "d": 12, "e": 24}),
    ("dfae,cebf->dcba", {"a": 6 * SCALE, "b": 5, "c": 8, "d": 4 * SCALE, "e": 7, "f": 41}),
    ("kpq,kqr->kpr", {"k": 4 * SCALE, "p": 19, "q": 20, "r": 33}),
    ("gm,gm->g", {"g": 300 * SCALE, "m": 31}),
    ("ij,ij->", {"i": 300, "j": 31 * SCALE}),
    ("ij,j->ij", {"i": 40, "j": 31}),
    ("ijx,jky->ik", {"i": 9, "j": 30, "k": 8, "x": 3, "y": 2}),
    ("iij->j", {"i": 300, "j": 3}),
    ("ijk->kij", {"i": 40, "j": 3, "k": 31}),
    ("ik,kj->ij", {"i": 4, "j": 3, "k": 0}),
    ("ki,k,kj,jl->il", {"i": 12, "j": 30, "k": 600, "l": 9}),
]


def strided(array, random):
    """The same values in any order of axes, at times with gaps or reversed."""
    order, steps = random.permutation(array.ndim), random.choice([1, 1, 1, 2, -1], array.ndim)
    room = np.zeros([array.shape[axis] * abs(steps[axis]) for axis in order], array.dtype)
    view = room.transpose(np.argsort(order))[(..., *(slice(None, None, step) for step in steps))]
    view[...] = array
    return view


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("subscripts", "extents"), SHAPES, ids=[shape[0] for shape in SHAPES])
def test_any_mix_of_layouts_types_and_places(gpu, subscripts, extents, seed):
    random = np.random.default_rng([seed, *subscripts.encode()])
    *terms, result = subscripts.replace("->", ",").split(",")
    dtypes = random.choice([np.float64, np.complex128], len(terms))
    arrays = [
        strided(noise(*(extents[label] for label in term), dtype=dtype, seed=i), random)
        for i, (term, dtype) in enumerate(zip(terms, dtypes, strict=True))
    ]
    old = strided(
        noise(*(extents[label] for label in result), dtype=np.result_type(*dtypes)), random
    )
    marks = [random.choice([vqtc.conj, lambda x: x]) for _ in terms]
    options = [{}, {"alpha": -1.5, "beta": 0.25}, {"summation": "compensated"}, {"beta": 1}][seed]

    def placed(array):
        return GpuArray(array) if seed == 0 or random.integers(2) else array

    want, out = old.copy(), placed(old)
    vqtc.einsum(
        subscripts, *(m(a) for m, a in zip(marks, arrays, strict=True)), out=want, **options
    )
    operands = (mark(placed(array)) for mark, array in zip(marks, arrays, strict=True))
    assert gpu.einsum(subscripts, *operands, out=out, **options) is out
    assert_same_bits(out, want)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
@pytest.mark.parametrize("place", [GpuArray, np.asarray])
def test_one_array_twice(gpu, dtype, place):
    a = noise(50, 9 * SCALE, 10, dtype=dtype)
    held = place(a)
    got = gpu.einsum("Pia,Pjb->ijab", vqtc.conj(held), held)
    assert type(got) is type(held)
    assert_same_bits(got, vqtc.einsum("Pia,Pjb->ijab", vqtc.conj(a), a.copy()))


def test_out_may_overlap_an_operand(gpu):
    a, b = noise(40, 40), noise(40, 40, seed=1)
    held = GpuArray(a)
    gpu.einsum("ik,kj->ij", held, b, out=held, beta=2)
    assert_same_bits(held, vqtc.einsum("ik,kj->ij", a, b, out=a.copy(), beta=2))


def test_values_that_are_not_finite_spread_as_on_the_cpu(gpu):
    a, b = noise(20, 30), noise(30, 20, seed=1)
    a[3, 4], b[7, 9] = np.inf, np.nan
    for summation in ("pairwise", "compensated"):
        got = gpu.einsum("ik,kj->ij", a, b, summation=summation)
        np.testing.assert_array_equal(got, vqtc.einsum("ik,kj->ij", a, b, summation=summation))


@pytest.mark.parametrize("summation", ["pairwise", "compensated"])
@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_rows_from_a_provider(gpu, summation, dtype):
    left, right = noise(1100, 20 * SCALE, dtype=dtype), noise(1100, 17, dtype=dtype)
    operation = vqtc.Operation(
        1100, 20 * SCALE, 17, 1, adjoint=True, dtype=dtype, summation=summation
    )

    def contract(context):
        return vqtc.contract(
            lambda: vqtc.Session(operation, 0),
            provide_rows=lambda rows: (left[rows], right[rows]),
            max_rows=300,
            comm=context,
        ).array

    with vqtc.Context() as cpu:
        assert_same_bits(contract(gpu), contract(cpu))
    right[700, 3] = np.nan
    with pytest.raises(vqtc.NonFiniteError, match="row 700"):
        contract(gpu)


def test_streams(gpu):
    a, b = noise(900, 12), noise(900, 7)
    stream = gpu.stream(a.shape, a.dtype, split=0, provider=lambda rows: a[rows])
    got = gpu.einsum("ki,kj->ij", stream, GpuArray(b))
    assert_same_bits(got, vqtc.einsum("ki,kj->ij", a, b))


def test_operands_larger_than_the_cap_stream_through_it():
    a, b = noise(10, 30000 * SCALE), noise(30000 * SCALE, 9)
    with vqtc.Context(device="cuda", device_memory_limit="2MiB") as lean:
        got, report = lean.plan("ik,kj->ij", a, b)(a, b, report=True)
    assert report.device_bytes <= 2 << 20 < a.nbytes
    assert_same_bits(got, vqtc.einsum("ik,kj->ij", a, b))
