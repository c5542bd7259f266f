"""PySCF's density-fitted SCF and MP2, with the three-index tensor divided among MPI ranks."""

from ._scf import density_fit

__all__ = ["density_fit"]
