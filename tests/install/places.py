"""Runs commands as a user would: outside the checkout, and with nothing that points into it."""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
JOB = HERE / "job.py"


def output_of(*command, **variables):
    clean = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHONPATH", "VQTC_"))}
    clean.setdefault("CC", "cc")  # Builds share Go's cache if they name the same compiler.
    done = subprocess.run(
        command, env=clean | variables, cwd="/", capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
    return done.stdout


def environment(directory, *requirements, python=sys.executable, **variables):
    """Makes a virtual environment, has pip install into it, and gives its Python."""
    output_of(python, "-m", "venv", "--without-pip", directory)
    python = directory / "bin/python"
    pip = (sys.executable, "-m", "pip", "--python", python)
    output_of(*pip, "install", "--no-compile", *requirements, **variables)
    return python


def path_without(directory, *patterns):
    """A PATH that has every program but those."""
    directory.mkdir()
    for folder in os.get_exec_path():
        for program in Path(folder).glob("*"):
            link = directory / program.name
            if not link.is_symlink() and not any(map(program.match, patterns)):
                link.symlink_to(program.absolute())
    return str(directory)
