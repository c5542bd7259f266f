"""The experiments with a shape of their own. Each yields targets."""

import time
from statistics import median

from mpi4py import MPI

from bench.harness import WORLD, best_times
from bench.rows import hosts
from bench.rows.cases import Case, Problem
from bench.targets import Target

# About 10 microseconds, or some hundred times the arithmetic on a row.
WORK_PER_ROW = 2000


def slow_provider(context, repeats):
    case = Case.named("c128-30x26x20000")
    problems = {"two": Problem(case, WORLD), "one": Problem(case, MPI.COMM_SELF)}
    alone = hosts.Context(MPI.COMM_SELF)

    def check(name, result):
        if WORLD.rank == 0:
            problems[name].check(name, result)

    layouts = [("pairwise", owners) for owners in hosts.OWNERS] + [("compensated", "cyclic")]
    for layout in layouts:
        whole = alone.contraction(problems["one"], *layout, WORK_PER_ROW)
        runs = {
            "two": context.contraction(problems["two"], *layout, WORK_PER_ROW),
            "one": whole if WORLD.rank == 0 else lambda: None,
        }
        best = best_times(runs, repeats, check)
        description = f"provider: two ranks x one, {', '.join(layout)}"
        yield Target(description, best["one"] / best["two"], least=1.8)
    alone.close()


def latency(context, repeats):
    problem = Problem(Case.named("c128-2x3x3"), WORLD)
    layout, calls = ("compensated", "cyclic"), 500
    callers = {
        "C": context.contraction(problem, *layout),
        "Python": hosts.from_python(problem, *layout, per_row=True),
    }
    runs = {name: lambda c=call: [c() for _ in range(calls)] for name, call in callers.items()}

    def check(name, results):
        for result in results:
            problem.check(name, result)

    for name, seconds in best_times(runs, repeats, check).items():
        description = f"latency: microseconds for three rows, from {name}"
        yield Target(description, 1e6 * seconds / calls, most=100)


def close(_context, repeats):
    times = []
    for _ in range(20 * repeats):
        context = hosts.Context(WORLD)
        WORLD.Barrier()
        start = time.perf_counter()
        context.close()
        times.append(WORLD.allreduce(time.perf_counter() - start, MPI.MAX))
    yield Target("close: median microseconds", 1e6 * median(times), most=1000)


EXPERIMENTS = {"provider": slow_provider, "latency": latency, "close": close}
