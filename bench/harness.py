"""Timing, ceilings and reporting for every suite. Functions that time are collective."""

import ctypes
import math
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from mpi4py import MPI

WORLD = MPI.COMM_WORLD

native = ctypes.CDLL(os.environ["VQTC_BENCH_NATIVE"])
native.multiply_add.restype = ctypes.c_double
native.multiply_add.argtypes = [ctypes.c_int64]
native.read_through.restype = ctypes.c_double
native.read_through.argtypes = [ctypes.c_void_p, ctypes.c_int64, ctypes.c_int]


def say(text=""):
    if WORLD.rank == 0:
        print(text, flush=True)


def best_times(runs, repeats, check=lambda name, result: None):
    """Run the contenders in turn, and give each one's best time on its slowest rank."""
    best = dict.fromkeys(runs, math.inf)
    for _ in range(repeats):
        for name, run in runs.items():
            WORLD.Barrier()
            start = time.perf_counter()
            result = run()
            seconds = time.perf_counter() - start
            best[name] = min(best[name], WORLD.allreduce(seconds, MPI.MAX))
            check(name, result)
            del result  # freeing it is not charged to the next contender
    return best


@dataclass(frozen=True)
class Ceilings:
    """What all the ranks reach together, per second."""

    flops: float
    bytes: float

    @classmethod
    def measure(cls):
        rounds = 4_000_000
        flops = native.multiply_add(rounds)
        arithmetic = best_times({"fma": lambda: native.multiply_add(rounds)}, repeats=8)
        data = np.ones(2**25)
        reads = {n: lambda n=n: native.read_through(data.ctypes.data, data.size, n) for n in (1, 4)}
        memory = best_times(reads, repeats=5)
        return cls(
            WORLD.size * flops / arithmetic["fma"], WORLD.size * data.nbytes / min(memory.values())
        )

    def floor(self, case):
        return max(case.flops / self.flops, case.bytes / self.bytes)


def describe_machine(ceilings):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpus = WORLD.allgather(sorted(os.sched_getaffinity(0)))
    name, version = MPI.get_vendor()
    say(f"{model[1] if model else 'CPU'}; CPUs by rank {cpus}; {name} {version[0]}.{version[1]}")
    say(
        f"FMA peak {ceilings.flops / 1e9:.1f} GFLOP/s with {native.vector_bits()}-bit vectors; "
        f"memory read at {ceilings.bytes / 1e9:.1f} GB/s"
    )


def resident_growth(run):
    """Bytes by which this process's resident memory rises at its peak during run()."""

    def kibibytes(field):
        return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = kibibytes("VmRSS")
    result = run()
    return 1024 * (kibibytes("VmHWM") - before), result


@dataclass(frozen=True)
class Target:
    description: str
    value: float
    least: float = -math.inf
    most: float = math.inf

    def __str__(self):
        verdict = "met" if self.least <= self.value <= self.most else "MISSED"
        bound = f">= {self.least:g}" if self.most == math.inf else f"<= {self.most:g}"
        return f"{verdict:<7}{self.value:>8.2f} {bound:<8} {self.description}"
