"""Times vqtc beside its peers and the hardware's ceilings.

A suite is a package here. Its __init__ lists VARIANTS and imports no MPI; its __main__ runs on the
ranks.
"""
