"""Launches a suite under mpiexec, once for each number of ranks and threads that it needs."""

import json
import os
import subprocess
import sys
import tempfile

from bench.options import LAUNCHES, chosen_package, parse, variants_in


def run(launch, package, records):
    threads = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TBLIS_NUM_THREADS", "VQTC_NUM_THREADS")
    environment = os.environ | dict.fromkeys(threads, str(launch.threads))
    environment["VQTC_BENCH_RECORDS"] = records
    # These would hold the peers to an older kernel.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        environment.pop(name, None)
    binding = "core" if launch.threads == 1 else "none"
    command = ["mpiexec", "-n", str(launch.ranks), "--bind-to", binding, sys.executable]
    command += ["-m", "mpi4py", "-m", package, *sys.argv[1:]]  # mpi4py aborts if a rank raises
    if status := subprocess.call(command, env=environment):
        sys.exit(status)


def main():
    package = chosen_package()
    if not hasattr(package, "VARIANTS"):
        sys.exit(subprocess.call([sys.executable, "-m", package.__name__, *sys.argv[2:]]))
    options = parse()
    with tempfile.NamedTemporaryFile("r") as records:
        for launch in LAUNCHES:
            if variants_in(options, launch):
                run(launch, options.package.__name__, records.name)
        options.package.conclude([json.loads(line) for line in records])


main()
