"""What `make test-install` adds: the release files everywhere, and builds with no Go at hand."""

import shutil

import pytest
from places import HERE, JOB, ROOT, environment, output_of, path_without

CONDA = shutil.which("micromamba") or shutil.which("conda")
needs_conda = pytest.mark.skipif(CONDA is None, reason="needs micromamba or conda")


def released(pattern):
    (path,) = ROOT.glob(f"dist/{pattern}")
    return path


def from_conda_forge(prefix, package):
    channel = ("--override-channels", "-c", "conda-forge")
    output_of(CONDA, "create", "--yes", "--prefix", prefix, *channel, package)
    return prefix


@needs_conda
@pytest.mark.parametrize("version", ["3.10", "3.12", "3.14"])
def test_one_wheel_serves_each_python_and_mpi(tmp_path, version):
    base = from_conda_forge(tmp_path / "base", f"python={version}") / "bin/python"
    python = environment(tmp_path / "venv", f"{released('*.whl')}[mpi]", python=base)
    for family, name in {"openmpi": "Open MPI", "mpich": "MPICH"}.items():
        launch = (ROOT / "scripts/with-mpi", family, "mpiexec", "-n", "2")
        assert output_of(*launch, python, JOB, "--mpi") == "ok on 2\n"
        assert name in output_of(*launch, python, "-m", "vqtc", "info")


@needs_conda
def test_wheel_runs_on_glibc_2_17(tmp_path):
    shutil.unpack_archive(released("*.whl"), tmp_path, "zip")
    prefix = from_conda_forge(tmp_path / "old", "sysroot_linux-64=2.17")
    (loader,) = prefix.glob("*/sysroot/lib64/ld-2.17.so")
    compiler = ROOT / ".venv/bin/python-zig", "cc", "-target", "x86_64-linux-gnu.2.17"
    library, program = tmp_path / "vqtc/libvqtc.so.0", tmp_path / "dot"
    output_of(*compiler, HERE / "consumer/dot.c", f"-I{ROOT}/include", library, "-o", program)
    search = f"{loader.parent}:{library.parent}"
    assert output_of(loader, "--library-path", search, program) == "14\n"


@pytest.mark.parametrize(
    "hidden",
    [
        pytest.param((), marks=needs_conda, id="conda"),
        pytest.param(("micromamba", "conda"), id="pypi"),
    ],
)
def test_sdist_gets_its_own_go(tmp_path, hidden):
    path = path_without(tmp_path / "bin", "go", "cmake", "mpi*", *hidden)
    python = environment(tmp_path / "venv", "--no-cache-dir", released("*.tar.gz"), PATH=path)
    assert output_of(python, JOB) == "ok on 1\n"


def test_make_passes_over_a_go_that_is_too_old(tmp_path):
    shutil.unpack_archive(released("*.tar.gz"), tmp_path / "a space")
    (source,) = tmp_path.glob("*/vqtc-*")
    path = path_without(tmp_path / "bin", "go")
    (tmp_path / "bin/go").symlink_to(shutil.which("false"))
    output_of("make", "-C", source, "lib", PATH=path, CC="")
    assert (source / "build/libvqtc.so.0").exists()


def test_editable_install_finds_what_was_built(tmp_path):
    shutil.unpack_archive(released("*.tar.gz"), tmp_path)
    (source,) = tmp_path.glob("vqtc-*")
    assert output_of(environment(tmp_path / "venv", "--editable", source), JOB) == "ok on 1\n"
