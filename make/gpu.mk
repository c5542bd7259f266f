# make ptx               cuda/ptx from the kernels' source
# make lint-ptx          checks that it is current, and assembles without spills
# make test-gpu          the tests of tests/gpu on a GPU, and again under compute-sanitizer if that is on PATH
# make bench SUITE=gpu   the benchmark
#
# The last two use PYTHON, which must have pytest, CuPy and PyTorch. Where there is no Go, they use
# build/libvqtc.so.0 or VQTC_LIBRARY as it is.

.PHONY: ptx lint-ptx test-gpu bench-gpu gpu-library

# An old compiler writes PTX that old drivers accept.
CUDA_VERSION := 12.1
CUDA ?= .tools/cuda-$(CUDA_VERSION)
GPU_TARGETS := sm_80 sm_90a
KERNEL_SOURCES := $(wildcard cuda/kernels/*) cuda/launch.h

.tools/cuda-$(CUDA_VERSION)/bin/nvcc:
	scripts/install-cuda-compiler $(CUDA_VERSION) $(abspath $(@D)/..)

build/ptx/sm_%.ptx: $(KERNEL_SOURCES) | $(CUDA)/bin/nvcc
	@mkdir -p $(@D)
	$(CUDA)/bin/nvcc -std=c++17 -fmad=false -arch=compute_$* -allow-unsupported-compiler -ptx -o $@ cuda/kernels/kernels.cu

build/ptx/%.cubin: cuda/ptx/%.ptx build/ptx/%.ptx
	@cmp -s $^ || { echo "$< is not what 'make ptx' writes: run that, and commit the result." >&2; exit 1; }
	$(CUDA)/bin/ptxas -arch=$* --warn-on-spills --warn-on-local-memory-usage --warning-as-error -o $@ $<

ptx: $(GPU_TARGETS:%=build/ptx/%.ptx)
	cp $^ cuda/ptx/

lint-ptx: $(GPU_TARGETS:%=build/ptx/%.cubin) $(GPU_TARGETS:%=build/ptx/%.ptx)

lint: lint-ptx

# Without a GPU, the tests run the kernels' source behind this stand-in for the driver.
EMULATOR := build/emulator/libcuda.so.1

$(EMULATOR): $(wildcard tests/gpu/emulator/*) $(KERNEL_SOURCES)
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -O1 -march=native -ffp-contract=off -fno-strict-aliasing -U_FORTIFY_SOURCE -Wall -Wextra -Werror \
	    -Wno-missing-field-initializers -shared -fPIC -Wl,-soname,$(@F) -o $@ tests/gpu/emulator/driver.cpp

hosts test-go: $(EMULATOR)
test-go: export LD_LIBRARY_PATH := $(CURDIR)/$(dir $(EMULATOR)):$(LD_LIBRARY_PATH)

gpu-library: $(if $(or $(VQTC_LIBRARY),$(if $(shell command -v go),,$(wildcard build/libvqtc.so.0))),,lib)

ON_GPU = VQTC_LIBRARY=$(or $(VQTC_LIBRARY),$(CURDIR)/build/libvqtc.so.0) VQTC_TEST_GPU=real

test-gpu: gpu-library
	$(ON_GPU) $(PYTHON) -m pytest -rs tests/gpu $(if $(shell command -v mpiexec),,-m "not mpi") $(ARGS)
ifneq ($(shell command -v compute-sanitizer),)
	for tool in memcheck racecheck synccheck initcheck; do \
	    $(ON_GPU) compute-sanitizer --tool $$tool --error-exitcode 1 $(PYTHON) -m pytest -q tests/gpu/test_gpu_bits.py || exit; \
	done
endif

bench-gpu: gpu-library
	@$(ON_GPU) $(PYTHON) -m bench.gpu $(ARGS)
