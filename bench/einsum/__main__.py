"""Runs an einsum suite on the ranks that bench/__main__.py launched."""

from bench.einsum import hosts
from bench.einsum.cases import select
from bench.einsum.contenders import Contenders
from bench.einsum.problem import Data, Problem
from bench.harness import LAUNCH, Ceilings, best_times, record, say
from bench.options import parse, variants_in

MISALIGNED_FROM_FLOPS = 1e10


def compare_with_peers(case, variant, contenders, floor):
    best, route = contenders.time(case)
    about = {"suite": case.suite, "case": case.name, "compute_bound": case.compute_bound}
    record(variant=variant, floor=floor, seconds=best, **about)
    figures = "".join(f"{seconds / floor:>11.2f}" for seconds in best.values())
    say(f"{case.name:<20}{1e3 * floor:>9.2f}{figures}  {route}".rstrip())


def compare_splits(case, options, c_context):
    splits = {"aligned": case.aligned} | case.misalignments()
    if len(splits) == 1 or case.flops < MISALIGNED_FROM_FLOPS:
        return
    data = Data(case)
    problems = {kind: Problem(data, labels) for kind, labels in splits.items()}
    runs = {kind: hosts.FromC(c_context, problem) for kind, problem in problems.items()}
    best = best_times(runs, options.repeats, lambda kind, out: problems[kind].check(kind, out))
    record(variant="misaligned", suite=case.suite, case=case.name, seconds=best)
    for kind, seconds in best.items():
        say(
            f"{case.name:<20}{kind:<14} split {','.join(splits[kind])} {1e3 * seconds:>9.2f} ms"
            f"{best['aligned'] / seconds:>6.2f} x aligned  {runs[kind].route}"
        )


def main():
    options = parse()
    cases = select(options.suite, options.cases)
    variants = variants_in(options, LAUNCH)
    ceilings = Ceilings.measure()
    with Contenders(options) as contenders:
        for variant in variants:
            say()
            if variant != "misaligned":
                say(
                    f"{'time over floor':<20}{'floor ms':>9}"
                    + "".join(map("{:>11}".format, options.who))
                )
            for case in cases:
                if variant == "misaligned":
                    compare_splits(case, options, contenders.c_context)
                else:
                    compare_with_peers(case, variant, contenders, ceilings.floor(case))


main()
