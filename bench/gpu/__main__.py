"""Times matrix products, the einsum suites, and operands in the host's memory."""

import argparse
import math
from statistics import geometric_mean

import cupy
import torch

import vqtc
from bench.einsum.cases import Case, select
from bench.gpu.problem import Problem, along_all_axes, along_one_axis
from bench.gpu.timing import Ceilings, best
from bench.targets import Target, show

PRODUCTS = {
    "dgemm-8192": "ik,kj->ij:i=8192,j=8192,k=8192",
    "dgemm-16384": "ik,kj->ij:i=16384,j=16384,k=16384",
    "dgemm-tn-odd": "ki,kj->ij:i=9001,j=7103,k=10007",
    "dgemm-nt": "ik,jk->ij:i=12000,j=6000,k=5000",
    "zgemm-4096": "ik,kj->ij:i=4096,j=4096,k=4096,c128",
    "zgemm-8192": "ik,kj->ij:i=8192,j=8192,k=8192,c128",
}
ON_HOST = {
    "dgemm-20000": "ik,kj->ij:i=20000,j=20000,k=20000",
    "dgemm-8192": PRODUCTS["dgemm-8192"],
    "zgemm-12000": "ik,kj->ij:i=12000,j=12000,k=12000,c128",
    "overlap": "ig,jg->ij:g=1000000,i=192,j=192,c128,conj,same",
    "ri-j-fit": "Pmn,mn->P:P=12000,m=230,n=230",
    "ri-half-transform": "Pmn,ni->Pim:P=12000,m=230,n=230,i=31",
    "ri-mp2-ovov": "Pia,Pjb->ijab:P=500,i=140,j=140,a=150,b=150,same",
}


def problems(cases):
    for case in cases:
        torch.cuda.empty_cache()
        cupy.get_default_memory_pool().free_all_blocks()
        yield case, Problem(case)


def named(texts):
    return [Case.parse("gpu", name, text) for name, text in texts.items()]


def on_device(context, p, options):
    """The times of vqtc with out= and without, of both peers, and of those made row-major."""
    case, arrays = p.case, (p.left, p.right)
    views = [cupy.from_dlpack(array) for array in arrays]

    def peer(library, left, right):
        return lambda: library.einsum(
            case.subscripts, left.conj() if case.conjugate else left, right
        )

    with_torch, with_cupy = peer(torch, *arrays), peer(cupy, *views)
    calls = [lambda: p.einsum(context, *arrays, p.out), lambda: p.einsum(context, *arrays)]
    calls += [with_torch, with_cupy]
    calls += [lambda: with_torch().contiguous(), lambda: cupy.ascontiguousarray(with_cupy())]
    seconds = best(calls, options.repeats)
    if options.check:
        p.check(p.out)
    return seconds


def products(context, _, options):
    print(f"\n{'TFLOP/s':<20}{'vqtc':>8}{'cuBLAS':>8}{'ratio':>8}")
    ratios = []
    for case, p in problems(named(PRODUCTS)):
        ours, _, *peers = on_device(context, p, options)
        ratios.append(min(peers) / ours)
        rates = case.flops / ours / 1e12, case.flops / min(peers) / 1e12
        print(f"{case.name:<20}{rates[0]:8.1f}{rates[1]:8.1f}{ratios[-1]:8.2f}")
    return [Target("the slowest large product, times cuBLAS", min(ratios), least=0.9)]


def suites(context, ceilings, options):
    targets = []
    for scaling in {"one": [along_one_axis], "all": [along_all_axes]}.get(
        options.grow, [along_one_axis, along_all_axes]
    ):
        how = scaling.__name__.replace("_", " ")
        print(f"\nGrown {how}: time over the floor, and the better peer's over vqtc's new result")
        print(
            " " * 20,
            *(f"{head:>8}" for head in ["out=", "new", "torch", "cupy", "peer", "row-major"]),
        )
        ratios = {}
        for case, p in problems(map(scaling, select("einsum", options.cases))):
            seconds = on_device(context, p, options)
            floor = max(case.flops / ceilings.flops, case.bytes / ceilings.memory)
            row = [time / floor for time in seconds[:4]]
            row += [min(seconds[2:4]) / seconds[1], min(seconds[4:]) / seconds[1]]
            print(f"{case.name:<20}", *(f"{value:8.2f}" for value in row))
            ratios.setdefault(case.suite, []).append(row)
        if tuned := ratios.get("chem", []) + ratios.get("tccg", []):
            ratios["chem and tccg"] = tuned
        for suite, rows in ratios.items():
            means = [geometric_mean(column) for column in zip(*rows, strict=True)]
            print(f"{'mean of ' + suite:<20.20}", *(f"{mean:8.2f}" for mean in means))
        if tuned:
            targets.append(
                Target(f"chem and tccg {how}, times the better peer", means[4], least=1.5)
            )
    return targets


def host(context, ceilings, options):
    print(f"\n{'In NumPy arrays':<20}{'ms':>8}{'bound':>8}{'share':>8}  set by")
    shares = []
    for case, p in problems(named(ON_HOST)):
        arrays = p.on_host()
        [seconds] = best([lambda p=p, arrays=arrays: p.einsum(context, *arrays)], options.repeats)
        down = math.prod(case.shape(case.terms[2])) * case.dtype.itemsize
        bound, cause = max(
            (case.flops / ceilings.flops, "arithmetic"),
            ((case.bytes - down) / ceilings.up, "the link up"),
            (down / ceilings.down, "the link down"),
        )
        shares.append(bound / seconds)
        print(f"{case.name:<20}{seconds * 1e3:8.1f}{bound * 1e3:8.1f}{shares[-1]:8.2f}  {cause}")
        if options.check:
            p.check(arrays[2])
    return [Target("the lowest share of the bound from the host's memory", min(shares), least=0.8)]


def main():
    parts = {part.__name__: part for part in (products, suites, host)}
    parser = argparse.ArgumentParser(prog="bench gpu", description=__doc__)
    parser.add_argument("-p", "--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("-c", "--cases", nargs="+", default=[""], help="as in the einsum suite")
    parser.add_argument("--grow", choices=("one", "all", "both"), default="both", help="axes")
    parser.add_argument("-n", "--repeats", type=int, default=3, help="report the best of N (3)")
    parser.add_argument("--no-check", dest="check", action="store_false", help="skip the CPU")
    options = parser.parse_args()
    with vqtc.Context(device="cuda") as context:
        ceilings, info = Ceilings.measure(), context.info()
        print(f"{info.device}; {info.threads} threads\n{ceilings}")
        show(
            [target for part in options.parts for target in parts[part](context, ceilings, options)]
        )


main()
