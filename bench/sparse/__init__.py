"""Block-sparse and ragged products against the FMA peak, a NumPy loop and DBCSR."""

from bench.options import ONE_THREAD, TWO_RANKS, TWO_THREADS, Variant
from bench.targets import Target, show

CASES_HELP = "cases whose name contains TEXT, as in fill, ragged or dot"

VARIANTS = {
    "ranks": Variant(TWO_RANKS, "two ranks, each with every other row of blocks"),
    "threads": Variant(TWO_THREADS, "one rank with two threads"),
    "single": Variant(ONE_THREAD, "one thread"),
    "planning": Variant(TWO_RANKS, "how planning time and tables grow with the blocks"),
}


def add_options(_parser):
    """This suite has no options of its own."""


def conclude(records):
    show([Target(**fields) for fields in records])
