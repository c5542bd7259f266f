"""Hosts that need a process of their own. Usage: scenarios.py NAME; see test_processes.py."""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support import T, assert_still_works, fixture_factory, fixture_row

import vqtc


def mapped(word):
    return word in Path("/proc/self/maps").read_text()


def status_bytes(field):
    fields = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(fields[field].split()[0]) * 1024


def serial_product():
    assert np.array_equal(vqtc.contract(fixture_factory(), fixture_row).array, T)


def without_mpi4py():
    assert not any(name.startswith("mpi4py") for name in sys.modules)
    sys.modules["mpi4py"] = None
    vqtc.Operation(3, 2, 3)
    assert not mapped("libvqtc")
    serial_product()
    assert mapped("libvqtc")
    assert not mapped("libmpi")


def missing_library():
    os.environ["VQTC_LIBRARY"] = str(Path(__file__).with_name("absent.so"))
    with pytest.raises(vqtc.StateError, match=r"absent\.so.*VQTC_LIBRARY"):
        serial_product()


def in_a_forked_child(work):
    child = os.fork()
    if child == 0:
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def fork():
    in_a_forked_child(serial_product)  # The library is not loaded yet.
    held = [vqtc.contract(fixture_factory(), fixture_row), fixture_factory()(), vqtc.Registry()]
    context = vqtc.Context()

    def refused():
        for comm in (None, context):
            with pytest.raises(vqtc.ForkedError, match="spawn"):
                vqtc.contract(fixture_factory(), fixture_row, comm=comm)
        assert np.array_equal(held[0].array, T)
        held.clear()

    in_a_forked_child(refused)
    serial_product()


def mpi_lifetime():
    import mpi4py

    mpi4py.rc.initialize = False
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    serial_product()
    with pytest.raises(vqtc.StateError, match="not running"):
        vqtc.Context(world)
    MPI.Init_thread(MPI.THREAD_FUNNELED)
    context, dropped = vqtc.Context(world), vqtc.Context(world)
    assert_still_works(world)
    result = vqtc.contract(fixture_factory(world), fixture_row, comm=context)
    factory = fixture_factory(world)
    MPI.Finalize()
    for comm in (world, context):
        with pytest.raises(vqtc.StateError):
            vqtc.contract(factory, fixture_row, comm=comm)
    del dropped
    assert result is None or np.array_equal(result.array, T)
    serial_product()


def silent_rank(abort, path):
    from mpi4py import MPI

    os.environ["VQTC_SHUTDOWN_GRACE_SEC"] = "0.3"
    context = vqtc.Context(MPI.COMM_WORLD)
    if MPI.COMM_WORLD.rank == 2:
        time.sleep(30)
    if MPI.COMM_WORLD.rank == 1:
        context.close(abort=False)
        time.sleep(30)
    outcome = context.close(abort=abort == "abort")
    Path(path).write_text(json.dumps(vars(outcome)))
    MPI.COMM_WORLD.Abort(42)


def resident_memory():
    """Prints, for each case, the worst rank's growth in resident memory beyond its census."""
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    world.alltoall([bytes(1 << 22)] * world.size)  # MPI's own buffers come first.
    batch = np.ones((512, 1200), complex)
    baseline = status_bytes("VmRSS")
    excess = {}
    with vqtc.Context(world, threads=2) as context:
        for rows, extent, summation, owners in [
            (200_000, 8, "pairwise", "cyclic"),
            (1100, 1200, "pairwise", "block"),
            (1100, 600, "pairwise", "cyclic"),
            (300, 600, "compensated", "cyclic"),
        ]:
            operation = vqtc.Operation(
                rows, extent, extent, world.size, summation=summation, owners=owners
            )
            for cap in (vqtc.Session.required_bytes(operation, world.rank), None):
                Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
                session = vqtc.Session(operation, world.rank, cap)
                vqtc.contract(
                    lambda session=session: session,
                    provide_rows=lambda rows, n=extent: [batch[: len(rows), :n]] * 2,
                    max_rows=len(batch),
                    comm=context,
                )
                over = status_bytes("VmHWM") - baseline - session.report().census_bytes
                name = f"{rows}x{extent}x{extent} {summation} {owners} {'least' if cap else 'full'}"
                excess[name] = world.allreduce(over, MPI.MAX)
    if world.rank == 0:
        print(json.dumps(excess, indent=0))


def cycles():
    """Results, sessions and failed calls leave nothing behind."""
    left = np.ones(64, complex)
    operation = vqtc.Operation(2, 64, 64)

    def run(count):
        for cycle in range(count):
            if cycle % 10:
                vqtc.contract(lambda: vqtc.Session(operation, 0), lambda p: (left, left))
            else:
                with pytest.raises(vqtc.ProviderError):
                    vqtc.contract(lambda: vqtc.Session(operation, 0), lambda p: 1 / 0)
        return status_bytes("VmRSS")

    warm = run(1000)
    assert run(2000) - warm < 8 << 20  # The results alone would take 112 MiB.


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
