"""One result per summation, whatever the ranks, ownership, threads, caps, batches and kernel."""

import contextlib
import functools
import itertools
import random

import numpy as np
import pytest
from reference import ENTRY
from support import (
    DTYPES,
    KERNELS,
    SUMMATIONS,
    Run,
    assert_same_bits,
    on_ranks,
    operation_on,
    wide_range,
)

import vqtc

# A long sum with an odd tree, a large output, one leaf and a row, less than a row per rank.
SHAPES = [(2900, 7, 5), (530, 67, 101), (257, 1, 19), (5, 9, 2)]
EMPTY_SHAPES = [(0, 3, 2), (300, 0, 2), (300, 3, 0), (0, 0, 0)]


@functools.cache
def expected(shape, dtype, summation, adjoint):
    """The serial result on one thread, which the first test ties to the scalar definition."""
    left, right = wide_range(*shape, dtype)
    operation = operation_on(left, right, summation=summation, adjoint=adjoint)
    with vqtc.Context(threads=1) as context:
        return Run(operation, left, right)(context)


@pytest.mark.parametrize("summation", SUMMATIONS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", SHAPES + EMPTY_SHAPES, ids=str)
def test_the_result_is_the_scalar_definition(shape, dtype, summation):
    left, right = wide_range(*shape, dtype)
    entries = list(itertools.product(range(shape[1]), range(shape[2])))
    if len(entries) > 100:
        entries = [entries[0], entries[-1], *random.Random(1).sample(entries, 98)]
    for adjoint in (False, True):
        found = expected(shape, dtype, summation, adjoint)
        scalars = [ENTRY[summation](left[:, a], right[:, b], adjoint) for a, b in entries]
        assert_same_bits(np.array([found[e] for e in entries], dtype), np.array(scalars, dtype))
        # The entries outside the sample are at least right to rounding.
        error = abs(found - (left.conj() if adjoint else left).T @ right)
        assert (error <= 1e-13 * abs(left).T @ abs(right)).all()


def test_the_data_tells_the_summations_apart():
    first, second = (expected(SHAPES[0], np.float64, s, False) for s in SUMMATIONS)
    assert (first != second).mean() > 0.3


@pytest.mark.parametrize("threads", [1, 2, 3])
@pytest.mark.parametrize("kernel", KERNELS)
def test_kernels_and_threads(kernel, threads):
    with vqtc.Context(threads=threads, kernel=kernel) as context:
        assert (context.info().kernel, context.info().threads) == (kernel, threads)
        for case in itertools.product(SHAPES, DTYPES, SUMMATIONS, (False, True)):
            shape, dtype, summation, adjoint = case
            left, right = wide_range(*shape, dtype)
            operation = operation_on(left, right, summation=summation, adjoint=adjoint)
            assert_same_bits(Run(operation, left, right)(context), expected(*case), case)


def ownerships(rows, ranks, shared):
    def counts(cuts):
        return np.diff([0, *sorted(cuts), rows])

    fewer = shared.randint(1, max(ranks - 1, 1))
    return [
        {"owners": "cyclic"},
        {"owners": "block"},
        {"owners": shared.choice(["cyclic", "block"]), "active": fewer},
        {"owners": counts(shared.randint(0, rows) for _ in range(ranks - 1))},
        # Empty ranks, and cuts on and beside a leaf's edge.
        {"owners": counts(min(rows, shared.choice([0, 255, 256, 513])) for _ in range(ranks - 1))},
    ]


def caps(operation, rank):
    least = vqtc.Session.required_bytes(operation, rank)
    best = vqtc.Session.preferred_bytes(operation, rank, threads=3)
    return [least, least + (best - least) // 16, (least + best) // 2, best, None]


@on_ranks(1, 2, 3, 4, 5, 6, 7)
@pytest.mark.parametrize("summation", SUMMATIONS)
def test_ranks_ownerships_and_caps(comm, summation):
    """Every shape and ownership, at the least, a large and mixed caps; the rest is drawn."""
    shared = random.Random(f"{comm.size} {summation}")
    mine = random.Random(f"{comm.size} {summation} {comm.rank}")
    routes = set()
    with contextlib.ExitStack() as stack:
        contexts = [
            stack.enter_context(vqtc.Context(comm, threads=n, kernel=mine.choice(KERNELS)))
            for n in (1, 2, 3, mine.randint(1, 3))
        ]
        for shape in SHAPES + EMPTY_SHAPES:
            for ownership in ownerships(shape[0], comm.size, shared):
                for level in (0, -1, mine.randrange(5))[0 if all(shape) else 2 :]:
                    dtype, adjoint = shared.choice(DTYPES), shared.choice([False, True])
                    left, right = wide_range(*shape, dtype)
                    options = {"adjoint": adjoint, "output_owner": shared.randrange(comm.size)}
                    operation = operation_on(
                        left, right, comm.size, summation=summation, **options, **ownership
                    )
                    cap = caps(operation, comm.rank)[level]
                    run = Run(operation, left, right, comm.rank, cap=cap)
                    found = run(
                        shared.choice(contexts),
                        by_row=mine.random() < 0.2,
                        max_rows=mine.choice([None, None, None, 1, 7, 256, 300, 10**6]),
                    )
                    report = run.session.report()
                    routes.add(report.route.partition(";")[0])
                    assert cap is None or report.peak_bytes <= cap
                    if found is not None:
                        reference = expected(shape, dtype, summation, adjoint)
                        assert_same_bits(found, reference, (operation, cap, report.route))
    assert len(routes) > 1 or comm.size == 1, "the shapes no longer reach different routes"


@on_ranks(1, 2, 3, 5)
def test_the_owner_executor_gives_the_compensated_bits(comm):
    shared = random.Random(comm.size)
    shapes = [(23, 9, 4), (2, 1, 1), (0, 3, 2), (4, 0, 2), (7, 130, 100)]
    for shape, shift in itertools.product(shapes, range(comm.size)):
        left, right = wide_range(*shape, np.complex128)
        adjoint = shared.choice([False, True])
        operation = operation_on(
            left,
            right,
            comm.size,
            adjoint=adjoint,
            executor="owner",
            executor_shift=shift,
            active=shared.randint(1, comm.size),
            output_owner=shared.randrange(comm.size),
        )
        cap = shared.choice([vqtc.Session.required_bytes(operation, comm.rank), None])
        found = Run(operation, left, right, comm.rank, cap=cap)(comm, by_row=shift % 2)
        if found is not None:
            reference = expected(shape, np.complex128, "compensated", adjoint)
            assert_same_bits(found, reference, operation)
