"""Streamed operands against resident ones, and einsums of three or more operands against NumPy."""

from statistics import geometric_mean

from bench.options import ONE_THREAD, TWO_RANKS, TWO_THREADS, Variant
from bench.targets import Target, show

CASES_HELP = "the cases whose kind (stream, sink, chain) or name contains TEXT"

VARIANTS = {
    "ranks": Variant(TWO_RANKS, "two ranks; NumPy adds MPI_Reduce where the split is summed"),
    "threads": Variant(TWO_THREADS, "one process with two threads"),
    "single": Variant(ONE_THREAD, "one thread", by_default=False),
}


def add_options(parser):
    parser.add_argument("--routes", action="store_true", help="print each case's route")


def conclude(records):
    targets = []
    for variant in VARIANTS:
        for host in ("c", "python"):
            own = [r for r in records if r["variant"] == variant]
            if speeds := [r["speed"][host] for r in own if r["kind"] == "stream"]:
                what = f"{variant}, {host}: streamed x resident"
                targets.append(Target(f"{what}, mean", geometric_mean(speeds), least=0.85))
                targets.append(Target(f"{what}, lowest", min(speeds), least=0.85))
            if speeds := [r["speed"][host] for r in own if r["kind"] == "chain"]:
                what = f"{variant}, {host}: chains x NumPy, mean"
                targets.append(Target(what, geometric_mean(speeds), least=1))
    show(targets)
