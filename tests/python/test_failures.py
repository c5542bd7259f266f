"""A failure on one rank is the same error on all, and leaves the communicator working."""

import numpy as np
import pytest
from support import (
    Run,
    agreed_error,
    assert_still_works,
    fixture_factory,
    fixture_identity,
    fixture_row,
    on_ranks,
    operation_on,
    wide_range,
)

import vqtc

ROUTES = {
    "compensated": {},
    "pairwise-cyclic": {"summation": "pairwise"},
    "pairwise-block": {"summation": "pairwise", "owners": "block"},
    "owner": {"executor": "owner"},
    "owner-shifted": {"executor": "owner", "executor_shift": 1},
}


def explode(*_):
    raise KeyError("no such orbital")


def with_last(row, value):
    return np.append(row[:-1], value)


SPOILED_ROWS = [
    (explode, vqtc.ProviderError, KeyError),
    (lambda a, b: (a.astype(">c16"), b), vqtc.ProviderError, vqtc.ArgumentError),
    (lambda a, b: (a, b[1:]), vqtc.ProviderError, vqtc.ArgumentError),
    (lambda a, b: (a[::-1], b), vqtc.ProviderError, vqtc.ArgumentError),
    (lambda a, b: (with_last(a, np.nan), b), vqtc.NonFiniteError, None),
    (lambda a, b: (0 * a, with_last(b, complex(0, np.inf))), vqtc.NonFiniteError, None),
]


@on_ranks(3)
@pytest.mark.parametrize("route", ROUTES)
def test_a_spoiled_row(comm, route):
    rows = 9 if route.startswith("owner") else 900
    left, right = wide_range(rows, 3, 4, np.complex128)
    operation = operation_on(left, right, 3, **ROUTES[route])
    bad = 4 if rows == 9 else 589  # Rank 1 owns it, cyclically or in blocks.
    with vqtc.Context(comm) as context:
        for spoil, kind, cause in SPOILED_ROWS:

            def call(spoil=spoil):
                return vqtc.contract(
                    lambda: vqtc.Session(operation, comm.rank),
                    lambda p: spoil(left[p], right[p]) if p == bad else (left[p], right[p]),
                    comm=context,
                )

            error = agreed_error(comm, call, kind)
            assert (error.rank, error.row) == (1, bad)
            assert f"row {bad}" in str(error)
            assert type(error.__cause__) is (cause if cause and comm.rank == 1 else type(None))
            assert context.info().held_bytes == 0
            assert_still_works(comm, context)


@on_ranks(3)
@pytest.mark.parametrize("route", ROUTES)
def test_a_sum_that_overflows(comm, route):
    huge = np.full((6, 2), 1e154, complex)
    run = Run(operation_on(huge, huge, 3, **ROUTES[route]), huge, huge, comm.rank)
    agreed_error(comm, lambda: run(comm), vqtc.NonFiniteError)
    assert_still_works(comm)


@on_ranks(4)
def test_providers_that_raise_on_every_rank(comm):
    operation = vqtc.Operation(4000, 2, 3, 4, summation="pairwise", owners="block")

    def call():
        vqtc.contract(lambda: vqtc.Session(operation, comm.rank), provide_rows=explode, comm=comm)

    assert "no such orbital" in str(agreed_error(comm, call, vqtc.ProviderError))
    assert_still_works(comm)


def session_of(rank=2, cap=None, **options):
    return lambda: vqtc.Session(vqtc.Operation(3, 2, 3, 3, **options), rank, cap)


def used_session():
    session = session_of()()
    session.close()
    return session


