"""Row contractions against direct dgemm or zgemm plus MPI_Reduce."""

from bench.options import Variant

VARIANTS = {
    "c": Variant(2, "pairwise, block ownership, from C"),
    "python": Variant(2, "pairwise, block ownership, provide_rows"),
    "cyclic": Variant(2, "pairwise, cyclic ownership, from C"),
    "compensated": Variant(2, "compensated, cyclic ownership, from C"),
    "compensated-block": Variant(2, "compensated, block ownership, from C"),
    "per-row": Variant(2, "pairwise, block, one Python call per row, against a Python loop"),
    "per-row-cyclic": Variant(2, "the same under cyclic ownership"),
    "memory": Variant(2, "growth of resident memory beyond the census"),
    "provider": Variant(2, "a slow provider: two ranks against one"),
    "latency": Variant(2, "a repeated contraction of three rows"),
    "close": Variant(2, "a healthy close"),
    "threads": Variant(1, "one rank: two threads against one"),
}
