"""The examples and the manual's samples run as they are written."""

import functools
import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
PAGES = [
    "README.md",
    "docs/blocks.md",
    "docs/expressions.md",
    "docs/pyscf.md",
    "docs/python.md",
    "docs/python-rows.md",
    "docs/python-tensors.md",
    "docs/records.md",
    "docs/streams.md",
]


@pytest.fixture
def run(mpiexec, python_env):
    """Runs a script on that many ranks, and gives what it printed."""

    def launch(ranks, *arguments):
        command = sys.executable, "-m", "mpi4py", *arguments
        env = python_env | {"OMP_NUM_THREADS": "1"}
        return mpiexec(ranks, *command, env=env, timeout=120).stdout

    return launch


def figure(label, output):
    return float(re.search(rf"{label} (\S+)", output)[1])


def geometry(example, name):
    """Read as text, since importing an example would start MPI in this process."""
    return re.search(rf'{name} = "+([^"]+)"', (EXAMPLES / example).read_text())[1]


@functools.cache
def benzene_from_pyscf():
    from pyscf import gto, scf

    molecule = gto.M(atom=geometry("df_mp2.py", "BENZENE"), basis="cc-pvdz", verbose=0)
    mf = scf.RHF(molecule).density_fit().run(conv_tol=1e-10)
    return mf.e_tot, mf.MP2().run().e_tot


@pytest.mark.parametrize(("ranks", "limit"), [(1, "1GiB"), (2, "1GiB"), (3, "20MiB")])
def test_df_mp2_of_benzene_matches_pyscf(run, ranks, limit):
    output = run(ranks, EXAMPLES / "df_mp2.py", "--memory-limit", limit)
    energies = figure("RHF", output), figure("MP2", output)
    assert energies == pytest.approx(benzene_from_pyscf(), abs=1e-9)


def test_ccd_matches_pyscf(run):
    from pyscf import gto, scf
    from pyscf.cc.ccd import CCD

    molecule = gto.M(atom=geometry("ccd.py", "WATER"), basis="6-31g", verbose=0)
    reference = CCD(scf.RHF(molecule).run(conv_tol=1e-12)).run(conv_tol=1e-11, conv_tol_normt=1e-9)
    energy = figure("energy", run(3, EXAMPLES / "ccd.py"))
    assert energy == pytest.approx(reference.e_corr, abs=1e-9)


def test_plane_waves_come_out_orthonormal(run):
    assert figure("error", run(3, EXAMPLES / "plane_waves.py")) < 1e-13


@pytest.mark.parametrize("page", PAGES)
def test_the_samples_in_the_manual(run, tmp_path, page):
    samples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)
    assert samples
    script = tmp_path / "samples.py"
    script.write_text("\n".join(samples))
    run(2, script)
