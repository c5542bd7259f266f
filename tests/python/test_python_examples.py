"""The examples and the manual's samples run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DF_MP2 = (sys.executable, ROOT / "examples" / "df_mp2.py")


def assert_matches_pyscf(output):
    ours, theirs = (float(re.search(rf"{who} +(\S+) Eh", output)[1]) for who in ("vqtc", "PySCF"))
    assert theirs == pytest.approx(-0.204, abs=1e-3)  # Water in cc-pVDZ.
    assert abs(ours - theirs) < 1e-10


def run(command, env):
    done = subprocess.run(
        command, env=os.environ | env, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_df_mp2_serial(python_env):
    assert_matches_pyscf(run([*DF_MP2, "--serial"], python_env))


def test_df_mp2_on_three_ranks(mpiexec, python_env):
    job = mpiexec(3, *DF_MP2, env=python_env | {"OMP_NUM_THREADS": "1"}, timeout=120)
    assert_matches_pyscf(job.stdout)


@pytest.mark.parametrize(
    "page", ["README.md", "docs/python.md", "docs/python-tensors.md", "docs/python-rows.md"]
)
def test_the_samples_in_the_manual(mpiexec, python_env, tmp_path, page):
    samples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)
    assert samples
    script = tmp_path / "samples.py"
    script.write_text("\n".join(samples))
    mpiexec(2, sys.executable, "-m", "mpi4py", script, env=python_env)
