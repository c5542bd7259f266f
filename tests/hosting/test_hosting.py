"""libvqtc as a guest in other programs. The checks are in the hosts that these tests launch."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
LIBRARY = ROOT / "build/libvqtc.so.0"


def output_of(*command):
    return subprocess.check_output(command, text=True, cwd=ROOT, timeout=300)


@pytest.mark.parametrize(
    ("command", "ranks"),
    [
        ("arguments", 1),
        ("communicators", 3),
        ("cycles", 2),
        ("process", 2),
        ("records", 2),
        ("process disturbed-before-loading", 1),
        *(("tensors", ranks) for ranks in (1, 2, 5)),
    ],
)
def test_host(mpiexec, program, command, ranks):
    host, *arguments = command.split()
    job = mpiexec(ranks, program(f"tests/hosting/{host}"), *arguments, timeout=180)
    assert "all ok" in job.stdout


@pytest.mark.parametrize(
    "scenario",
    [
        "live_contexts",
        "first_use_after_finalize",
        "first_rank_exits_early",
        "last_rank_exits_early",
    ],
)
def test_finalize(mpiexec, program, scenario):
    job = mpiexec(3, program("tests/hosting/endings"), scenario)
    assert job.stdout.count("ended") == 3
    assert "vqtc:" not in job.stderr


@pytest.mark.parametrize(
    ("scenario", "status"),
    [("finalize_in_a_provider", 70), ("creation_times_out", 42), ("unanswered_close", 70)],
)
def test_abort(mpiexec, program, scenario, status):
    job = mpiexec(2, program("tests/hosting/endings"), scenario, check=False)
    assert job.returncode == status, job.stderr
    assert status != 70 or "ended" not in job.stdout


def test_transport_on_an_mpi_outside_the_global_scope(mpiexec, program, tmp_path):
    linked = output_of("ldd", program("tests/hosting/endings"))
    mpi = re.search(r"libmpi(?:ch)?\.so\S* => (\S+)", linked)[1]
    output_of("go", "build", "-buildvcs=false", "-o", tmp_path, HERE / "transport")
    assert "passed" in mpiexec(3, tmp_path / "transport", mpi).stdout


def test_standard_abi(mpiexec, tmp_path):
    if shutil.which("mpicxx_abi") is None:
        assert not re.search(r"Version: +5\.", output_of("mpiexec", "--version"))
        pytest.skip("this MPI has no standard ABI; MPICH 5 has")
    host = tmp_path / "communicators"
    output_of(
        *("mpicxx_abi", "-std=c++17", "-ffp-contract=off", "-DMPI_Comm_c2f=MPI_Comm_toint"),
        *("-Iinclude", HERE / "communicators.cpp", LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}"),
        *("-pthread", "-o", host),
    )
    assert "libmpi_abi" in output_of("ldd", host)
    assert "all ok" in mpiexec(2, host).stdout


def test_library_needs_only_the_c_library():
    section = output_of("readelf", "--dynamic", LIBRARY)
    assert re.findall(r"SONAME.*\[(.*)\]", section) == ["libvqtc.so.0"]
    needed = set(re.findall(r"NEEDED.*\[(.*?)\.so", section))
    assert "libc" in needed
    assert needed <= {"libc", "libdl", "libpthread", "libresolv"}
    assert "MPI" not in output_of("nm", "--dynamic", "--undefined-only", LIBRARY)


def test_library_takes_little_static_thread_storage():
    """All libraries that are opened late share about a kilobyte and a half of it."""
    segments = output_of("readelf", "--segments", "--wide", LIBRARY)
    assert int(re.search(r"TLS(?: +\S+){4} +(\S+)", segments)[1], 16) <= 64
