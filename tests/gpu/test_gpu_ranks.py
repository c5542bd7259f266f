"""Ranks with GPUs. This file is also the program that they run."""

import sys

import numpy as np
import pytest
from gpu_arrays import REAL, GpuArray, assert_same_bits, noise

import vqtc


def test_three_ranks(mpiexec):
    mpiexec(3, sys.executable, "-m", "mpi4py", __file__, env={"EMULATED_DEVICES": "2"}, timeout=120)


def products(context, rank):
    a, b = noise(700, 30, dtype=np.complex128), noise(700, 21, seed=1)
    want = vqtc.einsum("ki,kj->ij", a, b)

    def spread(array, axis):
        # One rank's part stays on the host.
        part = np.array_split(array, 3, axis)[rank].copy()
        return context.tensor(GpuArray(part) if rank else part, split=axis)

    for axes in [(0, 0), (1, 1), (0, 1)]:
        operands = spread(a, axes[0]), spread(b, axes[1])
        assert_same_bits(context.einsum("ki,kj->ij", *operands), want)
        result = context.einsum("ki,kj->ij", *operands, split="j")
        assert isinstance(result.local, GpuArray if rank else np.ndarray)
        assert_same_bits(result.to_numpy(), want)

    replica = GpuArray(b) if rank else b
    assert_same_bits(context.einsum("ki,kj->ij", spread(a, 1), replica), want)
    assert_same_bits(context.einsum("ki,kj->ij", a, context.tensor(replica)), want)
    with pytest.raises(vqtc.DisagreementError, match="split="):
        context.einsum("ki,kj->ij", a, GpuArray(b + 1) if rank == 2 else replica)


def main():
    from mpi4py import MPI

    comm = MPI.COMM_WORLD
    with vqtc.Context(comm, device="cuda") as context:
        assert REAL or context.info().device.startswith(f"cuda:{comm.rank % 2}")
    with vqtc.Context(comm, device="cuda:0" if comm.rank else "cpu") as context:
        products(context, comm.rank)
    with pytest.raises(vqtc.UnsupportedError, match="rank 1: there is no device cuda:99"):
        vqtc.Context(comm, device="cuda:99" if comm.rank == 1 else "cpu")


if __name__ == "__main__":
    main()
