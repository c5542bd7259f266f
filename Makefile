# make example   build and run examples/overlap.cpp
# make test      every test, on one MPI
# make lib       build/libvqtc.so.0
# make dist      the sdist and a manylinux wheel, in dist/; `make test-install` tries them out
# make lint      the linters; `make format` applies their fixes
# make generate  the kernels' assembly
# make abi       add what is new in the C interface to tests/install/abi.txt
# make bench     SUITE=chem, tccg or any folder of bench/, with ARGS="--help" for the options
# make faults    the whole fault matrix on real ranks
# make soak      SEEDS simulated runs with faults
# make fuzz      each fuzz target for FUZZTIME
# make clean     remove build/; `make distclean` also removes what was installed
#
# make/ has the targets for GPUs and arm64.
# MPI=system is the MPI on PATH. MPI=openmpi and MPI=mpich are installed under .mpi/.

ifdef MPI
HAVE_MPI := yes
else
MPI := $(if $(and $(shell command -v mpiexec),$(shell command -v mpicxx)),system,openmpi)
HAVE_MPI := $(filter system,$(MPI))$(wildcard .mpi/$(MPI)/bin/mpiexec)
endif
PYTHON ?= python3
CFLAGS ?= -O2
CXXFLAGS ?= -O2
FFLAGS ?= -O2
SUITE ?= rows
FUZZTIME ?= 10m
SEEDS ?= 1000000
GOLANGCI_VERSION := 2.12.2

WITH_GO := scripts/with-go .tools/go
GO := $(WITH_GO) go
WITH_MPI := scripts/with-mpi $(MPI)
WITH_FORTRAN := $(WITH_MPI) scripts/with-fortran .tools/gfortran
BIN := build/$(MPI)
VENV := .venv/installed-dev
GOLANGCI := .tools/golangci-lint-$(GOLANGCI_VERSION)/bin/golangci-lint
PYTEST := VQTC_TEST_BIN=$(CURDIR)/$(BIN) $(WITH_GO) $(WITH_FORTRAN) .venv/bin/python -m pytest

export PYTHONPATH := $(CURDIR)/python

.DEFAULT_GOAL := lib
.DELETE_ON_ERROR:
.PHONY: lib venv mpi dist abi generate example hosts bench
.PHONY: test test-go test-race test-hosts test-packaging test-install faults soak fuzz
.PHONY: lint lint-go lint-python lint-generated format clean distclean

# ---- The library and the tools ----

lib:
	@$(WITH_GO) scripts/build-library build/libvqtc.so.0
	@ln -sf libvqtc.so.0 build/libvqtc.so
	@ln -sf ../../build/libvqtc.so.0 python/vqtc/libvqtc.so.0
	@ln -sfn ../../include python/vqtc/include

venv: $(VENV)

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet 'pip>=25.1'

.venv/installed-%: pyproject.toml | .venv/pyvenv.cfg
	.venv/bin/python -m pip install --quiet --no-compile --group $*
	touch $@

mpi:
	@$(WITH_MPI) true

$(GOLANGCI):
	$(WITH_GO) scripts/install-golangci-lint $(GOLANGCI_VERSION) $(abspath $(@D)/..)

# Zig's C compiler links against glibc 2.17 on any system, and auditwheel checks that it did.
dist: export PATH := $(CURDIR)/.venv/bin:$(PATH)
dist: .venv/installed-dist
	rm -rf dist
	CC="python-zig cc -target $(shell uname -m)-linux-gnu.2.17" $(WITH_GO) python -m build
	auditwheel repair --plat manylinux2014_$(shell uname -m) --wheel-dir dist dist/*-linux_*.whl
	rm dist/*-linux_*.whl

abi: lib $(VENV)
	.venv/bin/python scripts/abi.py --update tests/install/abi.txt

generate:
	$(GO) generate ./core/kernel

# ---- C, C++ and Fortran hosts: PATH.cpp becomes build/$(MPI)/PATH ----

HOST_FLAGS := -Wall -Wextra -Wno-missing-field-initializers -Iinclude -MMD -MP
HOST_LIBS := -Lbuild -lvqtc -Wl,-rpath,$(CURDIR)/build -pthread -ldl -lm
HOST_SOURCES := $(wildcard examples/*.cpp examples/*.f90 tests/*/*.cpp tests/*/*.c tests/*/*.f90)
HOSTS := $(addprefix $(BIN)/,$(basename $(HOST_SOURCES))) build/serial/examples/overlap

# The tests' scalar references must round as they are written.
$(BIN)/tests/%: HOST_FLAGS += -Werror -ffp-contract=off

