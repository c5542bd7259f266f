"""Runs every test that takes `comm` on real ranks, all in one launch.

The pytest that you start launches a second one on seven ranks, which runs those tests on
sub-communicators and logs each outcome. The first then reports the outcomes as its own.
"""

import faulthandler
import json
import os
import sys
import time
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

RANKS = 7
LOGS = os.environ.get("VQTC_TEST_RANK_LOGS")
PACKAGE_PATH = str(Path(__file__).parents[2] / "python")


@pytest.fixture(scope="session")
def python_env():
    """What a child interpreter needs to find the package."""
    return {"PYTHONPATH": PACKAGE_PATH, "OPENBLAS_NUM_THREADS": "1"}


if LOGS is None:

    @pytest.fixture(scope="session")
    def rank_outcomes(request, mpiexec, tmp_path_factory, python_env):
        logs = tmp_path_factory.mktemp("ranks")
        wanted = [item.nodeid for item in request.session.items if "comm" in item.fixturenames]
        (logs / "wanted").write_text("\n".join(wanted))
        command = [sys.executable, "-m", "pytest", "-qs", "-p", "no:cacheprovider"]
        command += ["-p", "no:faulthandler", "--tb=short"]
        # Only the files in use: some are slow to import, and every rank would.
        command += sorted({request.config.rootpath / name.split("::")[0] for name in wanted})
        env = {"VQTC_TEST_RANK_LOGS": str(logs), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        job = mpiexec(RANKS, *command, env=python_env | env, timeout=500, check=False)
        outcomes = {name: {} for name in wanted}
        for log in logs.glob("*.json"):
            for name, failure in map(json.loads, log.read_text().splitlines()):
                outcomes[name][log.stem] = failure
        failed = any(any(ranks.values()) for ranks in outcomes.values())
        if job.returncode and not failed and all(len(r) == RANKS for r in outcomes.values()):
            pytest.fail(f"The ranks ended with {job.returncode}\n{job.stdout}\n{job.stderr}")
        return outcomes, job

    @pytest.fixture
    def comm(request, rank_outcomes):
        outcomes, job = rank_outcomes
        return outcomes[request.node.nodeid], job

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(pyfuncitem):
        if "comm" not in pyfuncitem.funcargs:
            return None
        outcomes, job = pyfuncitem.funcargs["comm"]
        failures = [f"rank {rank}:\n{text}" for rank, text in sorted(outcomes.items()) if text]
        if failures:
            pytest.fail("\n".join(failures), pytrace=False)
        if len(outcomes) < RANKS:
            pytest.fail(f"The ranks ended before finishing this test\n{job.stderr}", pytrace=False)
        return True

else:
    from mpi4py import MPI

    WORLD = MPI.COMM_WORLD
    GROUPS = {
        size: WORLD.Split(0 if WORLD.rank < size else MPI.UNDEFINED) for size in range(1, RANKS + 1)
    }

    def pytest_collection_modifyitems(items):
        wanted = set(Path(LOGS, "wanted").read_text().splitlines())
        items[:] = [item for item in items if item.nodeid in wanted]

    @pytest.fixture
    def comm(request):
        faulthandler.dump_traceback_later(90, exit=True, file=sys.__stderr__)
        yield GROUPS[request.param]
        # Idle ranks sleep: in a blocking barrier they would take the cores from the busy ones.
        everyone = WORLD.Ibarrier()
        while not everyone.Test():
            time.sleep(0.002)
        faulthandler.cancel_dump_traceback_later()

    @pytest.hookimpl(tryfirst=True)
    def pytest_pyfunc_call(pyfuncitem):
        return True if pyfuncitem.funcargs["comm"] == MPI.COMM_NULL else None

    def pytest_runtest_logreport(report):
        if report.when == "call" or report.failed:
            with Path(LOGS, f"{WORLD.rank}.json").open("a") as log:
                failure = "" if report.passed else report.longreprtext
                print(json.dumps([report.nodeid, failure]), file=log)
        if report.failed:
            # The other ranks may be waiting for this one in the middle of the test.
            faulthandler.dump_traceback_later(10, exit=True, file=sys.__stderr__)
