"""Runs the C++ hosts in this directory, and the example, on real ranks."""

import re
import subprocess

import pytest


@pytest.mark.parametrize(
    ("host", "ranks"),
    [
        *(("products", ranks) for ranks in range(1, 8)),
        *(("refusals", ranks) for ranks in (2, 4)),
        *(("steps", ranks) for ranks in (1, 3)),
        *(("streams", ranks) for ranks in (1, 3)),
        ("wrapper", 3),
    ],
)
def test_host(mpiexec, program, host, ranks):
    job = mpiexec(ranks, program(f"tests/cpp/{host}"))
    assert "all ok" in job.stdout


def test_example_has_one_hash_on_any_number_of_ranks(mpiexec, program):
    serial = program("../serial/examples/overlap")
    outputs = [subprocess.check_output([serial], text=True, timeout=60)]
    outputs += [mpiexec(ranks, program("examples/overlap")).stdout for ranks in (2, 5)]
    assert len({re.search(r"hash: +(\w{16})", output)[1] for output in outputs}) == 1
