"""vqtc as its users call it, from C and from Python. Each function returns the call to time."""

import ctypes

import numpy as np

import vqtc
from bench.native import Context as CContext
from bench.native import native, succeed

# The numbers of vqtc.h.
SUMMATIONS = {"compensated": 0, "pairwise": 1}
OWNERS = {"cyclic": 0, "block": 1, "counts": 2}


class Job(ctypes.Structure):
    """Mirrors Job in host.cpp."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in ("rows", "left", "right", "complex")),
        *((name, ctypes.c_int64) for name in ("summation", "owners")),
        *((name, ctypes.c_int64) for name in ("rank", "ranks", "first_row", "row_step")),
        ("left_rows", ctypes.c_void_p),
        ("right_rows", ctypes.c_void_p),
        ("work_per_row", ctypes.c_int64),
        ("result", ctypes.c_void_p),
        ("product", ctypes.POINTER(ctypes.c_double)),
        ("census_bytes", ctypes.c_int64),
        ("route", ctypes.c_char * 256),
    )

    @property
    def array(self):
        lanes = np.ctypeslib.as_array(self.product, (self.left, self.right * (1 + self.complex)))
        return lanes.view(np.complex128) if self.complex else lanes

    def __del__(self):
        native.vqtc_result_destroy(ctypes.c_void_p(self.result))


class Context(CContext):
    def contraction(self, problem, summation, owners, work_per_row=0):
        case, comm = problem.case, problem.comm
        template = Job(
            *(case.rows, case.left, case.right, case.complex),
            *(SUMMATIONS[summation], OWNERS[owners]),
            *(comm.rank, comm.size, *problem.numbering(owners)),
            *(problem.left.ctypes.data, problem.right.ctypes.data, work_per_row),
        )

        def run():
            job = Job.from_buffer_copy(template)
            succeed(native.contract_resident(self.handle, ctypes.byref(job)))
            return job

        return run


def row_provider(problem, owners):
    left, right = problem.left, problem.right
    first, step = problem.numbering(owners)

    def provide_row(row):
        local = (row - first) // step
        return left[local], right[local]

    return provide_row


def panel_provider(problem, owners):
    first, step = problem.numbering(owners)

    def provide_rows(rows):
        local = (rows.start - first) // step
        return problem.left[local : local + len(rows)], problem.right[local : local + len(rows)]

    return provide_rows


def from_python(problem, summation, owners, *, per_row=False):
    case, comm = problem.case, problem.comm
    operation = vqtc.Operation(
        rows=case.rows,
        left=case.left,
        right=case.right,
        ranks=comm.size,
        adjoint=case.complex,
        dtype=case.dtype,
        owners=owners,
        summation=summation,
    )
    provide_row = row_provider(problem, owners) if per_row else None
    provide_rows = None if per_row else panel_provider(problem, owners)

    def factory():
        return vqtc.Session(operation, comm.rank, cap=None, provider_bytes=0)

    def run():
        result = vqtc.contract(factory, provide_row, provide_rows=provide_rows, comm=comm)
        return None if result is None else result.array

    return run
