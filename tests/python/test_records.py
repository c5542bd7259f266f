"""Records, progress, the summary, the timeline and `python -m vqtc info`."""

import json
import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from support import agreed_error, assert_still_works, on_ranks

import vqtc
from vqtc._info_command import Rank, crowding

pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
INFO = (sys.executable, "-m", "vqtc", "info")


def slow_contraction(comm, progress=None, on=None):
    """Four batches a rank, of 40 ms each."""
    rank, ranks = (comm.rank, comm.size) if comm else (0, 1)
    operation = vqtc.Operation(
        1024 * ranks, 130, 130, ranks, dtype=float, owners="block", summation="pairwise"
    )

    def ones(rows):
        time.sleep(0.04)
        return [np.ones((len(rows), 130))] * 2

    return vqtc.contract(
        lambda: vqtc.Session(operation, rank),
        provide_rows=ones,
        max_rows=256,
        comm=on or comm,
        progress=progress,
    )


def test_the_record_of_a_serial_einsum():
    left, right = np.ones((700, 300)).T, np.ones((700, 400))
    vqtc.einsum("ik,kj->ij", left, right, threads=1)
    record = vqtc.last_record()
    assert (record.operation, record.failed, record.imbalance) == ("ik,kj->ij", False, 1)
    assert record.flops == record.total_flops == 2 * 300 * 700 * 400
    assert record.peak_bytes == record.census_bytes > 8 * 300 * 400
    assert record.waiting_seconds == record.provider_seconds == record.sent_bytes == 0
    assert min(record.arithmetic_seconds, record.packing_seconds, record.other_seconds) > 0
    assert "ik,kj->ij" in str(record)


def test_each_thread_has_its_own_last_record():
    vqtc.einsum("i,i->", np.ones(3), np.ones(3))
    other = threading.Thread(target=vqtc.einsum, args=("j->", np.ones(3)))
    other.start()
    other.join()
    assert vqtc.last_record().operation == "i,i->"


@on_ranks(3)
def test_records_agree_with_the_plan(comm):
    with vqtc.Context(comm) as context:
        with pytest.raises(vqtc.StateError, match="no record yet"):
            context.record()
        left = context.tensor(np.ones((20 * comm.rank, 30)), split=0)
        right = context.tensor(np.ones((10, 40)), split=0)
        plan = context.plan("ik,kj->ij", left, right, split="i")
        plan(left, right)
        record, census = context.record(), plan.census()
    assert (record.sent_bytes, record.received_bytes) == (census.sent_bytes, census.received_bytes)
    assert record.census_bytes == record.peak_bytes == census.census_bytes
    assert record.total_flops == comm.allreduce(record.flops) == 2 * 60 * 30 * 40
    assert comm.allreduce(record.sent_bytes) == comm.allreduce(record.received_bytes) > 0
    assert len(set(comm.allgather((record.imbalance, record.busiest_rank)))) == 1


