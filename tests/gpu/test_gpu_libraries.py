"""Arrays of CuPy, PyTorch and JAX, which need a real GPU."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from gpu_arrays import REAL, assert_same_bits, noise

import vqtc

pytestmark = pytest.mark.skipif(not REAL, reason="needs a GPU: run `make test-gpu`")

A, B = noise(70, 600, dtype=np.complex128), noise(600, 50)
PRODUCT = "ik,kj->ij"


def test_cupy(gpu):
    import cupy

    a, b = cupy.asarray(A), cupy.asarray(B)
    got = gpu.einsum(PRODUCT, a[::-1, ::2], b[::2].astype(np.float32))
    assert isinstance(got, cupy.ndarray)
    assert_same_bits(got.get(), vqtc.einsum(PRODUCT, A[::-1, ::2], B[::2].astype(np.float32)))
    assert_same_bits(gpu.einsum("kj,kj->", b, b).get(), vqtc.einsum("kj,kj->", B, B))
    managed = cupy.ndarray(B.shape, memptr=cupy.cuda.malloc_managed(B.nbytes))
    managed[...] = b
    assert_same_bits(gpu.einsum(PRODUCT, A, managed).get(), vqtc.einsum(PRODUCT, A, B))


def test_pytorch(gpu):
    import torch

    a, b = torch.from_numpy(A).cuda(), torch.from_numpy(B).cuda()
    assert_same_bits(gpu.einsum(PRODUCT, a.conj(), b).cpu(), vqtc.einsum(PRODUCT, A.conj(), B))
    assert_same_bits(gpu.einsum(PRODUCT, a.conj().imag, b).cpu(), vqtc.einsum(PRODUCT, -A.imag, B))
    out = torch.ones(50, 70, dtype=a.dtype, device="cuda")
    gpu.einsum(PRODUCT, a, b, out=out.T, beta=2)
    want = vqtc.einsum(PRODUCT, A, B, out=np.ones((70, 50), complex), beta=2)
    assert_same_bits(out.T.cpu(), want)
    with pytest.raises(vqtc.ArgumentError, match="detach"):
        gpu.einsum(PRODUCT, a, b.requires_grad_())
    with pytest.raises(vqtc.ArgumentError, match='device="cuda"'):
        vqtc.einsum(PRODUCT, a, B)


def test_jax(gpu):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax = pytest.importorskip("jax")
    with pytest.raises(vqtc.UnsupportedError, match="jax_enable_x64"):
        gpu.einsum(PRODUCT, A, jax.numpy.asarray(B))
    jax.config.update("jax_enable_x64", True)
    b = jax.numpy.asarray(B)
    results = [gpu.einsum(PRODUCT, A, b), gpu.einsum(PRODUCT, 2 * A, b)]
    assert isinstance(results[0], jax.Array)
    assert_same_bits(results[0], vqtc.einsum(PRODUCT, A, B))
    assert_same_bits(results[1], vqtc.einsum(PRODUCT, 2 * A, B))
    sums = [gpu.einsum("kj->", b), gpu.einsum("kj->", 2 * b)]
    assert_same_bits(sums, [vqtc.einsum("kj->", B), vqtc.einsum("kj->", 2 * B)])
    with pytest.raises(vqtc.ArgumentError, match="immutable"):
        gpu.einsum(PRODUCT, A, b, out=results[0])


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_the_producers_stream_is_awaited(gpu, library):
    xp = pytest.importorskip(library)
    if library == "cupy":
        stream, slow = xp.cuda.Stream(non_blocking=True), xp.ones((6000, 6000))
    else:
        stream = xp.cuda.stream(xp.cuda.Stream())
        slow = xp.ones(6000, 6000, dtype=xp.float64, device="cuda")
    vector = xp.zeros_like(slow[0])
    assert float(vector.sum()) == 0
    with stream:
        for _ in range(10):
            vector += (slow @ slow)[0]
        assert float(gpu.einsum("i->", vector)) == 10 * 6000 * 6000


def test_the_manuals_sample():
    page = Path(__file__).parents[2] / "docs/gpu.md"
    names = {}
    for sample in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(sample, names)
    assert names["K"].shape == (200, 200)
    np.testing.assert_allclose(names["S"][3], names["A"][:, 3] @ names["A"])
