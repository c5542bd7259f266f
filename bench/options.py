"""The command line, which the launcher and the ranks both read."""

import argparse
import importlib
from typing import NamedTuple

SUITES = ["rows"]


class Variant(NamedTuple):
    ranks: int
    description: str


def parse():
    parser = argparse.ArgumentParser(prog="bench", formatter_class=argparse.RawTextHelpFormatter)
    suites = parser.add_subparsers(dest="suite", required=True)
    for name in SUITES:
        variants = importlib.import_module(f"bench.{name}").VARIANTS
        suite = suites.add_parser(name, formatter_class=argparse.RawTextHelpFormatter)
        suite.set_defaults(known_variants=variants)
        suite.add_argument(
            "-c",
            "--cases",
            nargs="+",
            default=[""],
            metavar="TEXT",
            help="cases whose name contains TEXT, as in f64 or 130x100; 'tuned' or 'untuned';\n"
            "or any whole shape, as in c128-77x213x40000",
        )
        suite.add_argument(
            "-v",
            "--variants",
            nargs="+",
            choices=variants,
            default=list(variants),
            metavar="NAME",
            help="\n".join(f"{key:<18} {value.description}" for key, value in variants.items()),
        )
        suite.add_argument(
            "-n", "--repeats", type=int, default=5, metavar="N", help="report the best of N (5)"
        )
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be at least 1")
    return options


def variants_on(options, ranks):
    """The chosen variants that run in the launch with that many ranks."""
    return [name for name in options.variants if options.known_variants[name].ranks == ranks]
