# `make bench SUITE=sparse` compares with conda-forge's DBCSR, built for the MPI in use. With the
# system's MPI, or without micromamba or conda, set DBCSR to a prefix that has lib/libdbcsr_c.so.
# Without ARGS it runs the streams suite first.

CONDA := $(shell command -v micromamba || command -v conda)

ifeq ($(SUITE),sparse)
ifneq ($(and $(CONDA),$(filter-out system,$(MPI))),)
DBCSR ?= .tools/dbcsr-$(MPI)
bench: $(DBCSR)/lib/libdbcsr_c.so
endif
ifeq ($(ARGS),)
bench: bench-streams
endif
bench: export VQTC_BENCH_DBCSR = $(abspath $(DBCSR))
endif

.PHONY: bench-streams
bench-streams: build/bench/native.so .venv/installed-bench
	@$(MAKE) --no-print-directory bench SUITE=streams

.tools/dbcsr-%/lib/libdbcsr_c.so:
	$(CONDA) create --yes --quiet --prefix $(abspath .tools/dbcsr-$*) --override-channels -c conda-forge 'dbcsr=*=mpi_$**'
