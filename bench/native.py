"""The benchmarks' C++ side, which make builds from every .cpp file here."""

import ctypes
import os

native = ctypes.CDLL(os.environ["VQTC_BENCH_NATIVE"])
native.last_message.restype = ctypes.c_char_p


def succeed(status):
    if status:
        raise RuntimeError(native.last_message().decode())


class Context:
    """A context of the C host."""

    def __init__(self, comm, threads=1):
        self.handle = ctypes.c_void_p()
        kernel = ctypes.create_string_buffer(16)
        place = ctypes.byref(self.handle)
        succeed(native.open_context(comm.py2f(), ctypes.c_int64(threads), place, kernel))
        self.kernel = kernel.value.decode()

    def close(self):
        succeed(native.vqtc_context_close(self.handle, None))
