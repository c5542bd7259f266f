"""Launches each contender in turn, since thread and BLAS settings are read only at start-up."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from typing import NamedTuple

from bench.apps.molecules import MOLECULES
from bench.options import add_choices
from bench.targets import Target, show

LEAST_SPEEDUP = {"J and K": 1.3, "MP2": 1.2}
MEMORY_RANKS = 1, 2, 4


class Contender(NamedTuple):
    description: str
    who: str
    ranks: int = 1
    threads: int = 2
    blas_threads: int = 1
    blas_kernel: str | None = None


# The OpenBLAS in PySCF's wheel is older than many CPUs, and takes a slow kernel unless it is told.
CONTENDERS = {
    "ranks": Contender("vqtc on two ranks", "vqtc", ranks=2, threads=1),
    "threads": Contender("vqtc on two threads", "vqtc"),
    "pyscf": Contender("PySCF with two threads everywhere", "pyscf", blas_threads=2),
    "pyscf-1": Contender("the same with OPENBLAS_NUM_THREADS=1", "pyscf"),
    "pyscf-avx2": Contender("and OPENBLAS_CORETYPE=Haswell", "pyscf", blas_kernel="Haswell"),
    "pyscf-avx512": Contender("or OPENBLAS_CORETYPE=SkylakeX", "pyscf", blas_kernel="SkylakeX"),
}


def launch(contender, molecule, repeats):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    environment |= dict.fromkeys(("OMP_NUM_THREADS", "VQTC_NUM_THREADS"), str(contender.threads))
    environment["OPENBLAS_NUM_THREADS"] = str(contender.blas_threads)
    if contender.blas_kernel:
        environment["OPENBLAS_CORETYPE"] = contender.blas_kernel
    command = ["mpiexec", "-n", str(contender.ranks)]
    command += ["--bind-to", "core" if contender.ranks == 2 else "none", sys.executable]
    command += ["-m", "mpi4py", "-m", "bench.apps.worker", contender.who, molecule, str(repeats)]
    with tempfile.NamedTemporaryFile("r") as records:
        subprocess.run(command, env=environment | {"VQTC_BENCH_RECORDS": records.name}, check=True)
        return json.load(records)


def check_energies(results):
    first, *others = results.values()
    for result in others:
        for job, energies in result["energies"].items():
            for energy, expected in zip(energies, first["energies"][job], strict=True):
                if not abs(energy - expected) < 1e-9 * max(1, abs(expected) / 100):
                    sys.exit(f"{job}: one contender gave {energy} Eh and another {expected} Eh")


def compare_speed(molecule, names, repeats):
    results = {name: launch(CONTENDERS[name], molecule, repeats) for name in names}
    check_energies(results)
    peers = [name for name in names if CONTENDERS[name].who == "pyscf"]
    ours = [name for name in names if name not in peers] if peers else []
    print(f"\n{molecule}: {results[names[0]]['size']}")
    headings = names + [f"x, {name}" for name in ours]
    print(f"{'milliseconds':<22}" + "".join(map("{:>13}".format, headings)))
    for job in results[names[0]]["seconds"]:
        times = {name: result["seconds"][job] for name, result in results.items()}
        speedups = {name: min(times[peer] for peer in peers) / times[name] for name in ours}
        cells = [f"{1e3 * time:>13.1f}" for time in times.values()]
        print(f"{job:<22}" + "".join([*cells, *map("{:>13.2f}".format, speedups.values())]))
        for name, speedup in speedups.items():
            if job in LEAST_SPEEDUP:
                what = f"{molecule}, {job}: {CONTENDERS[name].description} over the best PySCF"
                yield Target(what, speedup, least=LEAST_SPEEDUP[job])


def compare_memory(molecule):
    sizes = {n: launch(Contender("", "memory", n, threads=1), molecule, 1) for n in MEMORY_RANKS}
    print(f"\n{molecule}: MiB on the fullest rank; PySCF holds {sizes[1]['packed'] / 2**20:.1f}")
    print(f"{'ranks':<8}{'share':>8}{'resident growth while it is built':>36}")
    for ranks, size in sizes.items():
        print(f"{ranks:<8}{size['share'] / 2**20:>8.1f}{size['growth'] / 2**20:>36.1f}")
        if ranks > 1:
            what = f"{molecule}: the share on {ranks} ranks over 1/{ranks} of that on one"
            yield Target(what, ranks * size["share"] / sizes[1]["share"], most=1.02)


def main():
    parser = argparse.ArgumentParser("bench apps", formatter_class=argparse.RawTextHelpFormatter)
    bases = {name: molecule["basis"] for name, molecule in MOLECULES.items()}
    add_choices(parser, ["-c", "--cases"], bases, list(bases))
    choices = {name: contender.description for name, contender in CONTENDERS.items()}
    choices["memory"] = "the tensor's size on each of " + ", ".join(map(str, MEMORY_RANKS))
    add_choices(parser, ["-w", "--who"], choices, list(choices))
    parser.add_argument("-n", "--repeats", type=int, default=5, help="report the best of N (5)")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    targets = []
    for molecule in options.cases:
        if timed := [name for name in options.who if name in CONTENDERS]:
            targets += compare_speed(molecule, timed, options.repeats)
        if "memory" in options.who:
            targets += compare_memory(molecule)
    show(targets)


main()
