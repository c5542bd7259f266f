"""Times tiny calls: alone against np.tensordot, and on two ranks against MPI_Allreduce."""

import ctypes
import sys
from dataclasses import asdict
from functools import partial

import numpy as np
from mpi4py import MPI

import vqtc
from bench.harness import WORLD, best_times, random_array, record, say
from bench.native import Context, native, succeed
from bench.targets import Target

CALLS = 2000
# Subscripts on 8x8x8 operands, and np.tensordot's axes for them.
CUBES = {
    "abc,abc->": 3,
    "abc,bcd->ad": 2,
    "abc,dcb->ad": ((1, 2), (2, 1)),
    "abc,cde->abde": 1,
    "abc,ade->bcde": (0, 0),
}


class Prepared:
    """A plan of the C host. Each rank has a slab of the operands along their first axis."""

    def __init__(self, context, subscripts, left, right, out):
        self._context, self._job, self.out = context, ctypes.c_void_p(), out
        extents = (ctypes.c_int64 * 128)()
        for term, array in zip(subscripts.split("->")[0].split(","), (left, right), strict=True):
            for axis, label in enumerate(term):
                extents[ord(label)] = array.shape[axis] * (1 if axis else WORLD.size)
        arrays = (array.ctypes for array in (left, right, out))
        job = ctypes.byref(self._job)
        succeed(native.prepare_small(subscripts.encode(), extents, WORLD.size, *arrays, job))

    def __call__(self):
        succeed(native.repeat_small(self._context, self._job, CALLS))
        return self.out

    def arithmetic(self):
        """The median microseconds that the records give to it."""
        seconds = ctypes.c_double()
        succeed(native.time_arithmetic(self._context, self._job, ctypes.byref(seconds)))
        return 1e6 * seconds.value


def repeated(function, *arguments):
    for _ in range(CALLS):
        result = function(*arguments)
    return result


def microseconds(runs, repeats, expected):
    def check(_name, result):
        np.testing.assert_allclose(result, expected, atol=1e-12)

    best = best_times(runs, 10 * repeats, check)
    return {name: 1e6 * seconds / CALLS for name, seconds in best.items()}


def show(name, times, first):
    if first:
        say(f"\n{'microseconds':<28}" + "".join(f"{column:>18}" for column in times))
    say(f"{name:<28}" + "".join(f"{time:>18.2f}" for time in times.values()))


def serial(repeats):
    context = ctypes.c_void_p()
    succeed(native.vqtc_context_create_serial(None, ctypes.byref(context)))
    left, right = (random_array(seed, (8, 8, 8), float) for seed in range(2))
    for i, (subscripts, axes) in enumerate(CUBES.items()):
        expected = np.tensordot(left, right, axes)
        from_c = Prepared(context, subscripts, left, right, np.empty_like(expected))
        runs = {
            "np.tensordot": partial(repeated, np.tensordot, left, right, axes),
            "vqtc.einsum": partial(repeated, vqtc.einsum, subscripts, left, right),
            "plan from C": from_c,
        }
        times = microseconds(runs, repeats, expected) | {"its arithmetic": from_c.arithmetic()}
        show(subscripts, times, i == 0)
        ratio = times["vqtc.einsum"] / times["np.tensordot"]
        yield Target(f"vqtc.einsum's time x np.tensordot's: {subscripts}", ratio, most=1)
        beyond = times["plan from C"] - times["its arithmetic"]
        yield Target(f"microseconds from C beyond the arithmetic: {subscripts}", beyond, most=1)


def allreduce_from_c(values, total):
    function = ctypes.CDLL(MPI.__file__).MPI_Allreduce
    handles = (ctypes.c_size_t(MPI._handleof(x)) for x in (MPI.DOUBLE, MPI.SUM, WORLD))
    native.repeat_allreduce(function, values.ctypes, total.ctypes, values.size, *handles, CALLS)
    return total


def pair(repeats):
    context = Context(WORLD).handle
    with vqtc.Context(WORLD) as python_context:
        for i, (rows, side) in enumerate([(8, 2), (256, 2), (256, 8)]):
            left, right = (random_array([x, WORLD.rank], (rows, side), float) for x in range(2))
            part, total = left.T @ right, np.empty((side, side))
            tensors = [python_context.tensor(array, split=0) for array in (left, right)]
            plan = python_context.plan("ki,kj->ij", *tensors)
            runs = {
                "MPI_Allreduce": partial(allreduce_from_c, part, total),
                "plan from C": Prepared(context, "ki,kj->ij", left, right, np.empty_like(part)),
                "mpi4py Allreduce": lambda p=part, t=total: repeated(WORLD.Allreduce, p, t) or t,
                "plan from Python": partial(repeated, plan, *tensors),
            }
            times = microseconds(runs, repeats, WORLD.allreduce(part))
            name = f"ki,kj->ij {WORLD.size * rows}x{side}x{side}"
            show(name, times, i == 0)
            ratio = times["plan from C"] / times["MPI_Allreduce"]
            yield Target(f"two ranks' time x MPI_Allreduce's: {name}", ratio, most=3)


def main():
    for target in (serial if WORLD.size == 1 else pair)(int(sys.argv[1])):
        record(**asdict(target))


main()
