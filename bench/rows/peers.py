"""What a careful programmer would write without vqtc."""

import ctypes
from pathlib import Path

import numpy as np
import scipy_openblas32

from bench.harness import reduce

ROW_MAJOR, COLUMN_MAJOR = 101, 102
PLAIN, TRANSPOSE, ADJOINT, CONJUGATE = 111, 112, 113, 114

blas = ctypes.CDLL(str(Path(scipy_openblas32.get_lib_dir(), "libscipy_openblas.so")))
blas.scipy_openblas_get_config.restype = ctypes.c_char_p
VERSION = blas.scipy_openblas_get_config().decode()

ONE, ZERO = (ctypes.c_double * 2)(1, 0), (ctypes.c_double * 2)(0, 0)


def gemm(left, right, out, *, add=False):
    """out (+)= adjoint(left) @ right, for row-major inputs and an output in either order."""
    (rows, m), n = left.shape, right.shape[1]
    beta = ONE if add else ZERO
    if out.dtype == np.complex128:
        call, alpha = blas.scipy_cblas_zgemm, ONE
    else:
        call, alpha, beta = blas.scipy_cblas_dgemm, ctypes.c_double(1), ctypes.c_double(beta[0])
    if out.flags.c_contiguous:
        form, leading = (ROW_MAJOR, ADJOINT, PLAIN), n
    else:
        form, leading = (COLUMN_MAJOR, CONJUGATE, TRANSPOSE), m
    a, b, c = (ctypes.c_void_p(array.ctypes.data) for array in (left, right, out))
    call(*form, m, n, rows, alpha, a, m, b, n, beta, c, leading)


def direct(problem, order):
    """One gemm and one reduction. The output's order decides which operand BLAS packs first."""
    case = problem.case
    out = np.empty((case.left, case.right), case.dtype, order)
    gemm(problem.left, problem.right, out)
    return reduce(out)


def panel_loop(problem, provide_row, panel_rows=256):
    case = problem.case
    out = np.zeros((case.left, case.right), case.dtype)
    left = np.empty((panel_rows, case.left), case.dtype)
    right = np.empty((panel_rows, case.right), case.dtype)
    first, _ = problem.numbering("block")
    for start in range(first, first + problem.count, panel_rows):
        count = min(panel_rows, first + problem.count - start)
        for i in range(count):
            left[i], right[i] = provide_row(start + i)
        gemm(left[:count], right[:count], out, add=True)
    return reduce(out)
