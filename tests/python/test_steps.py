"""A host with its own transport drives the steps; here the transport is a Python list."""

import dataclasses
import gc

import numpy as np
import pytest
import wire_v1
from reference import FIXTURE_LEFT, FIXTURE_RIGHT, multiply
from support import (
    LEFT,
    RIGHT,
    H,
    T,
    assert_same_bits,
    drive_row,
    fixture_identity,
    operation_on,
    owner_sessions,
    product,
    wide_range,
)

import vqtc

LAYOUTS = [
    {"ranks": 1},
    {"ranks": 2},
    {"ranks": 3, "work_limit": 1000},
    {"ranks": 4, "output_owner": 3},
    {"ranks": 3, "active": 2},
    {"ranks": 3, "executor_shift": 1},
    {"ranks": 4, "active": 2, "executor_shift": 3, "output_owner": 1},
]


def unusual_identity():
    """No two fields are equal, so none can stand in for another."""
    numbers = iter(range(1000, 2000, 7))

    def token():
        return vqtc.Token(next(numbers) << 100 | next(numbers), next(numbers), next(numbers))

    p, a, b = (vqtc.Domain.affine(token(), n, next(numbers), next(numbers)) for n in (3, 2, 3))
    origin = token(), token(), token()
    tensors = (vqtc.Descriptor(token(), axes, *origin) for axes in ((p, a), (p, b), (a, b)))
    return vqtc.Identity(token(), *tensors, next(numbers), next(numbers))


