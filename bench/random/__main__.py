"""Runs the random suite on the ranks that bench/__main__.py launched."""

from bench.einsum.contenders import Contenders
from bench.harness import LAUNCH, Ceilings, record, say
from bench.options import parse, variants_in
from bench.random.draw import select


def main():
    options = parse()
    cases = select(options)
    (variant,) = variants_in(options, LAUNCH)
    ceilings = Ceilings.measure()
    with Contenders(options) as contenders:
        say(f"{len(cases)} cases of seed {options.seed}")
        for case in cases:
            best, _ = contenders.time(case)
            record(variant=variant, case=case.name, floor=ceilings.floor(case), seconds=best)


main()
