"""vqtc as another project gets it: through pip, and through CMake."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]

CONTRACTION = """
import numpy as np, vqtc
rows = np.arange(6.0).reshape(3, 2)
operation = vqtc.Operation(rows=3, left=2, right=2, ranks=1, dtype=np.float64)
result = vqtc.contract(lambda: vqtc.Session(operation, 0), lambda p: (rows[p], rows[p]))
print(result.array.tolist(), open("/proc/self/maps").read())
"""


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, timeout=300, **options)


def test_pip_installs_the_library_inside_the_package(tmp_path):
    output_of(sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path, ROOT)
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    output = output_of(sys.executable, "-c", CONTRACTION, cwd=tmp_path, env=environment)
    assert output.startswith("[[20.0, 26.0], [26.0, 35.0]]")
    assert str(tmp_path / "vqtc/libvqtc.so.0") in output


def test_cmake_project_links_the_target(tmp_path):
    cmake = Path(sys.executable).with_name("cmake")
    output_of(cmake, "-S", HERE / "consumer", "-B", tmp_path)
    output_of(cmake, "--build", tmp_path)
    assert "ranks: 1" in output_of(tmp_path / "overlap")