BAD_CALLS = {
    "factory raises": ({"session_factory": explode}, vqtc.ProviderError, "no such orbital"),
    "not a session": ({"session_factory": lambda: 7}, vqtc.ArgumentError, "Session"),
    "not a factory": ({"session_factory": None}, vqtc.ArgumentError, "session_factory"),
    "bad cap": ({"session_factory": session_of(cap=-1)}, vqtc.ArgumentError, "cap"),
    "bad operation": ({"session_factory": session_of(active=9)}, vqtc.ArgumentError, "active"),
    "another rank's": ({"session_factory": session_of(rank=0)}, vqtc.ArgumentError, "rank"),
    "closed session": ({"session_factory": used_session}, vqtc.StateError, "session"),
    "no provider": ({"provide_row": None}, vqtc.ArgumentError, "provider"),
    "not a provider": ({"provide_row": [1]}, vqtc.ArgumentError, "provide_row"),
    "two providers": ({"provide_rows": explode}, vqtc.ArgumentError, "not both"),
    "max_rows zero": ({"max_rows": 0}, vqtc.ArgumentError, "max_rows"),
    "max_rows float": ({"max_rows": 2.5}, vqtc.ArgumentError, "max_rows"),
    "max_rows huge": ({"max_rows": 1 << 64}, vqtc.LimitError, "max_rows"),
}


@on_ranks(3)
@pytest.mark.parametrize("case", BAD_CALLS)
def test_a_bad_call_on_one_rank(comm, case):
    change, kind, words = BAD_CALLS[case]
    asked = []
    arguments = {"session_factory": fixture_factory(comm), "provide_row": asked.append}
    arguments |= change if comm.rank == 2 else {}
    error = agreed_error(comm, lambda: vqtc.contract(**arguments, comm=comm), kind)
    assert error.rank == 2
    assert words in str(error)
    assert str(error).count("rank 2: ") == 1
    assert asked == []
    if case == "factory raises":
        assert isinstance(error.__cause__, KeyError) == (comm.rank == 2)
    assert_still_works(comm)


DISAGREEMENTS = {
    "rows": {"rows": 4},
    "left": {"left": 1},
    "right": {"right": 1},
    "dtype": {"dtype": float},
    "adjoint": {"adjoint": True},
    "summation": {"summation": "pairwise"},
    "owners": {"owners": "block"},
    "active": {"active": 2},
    "output.owner": {"output_owner": 1},
    "executor": {"executor": "owner"},
    "work.limit": {"work_limit": 1000},
}
STALE_INPUTS = {
    "value.epoch": {"identity": fixture_identity(value_epoch=6)},
    "placement.epoch": {"identity": fixture_identity(placement_epoch=2)},
    "shift": {"executor_shift": 2},
}


@on_ranks(4)
@pytest.mark.parametrize("field", DISAGREEMENTS | STALE_INPUTS)
def test_ranks_that_disagree(comm, field):
    options = {"rows": 3, "left": 2, "right": 3, "ranks": 4}
    if field in STALE_INPUTS:
        options |= {"executor": "owner", "executor_shift": 1, "identity": fixture_identity()}
    if comm.rank == 3:  # It owns no rows.
        options |= (DISAGREEMENTS | STALE_INPUTS)[field]
    run = Run(vqtc.Operation(**options), None, None, comm.rank)
    error = agreed_error(comm, lambda: run(comm), vqtc.DisagreementError)
    assert error.rank == 3
    assert all(word in str(error) for word in field.split("."))
    assert run.requests == []
    assert_still_works(comm)


@on_ranks(3)
def test_row_counts_that_disagree(comm):
    owners = [2, 0, 1] if comm.rank == 1 else [1, 1, 1]
    factory = fixture_factory(comm, owners=owners)
    error = agreed_error(
        comm, lambda: vqtc.contract(factory, fixture_row, comm=comm), vqtc.DisagreementError
    )
    assert error.rank == 1


@on_ranks(2)
def test_a_session_runs_once(comm):
    session = fixture_factory(comm)()
    vqtc.contract(lambda: session, fixture_row, comm=comm)
    again = (lambda: session) if comm.rank else fixture_factory(comm)
    error = agreed_error(comm, lambda: vqtc.contract(again, explode, comm=comm), vqtc.StateError)
    assert error.rank == 1
    assert_still_works(comm)


@on_ranks(1, 3)
@pytest.mark.parametrize("executor", ["auto", "owner"])
def test_the_work_limit(comm, executor):
    work = 3 * (2 * 3 + 1)  # Products, and one visit per row.

    def call(limit):
        factory = fixture_factory(comm, executor=executor, work_limit=limit)
        return vqtc.contract(factory, fixture_row, comm=comm)

    assert "work" in str(agreed_error(comm, lambda: call(work - 1), vqtc.LimitError))
    assert (call(work) is None) == (comm.rank != 0)
