"""Identities, the registry's conflict rules, leases and the fence."""

from dataclasses import replace

import numpy as np
import pytest
from support import (
    LEFT,
    RIGHT,
    Run,
    T,
    agreed_error,
    assert_still_works,
    drive_row,
    fixture_identity,
    fixture_row,
    on_ranks,
)

import vqtc
from vqtc import Domain, Token

IDENTITY = fixture_identity()
L = IDENTITY.left
P, A = L.domains


def session_in(registry, **options):
    operation = vqtc.Operation(3, 2, 3, **{"identity": IDENTITY} | options)
    return vqtc.Session(operation, 0, registry=registry)


def run_in(registry, provider=fixture_row, **options):
    return vqtc.contract(lambda: session_in(registry, **options), provider)


def assert_leased(registry, tensor):
    with pytest.raises(vqtc.ConflictError, match=r"lease|read"), registry.write(tensor):
        pytest.fail("the write lease was granted")


@pytest.mark.parametrize(
    "change",
    [
        {"dtype": float},
        {"domains": (A, P)},
        {"domains": (P, replace(A, extent=5))},
        {"domains": (P, replace(A, token=Token(1, 2, revision=2)))},
        {"domains": (P, Domain.selected(A.token, [1, 0]))},
        {"source": Token(1, 1, revision=2)},
        {"metric": Token(1, 9)},
        {"frame": Token(2, 1)},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_known_id_with_another_meaning_conflicts(change):
    registry = vqtc.Registry()
    registry.add(L, 7)
    registry.add(L, 7)
    with pytest.raises(vqtc.ConflictError):
        registry.add(replace(L, **change), 7)
    assert registry.epochs(L.tensor) == (7, 1)


def test_the_limits():
    registry = vqtc.Registry()
    for serial in range(1, 9):
        registry.add(replace(L, tensor=Token(1, serial)))
    with pytest.raises(vqtc.LimitError, match="8"):
        registry.add(replace(L, tensor=Token(1, 9)))
    with pytest.raises(vqtc.LimitError, match="8"):
        vqtc.Registry().add(replace(L, domains=[P] * 9))
    with pytest.raises(vqtc.LimitError, match="16"):
        vqtc.Registry().add(replace(L, domains=[Domain.selected(P.token, np.arange(17))]))


def test_ragged_domains():
    registry, blocks = vqtc.Registry(), []
    for parent, coordinates in enumerate([[4, 9], [], [1, 5, 2]]):
        child = Domain.selected(Token(1, 20), coordinates).dependent(P.token, parent)
        tensor = replace(L, tensor=Token(1, 10 + parent), domains=[child])
        registry.add(tensor)
        blocks.append(tensor.block([0], [len(coordinates)]))
    assert [(b.parent_coordinates, b.end) for b in blocks] == [
        ((0,), (2,)),
        ((1,), (0,)),
        ((2,), (3,)),
    ]
    with pytest.raises(vqtc.ConflictError):
        registry.add(replace(tensor, domains=[replace(child, coordinates=[5, 1, 2])]))


@pytest.mark.parametrize(("begin", "end"), [([0, 0], [4, 2]), ([2, 0], [1, 2]), ([0], [1])])
def test_a_block_must_lie_inside(begin, end):
    with pytest.raises(vqtc.ArgumentError):
        L.block(begin, end)


def test_an_identity_must_fit_its_operation():
    with pytest.raises(vqtc.ArgumentError):
        vqtc.Session(vqtc.Operation(4, 2, 3, identity=IDENTITY), 0)


@pytest.mark.parametrize("executor", ["auto", "owner"])
def test_a_running_session_excludes_writes(executor):
    registry = vqtc.Registry()

    def provide(p):
        assert_leased(registry, L.tensor)
        assert_leased(registry, IDENTITY.right.tensor)
        return fixture_row(p)

    result = run_in(registry, provide, executor=executor)
    assert result.value == IDENTITY.output.block([0, 0], [2, 3], value_epoch=7)
    with registry.write(L.tensor) as epochs:
        assert epochs == (8, 1)


@pytest.mark.parametrize("end", ["publish", "close", "drop", "fail"])
def test_leases_last_until_the_session_ends(end):
    registry = vqtc.Registry()
    sessions = [session_in(registry, executor="owner")]
    for row in range(2):
        drive_row(sessions, row)
        assert_leased(registry, L.tensor)
    if end == "publish":
        drive_row(sessions, 2)
        sessions[0].publish()
    elif end == "close":
        sessions[0].close()
    elif end == "drop":
        sessions.clear()
    else:
        with pytest.raises(vqtc.MessageError):
            sessions[0].consume(b"")
    with registry.write(L.tensor):
        pass
    assert registry.epochs(L.tensor) == (8, 1)


def test_the_fence():
    registry = vqtc.Registry()
    old = run_in(registry)
    with registry.write(L.tensor), registry.write(IDENTITY.right.tensor):
        with pytest.raises(vqtc.ConflictError):
            run_in(registry)
        assert_leased(registry, L.tensor)
    with pytest.raises(vqtc.ConflictError, match="epoch"):
        run_in(registry)
    identity = replace(IDENTITY, value_epoch=8)
    new = run_in(registry, lambda p: (2 * LEFT[p], RIGHT[p]), identity=identity)
    assert (old.value.value_epoch, new.value.value_epoch) == (7, 8)
    assert np.array_equal(old.array, T)
    assert np.array_equal(new.array, 2 * T)


def test_epochs_never_go_back_and_advance_after_a_failed_write():
    registry = vqtc.Registry()
    registry.add(L, 7, 3)
    with pytest.raises(vqtc.ArgumentError, match="value_epoch"), registry.write(L.tensor, 6):
        pytest.fail("the write lease was granted")
    with registry.write(L.tensor, value_epoch=7, placement_epoch=4):
        pass
    with pytest.raises(KeyError), registry.write(L.tensor):
        raise KeyError
    assert registry.epochs(L.tensor) == vqtc.Epochs(value=8, placement=4)


def test_a_session_keeps_its_registry():
    session = session_in(vqtc.Registry())
    assert np.array_equal(vqtc.contract(lambda: session, fixture_row).array, T)


@on_ranks(3)
@pytest.mark.parametrize("shift", [0, 1])
def test_a_stale_input_on_one_rank_is_refused_on_all(comm, shift):
    registry = vqtc.Registry()
    registry.add(L, 8 if comm.rank == 1 else 7)
    operation = vqtc.Operation(
        3, 2, 3, 3, executor="owner", executor_shift=shift, identity=IDENTITY
    )
    run = Run(operation, LEFT, RIGHT, comm.rank, registry=registry)
    assert agreed_error(comm, lambda: run(comm), vqtc.ConflictError).rank == 1
    assert run.requests == []
    with registry.write(L.tensor):
        assert_still_works(comm)
