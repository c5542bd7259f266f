"""Launches each experiment under mpiexec, and sets the results against their targets."""

import argparse
import json
import os
import subprocess
import sys
import tempfile

from bench.targets import Target, show

# Only the loopback interface, under either MPI.
TCP = {
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "MPIR_CVAR_NOLOCAL": "1",
    "UCX_TLS": "self,tcp",
    "UCX_NET_DEVICES": "lo",
}
TWO_CORES = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))


def launch(module, ranks, repeats, environment=None):
    """Gives what the module's ranks record."""
    with tempfile.NamedTemporaryFile("r") as records:
        threads = dict.fromkeys(("OPENBLAS_NUM_THREADS", "VQTC_NUM_THREADS"), "1")
        environment = os.environ | threads | (environment or {})
        environment["VQTC_BENCH_RECORDS"] = records.name
        placing = ["core"] if ranks <= 2 else ["none", "taskset", "-c", TWO_CORES]
        command = ["mpiexec", "-n", str(ranks), "--bind-to", *placing, sys.executable]
        command += ["-m", "mpi4py", "-m", f"bench.small.{module}", str(repeats)]
        subprocess.run(command, env=environment, check=True)
        return [json.loads(line) for line in records]


def overhead(ranks, repeats):
    return [Target(**fields) for fields in launch("overhead", ranks, repeats)]


def against_two_ranks(name, ranks, environment, repeats):
    """Gives each large product's time over its time on two ranks in shared memory."""
    best = [{}, {}]
    for _ in range(2):  # the machine's speed varies from launch to launch
        for times, setting in zip(best, [(2, repeats), (ranks, repeats, environment)], strict=True):
            for found in launch("products", *setting):
                times[found["case"]] = min(found["seconds"], times.get(found["case"], 1e9))
    print(f"\n{'milliseconds':<52}{'two ranks':>12}{name:>12}")
    for case, seconds in best[0].items():
        print(f"{case:<52}{1e3 * seconds:>12.1f}{1e3 * best[1][case]:>12.1f}", flush=True)
    return {case: best[1][case] / seconds for case, seconds in best[0].items()}


def crowded(repeats):
    ratios = against_two_ranks("four ranks", 4, None, repeats)
    return [Target(f"four ranks' time x two's: {c}", r, most=1.3) for c, r in ratios.items()]


def tcp(repeats):
    ratios = against_two_ranks("over TCP", 2, TCP, repeats)
    return [Target(f"TCP's speed x shared memory's: {c}", 1 / r, 0.85) for c, r in ratios.items()]


EXPERIMENTS = {
    "serial": lambda repeats: overhead(1, repeats),
    "pair": lambda repeats: overhead(2, repeats),
    "crowded": crowded,
    "tcp": tcp,
}


def main():
    parser = argparse.ArgumentParser(prog="bench small")
    parser.add_argument("-v", "--variants", nargs="+", choices=EXPERIMENTS, default=EXPERIMENTS)
    parser.add_argument("-n", "--repeats", type=int, default=3, help="report the best of N (3)")
    options = parser.parse_args()
    show([target for name in options.variants for target in EXPERIMENTS[name](options.repeats)])


main()
