"""Where the package keeps the library, its headers and its CMake files."""

import os
import sys

from .errors import StateError


def installed(name: str) -> str:
    """The path of something that the build puts into the package."""
    # An editable install spreads the package over two folders.
    for folder in sys.modules[__package__].__path__:
        if os.path.exists(path := os.path.join(folder, name)):
            return path
    raise StateError(
        f"{os.path.dirname(__file__)} has no {name}: run `pip install .` in vqtc's source tree"
    )


def get_include() -> str:
    """The folder of vqtc.h, vqtc.hpp and the Fortran module's source."""
    return installed("include")


def get_library_dir() -> str:
    """The folder of libvqtc, for the linker's -L and -rpath. Its pkgconfig/ has vqtc.pc."""
    return os.path.dirname(installed("libvqtc.so"))


def get_cmake_dir() -> str:
    """The folder to give CMake as vqtc_DIR, for find_package(vqtc)."""
    return installed("cmake")
