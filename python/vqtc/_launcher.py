"""Which MPI started this process, which one it loads, and whether they belong together."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

OPEN_MPI, MPICH = "Open MPI", "the MPICH family"


class Launcher(NamedTuple):
    name: str
    family: str | None  # None if it can start either
    rank: int
    ranks: int


# By name and family, the variables that hold the rank and the number of ranks. srun may set the PMI
# ones too, but not Hydra's third.
_LAUNCHERS = (
    ("Open MPI's mpiexec", OPEN_MPI, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("the MPICH family's mpiexec", MPICH, "PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"),
    ("Slurm's srun", None, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("Cray's mpiexec", None, "PALS_RANKID", "PALS_LOCAL_SIZE"),
)


def launcher() -> Launcher | None:
    for name, family, *variables in _LAUNCHERS:
        values = [os.environ.get(variable, "") for variable in variables]
        if all(map(str.isdecimal, values)):
            return Launcher(name, family, int(values[0]), int(values[1]))
    return None


class Loaded(NamedTuple):
    """The MPI that mpi4py loads, not yet initialised."""

    module: Any
    version: str
    path: str

    @property
    def family(self) -> str:
        return OPEN_MPI if re.search("Open MPI|Spectrum", self.version) else MPICH


def load() -> Loaded:
    import_module("mpi4py").rc(initialize=False, finalize=True)
    module = import_module("mpi4py.MPI")
    version = " ".join(module.Get_library_version().strip("\0").splitlines()[0].split())
    mapped = re.search(r"/.*/libmpi(ch|_abi|_cray)?\.so.*", Path("/proc/self/maps").read_text())
    return Loaded(module, version.partition(",")[0], mapped[0] if mapped else "a static library")


def mismatch(started_by: Launcher, mpi: Loaded) -> str:
    return (
        f"The {started_by.ranks} processes that {started_by.name} started load {mpi.version} "
        f"({mpi.path}) and cannot see each other. Use the mpiexec of that MPI, or make mpi4py load "
        "the launcher's."
    )


def check_path(mpi: Loaded) -> list[str]:
    """Looks at the mpiexec that a user would get."""
    mpiexec = shutil.which("mpiexec")
    if mpiexec is None:
        return [f"There is no mpiexec on PATH. Add the one of {mpi.version}."]
    try:
        answer = subprocess.run([mpiexec, "--version"], capture_output=True, timeout=10).stdout
    except (OSError, subprocess.TimeoutExpired) as failure:
        return [f"{mpiexec} does not run: {failure}"]
    other, marks = (
        (MPICH, b"HYDRA|Intel") if mpi.family == OPEN_MPI else (OPEN_MPI, b"Open ?(MPI|RTE)")
    )
    if not re.search(marks, answer):
        return []
    return [
        f"{mpiexec} belongs to {other}, but mpi4py loads {mpi.version} ({mpi.path}), so each "
        "process would run alone. Put that MPI's mpiexec first on PATH."
    ]
