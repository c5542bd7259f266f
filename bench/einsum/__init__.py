"""Two-operand einsums against NumPy and TBLIS, on threads and on ranks."""

from pathlib import Path

from bench.einsum.summary import conclude
from bench.options import ONE_THREAD, TWO_RANKS, TWO_THREADS, Variant, add_choices

__all__ = ["CASES_HELP", "VARIANTS", "add_options", "conclude"]

CASES_HELP = """the suite's cases whose name contains TEXT; 'tuned' or 'untuned'; or any case, as in
'abc,cd->dba:a=90,b=80,c=70,d=60', to which can be added ,c128 (or c128=left),
,conj (the left operand), ,same (one array twice), ,split=c (default: the output's first
label) and ,layouts=CF (for each operand C, Fortran, Padded or Stepped)"""

VARIANTS = {
    "ranks": Variant(TWO_RANKS, "two ranks; the peers add MPI_Reduce where the split is summed"),
    "misaligned": Variant(TWO_RANKS, "other splits against that one, from 10 GFLOP up"),
    "threads": Variant(TWO_THREADS, "one process with two threads"),
    "single": Variant(
        ONE_THREAD, "one thread, for the others' speed-up (not by default)", by_default=False
    ),
}

CONTENDERS = {
    "python": "vqtc from Python, with a new result",
    "python-out": "the same with out=",
    "c": "vqtc from C, with a plan made beforehand and the caller's output",
    "numpy": "np.einsum(optimize=True)",
    "numpy-out": "the same with out=",
    "tblis": "pytblis.contract",
    "tblis-out": "the same with out=",
}


def add_options(parser):
    add_choices(parser, ["-w", "--who"], CONTENDERS, list(CONTENDERS))
    parser.add_argument(
        "--chart",
        type=Path,
        default="build/bench/speed.svg",
        metavar="PATH",
        help="where to draw the first variant (%(default)s); the README's is docs/speed.svg",
    )
