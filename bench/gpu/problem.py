"""A case at a GPU's size, and its arrays."""

import dataclasses
import math
import sys

import numpy as np
import torch

import vqtc

# A case is large enough once it has this many flops or bytes: 2 ms of an H100's time.
ENOUGH_FLOPS, ENOUGH_BYTES = 120e9, 6e9


def grown(case, labels):
    """The case with some extents grown alike. Multiples of 8 stay so."""
    factor, larger = 1, case
    while larger.flops < ENOUGH_FLOPS and larger.bytes < ENOUGH_BYTES:
        factor *= 1.02
        extents = dict(case.extents)
        for label in labels:
            unit = 1 if extents[label] % 8 else 8
            extents[label] = round(extents[label] * factor / unit) * unit
        larger = dataclasses.replace(case, extents=extents)
    return larger


def along_one_axis(case):
    """Only the largest tensor's first axis grows, so inner extents stay as they are."""
    label = max(case.terms, key=lambda term: math.prod(case.shape(term)))[0]
    twins = [pair for pair in zip(*case.terms[:2], strict=False) if label in pair]
    return grown(case, set(twins[0]) if case.same else {label})


def along_all_axes(case):
    return grown(case, case.extents)


class Problem:
    def __init__(self, case):
        self.case = case
        dtype = getattr(torch, case.dtype.name)
        left, right, output = map(case.shape, case.terms)
        self.left = torch.randn(left, dtype=dtype, device="cuda")
        self.right = self.left if case.same else torch.randn(right, dtype=dtype, device="cuda")
        self.out = torch.full(output, math.nan, dtype=dtype, device="cuda")

    def on_host(self):
        left = self.left.cpu().numpy()
        right = left if self.case.same else self.right.cpu().numpy()
        return left, right, np.empty(self.out.shape, self.case.dtype)

    def einsum(self, context, left, right, out=None):
        left = vqtc.conj(left) if self.case.conjugate else left
        return context.einsum(self.case.subscripts, left, right, out=out)

    def check(self, result):
        """Exits unless a result has the CPU's bits."""
        want = torch.from_numpy(self.einsum(vqtc, *self.on_host())).cuda()
        got = torch.as_tensor(result, device="cuda")
        if not torch.equal(*(x.reshape(-1).view(torch.int64) for x in (got, want))):
            sys.exit(f"{self.case.name} does not have the CPU's bits.")
