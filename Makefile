# make example   build and run examples/overlap.cpp
# make test      every test, on one MPI
# make lib       build/libvqtc.so.0
# make lint      the linters; `make format` applies their fixes
# make generate  the kernels' assembly
# make bench     SUITE=rows, with ARGS="--help" for the options
# make faults    the whole fault matrix on real ranks
# make soak      a million simulated runs
# make fuzz      each fuzz target for FUZZTIME
# make clean     remove build/; `make distclean` also removes what was installed
#
# MPI=system is the MPI on PATH. MPI=openmpi and MPI=mpich are installed under .mpi/.

MPI ?= $(if $(shell command -v mpiexec),system,openmpi)
PYTHON ?= python3
CXXFLAGS ?= -O2 -g
SUITE ?= rows
FUZZTIME ?= 10m
GOLANGCI_VERSION := 2.12.2

WITH_MPI := scripts/with-mpi $(MPI)
BIN := build/$(MPI)
VENV := .venv/installed
GOLANGCI := .tools/golangci-lint-$(GOLANGCI_VERSION)/bin/golangci-lint
PYTEST := VQTC_TEST_BIN=$(CURDIR)/$(BIN) $(WITH_MPI) .venv/bin/python -m pytest

export PYTHONPATH := $(CURDIR)/python

.DEFAULT_GOAL := lib
.DELETE_ON_ERROR:
.PHONY: lib venv mpi lint lint-go lint-python format generate clean distclean

# ---- The library and the tools ----

lib:
	@scripts/build-library build/libvqtc.so.0
	@ln -sf libvqtc.so.0 build/libvqtc.so
	@ln -sf ../../build/libvqtc.so.0 python/vqtc/libvqtc.so.0

venv: $(VENV)
$(VENV): pyproject.toml
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet 'pip>=25.1'
	.venv/bin/python -m pip install --quiet --no-compile --group dev
	touch $@

mpi:
	@$(WITH_MPI) true

$(GOLANGCI):
	scripts/install-golangci-lint $(GOLANGCI_VERSION) $(abspath $(@D)/..)

generate:
	go generate ./core/kernel

# ---- Linters ----

lint: lint-go lint-python

lint-go: $(GOLANGCI)
	go vet ./...
	GOARCH=arm64 go vet ./core/...
	$(GOLANGCI) run ./...

lint-python: $(VENV)
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy

clean:
	rm -rf build dist python/vqtc/libvqtc.so.0

distclean: clean
	rm -rf .venv .mpi .tools
