"""The experiments that run on every case."""

from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean

from mpi4py import MPI

from bench.harness import WORLD, best_times, resident_growth, say
from bench.rows import hosts, peers
from bench.rows.cases import Case, Problem
from bench.targets import Target

FROM_C = {
    "c": ("pairwise", "block"),
    "cyclic": ("pairwise", "cyclic"),
    "compensated": ("compensated", "cyclic"),
    "compensated-block": ("compensated", "block"),
}
PER_ROW = {"per-row": "block", "per-row-cyclic": "cyclic"}
TIMED = ["python", *FROM_C, *PER_ROW]

MEBIBYTE = 2**20


@dataclass(frozen=True)
class Timing:
    case: Case
    variant: str
    seconds: float
    times_peer: float
    over_floor: float
    share_of_peak: float

    def __str__(self):
        return (
            f"{self.case.name:<22}{self.variant:<18}{1e3 * self.seconds:>9.2f}"
            f"{self.case.flops / self.seconds / 1e9:>9.1f}{self.times_peer:>8.2f}"
            f"{self.over_floor:>8.2f}{100 * self.share_of_peak:>8.1f}"
        )


HEADING = (
    f"{'case':<22}{'variant':<18}{'ms':>9}{'GFLOP/s':>9}{'x peer':>8}{'/ floor':>8}{'% peak':>8}"
    "  route"
)


def contenders(problem, context, variants):
    runs = {order: partial(peers.direct, problem, order) for order in "CF"}
    for name in variants:
        if name in FROM_C:
            runs[name] = context.contraction(problem, *FROM_C[name])
        elif name == "python":
            runs[name] = hosts.from_python(problem, "pairwise", "block")
        elif name in PER_ROW:
            runs["loop"] = partial(peers.panel_loop, problem, hosts.row_provider(problem, "block"))
            runs[name] = hosts.from_python(problem, "pairwise", PER_ROW[name], per_row=True)
    return runs


def time_case(problem, context, variants, repeats, ceilings):
    case, routes = problem.case, {}

    def check(name, result):
        problem.check(name, result)
        if name in FROM_C:
            routes[name] = result.route.decode()

    best = best_times(contenders(problem, context, variants), repeats, check)
    best = {"gemm + reduce": min(best.pop("C"), best.pop("F"))} | best
    timings = []
    for name, seconds in best.items():
        peer = best["loop" if name == "loop" or name in PER_ROW else "gemm + reduce"]
        share = case.flops / seconds / ceilings.flops
        timings.append(
            Timing(case, name, seconds, peer / seconds, seconds / ceilings.floor(case), share)
        )
        say(f"{timings[-1]}  {routes.get(name, '')}".rstrip())
    return timings


def memory_beyond_census(problem, context):
    """The most MiB by which any rank's resident memory outgrows its census."""
    excesses = []
    for name, arguments in FROM_C.items():
        growth, job = resident_growth(context.contraction(problem, *arguments))
        problem.check(name, job)
        excess = WORLD.allreduce(growth - job.census_bytes, MPI.MAX) / MEBIBYTE
        census = WORLD.allreduce(job.census_bytes, MPI.MAX) / MEBIBYTE
        say(
            f"{problem.case.name:<22}{name:<18} census {census:.2f} MiB, "
            f"resident growth beyond it {excess:+.2f} MiB"
        )
        excesses.append(excess)
    return max(excesses)


def summarise(title, timings):
    if not timings:
        return
    say(f"\n{title:<40}{'x peer':>9}{'lowest':>9}{'/ floor':>9}")
    for variant in dict.fromkeys(timing.variant for timing in timings):
        own = [timing for timing in timings if timing.variant == variant]
        ratios = [timing.times_peer for timing in own]
        over_floor = geometric_mean(timing.over_floor for timing in own)
        say(f"  {variant:<38}{geometric_mean(ratios):>9.2f}{min(ratios):>9.2f}{over_floor:>9.2f}")


def speed_targets(timings):
    def judge(variant, description, figure, least, among=timings):
        if own := [timing for timing in among if timing.variant == variant]:
            yield Target(f"{variant}: {description} ({len(own)} cases)", figure(own), least=least)

    def mean_ratio(own):
        return geometric_mean(timing.times_peer for timing in own)

    def lowest_ratio(own):
        return min(timing.times_peer for timing in own)

    def lowest_share(own):
        return 100 * min(timing.share_of_peak for timing in own)

    large = [timing for timing in timings if timing.case.left * timing.case.right >= 130 * 100]
    large_complex = [timing for timing in large if timing.case.complex]
    for variant in ("c", "python"):
        yield from judge(variant, "geometric mean of x peer", mean_ratio, 1.1)
        yield from judge(variant, "lowest x peer", lowest_ratio, 0.9)
    yield from judge("cyclic", "lowest x peer from 130x100 up", lowest_ratio, 0.8, large)
    for variant in ("compensated", "compensated-block"):
        description = "lowest % of peak, complex, from 130x100 up"
        yield from judge(variant, description, lowest_share, 20, large_complex)
    for variant in PER_ROW:
        yield from judge(variant, "lowest x the Python loop", lowest_ratio, 0.8)


def run(cases, context, variants, repeats, ceilings):
    """Prints the table, and returns the targets. Those of speed count the tuned cases only."""
    timings, excesses = [], []
    say(f"\n{HEADING}")
    for case in cases:
        problem = Problem(case, WORLD)
        if "memory" in variants:
            excesses.append(memory_beyond_census(problem, context))
        if set(variants) & set(TIMED):
            timings += time_case(problem, context, variants, repeats, ceilings)
    tuned = [timing for timing in timings if timing.case.tuned]
    summarise("Geometric means, tuned cases", tuned)
    summarise("Geometric means, untuned cases", [t for t in timings if not t.case.tuned])
    targets = list(speed_targets(tuned))
    if excesses:
        targets.append(Target("memory: most MiB beyond the census", max(excesses), most=16))
    return targets


def compare_threads(cases, repeats):
    contexts = {threads: hosts.Context(WORLD, threads) for threads in (1, 2)}
    say(f"\n{'One rank':<22}{'summation':<18}{'1 thread':>10}{'2 threads':>11}{'speed-up':>10}")
    for case in cases:
        problem = Problem(case, WORLD)
        for summation in ("pairwise", "compensated"):
            runs = {n: one.contraction(problem, summation, "block") for n, one in contexts.items()}
            best = best_times(runs, repeats, problem.check)
            say(
                f"{case.name:<22}{summation:<18}{1e3 * best[1]:>7.2f} ms{1e3 * best[2]:>8.2f} ms"
                f"{best[1] / best[2]:>10.2f}"
            )
    for context in contexts.values():
        context.close()
