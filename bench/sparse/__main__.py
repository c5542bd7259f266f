"""Runs the sparse suite on the ranks that bench/__main__.py launched."""

import copy
import ctypes
import re
from dataclasses import asdict

import numpy as np
from mpi4py import MPI

import vqtc
from bench.harness import LAUNCH, WORLD, Ceilings, best_times, record, say
from bench.native import native, succeed
from bench.options import parse, variants_in
from bench.sparse import dbcsr
from bench.sparse.cases import CASES, Matrices, Ragged, own
from bench.sparse.kinds import KINDS
from bench.targets import Target
from vqtc.blocks import BlocksHandle

CONTENDERS = ("python", "c", "planned", "numpy", "dbcsr")
CHECKED_BLOCKS = 5


def operands_of(context, case):
    case.make()
    return [context.blocks(t, own(b)) for t, b in zip(case.tilings, case.blocks, strict=True)]


def contenders(context, case):
    """All make a new result, planning included, but for a plan that is run into an old one."""
    left, right = operands_of(context, case)
    out = context.einsum(case.subscripts, left, right)
    out = out if isinstance(out, vqtc.Blocks) else np.array(out)
    plan = context.plan(case.subscripts, left, right, out=out)

    def from_c():
        made, text = BlocksHandle(), case.subscripts.encode()
        handles = left._handle, right._handle, ctypes.byref(made)
        succeed(native.multiply_blocks(context._handle, text, *handles))
        return vqtc.Blocks(context, made, out._dtype, out.ndim)

    runs = {
        "python": lambda: context.einsum(case.subscripts, left, right),
        "c": from_c,
        "planned": lambda: plan(left, right, out=out),
        "numpy": case.numpy_loop,
    }
    if not isinstance(out, vqtc.Blocks):
        del runs["c"]
    if dbcsr.library() and isinstance(case, Matrices) and case.dtype == np.float64:
        first, second = (dbcsr.Matrix(case.sizes, own(blocks)) for blocks in case.blocks)
        runs["dbcsr"] = lambda: first.times(second, case.transposed)
    return runs


def compare(context, name, case, repeats, ceilings):
    runs, checked = contenders(context, case), set()
    own_keys = None if case.subscripts.endswith("->") else list(case.numpy_loop())

    def check(contender, result):
        if own_keys is None:
            assert np.isclose(result, case.numpy_loop()), contender
        elif contender not in checked:
            checked.add(contender)
            blocks = result.local if isinstance(result, vqtc.Blocks) else result
            keys = list(blocks) if isinstance(result, vqtc.Blocks) else own_keys
            assert WORLD.allreduce(len(keys) - len(own_keys)) == 0
            for key in keys[:: len(keys) // CHECKED_BLOCKS + 1]:
                assert np.allclose(blocks[key], case.block(key)), (contender, key)

    seconds = best_times(runs, repeats, check)
    share = {contender: case.flops / ceilings.flops / seconds[contender] for contender in seconds}
    times = (f"{1e3 * seconds[c]:9.2f}" if c in seconds else " " * 9 for c in CONTENDERS)
    over_numpy = seconds["numpy"] / seconds["python"]
    say(f"{name:<20}{''.join(times)}{share['python']:9.0%}{share['planned']:9.0%}{over_numpy:9.2f}")
    if not case.targeted:
        return []
    what = f"{name}, {LAUNCH.ranks} x {LAUNCH.threads} threads"
    targets = [Target(f"{what}: over the NumPy loop", over_numpy, 2)]
    if isinstance(case, Matrices):
        targets.append(Target(f"{what}: share of the FMA peak", share["python"], 0.5))
        targets.append(Target(f"{what}: the same, planned", share["planned"], 0.5))
    if "dbcsr" in seconds:
        targets.append(Target(f"{what}: over DBCSR", seconds["dbcsr"] / seconds["python"], 1))
    return targets


def planning_cost(context, case, repeats):
    """The blocks of all three tensors, the time, and the largest rank's bytes of tables."""
    operands = operands_of(context, case)
    plan = context.plan(case.subscripts, *operands)
    seconds = best_times({"plan": lambda: context.plan(case.subscripts, *operands)}, 4 * repeats)
    tables = int(re.search(r"block tables: (\d+)", plan.census().census)[1])
    blocks = sum(map(len, case.blocks)) + WORLD.allreduce(len(plan(*operands).local))
    return np.array([blocks, seconds["plan"], WORLD.allreduce(tables, MPI.MAX)])


def planning(context, repeats):
    tiny, targets = (2, 4), []
    say(f"\n{'planning':<16}{'blocks':>20}{'ms':>20}{'KiB of tables':>20}")
    for name, small, large in [
        ("banded", Matrices(500, tiny, band=3), Matrices(5000, tiny, band=3)),
        ("fill10", Matrices(150, tiny), Matrices(450, tiny)),
        ("ragged", Ragged(2000, tiny), Ragged(20000, tiny)),
    ]:
        costs = [planning_cost(context, case, repeats) for case in (small, large)]
        columns = zip(*(cost * [1, 1e3, 1 / 1024] for cost in costs), strict=True)
        say(f"{name:<16}" + "".join(f"{before:10.6g}{after:10.6g}" for before, after in columns))
        blocks, *growth = costs[1] / costs[0]
        for what, factor in zip(("planning time", "tables"), growth, strict=True):
            scaled = factor * 10 / blocks
            targets.append(Target(f"{name}: {what} for ten times the blocks", scaled, most=12))
    return targets


def main():
    options = parse()
    variants, targets = variants_in(options, LAUNCH), []
    with vqtc.Context(WORLD) as context:
        if set(variants) - {"planning"}:
            ceilings = Ceilings.measure()
            heading = "".join(f"{contender:>9}" for contender in CONTENDERS)
            say(f"{'ms':<20}{heading}{'of peak':>9}{'planned':>9}{'x numpy':>9}")
            for name, case in (CASES | KINDS).items():
                if any(text in name for text in options.cases):
                    targets += compare(context, name, copy.copy(case), options.repeats, ceilings)
        if "planning" in variants:
            targets += planning(context, options.repeats)
    for target in targets:
        record(**asdict(target))


main()