@on_ranks(2)
def test_the_bar_shows_on_rank_0_only(comm, capsys):
    slow_contraction(comm, progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert "contract: 100%" in err if comm.rank == 0 else not err
    slow_contraction(comm)
    assert capsys.readouterr() == ("", "")


def test_a_call_overrides_the_contexts_progress():
    standing, own, vector = [], [], np.ones(5)
    with vqtc.Context(progress=standing.append) as context:
        context.einsum("a,a->", vector, vector)
        context.einsum("b,b->", vector, vector, progress=own.append)
        context.einsum("c,c->", vector, vector, progress=False)
        context.plan("d,d->", vector, vector)(vector, vector)
    vqtc.einsum("e,e->", vector, vector, progress=own.append)
    assert [p.operation for p in standing if p.ended] == ["a,a->", "d,d->"]
    assert [(p.operation, p.done_flops) for p in own if p.ended] == [("b,b->", 10), ("e,e->", 10)]


@on_ranks(2)
def test_an_exception_in_a_progress_function_cancels_all_ranks(comm):
    def stop(progress):
        if comm.rank == 1 and not progress.ended:
            raise KeyError("enough")

    # The kind depends on whether the poll or the provider is called next.
    with pytest.raises((vqtc.CancelledError, vqtc.ProviderError)) as caught:
        slow_contraction(comm, stop)
    error = caught.value
    assert error.rank == 1
    assert isinstance(error.__cause__, KeyError) == (comm.rank == 1)
    assert vqtc.last_record().failed
    assert_still_works(comm)


@on_ranks(2)
@pytest.mark.parametrize(
    ("progress", "kind", "text"),
    [("yes", vqtc.ArgumentError, "True or False"), (True, vqtc.UnsupportedError, "install tqdm")],
)
def test_a_bad_progress_on_one_rank_fails_all(comm, monkeypatch, progress, kind, text):
    monkeypatch.setitem(sys.modules, "tqdm", None)
    mine = progress if comm.rank else None
    for call in (lambda: slow_contraction(comm, mine), lambda: vqtc.Context(comm, progress=mine)):
        error = agreed_error(comm, call, kind)
        assert error.rank == 1
        assert text in str(error)


PROGRAM = """
import os, sys
from mpi4py import MPI
import numpy as np, vqtc
world = MPI.COMM_WORLD
if world.rank != 1:
    os.environ.update(VQTC_LOG="summary", VQTC_TRACE=sys.argv[1])
slab = np.ones((300, 20))
with vqtc.Context(world) as context:
    tensor = context.tensor(slab, split=0)
    for _ in range(5):
        context.einsum("ki,kj->ij", tensor, tensor)
for _ in range(7):
    vqtc.einsum("ab,ab->", slab, slab)
"""


def test_the_summary_and_the_timeline_of_a_job(mpiexec, python_env, tmp_path):
    path = tmp_path / 'a "trace".json'
    path.write_text("an earlier run")
    job = mpiexec(3, sys.executable, "-c", PROGRAM, path, env=python_env)
    assert job.stdout == ""
    rows = [line.split() for line in job.stderr.splitlines() if "->" in line]
    assert sorted((row[1], row[-1]) for row in rows) == [
        ("5", "ki,kj->ij"),
        *[("7", "ab,ab->")] * 2,
    ]
    assert "vqtc: summary of 3 ranks\n" in job.stderr

    events = json.loads(path.read_text())["traceEvents"]
    names = {e["args"]["name"]: e["pid"] for e in events if e["name"] == "process_name"}
    operations = [e for e in events if e.get("cat") == "operations"]
    by_rank = [[e for e in operations if e["pid"] == names[f"rank {r}"]] for r in range(3)]
    assert list(map(len, by_rank)) == [12, 5, 12]
    # No rank ends a collective call before all have begun it, so their clocks are aligned.
    for call in zip(*by_rank, strict=False):
        assert max(e["ts"] for e in call) < min(e["ts"] + e["dur"] for e in call) + 100


def test_info_under_mpiexec(mpiexec, python_env):
    env = python_env | {"VQTC_NUM_THREADS": "1000"}
    info = json.loads(mpiexec(2, *INFO, "--json", env=env).stdout)
    assert "libmpi" in info["mpi"]
    assert [(r["rank"], r["threads"]) for r in info["ranks"]] == [(0, 1000), (1, 1000)]
    assert all(r["memory_limit"] > 0 and r["affinity"] for r in info["ranks"])
    assert "share cores" in info["problems"][0]


@pytest.mark.mpi
def test_info_points_out_another_familys_mpiexec(python_env, tmp_path):
    def info(**env):
        env = os.environ | python_env | env
        return subprocess.check_output(INFO, env=env, text=True, timeout=60)

    plain = info()
    assert "warning" not in plain
    if "Open MPI" in plain:
        version, launched = "HYDRA", {"PMI_RANK": "0", "PMI_SIZE": "2", "MPI_LOCALNRANKS": "2"}
    else:
        version, launched = "Open MPI", {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "2"}
    assert "cannot see each other" in info(**launched)
    (tmp_path / "mpiexec").write_text(f"#!/bin/sh\necho {version}\n")
    (tmp_path / "mpiexec").chmod(0o755)
    assert f"{tmp_path}/mpiexec belongs to" in info(PATH=str(tmp_path))


@pytest.mark.parametrize(
    ("seats", "expected"),
    [
        ([("a", [0, 4]), ("a", [1, 5]), ("b", [0, 4])], None),
        (
            [("a", [0]), ("a", [1]), ("a", [0])],
            "Ranks 0,2 on a share cores: 2 threads run on CPUs 0.",
        ),
        (
            [("a", [0]), ("a", [4])],
            "Ranks 0-1 on a share cores, since CPUs 0,4 are hardware threads",
        ),
        ([("a", [0, 1]), ("a", [2, 3]), ("a", [1, 2])], "Ranks 0-2 on a share CPUs 0-3"),
    ],
)
def test_who_shares_a_core(seats, expected):
    """CPUs n and n + 4 are one core."""
    notes = crowding(
        [
            Rank(rank, host, "portable", 1, cpus, sorted({cpu % 4 for cpu in cpus}), 1)
            for rank, (host, cpus) in enumerate(seats)
        ]
    )
    assert [note[: len(expected)] for note in notes] == ([expected] if expected else [])
