"""Runs the streams suite on the ranks that bench/__main__.py launched."""

import ctypes
import functools
from contextlib import ExitStack

import numpy as np

import vqtc
from bench.harness import LAUNCH, WORLD, best_times, random_array, record, reduce, say
from bench.native import Context, native, succeed
from bench.options import parse, variants_in
from bench.streams.cases import CASES
from vqtc import _abi
from vqtc._layout import Kind, Layout, Placement, Split, int64s


class Problem:
    """One case's arrays on this rank, and the ways to run it."""

    def __init__(self, case, context):
        self.case, self.context, self.label = case, context, case.terms[0][0]
        self.own = np.array_split(range(case.extents[self.label]), WORLD.size)[WORLD.rank]
        self.arrays, self.axes, tensors = {}, {}, {}
        uses = list(zip(case.arrays, case.terms, strict=True))
        for name, term in dict(uses).items():
            # An array that is used without the label too stays whole.
            split = all(self.label in other for same, other in uses if same == name)
            self.axes[name] = term.index(self.label) if split else None
            shape = self.local_shape(term) if split else [case.extents[x] for x in term]
            dtype = np.float64 if name.islower() else np.complex128
            self.arrays[name] = random_array([ord(name), WORLD.rank * split], shape, dtype)
            tensors[name] = context.tensor(self.arrays[name], split=self.axes[name])
        self.tensors = [tensors[name] for name in case.arrays]
        self.placement = {"split": self.label} if self.label in case.output else {"root": 0}
        self.cap = tensors[case.arrays[0]].local.nbytes * WORLD.size // 10

    def local_shape(self, term):
        return [len(self.own) if x == self.label else self.case.extents[x] for x in term]

    def empty_result(self):
        return np.zeros(self.local_shape(self.case.output), self.case.dtype)

    def numpy(self):
        operands, own = [], slice(self.own[0], self.own[-1] + 1)
        for name, term in zip(self.case.arrays, self.case.terms, strict=True):
            whole = self.axes[name] is None
            where = tuple(own if whole and x == self.label else slice(None) for x in term)
            operands.append(self.arrays[name][where])
        path = np.einsum_path(self.case.subscripts, *operands, optimize=("optimal", 1 << 40))[0]
        run = functools.partial(np.einsum, self.case.subscripts, *operands, optimize=path)
        return run if self.label in self.case.output or WORLD.size == 1 else lambda: reduce(run())

    def python(self, streams):
        operands, options, out = self.tensors, dict(self.placement), self.empty_result()
        if streams:
            whole, first = operands[0], self.own[0]

            def rows(array, indices):
                return array[indices.start - first : indices.stop - first]

            provider = functools.partial(rows, whole.local)
            stream = self.context.stream(whole.shape, whole.dtype, provider=provider)
            operands = [stream if tensor is whole else tensor for tensor in operands]
            options["memory_limit"] = self.cap
        if self.case.kind == "sink":
            options["out"] = out
            if streams:
                del options["split"]
                options["out"] = vqtc.Sink(lambda at, slab: np.copyto(rows(out, at), slab))
        limit = options.pop("memory_limit", None)
        plan = self.context.plan(self.case.subscripts, *operands, **options)
        self.route = plan.census(memory_limit=limit).route

        def run():
            result = plan(*operands, out=options.get("out"), memory_limit=limit)
            return out if "out" in options else getattr(result, "local", result)

        return run

    def c(self, streams, context, cleanup):
        case, out = self.case, self.empty_result()
        layouts, arrays = [], []
        locals_ = [*(self.arrays[name] for name in case.arrays), out]
        axes = [*map(self.axes.get, case.arrays), 0 if self.label in case.output else None]
        for term, local, axis in zip([*case.terms, case.output], locals_, axes, strict=True):
            where = Placement(Kind.ROOT if local is out else Kind.VERIFIED)
            if axis is not None:
                where = Placement(Kind.SPLIT, 0, (Split(axis),))
            dtype = int(local.dtype == np.float64)
            layouts.append(Layout(dtype, tuple(case.extents[x] for x in term), where).native())
            arrays.append(_abi.Array(local.ctypes.data, dtype, local.ndim, int64s(local.shape)))
        job, count = ctypes.c_void_p(), len(arrays)
        succeed(
            native.prepare_chain(
                case.subscripts.encode(),
                count - 1,
                (_abi.Layout * count)(*layouts),
                (_abi.Array * count)(*arrays),
                WORLD.size,
                ctypes.c_int64(self.own[0]),
                streams,
                streams and case.kind == "sink",
                ctypes.byref(job),
            )
        )
        cleanup.callback(lambda kept=arrays: native.destroy_chain(job))
        limit = ctypes.c_int64(self.cap * streams)
        holds = self.label in case.output or WORLD.rank == 0
        return lambda: (
            succeed(native.run_chain(context.handle, job, limit)) or (out if holds else None)
        )


def measure(problem, host, repeats):
    """Gives each contender's best time. All must agree, and vqtc's to the bit."""
    with ExitStack() as cleanup:
        streams = problem.case.kind != "chain"
        resident = problem.python(False)
        expected = np.copy(result) if (result := resident()) is not None else None
        if streams:
            runs = {"c resident": problem.c(False, host, cleanup), "python resident": resident}
        else:
            runs = {"numpy": problem.numpy()}
        runs |= {"c": problem.c(streams, host, cleanup), "python": problem.python(streams)}

        def check(name, result):
            if expected is not None and name == "numpy":
                assert np.allclose(result, expected)
            elif expected is not None:
                assert np.array_equal(result, expected), name

        return best_times(runs, repeats, check)


def main():
    options = parse()
    (variant,) = variants_in(options, LAUNCH)
    say(f"\n{variant}: milliseconds, then speed over the resident call or, for a chain, NumPy")
    say(f"{'':<26}{'peer':>9}{'C':>9}{'Python':>9}{'C':>7}{'Python':>7}")
    host = Context(WORLD, LAUNCH.threads)
    context = vqtc.Context(WORLD, threads=LAUNCH.threads)  # No `with`: a failure should abort.
    for case in CASES:
        if not any(text in f"{case.kind} {case.name}" for text in options.cases):
            continue
        problem = Problem(case, context)
        best = measure(problem, host, options.repeats)
        peers = {who: best.get("numpy") or best[f"{who} resident"] for who in ("c", "python")}
        speed = {who: peers[who] / best[who] for who in peers}
        times = "".join(f"{1e3 * t:>9.2f}" for t in (peers["c"], best["c"], best["python"]))
        say(f"{case.kind:<7}{case.name:<19}{times}{speed['c']:>7.2f}{speed['python']:>7.2f}")
        if options.routes:
            say(f"    {problem.route}")
        record(variant=variant, kind=case.kind, speed=speed)
    context.close()
    host.close()


main()
