"""Data and calls that several test files share."""

import functools
import threading
from pathlib import Path

import numpy as np
import pytest
from reference import FIXTURE_LEFT, FIXTURE_RIGHT, as_array, integer_product

import vqtc

LEFT, RIGHT = as_array(FIXTURE_LEFT), as_array(FIXTURE_RIGHT)
T = as_array(integer_product(FIXTURE_LEFT, FIXTURE_RIGHT, adjoint=False))
H = as_array(integer_product(FIXTURE_LEFT, FIXTURE_RIGHT, adjoint=True))
SUMMATIONS = ("compensated", "pairwise")
DTYPES = (np.complex128, np.float64)
CPU_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
NEEDED_FLAGS = {"portable": set(), "avx2": {"avx2", "fma"}, "avx512": {"avx512f", "avx512vl"}}
KERNELS = [kernel for kernel, flags in NEEDED_FLAGS.items() if flags <= CPU_FLAGS]


def on_ranks(*sizes):
    """Gives the test a `comm` of each size in turn; see conftest.py."""
    return pytest.mark.parametrize("comm", sizes, indirect=True, ids=lambda n: f"{n}ranks")


@functools.cache
def wide_range(rows, left, right, dtype):
    """Values over 24 decades, so that any other order of additions gives other bits."""
    random = np.random.default_rng([rows, left, right])
    lanes = np.dtype(dtype).itemsize // 8

    def matrix(columns):
        shape = (rows, columns * lanes)
        values = random.standard_normal(shape) * 10.0 ** random.integers(-12, 13, shape)
        values.flags.writeable = False
        return values.view(dtype)

    return matrix(left), matrix(right)


def operation_on(left, right, ranks=1, **options):
    return vqtc.Operation(
        len(left), left.shape[1], right.shape[1], ranks, dtype=left.dtype, **options
    )


def owned_rows(operation, rank):
    """Ownership as the documentation defines it."""
    active = operation.active or operation.ranks
    if operation.owners == "cyclic":
        return list(range(rank, operation.rows, active)) if rank < active else []
    counts = operation.owners
    if counts == "block":
        share, extra = divmod(operation.rows, active)
        counts = [share + (r < extra) if r < active else 0 for r in range(operation.ranks)]
    return list(range(sum(counts[:rank]), sum(counts[: rank + 1])))


class Run:
    """One contraction of two resident matrices, which records what the provider was asked."""

    def __init__(self, operation, left, right, rank=0, **session_options):
        self.operation, self.left, self.right, self.rank = operation, left, right, rank
        self.session = vqtc.Session(operation, rank, **session_options)
        self.requests = []
        self.threads = set()

    def provide_row(self, row):
        left, right = self.provide_rows(range(row, row + 1))
        return left[0], right[0]

    def provide_rows(self, rows):
        self.requests.append(rows)
        self.threads.add(threading.get_ident())
        where = slice(rows.start, rows.stop, rows.step)
        return self.left[where], self.right[where]

    def __call__(self, comm=None, by_row=False, max_rows=None):
        """Gives the output, or None off its owner, having checked what every run promises."""
        provider = (
            {"provide_row": self.provide_row} if by_row else {"provide_rows": self.provide_rows}
        )
        result = vqtc.contract(lambda: self.session, **provider, max_rows=max_rows, comm=comm)
        asked = [row for rows in self.requests for row in rows]
        assert asked == owned_rows(self.operation, self.rank)
        assert all(0 < len(rows) <= (max_rows or len(rows)) for rows in self.requests)
        assert self.threads <= {threading.get_ident()}
        report = self.session.report()
        assert report.peak_bytes == report.census_bytes
        assert (result is not None) == (self.rank == self.operation.output_owner)
        return None if result is None else result.array


def product(left, right, **options):
    return Run(operation_on(left, right, **options), left, right)()


def fixture_factory(comm=None, **options):
    rank, ranks = (comm.rank, comm.size) if comm else (0, 1)
    return lambda: vqtc.Session(vqtc.Operation(3, 2, 3, ranks, **options), rank)


def fixture_row(row):
    return LEFT[row], RIGHT[row]


def assert_still_works(comm, context=None):
    result = vqtc.contract(fixture_factory(comm), fixture_row, comm=context or comm)
    assert result is None if comm.rank else np.array_equal(result.array, T)


def agreed_error(comm, call, kind):
    """Runs a collective call that must raise one and the same error on every rank."""
    try:
        error = call()
    except Exception as raised:
        error = raised
    summary = (type(error).__name__, str(error), getattr(error, "__dict__", None))
    assert comm.allgather(summary) == [summary] * comm.size
    assert type(error) is kind, repr(error)
    return error


def assert_same_bits(found, expected, case=None):
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), case
    assert found.tobytes() == expected.tobytes(), case


def fixture_identity(adjoint=False, value_epoch=7, placement_epoch=1, rows=3, left=2, right=3):
    """The identity that the wire format's worked example uses."""
    p, a, b = (
        vqtc.Domain.affine(vqtc.Token(1, serial), extent)
        for serial, extent in enumerate((rows, left, right), 1)
    )
    one = vqtc.Token(1, 1)

    def tensor(serial, *domains):
        return vqtc.Descriptor(vqtc.Token(1, serial), domains, source=one, metric=one, frame=one)

    return vqtc.Identity(
        vqtc.Token(1, 1 + adjoint),
        tensor(1, p, a),
        tensor(2, p, b),
        tensor(3 + adjoint, a, b),
        value_epoch,
        placement_epoch,
    )


def owner_sessions(ranks, adjoint=False, **options):
    """Every rank's session of the fixture, in one process, for driving the steps by hand."""
    options.setdefault("identity", fixture_identity(adjoint))
    operation = vqtc.Operation(3, 2, 3, ranks, adjoint=adjoint, executor="owner", **options)
    return [vqtc.Session(operation, rank) for rank in range(ranks)]


def drive_row(sessions, row, left=LEFT, right=RIGHT):
    """Carries one row through the steps, and gives the packets that it took."""
    owner = sessions[sessions[0].contribution(row).input_owner]
    packets = [owner.produce(row, left[row], right[row])]
    while onward := sessions[packets[-1].receiver].consume(packets[-1].data):
        packets.append(onward)
    for session in sessions:
        session.retire(row)
    return packets
