"""How the time of vqtc.einsum follows the threads and the work. It needs no MPI."""
