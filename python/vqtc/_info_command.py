"""`python -m vqtc info`: what each rank would run with, and what looks wrong."""

from __future__ import annotations

import argparse
import json
import socket
from collections.abc import Iterable
from ctypes import c_int64
from itertools import groupby
from os import sched_getaffinity
from pathlib import Path
from typing import Any, NamedTuple

from . import _launcher
from ._library import check, library, version
from .census import readable
from .context import Context

SUMMARY = "the MPI, kernel, threads, CPUs and memory that each rank gets; also under mpiexec"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = f"Shows {SUMMARY}."
    parser.add_argument("--json", action="store_true", help="print one JSON object")


class Rank(NamedTuple):
    rank: int
    host: str
    kernel: str
    threads: int
    affinity: list[int]
    cores: list[int]  # each named by its first CPU
    memory_limit: int


def _core(cpu: int) -> int:
    siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
    return int(siblings.read_text().replace("-", ",").split(",")[0]) if siblings.exists() else cpu


def _describe(comm: Any) -> Rank:
    with Context(comm) as context:
        info, available = context.info(), c_int64()
        check(library.vqtc_context_available_bytes(context._handle, available))
    cpus = sorted(sched_getaffinity(0))
    cores = sorted({_core(cpu) for cpu in cpus})
    host = socket.gethostname()
    return Rank(info.rank, host, info.kernel, info.threads, cpus, cores, available.value)


def _ranges(numbers: Iterable[int]) -> str:
    runs = (list(run) for _, run in groupby(enumerate(sorted(numbers)), lambda at: at[1] - at[0]))
    return ",".join(f"{run[0][1]}" + f"-{run[-1][1]}" * (len(run) > 1) for run in runs)


def _sharers(ranks: list[Rank]) -> list[list[Rank]]:
    """Groups the ranks of one host whose cores overlap."""
    groups: list[list[Rank]] = []
    for rank in ranks:
        cores = set(rank.cores)
        joined = [group for group in groups if any(cores.intersection(r.cores) for r in group)]
        groups = [group for group in groups if group not in joined]
        groups.append([other for group in joined for other in group] + [rank])
    return groups


def crowding(ranks: list[Rank]) -> list[str]:
    """Says which ranks share a core."""
    notes = []
    for host, on_host in groupby(sorted(ranks, key=lambda r: r.host), lambda r: r.host):
        for group in _sharers(list(on_host)):
            cpus = {cpu for rank in group for cpu in rank.affinity}
            threads, numbers = sum(r.threads for r in group), _ranges(r.rank for r in group)
            who = f"Ranks {numbers} on {host} share"
            if threads > len(cpus):
                notes.append(
                    f"{who if len(group) > 1 else f'The threads of rank {numbers} share'} cores: "
                    f"{threads} threads run on CPUs {_ranges(cpus)}. Start fewer ranks, lower "
                    "VQTC_NUM_THREADS or OMP_NUM_THREADS, or give each rank more CPUs."
                )
            elif len(group) > 1 and len(cpus) == sum(len(r.affinity) for r in group):
                notes.append(
                    f"{who} cores, since CPUs {_ranges(cpus)} are hardware threads of the same "
                    "ones. `mpiexec --bind-to core` gives each rank its own."
                )
            elif len(group) > 1:
                notes.append(
                    f"{who} CPUs {_ranges(cpus)}, so the system may put two on one core. "
                    "`mpiexec --bind-to core` gives each rank its own."
                )
    return notes


def _survey() -> tuple[str, list[Rank], list[str]] | None:
    """The MPI, the ranks and the problems; None in all processes but the first."""
    started_by = _launcher.launcher()
    first = started_by is None or started_by.rank == 0
    try:
        mpi = _launcher.load()
    except (ImportError, RuntimeError) as failure:
        advice = "Python can run on one rank only. Install an MPI and `pip install mpi4py`."
        problem = f"mpi4py does not load ({str(failure).splitlines()[0]}), so {advice}"
        return ("none", [_describe(None)], [problem]) if first else None
    found = f"{mpi.version} ({mpi.path})"
    # MPI starts only under a launcher that suits it: elsewhere that can end the process.
    if started_by is None:
        return found, [_describe(None)], _launcher.check_path(mpi)
    if started_by.family in (None, mpi.family):
        mpi.module.Init()
        world = mpi.module.COMM_WORLD
        if world.size >= started_by.ranks:
            ranks = world.gather(_describe(world))
            return ranks and (found, ranks, [])
    return (found, [_describe(None)], [_launcher.mismatch(started_by, mpi)]) if first else None


def run(options: argparse.Namespace) -> str:
    if (survey := _survey()) is None:
        return ""
    mpi, ranks, problems = survey
    problems += crowding(ranks)
    if options.json:
        listed = [rank._asdict() for rank in ranks]
        return json.dumps({"version": version(), "mpi": mpi, "ranks": listed, "problems": problems})
    rows = [("rank", "host", "kernel", "threads", "affinity", "memory limit")]
    rows += [
        (
            str(r.rank),
            r.host,
            r.kernel,
            str(r.threads),
            _ranges(r.affinity),
            readable(r.memory_limit),
        )
        for r in ranks
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [f"vqtc {version()}", f"MPI: {mpi}", ""]
    lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, "", *(f"warning: {p}" for p in problems)]).rstrip()
