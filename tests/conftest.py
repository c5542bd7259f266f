"""Launches real MPI ranks for every test directory."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "mpiexec" in item.fixturenames:
            item.add_marker(pytest.mark.mpi)


@pytest.fixture(scope="session")
def mpiexec():
    """Run a command on that many ranks, and return the finished process."""
    if shutil.which("mpiexec") is None:
        pytest.fail("There is no mpiexec on PATH. Run `make test`, which installs one.")

    def launch(ranks, *command, env=None, timeout=60, check=True):
        with subprocess.Popen(
            ["mpiexec", "-n", str(ranks), *map(str, command)],
            env=os.environ | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as job:
            try:
                out, err = job.communicate(timeout=timeout)
            except subprocess.TimeoutExpired:
                # The ranks have process groups of their own; SIGTERM makes the launcher end them.
                job.terminate()
                try:
                    out, err = job.communicate(timeout=10)
                finally:
                    job.kill()
                pytest.fail(f"{job.args} still ran after {timeout} s\n{out}\n{err}")
        if check and job.returncode != 0:
            pytest.fail(f"{job.args} exited with {job.returncode}\n{out}\n{err}")
        return subprocess.CompletedProcess(job.args, job.returncode, out, err)

    return launch


@pytest.fixture(scope="session")
def program():
    """Find what make built from a source, as in program("examples/overlap")."""
    if "VQTC_TEST_BIN" not in os.environ:
        pytest.fail("The C and C++ hosts are built by make. Run `make test-hosts`.")
    return Path(os.environ["VQTC_TEST_BIN"]).joinpath
