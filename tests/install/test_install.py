"""vqtc as another project gets it. slow_install.py has the cases that CI has no time for."""

import os
import re
import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from places import HERE, JOB, ROOT, environment, output_of, path_without

CMAKE = Path(sys.executable).with_name("cmake")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built by pip from the sdist, which is also what installing the sdist does."""
    dist = tmp_path_factory.mktemp("dist")
    output_of(sys.executable, "-m", "build", "--no-isolation", "--sdist", "--outdir", dist, ROOT)
    pip = (sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-cache-dir")
    output_of(*pip, "--wheel-dir", dist, *dist.glob("*.tar.gz"))
    (wheel,) = dist.glob("*.whl")
    return wheel


@pytest.fixture(scope="module")
def python_with_wheel(wheel, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    bare = path_without(home / "bin", "go", "mpi*", "cc", "gcc", "cmake")
    return environment(home / "venv", f"{wheel}[mpi]", PATH=bare)


def consumer_prints(build, languages, *options):
    """Builds the separate project, and runs its programs."""
    output_of(CMAKE, "-S", HERE / "consumer", "-B", build, f"-DLANGUAGES={languages}", *options)
    output_of(CMAKE, "--build", build, "--parallel", "2")
    return [output_of(program) for program in build.glob("dot_*")]


def test_pip_installs_a_checkout(tmp_path):
    assert output_of(environment(tmp_path, ROOT), JOB) == "ok on 1\n"


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this tree is not a git checkout")
def test_pip_installs_from_git(tmp_path):
    assert output_of(environment(tmp_path, f"git+{ROOT.as_uri()}"), JOB) == "ok on 1\n"


def test_wheel_runs_with_and_without_mpi(python_with_wheel):
    assert output_of(python_with_wheel, JOB) == "ok on 1\n"
    assert output_of("mpiexec", "-n", "2", python_with_wheel, JOB, "--mpi") == "ok on 2\n"


def test_wheel_is_for_any_python_and_has_every_module_and_header(wheel):
    assert "-py3-none-" in wheel.name
    modules = [path.relative_to(ROOT / "python") for path in ROOT.glob("python/vqtc/**/*.py")]
    headers = ["vqtc" / path.relative_to(ROOT) for path in ROOT.glob("include/**/*.*")]
    assert set(map(str, modules + headers)) <= set(zipfile.ZipFile(wheel).namelist())


def test_the_manual_builds_programs_against_the_wheel(python_with_wheel, tmp_path):
    page = (ROOT / "docs/install.md").read_text()
    (tmp_path / "CMakeLists.txt").write_text(re.search(r"```cmake\n(.*?)```", page, re.S)[1])
    shutil.copy(HERE / "consumer/dot.c", tmp_path / "host.c")
    commands = re.findall(r"```sh\n(.*?)```", page, re.S)
    script = "\n".join(['cd "$0"', *commands, "./host", "build/host"])
    path = os.pathsep.join(map(str, [python_with_wheel.parent, CMAKE.parent, os.environ["PATH"]]))
    assert output_of("sh", "-ec", script, tmp_path, PATH=path).endswith("14\n14\n")


def test_add_subdirectory_then_cmake_install(tmp_path):
    assert consumer_prints(tmp_path / "vendored", "C", f"-DVQTC_SOURCE={ROOT}") == ["14\n"]

    output_of(CMAKE, "--install", tmp_path / "vendored/vqtc", "--prefix", tmp_path / "staged")
    prefix = (tmp_path / "staged").rename(tmp_path / "moved here")
    found = (f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_Fortran_COMPILER=mpifort")
    assert consumer_prints(tmp_path / "found", "C;CXX;Fortran", *found) == ["14\n"] * 3

    (pc,) = prefix.glob("**/vqtc.pc")
    flags = output_of("pkg-config", "--cflags", "--libs", "vqtc", PKG_CONFIG_PATH=str(pc.parent))
    output_of("cc", HERE / "consumer/dot.c", "-o", tmp_path / "dot", *shlex.split(flags))
    assert output_of(tmp_path / "dot") == "14\n"
