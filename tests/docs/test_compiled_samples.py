"""The manual's C, C++ and Fortran samples compile cleanly, and print what the page says."""

import os
import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
BUILD = ROOT / "build"

C_FLAGS = ("-Wall", "-Werror", f"-I{ROOT}/include", "-DOMPI_SKIP_MPICXX")
C_PRELUDE = "".join(f"#include <{name}.h>\n" for name in ("mpi", "stdio", "stdlib", "vqtc"))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def pages(language):
    found = [
        page for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if blocks(page, language)
    ]
    return pytest.mark.parametrize("page", sorted(found), ids=lambda page: page.name)


@pytest.fixture
def output_of(mpiexec, tmp_path):
    def compile_and_run(name, source, *compiler):
        (tmp_path / name).write_text(source)
        library = (f"-L{BUILD}", "-lvqtc", f"-Wl,-rpath,{BUILD}", "-lm")
        subprocess.run([*compiler, name, "-o", "samples", *library], cwd=tmp_path, check=True)
        return mpiexec(2, tmp_path / "samples").stdout

    return compile_and_run


def assert_prints_what_the_page_shows(output, page):
    sessions = [block for block in blocks(page, "console") if "mpiexec -n 2 ./" in block]
    shown = [line for block in sessions for line in block.splitlines() if not line.startswith("$")]
    assert shown
    assert set(shown) <= set(output.splitlines())  # Two ranks' lines come in any order.


@pages("c")
def test_c(output_of, page, tmp_path):
    """A page's samples make one file. A driver calls and checks those that its main does not."""
    source = C_PRELUDE + "\n".join(blocks(page, "c"))
    compiler = ("mpicc", "-std=c99", *C_FLAGS)
    if "int main(" not in source:
        (tmp_path / "samples.c").write_text(source)
        only_compile = ("-Wno-unused-function", "-fsyntax-only")
        subprocess.run([*compiler, *only_compile, tmp_path / "samples.c"], check=True)
        return
    driver = HERE / "drivers" / page.with_suffix(".c").name
    if driver.exists():
        source = f"#define main sample_main\n{source}#undef main\n{driver.read_text()}"
    assert_prints_what_the_page_shows(output_of("samples.c", source, *compiler), page)


@pages("cpp")
def test_cpp(output_of, page):
    source = "\n".join(blocks(page, "cpp"))
    output = output_of("samples.cpp", source, "mpicxx", "-std=c++17", *C_FLAGS)
    assert_prints_what_the_page_shows(output, page)


@pages("fortran")
def test_fortran(output_of, program, page):
    (source,) = blocks(page, "fortran")
    run_path = (
        f"-Wl,-rpath,{Path(os.environ['MPI4PY_LIBMPI']).parent}"  # MPICH's wrapper sets none.
    )
    module = (f"-I{program('.')}", program("vqtc.o"))
    output = output_of("samples.f90", source, "mpifort", "-Wall", "-Werror", *module, run_path)
    assert_prints_what_the_page_shows(output, page)
