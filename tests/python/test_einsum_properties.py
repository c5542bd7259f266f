"""Random einsums: NumPy's values on small integers, and one set of bits on floats."""

import functools
import itertools
import os
import random

import numpy as np
import pytest
from einsum_cases import (
    as_input,
    distribute,
    filled,
    random_case,
    run_anyhow,
    small_integers,
    wide_floats,
    with_random_values,
)
from support import DTYPES, KERNELS, SUMMATIONS, assert_same_bits, on_ranks

import vqtc

# Multiplies the number of cases, for a longer search.
EFFORT = int(os.environ.get("VQTC_TEST_EFFORT", "1"))
FLOAT_CASES = range(120 * EFFORT)


def serial(case, arrays=None, **options):
    operands = [
        vqtc.conj(x) if c else x for x, c in zip(arrays or case.arrays, case.conjugate, strict=True)
    ]
    options |= {"alpha": case.alpha, "summation": case.summation, "order": case.order}
    if case.beta:
        options |= {"beta": case.beta, "out": case.old.copy()}
    return np.asarray(vqtc.einsum(case.subscripts, *operands, **options))


@functools.cache
def float_case(number):
    """A case and its serial result, which the scalar definition vouches for below."""
    case = random_case(f"floats {number}", wide_floats, most=30_000)
    return case, serial(case, threads=1)


def test_the_cases_cover_the_notation():
    cases = [float_case(number)[0] for number in FLOAT_CASES]
    kinds = {
        "one operand": lambda c: len(c.terms) == 1,
        "one array twice": lambda c: len(c.terms) == 2 and c.arrays[0] is c.arrays[1],
        "implicit": lambda c: "->" not in c.subscripts,
        "ellipsis": lambda c: "..." in c.subscripts,
        "diagonal": lambda c: len(set(c.terms[0])) < len(c.terms[0]),
        "batch": lambda c: len(c.terms) == 2 and set(c.output).intersection(*c.terms),
        "summed in one": lambda c: set(c.terms[0]) - set(c.terms[-1] + c.output),
        "scalar": lambda c: not c.output,
        "empty": lambda c: not c.arrays[0].size,
        "several leaves": lambda c: max(c.arrays[0].shape, default=0) > 512,
        "mixed": lambda c: c.arrays[0].dtype != c.arrays[-1].dtype,
    }
    assert [kind for kind, has in kinds.items() if not any(map(has, cases))] == []


def test_serial_results_are_the_scalar_definition():
    for number in FLOAT_CASES:
        case, found = float_case(number)
        assert_same_bits(found, np.asarray(case.by_definition()), case)


def test_serial_results_are_numpys():
    for number in range(600 * EFFORT):
        case = random_case(f"serial {number}", small_integers, most=100_000)
        rng = random.Random(number)
        views = {id(array): as_input(array, rng) for array in case.arrays}
        found = serial(case, [views[id(array)] for array in case.arrays], threads=1 + number % 3)
        np.testing.assert_array_equal(found, case.by_numpy(), repr(case), strict=True)


def check_on_ranks(comm, cases, same):
    """Every rank runs every case before any fails, so that none is left waiting."""
    faults = []
    kernel = KERNELS[(comm.rank + comm.size) % len(KERNELS)]
    with vqtc.Context(comm, threads=2, kernel=kernel) as context:
        for case, expected in cases:
            seed = f"{case.seed} on {comm.size}"
            shared, mine = random.Random(seed), random.Random(f"{seed} rank {comm.rank}")
            try:
                found, place, others = run_anyhow(context, case, shared, mine)
            except vqtc.Error as error:
                raise AssertionError(f"{case} was refused") from error
            faults += [f"{case}: {fault}" for fault in others]
            if found is not None and not same(np.asarray(found), place.part(expected, comm.rank)):
                faults.append(f"{case}: wrong values on {place.keywords}")
        assert context.info().held_bytes == 0
    assert not faults, "\n".join(faults)


