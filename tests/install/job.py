"""What an installed vqtc must do: a contraction, on all ranks if an MPI is named."""

import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np

import vqtc

comm, rank, ranks = None, 0, 1
if "--mpi" in sys.argv:
    from mpi4py import MPI

    comm = MPI.COMM_WORLD
    rank, ranks = comm.rank, comm.size

whole = np.random.default_rng(0).standard_normal((600, 4, 5))
with vqtc.Context(comm) as ctx:
    B = ctx.tensor(np.array_split(whole, ranks)[rank], split=0)
    assert np.allclose(ctx.einsum("Pia,Pjb->iajb", B, B), np.einsum("Pia,Pjb->iajb", whole, whole))

library = Path(vqtc.get_library_dir(), "libvqtc.so.0")
assert library.is_relative_to(sys.prefix)
assert str(library) in Path("/proc/self/maps").read_text()
assert Path(vqtc.__file__).with_name("py.typed").exists()
assert f'VQTC_VERSION "{version("vqtc")}"' in Path(vqtc.get_include(), "vqtc.h").read_text()
if rank == 0:
    print(f"ok on {ranks}")
