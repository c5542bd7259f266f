"""Freshly drawn einsums against NumPy and TBLIS, listed worst first."""

import os
import secrets
from statistics import geometric_mean

from bench.einsum import CONTENDERS
from bench.einsum.summary import PEERS, grouped, lowest, speed_ups
from bench.options import ONE_THREAD, TWO_RANKS, TWO_THREADS, Variant, add_choices
from bench.targets import Target, show

CASES_HELP = "the drawn cases that contain TEXT; or any case, written as the suite prints it"

VARIANTS = {
    "ranks": Variant(TWO_RANKS, "two ranks; the peers add MPI_Reduce where the split is summed"),
    "threads": Variant(TWO_THREADS, "one process with two threads"),
    "single": Variant(ONE_THREAD, "one thread"),
}

LEAST_MEAN_SPEED_UP = {"numpy": 2, "tblis": 1.4}


def add_options(parser):
    # make exports SEED=n. The launcher draws a missing one, and the ranks inherit it.
    seed = os.environ.setdefault("SEED", str(secrets.randbelow(10**6)))
    parser.add_argument("--seed", type=int, default=seed, help="SEED, or else a new one")
    parser.add_argument("--count", type=int, default=40, help="how many cases to draw (40)")
    parser.add_argument("--least", type=float, default=1 / 1024, metavar="MIB", help="(1 KiB)")
    parser.add_argument("--most", type=float, default=1024, metavar="MIB", help="(1024)")
    add_choices(parser, ["-w", "--who"], CONTENDERS, ["python", "c", "numpy", "tblis"])


def list_worst_first(variant, records, ratios):
    print(f"\n{variant}: speed over the best peer, then the floor and the best time over it")
    print("".join(f"{who:>11}" for who in [*ratios, "floor ms", "x floor"]))
    for record in sorted(records, key=lambda r: min(own[r["case"]] for own in ratios.values())):
        over_floor = min(record["seconds"][who] for who in ratios) / record["floor"]
        figures = "".join(f"{own[record['case']]:>11.2f}" for own in ratios.values())
        print(f"{figures}{1e3 * record['floor']:>11.4f}{over_floor:>11.1f}  {record['case']}")


def conclude(records):
    targets = []
    for variant, own in grouped(records, "variant"):
        hosts = [who for who in PEERS if who in own[0]["seconds"]]
        ratios = {who: found for who in hosts if (found := speed_ups(own, who, own, PEERS[who]))}
        if ratios:
            list_worst_first(variant, own, ratios)
        for who in ratios:
            for peer, least in LEAST_MEAN_SPEED_UP.items():
                forms = [form for form in PEERS[who] if form.startswith(peer)]
                if found := speed_ups(own, who, own, forms):
                    mean = geometric_mean(found.values())
                    targets.append(Target(f"{variant}, {who}: mean x {peer}", mean, least=least))
            targets += lowest(f"{variant}, {who}: lowest x the best peer", ratios[who], 0.8)
    show(targets)
