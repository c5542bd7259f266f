"""device="cuda" against cuBLAS, torch.einsum and cupy.einsum. It needs no MPI."""
