"""The census is exact, and is enforced on every rank before any input is read."""

import pickle

import numpy as np
import pytest
from support import (
    LEFT,
    RIGHT,
    SUMMATIONS,
    Run,
    T,
    agreed_error,
    assert_still_works,
    on_ranks,
    operation_on,
    wide_range,
)

import vqtc

required, preferred = vqtc.Session.required_bytes, vqtc.Session.preferred_bytes

# On four ranks, the last owns no rows in each of these.
LAYOUTS = {
    "compensated": {"active": 3},
    "compensated-empty-owner": {"owners": "block", "active": 3, "output_owner": 3},
    "pairwise-cyclic": {"summation": "pairwise", "active": 3, "output_owner": 1},
    "pairwise-uneven": {"summation": "pairwise", "owners": [257, 0, 43, 0]},
    "owner": {"executor": "owner", "active": 2},
    "owner-shifted": {"executor": "owner", "active": 2, "executor_shift": 1},
}


@on_ranks(4)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_exact_cap_runs_and_one_byte_less_is_refused(comm, layout):
    left, right = wide_range(9 if layout.startswith("owner") else 300, 5, 4, np.complex128)
    operation = operation_on(left, right, 4, **LAYOUTS[layout])
    least = [required(operation, rank, provider_bytes=144) for rank in range(4)]
    for short in range(4):
        cap = least[comm.rank] - (comm.rank == short)
        run = Run(operation, left, right, comm.rank, cap=cap, provider_bytes=144)
        error = agreed_error(comm, lambda run=run: run(comm), vqtc.AdmissionError)
        assert (error.rank, error.required_bytes) == (short, least[short])
        assert error.cap == least[short] - 1
        assert run.requests == []
    run = Run(operation, left, right, comm.rank, cap=least[comm.rank], provider_bytes=144)
    run(comm)
    assert run.session.report().peak_bytes == least[comm.rank]


@on_ranks(2)
def test_no_cap_means_the_limit_of_the_context(comm):
    operation = vqtc.Operation(3, 2, 3, 2)
    least = required(operation, comm.rank)
    with vqtc.Context(comm, memory_limit=least - comm.rank) as context:
        run = Run(operation, LEFT, RIGHT, comm.rank)
        error = agreed_error(comm, lambda: run(context), vqtc.AdmissionError)
        assert (error.rank, error.cap) == (1, required(operation, 1) - 1)
        assert context.info().held_bytes == 0
    with vqtc.Context(comm, memory_limit=least) as context:
        assert_still_works(comm, context)
        assert context.info().held_bytes == 0


@on_ranks(2)
def test_a_limit_that_admits_nothing_still_gives_a_context(comm):
    with vqtc.Context(comm, memory_limit=1) as context:
        run = Run(vqtc.Operation(3, 2, 3, 2), LEFT, RIGHT, comm.rank)
        assert agreed_error(comm, lambda: run(context), vqtc.AdmissionError).cap == 1


@on_ranks(2)
def test_more_than_the_node_has_is_refused(comm):
    operation = vqtc.Operation(1, 1 << 22, 1 << 22, 2)
    run = Run(operation, None, None, comm.rank, cap=1 << 60)
    agreed_error(comm, lambda: run(comm), vqtc.AdmissionError)
    assert_still_works(comm)


def peak(comm, rows, **options):
    one = np.ones((1, 1), complex)
    left, right = np.broadcast_to(one, (rows, 6)), np.broadcast_to(one, (rows, 5))
    operation = operation_on(left, right, comm.size, **options)
    run = Run(operation, left, right, comm.rank, cap=required(operation, comm.rank))
    found = run(comm)
    assert found is None or (found == rows).all()
    return run.session.report().peak_bytes


@on_ranks(1, 2)
@pytest.mark.parametrize("owners", ["cyclic", "block"])
def test_the_peak_grows_only_with_the_depth_of_the_tree(comm, owners):
    few, many, doublings = 1100, 1100 * 16, 4
    assert peak(comm, many, owners=owners) == peak(comm, few, owners=owners)
    pairwise = {"owners": owners, "summation": "pairwise"}
    growth = peak(comm, many, **pairwise) - peak(comm, few, **pairwise)
    padded_output = 8 * 8 * 16 + 256
    assert growth <= 2 * doublings * padded_output


@pytest.mark.parametrize("summation", SUMMATIONS)
@pytest.mark.parametrize("owners", ["cyclic", "block"])
def test_the_census_of_a_huge_sum_is_bounded_by_the_tree(summation, owners):
    def census(rows):
        operation = vqtc.Operation(rows, 100, 100, 8, owners=owners, summation=summation)
        return max(preferred(operation, rank, threads=1) for rank in range(8))

    levels = 2 * 16 if summation == "pairwise" else 0
    assert census(1 << 40) - census(1 << 24) <= levels * 128 * 128 * 16


def test_the_owner_executor_keeps_no_record_per_row():
    few, many = (vqtc.Operation(rows, 2, 3, executor="owner") for rows in (3, 10_003))
    assert required(few, 0) == required(many, 0)


def test_provider_bytes_count_once():
    operation = vqtc.Operation(3, 2, 3)
    assert required(operation, 0, "1KiB") == required(operation, 0) + 1024
    assert preferred(operation, 0, 1024) == preferred(operation, 0) + 1024
    assert preferred(operation, 0) >= required(operation, 0)


def test_the_census_items_add_up():
    run = Run(vqtc.Operation(3, 2, 3), LEFT, RIGHT, provider_bytes=80)
    assert np.array_equal(run(), T)
    report = run.session.report()
    sizes = [int(line.rpartition(": ")[2]) for line in report.census.splitlines()]
    assert sum(sizes) == report.census_bytes


def test_a_refusal_survives_pickling():
    with pytest.raises(vqtc.AdmissionError) as refusal:
        Run(vqtc.Operation(3, 2, 3), LEFT, RIGHT, cap=0)()
    copy = pickle.loads(pickle.dumps(refusal.value))
    assert (type(copy), str(copy)) == (vqtc.AdmissionError, str(refusal.value))
    assert (copy.rank, copy.row, copy.cap) == (0, None, 0)
    assert copy.required_bytes == required(vqtc.Operation(3, 2, 3), 0)
