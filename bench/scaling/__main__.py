"""Times products on more and more threads, beside NumPy, and then with ten times the work."""

import argparse
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

from bench.einsum.cases import select
from bench.scaling.timing import best_times
from bench.targets import Target, show

# Each case with the label that grows tenfold. It starts at a size that no cache holds.
CASES = {
    "ab-ac-cb": "b",
    "ccsd-ring": "m",
    "ri-k-build": "P",
    "ri-half-transform": "P",
    "plane-wave-overlap": "g",
    "abcd-dbea-ec": "a",
    "ri-j-fit": "P",
}


def on_threads(threads, cases, repeats, with_numpy):
    """In a new process, since OpenBLAS counts its threads as it loads."""
    os.environ |= dict.fromkeys(("OPENBLAS_NUM_THREADS", "VQTC_NUM_THREADS"), str(threads))
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return [pool.submit(best_times, case, repeats, with_numpy).result() for case in cases]


def follow_threads(cases, options):
    print("Milliseconds, speed over one thread, and speed over NumPy on as many")
    times = {count: on_threads(count, cases, options.repeats, True) for count in options.threads}
    print(f"{'threads':<20}" + "".join(f"{count:>20}" for count in times))
    for i, case in enumerate(cases):
        first = times[options.threads[0]][i][0]
        row = [own[i] for own in times.values()]
        cells = [f"{1e3 * t:>9.1f}{first / t:>6.2f}{peer / t:>5.1f}" for t, peer in row]
        print(f"{case.name:<20}" + "".join(cells))
        if case.compute_bound and options.threads[:2] == [1, 2]:
            yield Target(f"two threads over one, {case.name}", first / times[2][i][0], least=1.85)


def follow_work(cases, options):
    for case in cases:
        label = CASES[case.name]
        small = replace(case, extents=case.extents | {label: case.extents[label] // 2})
        large = replace(case, extents=case.extents | {label: 10 * small.extents[label]})
        (short, _), (long, _) = on_threads(
            options.threads[-1], [small, large], options.repeats, False
        )
        yield Target(f"time for ten times the work, {case.name}", long / short, most=11)


def main():
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser("bench scaling", description=__doc__)
    counts = [2**power for power in range(cores.bit_length())]
    parser.add_argument("--threads", type=int, nargs="+", default=counts, metavar="N")
    parser.add_argument("-n", "--repeats", type=int, default=5, metavar="N")
    parser.add_argument("--no-tenfold", action="store_true", help="which takes 3 GiB")
    options = parser.parse_args()
    cases = select("einsum", list(CASES))
    targets = list(follow_threads(cases, options))
    show(targets if options.no_tenfold else [*targets, *follow_work(cases, options)])


main()
