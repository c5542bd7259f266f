"""Timing and ceilings for every suite. Functions that time are collective."""

import ctypes
import json
import math
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Barrier

import numpy as np
from mpi4py import MPI

from bench.native import native
from bench.options import Launch

WORLD = MPI.COMM_WORLD
LAUNCH = Launch(WORLD.size, int(os.environ["VQTC_NUM_THREADS"]))

# A contender whose call is short repeats it for this long in each turn.
TURN_SECONDS = 0.008


def say(text=""):
    if WORLD.rank == 0:
        print(text, flush=True)


def record(**fields):
    """Hand a result to the launcher."""
    if WORLD.rank == 0:
        with Path(os.environ["VQTC_BENCH_RECORDS"]).open("a") as records:
            print(json.dumps(fields), file=records)


def random_array(seed, shape, dtype):
    values = np.empty(shape, dtype)
    lanes = values.reshape(-1).view(np.float64)
    np.random.default_rng(seed).random(out=lanes)
    lanes -= 0.5
    return values


def reduce(part):
    """A peer's MPI_Reduce of a contiguous array: in place on rank 0, None elsewhere."""
    lanes = part.ravel("K").view(np.float64)
    if WORLD.rank == 0:
        WORLD.Reduce(MPI.IN_PLACE, lanes)
        return part
    return WORLD.Reduce(lanes, None)


def settle():
    """Wait while OpenBLAS's and OpenMP's threads still spin, on the next contender's core."""
    nap = 0.005
    while LAUNCH.threads > 1:
        before = time.process_time()
        time.sleep(nap)
        if time.process_time() - before < nap / 10:
            return


def best_times(runs, repeats, check=lambda name, result: None):
    """Run the contenders in turn, and give each one's best time on its slowest rank."""
    best = dict.fromkeys(runs, math.inf)
    for _ in range(repeats):
        for name, run in runs.items():
            settle()
            spent = 0
            while spent < TURN_SECONDS:
                result = None  # freeing it is not charged to the next call
                WORLD.Barrier()
                start = time.perf_counter()
                result = run()
                seconds = WORLD.allreduce(time.perf_counter() - start, MPI.MAX)
                best[name], spent = min(best[name], seconds), spent + max(seconds, 2e-4)
            check(name, result)
    return best


@dataclass(frozen=True)
class Ceilings:
    """What all the ranks and threads of this launch reach together, per second."""

    flops: float
    bytes: float

    @classmethod
    def measure(cls):
        """Bandwidth is the best of four loops over 256 MiB a core, counting bytes in and out."""
        rounds, count = 4_000_000, 2**25
        arrays = [np.ones(count) for _ in range(LAUNCH.threads)]
        loops = {
            "FMA": lambda _: native.multiply_add(ctypes.c_int64(rounds)),
            "read": lambda array: native.read_through(*array, 1),
            "four-stream read": lambda array: native.read_through(*array, 4),
            "copy": lambda array: native.copy_half(*array),
            "non-temporal write": lambda array: native.stream_out(*array),
        }
        arguments = [(array.ctypes, ctypes.c_int64(count)) for array in arrays]
        own_cpus = sorted(os.sched_getaffinity(0))

        def on_own_cpu(loop, thread):
            """Two threads that shared a core would lower the ceiling, and flatter every result."""
            os.sched_setaffinity(0, {own_cpus[thread % len(own_cpus)]})
            together.wait()
            loop(arguments[thread])

        together, threads = Barrier(LAUNCH.threads), range(LAUNCH.threads)
        with ThreadPoolExecutor(LAUNCH.threads) as pool:
            runs = {
                name: lambda loop=loop: list(pool.map(partial(on_own_cpu, loop), threads))
                for name, loop in loops.items()
            }
            best = best_times(runs, repeats=10)
        cores = LAUNCH.ranks * LAUNCH.threads
        flops = cores * rounds * native.flops_per_round() / best.pop("FMA")
        rates = {name: cores * 8 * count / seconds for name, seconds in best.items()}

        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        cpus = WORLD.allgather(own_cpus)
        mpi, version = MPI.get_vendor()
        say(
            f"\n{model[1] if model else 'CPU'}; {mpi} {version[0]}.{version[1]}; {LAUNCH} on {cpus}"
        )
        say(f"FMA peak {flops / 1e9:.1f} GFLOP/s with {native.vector_bits()}-bit vectors")
        say("GB/s: " + ", ".join(f"{name} {rate / 1e9:.1f}" for name, rate in rates.items()))
        return cls(flops, max(rates.values()))

    def floor(self, case):
        return max(case.flops / self.flops, case.bytes / self.bytes)


def resident_growth(run):
    """Bytes by which this process's resident memory rises at its peak during run()."""

    def kibibytes(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = kibibytes("VmRSS")
    result = run()
    return 1024 * (kibibytes("VmHWM") - before), result
