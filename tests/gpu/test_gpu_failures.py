"""What is wrong with a GPU or an argument gives one clear error, and never a run on the CPU."""

import os
import subprocess
import sys

import numpy as np
import pytest
from gpu_arrays import GpuArray, assert_same_bits, driver, noise

import vqtc

A, B = noise(20, 300), noise(300, 10)
PRODUCT = "ik,kj->ij"


def test_a_machine_without_a_gpu_says_so():
    script = "import vqtc; vqtc.Context(device='cuda')"
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    ended = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert "UnsupportedError" in ended.stderr
    assert "NVIDIA driver" in ended.stderr
    assert 'use device "cpu"' in ended.stderr


@pytest.mark.parametrize(
    ("machine", "device", "phrase"),
    [
        ({"devices": 0}, "cuda", "finds no GPU"),
        ({"devices": 2}, "cuda:2", "cuda:0 to cuda:1"),
        ({"major": 7}, "cuda", "needs 8.0"),
        ({"fault": "fma"}, "cuda", "does not give the CPU's bits"),
        ({}, "cuda:first", '"cuda:0"'),
    ],
)
def test_an_unfit_gpu_is_refused(emulate, machine, device, phrase):
    emulate(**machine)
    held = driver.emulated_held_bytes()
    with pytest.raises(vqtc.UnsupportedError, match=phrase):
        vqtc.Context(device=device)
    assert driver.emulated_held_bytes() == held


@pytest.mark.parametrize(
    ("machine", "kernels"),
    [({"fault": "tensor cores"}, "plain FMA"), ({"major": 8}, "tensor cores")],
)
def test_the_kernels_suit_the_gpu(emulate, machine, kernels):
    emulate(**machine)
    a, b = noise(100, 300), noise(300, 90)
    with vqtc.Context(device="cuda") as context:
        assert context.info().device.endswith(kernels)
        assert_same_bits(context.einsum(PRODUCT, a, b), vqtc.einsum(PRODUCT, a, b))


@pytest.mark.parametrize(("fault", "phrase"), [("launch", "resources"), ("in flight", "planted")])
def test_a_failed_kernel_is_reported_and_frees_all(emulate, fault, phrase):
    held = driver.emulated_held_bytes()
    with vqtc.Context(device="cuda") as context:
        emulate(fault=fault)
        with pytest.raises(vqtc.DeviceError, match=f"rank 0: the GPU failed.*{phrase}"):
            context.einsum(PRODUCT, A, B)
        emulate(fault="")
        driver.emulated_repair()
        assert_same_bits(context.einsum(PRODUCT, A, B), vqtc.einsum(PRODUCT, A, B))
    assert driver.emulated_held_bytes() == held


def test_a_full_gpu_is_refused_and_leaves_out_as_it_was(emulate):
    out = np.ones((20, 10))
    with vqtc.Context(device="cuda") as context:
        emulate(bytes=driver.emulated_held_bytes() // 2**30 * 2**30 + 1)
        with pytest.raises(vqtc.AdmissionError, match="free"):
            context.einsum(PRODUCT, A, B, out=out)
    assert (out == 1).all()


def test_an_array_on_another_gpu_is_named(emulate):
    emulate(devices=2)
    with vqtc.Context(device="cuda:1") as context:
        with pytest.raises(vqtc.ArgumentError, match=r"operand 1: it is on cuda:0, but .* cuda:1"):
            context.einsum(PRODUCT, GpuArray(A, gpu=1), GpuArray(B, gpu=0))
        assert context.einsum(PRODUCT, GpuArray(A, gpu=1), B).device == 1


def test_the_exact_cap_counts_a_new_result_and_a_conversion():
    single = A.astype(np.float32)
    required = (2 << 20) + 20 * 10 * 8 + A.nbytes
    with vqtc.Context(device="cuda", device_memory_limit=required) as context:
        got = context.einsum(PRODUCT, GpuArray(single), B)
        assert_same_bits(got, vqtc.einsum(PRODUCT, single, B))
    with (
        vqtc.Context(device="cuda", device_memory_limit=required - 1) as context,
        pytest.raises(vqtc.AdmissionError, match="device_memory_limit") as refusal,
    ):
        context.einsum(PRODUCT, GpuArray(single), B)
    assert (refusal.value.required_bytes, refusal.value.cap) == (required, required - 1)


def test_a_result_on_the_gpu_is_outside_the_hosts_cap(gpu):
    a, b = noise(700), noise(600)
    limit = gpu.plan("i,j->ij", a, b, out=np.empty((700, 600))).required_bytes
    got = gpu.einsum("i,j->ij", GpuArray(a), b, memory_limit=limit)
    assert_same_bits(got, np.outer(a, b))


def test_a_context_on_the_cpu_refuses_arrays_on_a_gpu():
    with pytest.raises(vqtc.ArgumentError, match=r'operand 0 is on a GPU.*device="cuda"'):
        vqtc.einsum(PRODUCT, GpuArray(A), B)
    with pytest.raises(vqtc.ArgumentError, match=r'out is on a GPU.*device="cuda"'):
        vqtc.einsum(PRODUCT, A, B, out=GpuArray(np.ones((20, 10))))


def test_an_out_of_another_dtype_is_refused(gpu):
    with pytest.raises(vqtc.ArgumentError, match="out must be float64 or complex128"):
        gpu.einsum(PRODUCT, A, B, out=GpuArray(np.ones((20, 10), np.float32)))
