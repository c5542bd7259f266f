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


def reset_high_water_mark():
    Path("/proc/self/clear_refs").write_text("5")
    return status_bytes("VmRSS")


def serial_product():
    assert np.array_equal(vqtc.contract(fixture_factory(), fixture_row).array, T)


def without_mpi4py():
    assert not any(name.startswith("mpi4py") for name in sys.modules)
    sys.modules["mpi4py"] = None
    vqtc.Operation(3, 2, 3)
    assert not mapped("libvqtc")
    serial_product()
    assert vqtc.einsum("i->", [1, 2]) == 3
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
    context.einsum("ij->ji", T)

    def refused():
        for comm in (None, context):
            with pytest.raises(vqtc.ForkedError, match="spawn"):
                vqtc.contract(fixture_factory(), fixture_row, comm=comm)
        for einsum in (vqtc.einsum, context.einsum):
            with pytest.raises(vqtc.ForkedError, match="spawn"):
                einsum("ij->ji", T)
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
    tensor = context.tensor(T, split=0)
    MPI.Finalize()
    with pytest.raises(vqtc.StateError):
        tensor.to_numpy()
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
                reset_high_water_mark()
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


def gibibyte():
    """Prints each case's census and growth in resident memory, on 1 GiB of operands a rank."""
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    world.alltoall([bytes(1 << 22)] * world.size)  # MPI's own buffers come first.
    values = np.ones(1 << 27)
    left, right = values.reshape(2, -1)
    found = {}
    with vqtc.Context(world, threads=2) as context:

        def slabs(array, *shape, split=0):
            return context.tensor(array.reshape(shape), split=split)

        tall, batched = slabs(values, -1, 16), slabs(values, 1 << 14, 128, 64)
        cases = {
            "long sum": ("ki,kj->ij", slabs(left, -1, 16), slabs(right, -1, 16), {}),
            "one array": ("ki,kj->ij", tall, tall, {"root": 0}),
            "transposed": ("ik,kj->ji", slabs(left, 8, -1, split=1), slabs(right, -1, 8), {}),
            "misaligned": ("ik,kj->ij", slabs(left, 4, -1), slabs(right, -1, 8), {}),
            "large output": ("Pmi,mn->Pin", batched, np.ones((128, 16)), {"split": "P"}),
        }
        for name, (subscripts, x, y, where) in cases.items():
            shape = context.plan(subscripts, x, y, **where).local_shape
            out = None if shape is None else np.full(shape, np.nan)
            plan = context.plan(subscripts, x, y, out=out, **where)
            baseline = reset_high_water_mark()
            _, report = plan(x, y, out=out, report=True)
            grown = status_bytes("VmHWM") - baseline
            assert (
                out is None
                or (out == x.shape[subscripts.index("k" if "k" in subscripts else "m")]).all()
            )
            assert report.peak_bytes == plan.census().census_bytes
            found[name] = world.gather((report.peak_bytes, grown))
    if world.rank == 0:
        print(json.dumps(found))


def einsum_cycles():
    """Contexts, tensors, plans and refused calls leave nothing behind."""
    values = np.ones((3000, 64))

    def run(cycles):
        for cycle in cycles:
            with vqtc.Context() as context:
                tensor = context.tensor(values[:cycle], split=0)
                if cycle % 10:
                    assert context.einsum("ki,kj", tensor, tensor)[0, 0] == cycle
                else:
                    with pytest.raises(vqtc.AdmissionError):
                        context.einsum("ki,kj", tensor, tensor, memory_limit=1)
                assert context.info().held_bytes == 0
        return status_bytes("VmRSS")

    warm = run(range(1000))
    assert run(range(1000, 3000)) - warm < 8 << 20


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