@on_ranks(1, 2, 3, 4, 5, 6, 7)
def test_any_placement_gives_numpys_result(comm):
    seeds = (f"integers {comm.size} {number}" for number in range(40 * EFFORT))
    cases = (random_case(seed, small_integers, most=200_000) for seed in seeds)
    check_on_ranks(
        comm,
        ((case, np.asarray(case.by_numpy())) for case in cases),
        lambda found, wanted: found.dtype == wanted.dtype and np.array_equal(found, wanted),
    )


def same_bits(found, wanted):
    return (found.shape, found.tobytes()) == (wanted.shape, wanted.tobytes())


@on_ranks(1, 2, 3, 4, 5, 6, 7)
def test_any_placement_gives_the_serial_bits(comm):
    check_on_ranks(comm, map(float_case, FLOAT_CASES), same_bits)


LARGE = {
    "ki,kj->ij": {"k": 9000, "i": 20, "j": 20},
    "ik,kj->ji": {"i": 150, "j": 130, "k": 1100},
    "Pia,Pjb->ijab": {"P": 530, "i": 5, "j": 5, "a": 23, "b": 23},
    "ijcd,abcd->ijab": {"i": 5, "j": 4, "a": 12, "b": 11, "c": 40, "d": 37},
    "Zik,Zkj->Zij": {"Z": 5, "i": 17, "j": 9, "k": 2100},
}


@on_ranks(2, 4, 7)
@pytest.mark.parametrize("subscripts", LARGE)
def test_products_of_many_panels_give_the_serial_bits(comm, subscripts):
    inputs, output = subscripts.split("->")
    terms, extents = inputs.split(","), LARGE[subscripts]
    alike = [extents[x] for x in terms[0]] == [extents[x] for x in terms[1]]

    def cases():
        for number in range(4 * EFFORT):
            seed, twice = f"{subscripts} {comm.size} {number}", alike and number % 2
            case = with_random_values(seed, wide_floats, subscripts, terms, output, extents, twice)
            yield case, serial(case, threads=1)

    check_on_ranks(comm, cases(), same_bits)


GRAMS = [("ki,kj->ij", (700, 45)), ("Pmi,Pni->mn", (41, 27, 13)), ("Pia,Pjb->iajb", (1700, 3, 7))]


@on_ranks(1, 2, 3, 6)
@pytest.mark.parametrize(("subscripts", "shape"), GRAMS)
def test_one_array_twice_has_the_bits_of_two_copies(comm, subscripts, shape):
    shared, mine = random.Random(f"{comm.size} {shape}"), random.Random(comm.rank)
    results, routes = [], []
    with vqtc.Context(comm, threads=2) as context:
        for dtype, summation, adjoint in itertools.product(DTYPES, SUMMATIONS, (False, True)):
            array = filled(wide_floats, shape, dtype)
            mark = vqtc.conj if adjoint else lambda operand: operand
            full = vqtc.einsum(subscripts, mark(array), array.copy(), summation=summation)
            slabs = context.tensor(np.array_split(array, comm.size)[comm.rank], split=0)
            for tensor in (slabs, distribute(context, array, shared, mine)):
                plan = context.plan(subscripts, mark(tensor), tensor, summation=summation)
                found, report = plan(mark(tensor), tensor, report=True)
                results.append((found, full, adjoint))
                routes.append(report.route)
    assert any("triangle" in route for route in routes)
    for found, full, adjoint in results:
        assert_same_bits(found, full)
        matrix = found.reshape(round(found.size**0.5), -1)
        assert np.array_equal(matrix, matrix.T.conj() if adjoint else matrix.T)


def test_one_array_twice_takes_about_half_the_flops():
    array = np.broadcast_to(1.0, (5000, 2000))
    with vqtc.Context() as context:
        once, twice = (context.plan("ki,kj->ij", array, other) for other in (array[:], array))
        assert once.census().flops == 2 * 5000 * 2000**2
        assert twice.census().flops < 0.6 * once.census().flops
