# make test-arm64   the NEON kernels under qemu-user, which is installed from Debian if it is missing

.PHONY: test-arm64 qemu

AS_ROOT = $(if $(filter 0,$(shell id -u)),,sudo)

qemu:
	@command -v qemu-aarch64 >/dev/null || { \
	    $(AS_ROOT) apt-get update -qq && $(AS_ROOT) apt-get install -qq --no-install-recommends qemu-user; }

# The portable kernels are the same Go everywhere, and allocations vary with the emulator's timing.
test-arm64: qemu
	GOARCH=arm64 $(GO) test -exec qemu-aarch64 -short -skip 'AllocatesNothing|./portable' ./core/kernel
