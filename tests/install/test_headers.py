"""The headers are clean under strict compilers, and the C interface is the committed one."""

import re
import sys

import pytest
from places import HERE, ROOT, output_of

STRICT = ("-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror", "-fsyntax-only")


@pytest.mark.parametrize(
    ("header", "language", "standard"),
    [("vqtc.h", "c", "c99"), ("vqtc.h", "c++", "c++17"), ("vqtc.hpp", "c++", "c++17")],
)
def test_header_compiles_alone(header, language, standard):
    output_of("cc", "-x", language, f"-std={standard}", *STRICT, ROOT / "include" / header)


def test_symbols_and_layouts_are_the_listed_ones():
    listed = (HERE / "abi.txt").read_text().splitlines()
    built = output_of(sys.executable, ROOT / "scripts/abi.py").splitlines()
    assert built == listed, "If the C interface was meant to grow, run `make abi`."


def test_fortran_has_every_status():
    fortran = (ROOT / "include/vqtc/fortran/vqtc.f90").read_text()
    statuses = re.findall(r"constant (VQTC_ERROR_\w+) is (\d+)", (HERE / "abi.txt").read_text())
    assert sorted(re.findall(r"(VQTC_ERROR_\w+) = (\d+)", fortran)) == sorted(statuses)
