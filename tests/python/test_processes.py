"""Loading, forking, finalising, aborting and resident memory, each in a process of its own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

SCENARIO = (sys.executable, Path(__file__).with_name("scenarios.py"))


@pytest.mark.parametrize(
    "name", ["without_mpi4py", "missing_library", "fork", "cycles", "einsum_cycles"]
)
def test_serial_hosts(name, python_env):
    env = os.environ | python_env | {"PYTHONWARNINGS": "ignore::DeprecationWarning"}
    done = subprocess.run([*SCENARIO, name], env=env, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_before_mpi_starts_and_after_it_ends(mpiexec, python_env):
    assert mpiexec(2, *SCENARIO, "mpi_lifetime", env=python_env).stdout == ""


def test_a_silent_rank_aborts_the_close(mpiexec, python_env, tmp_path):
    outcome = tmp_path / "outcome"
    job = mpiexec(3, *SCENARIO, "silent_rank", "abort", outcome, env=python_env, check=False)
    assert job.returncode == 70, job.stderr
    assert not outcome.exists()


def test_the_host_may_ask_for_the_outcome_instead(mpiexec, python_env, tmp_path):
    path = tmp_path / "outcome"
    job = mpiexec(3, *SCENARIO, "silent_rank", "report", path, env=python_env, check=False)
    assert job.returncode == 42, job.stderr
    outcome = json.loads(path.read_text())
    assert (outcome["clean"], outcome["abort_code"]) == (False, 70)
    assert (outcome["acknowledged"], outcome["pending"], outcome["pending_ranks"]) == (1, 1, "2")


def test_resident_memory_stays_within_the_census_plus_16_mib(mpiexec, python_env):
    job = mpiexec(2, *SCENARIO, "resident_memory", env=python_env, timeout=120)
    excess = json.loads(job.stdout)
    assert max(excess.values()) <= 16 << 20, excess


def test_a_gibibyte_of_operands_takes_at_most_64_mib(mpiexec, python_env):
    job = mpiexec(2, *SCENARIO, "gibibyte", env=python_env, timeout=120)
    for name, ranks in json.loads(job.stdout).items():
        for census, grown in ranks:
            assert census <= 64 << 20, name
            assert grown <= min(census + (16 << 20), 64 << 20), name
