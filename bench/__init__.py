"""Times vqtc beside its peers and the hardware's ceilings.

Each family of suites is a package here. Its __main__ runs on the ranks, once for each launch that
the chosen variants need. Its __init__ imports no MPI: it describes the options, and its conclude()
gets the records of all the launches. A package without VARIANTS needs no MPI: its __main__ runs
once, and reads its own options.
"""
