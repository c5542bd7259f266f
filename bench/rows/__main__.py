"""Runs the rows suite on the ranks that bench/__main__.py launched."""

from dataclasses import asdict

from bench.harness import LAUNCH, WORLD, Ceilings, record, say
from bench.options import parse, variants_in
from bench.rows import hosts, overheads, peers, shapes
from bench.rows.cases import select


def main():
    options = parse()
    cases = select(options.cases)
    variants = variants_in(options, LAUNCH)
    if "threads" in variants:
        shapes.compare_threads(cases, options.repeats)
        return

    context = hosts.Context(WORLD)
    ceilings = Ceilings.measure()
    say(f"vqtc kernel {context.kernel}; peer {peers.VERSION}; best of {options.repeats}")
    targets = []
    if set(variants) - set(overheads.EXPERIMENTS):
        targets += shapes.run(cases, context, variants, options.repeats, ceilings)
    for name, experiment in overheads.EXPERIMENTS.items():
        if name in variants:
            targets += experiment(context, options.repeats)
    context.close()
    for target in targets:
        record(**asdict(target))


main()
