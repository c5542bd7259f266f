"""Runs the rows suite on the ranks that bench/__main__.py launched."""

from bench.harness import WORLD, Ceilings, describe_machine, say
from bench.options import parse, variants_on
from bench.rows import hosts, overheads, peers, shapes
from bench.rows.cases import select


def main():
    options = parse()
    cases = select(options.cases)
    variants = variants_on(options, WORLD.size)
    if "threads" in variants:
        shapes.compare_threads(cases, options.repeats)
        return

    context = hosts.Context(WORLD)
    ceilings = Ceilings.measure()
    describe_machine(ceilings)
    say(f"vqtc kernel {context.kernel}; peer {peers.VERSION}; best of {options.repeats}")
    targets = []
    if set(variants) - set(overheads.EXPERIMENTS):
        targets += shapes.run(cases, context, variants, options.repeats, ceilings)
    for name, experiment in overheads.EXPERIMENTS.items():
        if name in variants:
            targets += experiment(context, options.repeats)
    context.close()
    if targets:
        say("\nTargets\n" + "\n".join(map(str, targets)))


main()
