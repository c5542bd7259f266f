"""The worked example, exactly, on every layout."""

import itertools

import numpy as np
import pytest
from support import LEFT, RIGHT, SUMMATIONS, H, Run, T, fixture_identity, on_ranks, product

import vqtc


def test_the_oracle_gives_the_published_matrices():
    assert T.tolist() == [[11 - 7j, -23 - 3j, 7 - 4j], [-7 + 14j, 16 + 9j, -16 + 6j]]
    assert H.tolist() == [[1 + 1j, 5 - 1j, 19 + 12j], [21, -16 - 5j, -14 + 24j]]


@pytest.mark.parametrize(
    "route", [{"summation": "compensated"}, {"summation": "pairwise"}, {"executor": "owner"}]
)
def test_serial(route):
    assert np.array_equal(product(LEFT, RIGHT, **route), T)
    assert np.array_equal(product(LEFT, RIGHT, adjoint=True, **route), H)


@on_ranks(1, 2, 3, 4)
def test_every_layout(comm):
    routes = [{"summation": s, "owners": o} for s in SUMMATIONS for o in ("cyclic", "block")]
    routes += [{"executor": "owner", "executor_shift": shift} for shift in range(comm.size)]
    layouts = itertools.product(range(1, comm.size + 1), {0, comm.size - 1}, (False, True), routes)
    for active, output_owner, adjoint, route in layouts:
        identity = fixture_identity(adjoint)
        layout = {"active": active, "output_owner": output_owner, "adjoint": adjoint} | route
        operation = vqtc.Operation(3, 2, 3, comm.size, identity=identity, **layout)
        found = Run(operation, LEFT, RIGHT, comm.rank)(comm, by_row=True)
        assert found is None or np.array_equal(found, H if adjoint else T), layout


@on_ranks(1, 2, 3, 4, 5, 6, 7)
def test_one_value_on_one_rank(comm):
    left, right = np.array([[2 + 1j]]), np.array([[3 - 1j]])
    for summation in SUMMATIONS:
        operation = vqtc.Operation(1, 1, 1, comm.size, summation=summation)
        found = Run(operation, left, right, comm.rank)(comm, by_row=True)
        assert found is None or found.tolist() == [[7 + 1j]]


@on_ranks(3)
def test_an_empty_rank_needs_no_provider(comm):
    left, right = np.arange(16.0).reshape(8, 2), np.arange(24.0).reshape(8, 3)
    operation = vqtc.Operation(8, 2, 3, 3, dtype=float, owners=[5, 0, 3], output_owner=1)
    provider = None if comm.rank == 1 else lambda p: (left[p], right[p])
    result = vqtc.contract(lambda: vqtc.Session(operation, comm.rank), provider, comm=comm)
    assert np.array_equal(result.array, left.T @ right) if comm.rank == 1 else result is None


@on_ranks(7)
def test_the_default_communicator_is_the_world(comm):
    operation = vqtc.Operation(3, 2, 3, 7)
    found = Run(operation, LEFT, RIGHT, comm.rank)()
    assert found is None or np.array_equal(found, T)
