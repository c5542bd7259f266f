"""Timing, and the ceilings of the GPU and its link."""

import time
from typing import NamedTuple

import torch


def best(calls, repeats):
    """Each call's shortest time, until its GPU work is over. They take turns, after one warm-up."""
    seconds = [[] for _ in calls]
    for _ in range(repeats + 1):
        for times, call in zip(seconds, calls, strict=True):
            torch.cuda.synchronize()
            start = time.perf_counter()
            call()
            torch.cuda.synchronize()
            times.append(time.perf_counter() - start)
    return [min(times[1:]) for times in seconds]


class Ceilings(NamedTuple):
    """Flops a second, and bytes a second in the GPU's memory, to it and from it."""

    flops: float
    memory: float
    up: float
    down: float

    @classmethod
    def measure(cls):
        a = torch.randn(8192, 8192, dtype=torch.float64, device="cuda")
        b, pinned = torch.empty_like(a), torch.empty(a.shape, dtype=a.dtype, pin_memory=True)
        calls = [
            lambda: torch.matmul(a, a, out=b),
            lambda: b.copy_(a),
            lambda: pinned.copy_(a),
            lambda: b.copy_(pinned),
        ]
        product, copy, down, up = best(calls, 3)
        return cls(2 * len(a) ** 3 / product, 2 * a.nbytes / copy, a.nbytes / up, a.nbytes / down)

    def __str__(self):
        return (
            f"cuBLAS {self.flops / 1e12:.1f} TFLOP/s, memory {self.memory / 1e9:.0f} GB/s, "
            f"pinned copies {self.up / 1e9:.1f} GB/s up and {self.down / 1e9:.1f} down"
        )
