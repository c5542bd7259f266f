"""What runs in the process that has a given number of threads."""

import math
import time

import numpy as np

import vqtc


def best_times(case, repeats, with_numpy):
    """vqtc's and NumPy's, on the threads that the environment names."""
    chance = np.random.default_rng(0)
    arrays = [
        chance.random((*case.shape(term), case.dtype.itemsize // 8)).view(case.dtype)[..., 0]
        for term in case.terms[: 2 - case.same]
    ]
    left, right, best = arrays[0], arrays[-1], [math.inf, math.inf]
    out = vqtc.einsum(case.subscripts, left, right)
    runs = [lambda: vqtc.einsum(case.subscripts, left, right, out=out)]
    if with_numpy:
        runs.append(lambda: np.einsum(case.subscripts, left, right, optimize=True))
    # Not in turns: OpenBLAS's threads would still be spinning when vqtc's start.
    for who, run in enumerate(runs):
        for _ in range(repeats):
            start = time.perf_counter()
            result = run()
            best[who] = min(best[who], time.perf_counter() - start)
    if with_numpy:
        np.testing.assert_allclose(out, result, rtol=1e-10)
    return best
