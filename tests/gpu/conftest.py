"""These tests run on the emulator, or under `make test-gpu` on a GPU."""

import os

import pytest

import vqtc


@pytest.fixture(scope="session")
def gpu():
    import gpu_arrays  # noqa: F401  It loads the driver.

    with vqtc.Context(device="cuda") as context:
        yield context


@pytest.fixture
def emulate(monkeypatch):
    """Describes the emulated machine, as in emulate(devices=2)."""
    if os.environ.get("VQTC_TEST_GPU") == "real":
        pytest.skip("only the emulator can be made to behave so")

    def describe(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"EMULATED_{name.upper()}", str(value))

    return describe
