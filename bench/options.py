"""The command line, which the launcher and the ranks both read."""

import argparse
import importlib
import sys
from pathlib import Path
from typing import NamedTuple

# Suite: package. Each folder is a suite, and chem and tccg are the two halves of einsum.
SUITES = {
    main.parent.name: main.parent.name for main in Path(__file__).parent.glob("*/__main__.py")
}
SUITES |= {"chem": "einsum", "tccg": "einsum"}


class Launch(NamedTuple):
    ranks: int
    threads: int


TWO_RANKS, TWO_THREADS, ONE_THREAD = LAUNCHES = Launch(2, 1), Launch(1, 2), Launch(1, 1)


class Variant(NamedTuple):
    launch: Launch
    description: str
    by_default: bool = True


def add_choices(parser, flags, descriptions, default):
    parser.add_argument(
        *flags,
        nargs="+",
        choices=descriptions,
        default=default,
        metavar="NAME",
        help="\n".join(f"{name:<18} {text}" for name, text in descriptions.items()),
    )


def chosen_package():
    """Imports only the suite that was asked for, since each has peers of its own."""
    parser = argparse.ArgumentParser(prog="bench")
    parser.add_argument("suite", choices=sorted(SUITES))
    return importlib.import_module(f"bench.{SUITES[parser.parse_args(sys.argv[1:2]).suite]}")


def parse():
    package, suite = chosen_package(), sys.argv[1]
    parser = argparse.ArgumentParser(
        f"bench {suite}", formatter_class=argparse.RawTextHelpFormatter
    )
    parser.set_defaults(package=package, suite=suite)
    parser.add_argument(
        "-c", "--cases", nargs="+", default=[""], metavar="TEXT", help=package.CASES_HELP
    )
    add_choices(
        parser,
        ["-v", "--variants"],
        {key: variant.description for key, variant in package.VARIANTS.items()},
        [key for key, variant in package.VARIANTS.items() if variant.by_default],
    )
    parser.add_argument(
        "-n", "--repeats", type=int, default=5, metavar="N", help="report the best of N (5)"
    )
    package.add_options(parser)
    options = parser.parse_args(sys.argv[2:])
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    return options


def variants_in(options, launch):
    return [name for name in options.variants if options.package.VARIANTS[name].launch == launch]
