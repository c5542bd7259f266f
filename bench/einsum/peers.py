"""What a user would write without vqtc. Each function returns the call to time."""

import numpy as np

from bench.harness import reduce


def gathered(problem, partial):
    return reduce(np.asarray(partial, order="C")) if problem.summed_onto_root else partial


def with_numpy(problem, out):
    def run():
        left = problem.left.conj() if problem.case.conjugate else problem.left
        partial = np.einsum(problem.case.subscripts, left, problem.right, optimize=True, out=out)
        return gathered(problem, partial)

    return run


def with_tblis(problem, out):
    import pytblis  # loads its own OpenMP, so only when it is asked for

    def run():
        case = problem.case
        operands = problem.left, problem.right
        partial = pytblis.contract(case.subscripts, *operands, out=out, conja=case.conjugate)
        return gathered(problem, partial)

    return run
