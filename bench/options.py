"""The command line, which the launcher and the ranks both read."""

import argparse
import importlib
from typing import NamedTuple

# Suite: package. "einsum" is chem and tccg together.
SUITES = {"rows": "rows", "chem": "einsum", "tccg": "einsum", "einsum": "einsum"}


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


def parse():
    parser = argparse.ArgumentParser(prog="bench")
    suites = parser.add_subparsers(dest="suite", required=True)
    for name, package_name in SUITES.items():
        package = importlib.import_module(f"bench.{package_name}")
        suite = suites.add_parser(name, formatter_class=argparse.RawTextHelpFormatter)
        suite.set_defaults(package=package)
        suite.add_argument(
            "-c", "--cases", nargs="+", default=[""], metavar="TEXT", help=package.CASES_HELP
        )
        add_choices(
            suite,
            ["-v", "--variants"],
            {key: variant.description for key, variant in package.VARIANTS.items()},
            [key for key, variant in package.VARIANTS.items() if variant.by_default],
        )
        suite.add_argument(
            "-n", "--repeats", type=int, default=5, metavar="N", help="report the best of N (5)"
        )
        package.add_options(suite)
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    return options


def variants_in(options, launch):
    return [name for name in options.variants if options.package.VARIANTS[name].launch == launch]
