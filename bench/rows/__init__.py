"""Row contractions against direct dgemm or zgemm plus MPI_Reduce."""

from bench.options import TWO_RANKS, TWO_THREADS, Variant
from bench.targets import Target, show

CASES_HELP = """cases whose name contains TEXT, as in f64 or 130x100; 'tuned' or 'untuned';
or any whole shape, as in c128-77x213x40000"""

VARIANTS = {
    "c": Variant(TWO_RANKS, "pairwise, block ownership, from C"),
    "python": Variant(TWO_RANKS, "pairwise, block ownership, provide_rows"),
    "cyclic": Variant(TWO_RANKS, "pairwise, cyclic ownership, from C"),
    "compensated": Variant(TWO_RANKS, "compensated, cyclic ownership, from C"),
    "compensated-block": Variant(TWO_RANKS, "compensated, block ownership, from C"),
    "per-row": Variant(
        TWO_RANKS, "pairwise, block, one Python call per row, against a Python loop"
    ),
    "per-row-cyclic": Variant(TWO_RANKS, "the same under cyclic ownership"),
    "memory": Variant(TWO_RANKS, "growth of resident memory beyond the census"),
    "provider": Variant(TWO_RANKS, "a slow provider: two ranks against one"),
    "latency": Variant(TWO_RANKS, "a repeated contraction of three rows"),
    "close": Variant(TWO_RANKS, "a healthy close"),
    "threads": Variant(TWO_THREADS, "one rank: two threads against one"),
}


def add_options(_parser):
    """This suite has no options of its own."""


def conclude(records):
    show([Target(**fields) for fields in records])
