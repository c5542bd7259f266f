"""vqtc as its users call it, from Python and from C."""

import ctypes

import numpy as np

import vqtc
from bench.harness import WORLD
from bench.native import native, succeed


def from_python(context, problem, out):
    """Returns the call to time. Without a context it is the one-process vqtc.einsum."""
    case, splits = problem.case, problem.splits
    left, right, keywords = problem.left, problem.right, {"out": out}
    if context is not None:

        def tensor(array, term, label):
            return context.tensor(array, split=term.index(label) if label in term else None)

        left = tensor(left, case.terms[0], splits.left)
        right = left if case.same else tensor(right, case.terms[1], splits.right)
        if problem.summed_onto_root:
            keywords = {"root": 0, "out": out if WORLD.rank == 0 else None}
        else:
            keywords["split"] = splits.output
    left = vqtc.conj(left) if case.conjugate else left

    def run():
        result = (context or vqtc).einsum(case.subscripts, left, right, **keywords)
        return getattr(result, "local", result)

    return run


class Array(ctypes.Structure):
    """host.cpp's Resident."""

    _fields_ = [
        ("data", ctypes.c_void_p),
        ("complex", ctypes.c_int64),
        ("strides", ctypes.c_int64 * 32),
    ]

    @classmethod
    def of(cls, array):
        strides = tuple(stride // array.itemsize for stride in array.strides)
        return cls(array.ctypes.data, np.iscomplexobj(array), strides)


class FromC:
    """A plan of the C host, called to run it."""

    def __init__(self, context, problem):
        self._context, self._problem = context, problem
        case = problem.case
        extents = (ctypes.c_int64 * 128)()
        for label, extent in case.extents.items():
            extents[ord(label)] = extent
        self._job = ctypes.c_void_p()
        succeed(
            native.prepare_einsum(
                *(case.subscripts.encode(), extents, "".join(problem.splits).encode()),
                *(int(case.conjugate), WORLD.rank, WORLD.size),
                (Array * 3)(*map(Array.of, (problem.left, problem.right, problem.out))),
                ctypes.byref(self._job),
            )
        )

    def __call__(self):
        succeed(native.run_einsum(self._context.handle, self._job))
        return self._problem.out

    @property
    def route(self):
        native.route_of.restype = ctypes.c_char_p
        return native.route_of(self._job).decode()

    def __del__(self):
        native.destroy_einsum(self._job)
