"""Launches a suite: two ranks bound to a core each, then one rank that may use both cores."""

import os
import subprocess
import sys

from bench.options import parse, variants_on

BINDING = {2: "core", 1: "none"}


def main():
    options = parse()
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "VQTC_NUM_THREADS": "1"}
    # These would hold the peer to an older kernel.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        environment.pop(name, None)
    # `-m mpi4py` aborts the job when one rank raises.
    worker = [sys.executable, "-m", "mpi4py", "-m", f"bench.{options.suite}", *sys.argv[1:]]
    for ranks, binding in BINDING.items():
        if variants_on(options, ranks):
            launch = ["mpiexec", "-n", str(ranks), "--bind-to", binding, *worker]
            if status := subprocess.call(launch, env=environment):
                sys.exit(status)


main()