@pytest.mark.parametrize("identity", [{}, {"identity": unusual_identity()}], ids=["plain", "odd"])
@pytest.mark.parametrize("adjoint", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_every_byte_and_the_result(layout, adjoint, identity):
    sessions = owner_sessions(adjoint=adjoint, **layout, **identity)
    operation = sessions[0].operation
    for session in sessions:
        session.check_manifest(sessions[0].manifest())
    for row in range(3):
        owner = row % (operation.active or operation.ranks)
        executor = (owner + operation.executor_shift) % operation.ranks
        packets = drive_row(sessions, row)
        hops = [executor] * bool(operation.executor_shift) + [operation.output_owner]
        assert [packet.receiver for packet in packets] == hops
        values = [multiply(x, y, adjoint) for x in FIXTURE_LEFT[row] for y in FIXTURE_RIGHT[row]]
        assert packets[-1].data == wire_v1.packet(operation, row, executor, hops[-1], values)
    results = [session.publish() for session in sessions]
    assert np.array_equal(results.pop(operation.output_owner).array, H if adjoint else T)
    assert not any(results)


def test_the_steps_give_the_compensated_bits():
    left, right = wide_range(300, 4, 5, np.complex128)
    operation = operation_on(left, right, 3, executor="owner", executor_shift=2)
    sessions = [vqtc.Session(operation, rank) for rank in range(3)]
    for row in range(300):
        drive_row(sessions, row, left, right)
    assert_same_bits(sessions[0].publish().array, product(left, right))
    assert all(s.report().peak_bytes == s.report().census_bytes for s in sessions)


def test_keys_do_not_depend_on_placement():
    identity = fixture_identity()
    for layout in LAYOUTS:
        session = owner_sessions(**layout)[-1]
        for row in range(3):
            found = session.contribution(row)
            assert found.left == identity.left.block([row, 0], [row + 1, 2], value_epoch=7)
            assert found.right == identity.right.block([row, 0], [row + 1, 3], value_epoch=7)
            assert found.output == identity.output.block([0, 0], [2, 3], value_epoch=7)
    roles = owner_sessions(3, executor_shift=1)[0].contribution(1)
    assert (roles.row, roles.input_owner, roles.executor, roles.output_owner) == (1, 1, 2, 0)


def assert_refused(session, data, match=None):
    with pytest.raises(vqtc.MessageError, match=match):
        session.consume(data)
    with pytest.raises(vqtc.Error):
        session.publish()


@pytest.mark.parametrize("shift", [0, 1])
def test_each_changed_byte_and_each_truncation_is_refused(shift):
    sender, receiver = owner_sessions(2, executor_shift=shift, output_owner=1)
    data = sender.produce(0, LEFT[0], RIGHT[0]).data
    receiver.consume(data)
    damaged = [data[:length] for length in range(len(data))] + [data + b"\0"]
    for index, byte in enumerate(data):
        for flip in (1 << index % 8, 0xFF):
            damaged.append(data[:index] + bytes([byte ^ flip]) + data[index + 1 :])
    for packet in damaged:
        assert_refused(vqtc.Session(receiver.operation, 1), packet)


def at_row_one(**options):
    """An output owner that awaits row 1, and the three packets of a run with those options."""
    others = owner_sessions(2, **options)
    packets = [drive_row(others, row)[0] for row in range(3)]
    sessions = owner_sessions(2)
    drive_row(sessions, 0)
    return sessions[0], packets


def test_duplicate_and_missing_packets():
    owner, packets = at_row_one()
    assert_refused(owner, packets[0], "duplicate")
    owner, packets = at_row_one()
    assert_refused(owner, packets[2], "missing")
    owner, packets = at_row_one()
    owner.consume(bytearray(packets[1].data))
    assert_refused(owner, packets[1], "duplicate")


def revised_source():
    identity = fixture_identity()
    tensors = {
        name: dataclasses.replace(getattr(identity, name), source=vqtc.Token(1, 1, revision=2))
        for name in ("left", "right", "output")
    }
    return dataclasses.replace(identity, **tensors)


@pytest.mark.parametrize(
    "identity",
    [fixture_identity(value_epoch=6), fixture_identity(placement_epoch=2), revised_source()],
    ids=["value epoch", "placement epoch", "source revision"],
)
def test_stale_packets_and_manifests(identity):
    owner, packets = at_row_one(identity=identity)
    assert_refused(owner, packets[1], "epoch|descriptor")
    with pytest.raises(vqtc.DisagreementError, match=r"epoch|source"):
        owner_sessions(2)[0].check_manifest(owner_sessions(2, identity=identity)[1].manifest())


@pytest.mark.parametrize(
    "step",
    [
        lambda session: session.publish(),
        lambda session: session.retire(1),
        lambda session: session.retire(0),
        lambda session: session.produce(1, LEFT[1], RIGHT[1]),
        lambda session: session.produce(2, LEFT[2], RIGHT[2]),
    ],
    ids=["publish early", "retire unconsumed", "retire twice", "another's row", "skip a row"],
)
def test_a_step_out_of_order_ends_the_session(step):
    owner, packets = at_row_one()
    with pytest.raises((vqtc.StateError, vqtc.MessageError, vqtc.ArgumentError)):
        step(owner)
    with pytest.raises(vqtc.Error):
        owner.consume(packets[1])


def test_steps_check_their_arguments():
    with pytest.raises(vqtc.ArgumentError, match="shape"):
        owner_sessions(1)[0].produce(0, LEFT[0], RIGHT[0, :2])
    with pytest.raises(vqtc.ArgumentError, match="bytes"):
        owner_sessions(1)[0].consume(5)
    with pytest.raises(vqtc.NonFiniteError):
        owner_sessions(1)[0].produce(0, LEFT[0] * np.nan, RIGHT[0])
    with pytest.raises(vqtc.UnsupportedError, match="owner"):
        vqtc.Session(vqtc.Operation(3, 2, 3), 0).produce(0, LEFT[0], RIGHT[0])


def test_the_first_step_admits():
    operation = owner_sessions(2)[0].operation
    for rank in range(2):
        least = vqtc.Session.required_bytes(operation, rank)
        assert vqtc.Session(operation, rank, least).manifest()
        with pytest.raises(vqtc.AdmissionError):
            vqtc.Session(operation, rank, least - 1).manifest()


def test_packets_outlive_their_row_and_their_session():
    sessions = owner_sessions(1)
    first = drive_row(sessions, 0)[0]
    drive_row(sessions, 1)
    del sessions
    gc.collect()
    assert first == drive_row(owner_sessions(1), 0)[0]
