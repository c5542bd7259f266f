"""DBCSR as a peer, through its C interface."""

import ctypes
import functools
import os
from ctypes import POINTER, byref, c_bool, c_char, c_double, c_int, c_void_p
from pathlib import Path

import numpy as np

from bench.harness import WORLD

REAL_8 = 3
GRID = WORLD.Create_cart([WORLD.size, 1], periods=[True, True])


@functools.cache
def library():
    """None if there is no DBCSR."""
    if not (prefix := os.environ.get("VQTC_BENCH_DBCSR")):
        return None
    dbcsr = ctypes.CDLL(Path(prefix, "lib", "libdbcsr_c.so"))
    if hasattr(dbcsr, "openblas_set_num_threads"):
        dbcsr.openblas_set_num_threads(1)  # DBCSR calls it from its own threads
    dbcsr.c_dbcsr_init_lib_internal(byref(c_int(GRID.py2f())), None)
    return dbcsr


def integers(values):
    return (c_int * len(values))(*values), len(values)


class Matrix:
    """Rows of blocks are dealt round the ranks, which form one column."""

    def __init__(self, sizes, blocks=None):
        self.handle, distribution = c_void_p(), c_void_p()
        owners = [row % WORLD.size for row in range(len(sizes))]
        library().c_dbcsr_distribution_new_aux(
            byref(distribution),
            byref(c_int(GRID.py2f())),
            *integers(owners),
            *integers([0] * len(sizes)),
        )
        tilings = *integers(sizes), *integers(sizes)
        options = None, byref(c_int(REAL_8)), None, None, None, None
        library().c_dbcsr_create_new(
            byref(self.handle), b"matrix", distribution, c_char(b"N"), *tilings, *options
        )
        library().c_dbcsr_distribution_release(byref(distribution))
        for (row, column), block in (blocks or {}).items():
            by_columns = np.asfortranarray(block)
            library().c_dbcsr_put_block2d_d(
                self.handle, row, column, by_columns.ctypes, *block.shape, None, None
            )
        library().c_dbcsr_finalize(self.handle)
        self.sizes = sizes

    def times(self, right, transposed):
        product = Matrix(self.sizes)
        forms = c_char(b"N"), c_char(b"T" if transposed else b"N")
        factors = c_double(1), self.handle, right.handle, c_double(0)
        library().c_dbcsr_multiply_d(*forms, *factors, product.handle, *[None] * 9)
        return product

    def __getitem__(self, key):
        data, found, rows, columns = POINTER(c_double)(), c_bool(), c_int(), c_int()
        library().c_dbcsr_get_block_notrans_p_d(
            self.handle, *key, byref(data), byref(found), byref(rows), byref(columns)
        )
        return np.ctypeslib.as_array(data, (columns.value, rows.value)).T

    def __del__(self):
        library().c_dbcsr_release(byref(self.handle))