$(BIN)/%: %.cpp | lib mpi
	@mkdir -p $(@D)
	$(WITH_MPI) mpicxx -std=c++17 -DWITH_MPI -DOMPI_SKIP_MPICXX $(HOST_FLAGS) $(CXXFLAGS) -o $@ $< $(HOST_LIBS)

$(BIN)/%: %.c | lib mpi
	@mkdir -p $(@D)
	$(WITH_MPI) mpicc $(HOST_FLAGS) $(CFLAGS) -o $@ $< $(HOST_LIBS)

FORTRAN_FLAGS := -std=f2018 -Wall -Wextra -Wpedantic -Werror -Wno-compare-reals -J$(BIN)

$(BIN)/vqtc.o: include/vqtc/fortran/vqtc.f90 $(wildcard include/vqtc/fortran/*.inc) | mpi
	@mkdir -p $(@D)
	$(WITH_FORTRAN) mpifort $(FORTRAN_FLAGS) $(FFLAGS) -c -o $@ $<

# MPICH's wrapper sets no run path.
$(BIN)/%: %.f90 $(BIN)/vqtc.o | lib
	@mkdir -p $(@D)
	$(WITH_FORTRAN) mpifort $(FORTRAN_FLAGS) $(FFLAGS) -o $@ $^ $(HOST_LIBS) -Wl,-rpath,$(CURDIR)/.mpi/$(MPI)/lib

build/serial/%: %.cpp | lib
	@mkdir -p $(@D)
	$(CXX) -std=c++17 $(HOST_FLAGS) $(CXXFLAGS) -o $@ $< $(HOST_LIBS)

hosts: $(HOSTS)

-include $(HOSTS:=.d)

ifneq ($(HAVE_MPI),)
example: $(BIN)/examples/overlap
	$(WITH_MPI) mpiexec -n 2 $<
else
example: build/serial/examples/overlap
	$<
endif

# ---- Tests. ARGS goes to pytest, as in `make test-hosts ARGS="tests/cpp -x"` ----

test: test-go test-hosts

test-go:
	$(GO) test ./...

test-race:
	$(GO) test -race -short $$($(GO) list ./core/... | grep -v /sim)
	$(GO) test -race -short -run '^Test(Block)?Seeds$$' ./core/sim

test-hosts: hosts $(VENV)
	$(PYTEST) $(ARGS)

test-packaging: lib $(VENV)
	$(PYTEST) tests/install $(ARGS)

test-install: dist $(VENV)
	$(PYTEST) tests/install/slow_install.py $(ARGS)

faults: $(BIN)/tests/faults/stage $(VENV)
	VQTC_FAULTS=all $(PYTEST) tests/faults $(ARGS)

soak:
	$(GO) test ./core/sim -run '^TestSeeds$$' -count=1 -timeout=0 -seeds $(SEEDS)

fuzz:
	$(WITH_GO) scripts/fuzz $(FUZZTIME)

# ---- Benchmarks ----

build/bench/native.so: $(wildcard bench/*.cpp bench/*/*.cpp) include/vqtc.h | lib
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -O2 -march=native -ffp-contract=fast -shared -fPIC -Iinclude \
	    -o $@ $(filter %.cpp,$^) $(HOST_LIBS)

ifeq ($(SUITE),gpu)
bench: bench-gpu
else
bench: build/bench/native.so .venv/installed-bench
	@VQTC_BENCH_NATIVE=$(CURDIR)/$< $(WITH_MPI) .venv/bin/python -m bench $(SUITE) $(ARGS)
endif

include $(wildcard make/*.mk)

# ---- Linters ----

lint: lint-go lint-python lint-generated

lint-go: $(GOLANGCI)
	$(GO) vet ./...
	GOARCH=arm64 $(GO) vet ./core/...
	$(WITH_GO) $(GOLANGCI) run ./...

lint-python: $(VENV)
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy

lint-generated:
	@before=$$(cksum core/kernel/*.*) && $(MAKE) generate && [ "$$before" = "$$(cksum core/kernel/*.*)" ] \
	    || { echo "core/kernel was not what 'make generate' writes: commit the new files." >&2; exit 1; }

format: $(GOLANGCI) $(VENV)
	$(WITH_GO) $(GOLANGCI) fmt ./...
	.venv/bin/ruff check --fix-only
	.venv/bin/ruff format

clean:
	rm -rf build dist python/vqtc/libvqtc.so.0 python/vqtc/include

distclean: clean
	rm -rf .venv .mpi .tools
