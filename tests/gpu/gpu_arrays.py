"""The driver under test, and a small array library on it that shares its arrays through DLPack."""

import ctypes
import os
import sys
import weakref
from ctypes import byref, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p, py_object
from pathlib import Path

import numpy as np

REAL = os.environ.get("VQTC_TEST_GPU") == "real"
EMULATOR = Path(__file__).parents[2] / "build/emulator/libcuda.so.1"
# Once this is loaded, it is what the library finds by that name.
driver = ctypes.CDLL("libcuda.so.1" if REAL else str(EMULATOR))

float64, complex128 = np.float64, np.complex128
_KINDS = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}
_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class _Managed(ctypes.Structure):
    _fields_ = (
        ("data", c_uint64),
        ("device", c_int32 * 2),
        ("axes", c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(c_int64)),
        ("strides", ctypes.POINTER(c_int64)),
        ("byte_offset", c_uint64),
        ("manager", c_void_p * 2),
    )


def call(gpu, name, *arguments):
    context = c_void_p()
    assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(byref(context), gpu) == 0
    driver.cuCtxPushCurrent_v2(context)
    try:
        assert getattr(driver, name)(*arguments) == 0, name
    finally:
        driver.cuCtxPopCurrent_v2(byref(context))


class Memory:
    def __init__(self, size, gpu):
        self.size, self.gpu, self.address = max(size, 1), gpu, c_uint64()
        call(gpu, "cuMemAlloc_v2", byref(self.address), c_size_t(self.size))
        weakref.finalize(self, call, gpu, "cuMemFree_v2", self.address)

    def exchange(self, host, upload):
        pinned = c_uint64()
        call(self.gpu, "cuMemHostAlloc", byref(pinned), c_size_t(self.size), 0)
        if upload:
            ctypes.memmove(pinned.value, host.ctypes.data, host.nbytes)
        ends = (self.address, pinned) if upload else (pinned, self.address)
        call(self.gpu, "cuMemcpyAsync", *ends, c_size_t(self.size), None)
        call(self.gpu, "cuStreamSynchronize", None)
        ctypes.memmove(host.ctypes.data, pinned.value, host.nbytes)
        call(self.gpu, "cuMemFreeHost", pinned)


class GpuArray:
    """A copy of all the memory that a NumPy array is a view of, seen through the same strides."""

    def __init__(self, view, gpu=0):
        base = view if view.base is None else view.base
        self.device, self.shape, self.dtype, self.ndim = gpu, view.shape, view.dtype, view.ndim
        self._strides, self._offset = view.strides, view.ctypes.data - base.ctypes.data
        self._memory, self._exported = Memory(base.nbytes, gpu), []
        self._memory.exchange(base.ravel("K").copy(), upload=True)

    def get(self):
        base = np.empty(self._memory.size, np.uint8)
        self._memory.exchange(base, upload=False)
        return np.ndarray(self.shape, self.dtype, base, self._offset, self._strides)

    def __array_namespace__(self):
        return sys.modules[__name__]

    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, stream=None):
        size, axes = self.dtype.itemsize, c_int64 * self.ndim
        managed = _Managed(
            *(self._memory.address, self.__dlpack_device__(), self.ndim),
            (_KINDS[self.dtype.kind], 8 * size, 1, 0),
            *(axes(*self.shape), axes(*(step // size for step in self._strides)), self._offset),
        )
        self._exported.append(managed)
        return _capsule(ctypes.addressof(managed), b"dltensor", None)


def empty(shape, dtype, device):
    return GpuArray(np.full(shape, np.nan, dtype), device)


def asarray(array, dtype):
    return GpuArray(array.get().astype(dtype), array.device)


def fetched(value):
    return value.get() if isinstance(value, GpuArray) else np.asarray(value)


def assert_same_bits(got, want):
    got, want = fetched(got), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert got.tobytes() == want.tobytes()


def noise(*shape, dtype=np.float64, seed=0):
    """Values of many sizes, so that another order of additions gives other bits."""
    random = np.random.default_rng([seed, *shape])
    values = np.empty(shape, dtype)
    lanes = values.reshape(-1).view(np.float64)
    lanes[:] = random.standard_normal(lanes.size) * 10.0 ** random.integers(-4, 5, lanes.size)
    return values
